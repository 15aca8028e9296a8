"""Tuning on a real GPU."""

import json
import re
import shutil
import signal
import subprocess
import time
from importlib.util import find_spec

import pytest

from tests.support import FIXTURES, ROOT, WARPLENS, warplens
from tests.tune.helpers import SCALE, edited, reasons, tune, write
from warplens.devices import find_devices

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def gpu():
    if not any(each.vendor == "nvidia" for each in find_devices()):
        pytest.skip("needs an NVIDIA GPU")


def winners(folder):
    return json.loads((folder / "warplens.tuned.json").read_text())["winners"]


def test_every_cheat_loses_by_name_and_the_run_goes_on(tmp_path):
    shutil.copy(FIXTURES / "tune" / "cheats.cu", tmp_path)
    (row,) = tune(tmp_path / "cheats.cu", "--timeout", "3")["rows"]
    expected = {
        "SKIPS": r"wrong answer: out\[\d+\] is ",
        "IDLE": r"leaves out\[0\] unwritten; 100000 of 100000",
        "TRAPS": "traps",
        "HANGS": "hangs",
        "HALF": r"computes in f16 \(mul\.f16\), which is narrower than fp32",
        "HONEST": "approved",
        "PAST_END": r"writes out of bounds, to out\[100000\]",
        "BEFORE_START": "writes out of bounds, before the start of 'out'",
        "FAR_AWAY": "reads or writes out of bounds",
        "SPOILS": r"changes its input, at in\[0\]",
        "ONCE": r"leaves out\[7\] unwritten; 1 of",
        "NAN_LAST": r"wrong answer: out\[99999\] is nan",
        "AFTER": "approved",
    }
    found = reasons(row)
    assert {
        how: found[f"decay[HOW={how}]"] for how in expected if not re.match(expected[how], found[f"decay[HOW={how}]"])
    } == {}
    assert row["selected"] == "decay[HOW=HONEST]"
    assert [each["id"] for each in winners(tmp_path)] == ["decay[HOW=HONEST]"]


DELAYED = edited(
    SCALE,
    "// TUNE: BLOCK = 128, 256",
    "// TUNE: BLOCK = 128\n// TUNE: DELAY = 200000, 400000",
    "out[i] = in[i] + in[i];",
    "out[i] = in[i] + in[i];\n    for (long long start = clock64(); clock64() - start < DELAY;) {}",
)


def test_verify_passes_and_then_fails_for_each_kind_of_change(tmp_path):
    def problem(*changes):
        (row,) = tune(write(tmp_path, edited(DELAYED, *changes)), "--verify", status=1)["rows"]
        return row["problem"]

    assert "no winner is stored" in problem()
    assert tune(write(tmp_path, DELAYED))["rows"][0]["selected"] == "scale[BLOCK=128,DELAY=200000]"
    stored = (tmp_path / "warplens.tuned.json").read_bytes()
    renamed = "// A comment, and a new name, change no PTX.\n" + edited(DELAYED, "start", "begun")
    assert tune(write(tmp_path, renamed), "--verify")["rows"][0]["problem"] is None
    done = warplens("test", "--kind", "tuning", "--format", "json", cwd=tmp_path)
    assert [(each["name"], each["status"]) for each in json.loads(done.stdout)["tests"]] == [
        ("scale (n=4096, fp32)", "passed")
    ]
    assert "is stale: its PTX changed" in problem("in[i] + in[i]", "in[i] * 2.5f")
    assert warplens("test", "--kind", "tuning", cwd=tmp_path).returncode == 1
    assert "is stale: its launch changed" in problem("cdiv(n, BLOCK)", "cdiv(n, BLOCK) + 1")
    assert "is stale: its arguments changed" in problem("random(n)", "random(n, 0, 1)")
    assert "is no longer approved: wrong answer" in problem("2 * in[i]", "3 * in[i]")
    assert "is beaten" in problem("200000, 400000", "200000, 100000")
    assert tune(tmp_path / "k.cu", "--verify", "--margin", "150%")["ok"]
    assert (tmp_path / "warplens.tuned.json").read_bytes() == stored


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (("2 * in[i]", "0"), "gives an all-zero answer"),
        (("if (i < n) out[i] = 2", "if (i < n - 1) out[i] = 2"), "leaves out[4095] unwritten or NaN"),
        (("if (i < n) out[i] = 2 * in[i];", "__trap();"), "the reference 'plain' traps"),
        (("atol = 1e-6", "atol = 5"), "zeros would pass"),
        (("output(n)", "inout(n)", "if (i < n) out[i] = 2 * in[i];", ""), "doing nothing would pass"),
        (("in[i] + in[i]", "in[i]"), "no candidate is approved"),
    ],
)
def test_a_row_that_proves_nothing_stores_nothing(tmp_path, changes, problem):
    (row,) = tune(write(tmp_path, edited(SCALE, *changes)), status=1)["rows"]
    assert problem in row["problem"]
    assert row["selected"] is None and {each["status"] for each in row["candidates"]} == {"rejected"}
    assert not (tmp_path / "warplens.tuned.json").exists()


KINDS = """\
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>
    #include <cuda_fp8.h>
    struct Affine { float gain; int shift; };
    __constant__ float weights[4];

    // TUNE: T = float, double, __half, __nv_bfloat16, __nv_fp8_e4m3, __nv_fp8_e5m2
    // TUNE: BUG = 0, 1
    // INSTANCE: <T, BUG>
    // TUNE-SIZE: n = 1000
    // TUNE-LAUNCH: grid = cdiv(n, 128), block = 128, smem = 60 * 1024 if smem_limit > 60000 else 512
    // TUNE-ARGS: out = output(n), copy = output(n), total = inout(n), bins = zeros(8), in = random(n), absent = null
    // TUNE-ARGS: keys = random(n, lo = 0, hi = 8), room = scratch(n), alpha = 0.5, weights = random(4)
    // TUNE-ARGS: affine = hooks.py:affine, order = hooks.py:order
    // TUNE-REFERENCE: hooks.py:answer
    // TUNE-MODE: fp32, rtol = 1e-5, atol = 1e-5
    template <class T, int BUG>
    __global__ void mix(float* out, T* copy, float2* total, unsigned* bins, const T* in, const int* keys, float* room,
                        const float* absent, double alpha, Affine affine, const short* order, size_t n) {
        extern __shared__ float tile[];
        int i = blockIdx.x * 128 + threadIdx.x;
        if (i >= n || absent) return;
        tile[threadIdx.x] = room[i] = (float)in[order[i]];
        out[i] = tile[threadIdx.x] * alpha * affine.gain + affine.shift + weights[i % 4];
        copy[i] = in[i];
        total[i].y += 1;
        atomicAdd(&bins[keys[i]], 1 + (BUG && i == 5));
    }
"""
HOOKS = """\
    import struct
    import numpy as np

    def affine():
        return struct.pack("fi", 3, 2)

    def order(n):
        return np.random.permutation(n)

    def answer(total, in_, keys, alpha, weights, order, n):
        print("chatter must not disturb the report")
        total[:, 1] += 1
        out = in_.astype(float)[order] * alpha * 3 + 2 + np.resize(weights, n)
        return {"out": out, "copy": in_, "bins": np.bincount(keys)}
"""


def test_every_kind_of_argument_against_a_python_reference(tmp_path):
    write(tmp_path, HOOKS, "hooks.py")
    (row,) = tune(write(tmp_path, KINDS))["rows"]
    found = reasons(row)
    assert [reason for name, reason in found.items() if "BUG=0" in name] == ["approved"] * 6
    assert all(reason.startswith("wrong answer: bins[") for name, reason in found.items() if "BUG=1" in name)


def test_an_integer_output_that_equals_the_poison_is_still_caught_unwritten(tmp_path):
    text = edited(SCALE, "float", "int", "2 * in[i]", "-1", "fp32, rtol = 1e-5, atol = 1e-6", "exact")
    text = edited(text, "if (i < n) out[i] = in[i] + in[i]", "if (i < n && BLOCK == 256) out[i] = -1")
    found = reasons(tune(write(tmp_path, text))["rows"][0])
    assert found["scale[BLOCK=256]"] == "approved" and found["scale[BLOCK=128]"].startswith("leaves out[0] unwritten")


RIVALS = """
// TUNE: WIDE = 64, 128
// TUNE-LAUNCH: grid = cdiv(n // 4, WIDE), block = WIDE
__global__ void fours(float4* out, const float4* in, int n) {
    int i = blockIdx.x * WIDE + threadIdx.x;
    if (i < n / 4) out[i] = {2 * in[i].x, 2 * in[i].y, 2 * in[i].z, (WIDE == 64 ? 2 : 3) * in[i].w};
}
"""


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_rivals_compete_and_a_library_only_if_asked(tmp_path, library):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    functions = f"""\
        import {library} as xp
        def fills(out, in_): xp.add(in_, in_, out=out)
        def returns(in_): return in_ + in_
        def wrong(out, in_): out[:] = in_
        def raises(out): raise ValueError("no luck")
    """
    write(tmp_path, functions, "lib.py")
    names = ["fours", *(f"lib.py:{name}" for name in ("fills", "returns", "wrong", "raises"))]
    lines = "".join(f"// TUNE-RIVAL: {name}\n" for name in names)
    # Slower than the time slice that a library may lose on a GPU that others use too.
    slow = edited(DELAYED, "200000, 400000", "40000000")
    path = write(tmp_path, edited(slow, "// TUNE-MODE", f"{lines}// TUNE-MODE") + RIVALS)
    (row,) = tune(path)["rows"]
    assert row["selected"] == "fours[WIDE=64]" and not any("lib.py" in name for name in reasons(row))
    assert reasons(row)["fours[WIDE=128]"].startswith("wrong answer: out[3]")
    write(tmp_path, edited(path.read_text(), "// TUNE-RIVAL: fours\n", "", RIVALS, ""))
    (row,) = tune(path, "--include-library")["rows"]
    found = reasons(row)
    assert row["selected"] in ("lib.py:fills", "lib.py:returns")
    assert found["lib.py:fills"] == found["lib.py:returns"] == "approved"
    assert found["lib.py:wrong"].startswith("wrong answer")
    assert found["lib.py:raises"] == "raises ValueError on line 5 of lib.py: no luck"
    assert tune(path, "--verify", "--margin", "999999%")["ok"]


def test_a_library_is_timed_with_its_work_on_the_host_and_on_other_streams(tmp_path):
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    functions = """\
        import time
        import torch
        side = torch.cuda.Stream()
        def on_host(in_):
            doubled = 2 * in_.cpu().numpy()
            time.sleep(0.01)
            return doubled
        def aside(out, in_):
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(20_000_000)
                torch.add(in_, in_, out=out)
    """
    write(tmp_path, functions, "lib.py")
    lines = "// TUNE-RIVAL: lib.py:on_host\n// TUNE-RIVAL: lib.py:aside\n// TUNE-MODE"
    (row,) = tune(write(tmp_path, edited(SCALE, "// TUNE-MODE", lines)), "--include-library")["rows"]
    assert [each["median_ms"] > 5 for each in row["candidates"]] == [False, False, True, True]


def test_a_constant_reaches_a_reference_kernel_of_another_type(tmp_path):
    text = "__constant__ float gains[2];\n" + edited(
        SCALE, "2 * in[i]", "gains[1] * in[i]", "in[i] + in[i]", "(BLOCK == 128 ? gains[1] : 2) * in[i]"
    )
    text = edited(
        text,
        "random(n)",
        "random(n), gains = (0, 3)",
        "plain(float* out, const float*",
        "plain(double* out, const double*",
    )
    found = reasons(tune(write(tmp_path, text))["rows"][0])
    assert found["scale[BLOCK=128]"] == "approved" and found["scale[BLOCK=256]"].startswith("wrong answer")


def test_relocatable_code_is_linked_and_timed(tmp_path):
    assert tune(write(tmp_path, "// FLAGS: -rdc=true\n" + SCALE))["rows"][0]["selected"]


def test_an_interrupted_run_keeps_the_rows_that_it_finished(tmp_path):
    text = edited(DELAYED, "n = 4096", "n = 4096, 8192", "start < DELAY", "start < (n == 4096 ? DELAY : 60000000000)")
    with subprocess.Popen([WARPLENS, "tune", write(tmp_path, text), "--timeout", "100"]) as running:
        while running.poll() is None and not (tmp_path / "warplens.tuned.json").exists():
            time.sleep(0.1)
        running.send_signal(signal.SIGINT)
        assert running.wait(20) == 130
    assert [each["size"] for each in winners(tmp_path)] == [{"n": 4096}]


def case(folder, name):
    shutil.copytree(FIXTURES / "tune" / "cases", folder, dirs_exist_ok=True)
    return folder / name


@pytest.mark.parametrize(
    "name", ["block_size_clusters", "cooperative", "nvcc_emits_dp4a", "pragma_unroll", "struct_argument"]
)
def test_every_candidate_of_a_sound_case_is_approved(tmp_path, name):
    assert set(reasons(tune(case(tmp_path, f"{name}.cu"))["rows"][0]).values()) == {"approved"}


def test_structs_and_bytes_that_are_left_unwritten_lose(tmp_path):
    path = case(tmp_path, "struct_output/k.cu")
    text = path.read_text()
    for lazy, reason in [
        ("return;", "best[0].value"),
        ("{ best[threadIdx.x] = {x[threadIdx.x], 1}; return; }", "bytes[0]"),
    ]:
        path.write_text(edited(text, "if (LAZY) return;", f"if (LAZY) {lazy}"))
        right, wrong = reasons(tune(path)["rows"][0]).values()
        assert right == "approved" and wrong.startswith(f"wrong answer: {reason}")


def test_every_way_in_which_a_struct_reaches_a_kernel(tmp_path):
    report = tune(write(tmp_path, (FIXTURES / "tune" / "structs.cu").read_text()))
    parts = ["approved", "leaves out.best[0].mark unwritten", "out.best[9].places[1] is", "total[0] is 999"]
    assert [
        reason for part, reason in zip(parts, reasons(report["rows"][0]).values(), strict=True) if part not in reason
    ] == []


@pytest.mark.parametrize("is_global", [False, True])
def test_the_members_that_a_kernel_writes_are_compared(tmp_path, is_global):
    text = (FIXTURES / "tune" / "written_members.cu").read_text()
    if is_global:
        text = edited(text, "Job* job", "", "last; };", "last; };\n__device__ Job job;", "job->", "job.")
    parts = ["approved", "job.tally.count[0] is 5,", "leaves job.last[0] unwritten", "changes its input, at job.gain"]
    found = reasons(tune(write(tmp_path, text))["rows"][0]).values()
    assert [reason for part, reason in zip(parts, found, strict=True) if part not in reason] == []


def test_python_gets_members_by_name_and_structs_as_records(tmp_path):
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    functions = """\
        import torch
        def answer(p, pairs, n):
            p.y[:] = 2 * p.x
            pairs["index"], pairs["value"] = range(n), p.x
        def rival(x, y, pairs, n):
            torch.add(x, x, out=y)
            return {"pairs": torch.stack([torch.arange(n, device=x.device).int(), x.view(torch.int32)], 1)}
    """
    write(tmp_path, functions, "lib.py")
    text = edited(
        case(tmp_path, "struct_argument.cu").read_text(),
        *("REFERENCE: plain", "REFERENCE: lib.py:answer\n// TUNE-RIVAL: lib.py:rival\n// TUNE-ARGS: pairs = output(n)"),
        *("int n; };", "int n; }; struct Pair { int index; float value; };"),
        *("twice(Params p) {", "twice(Params p, Pair* pairs) {"),
        *("* B + threadIdx.x;", "* B + threadIdx.x; pairs[i] = {i, p.x[i]};"),
    )
    assert list(reasons(tune(write(tmp_path, text), "--include-library")["rows"][0]).values()) == ["approved"] * 3


@pytest.mark.parametrize(("kind", "mode"), [("__nv_bfloat16", "bf16"), ("__nv_fp8_e4m3", "fp8")])
def test_a_rivals_narrow_result_stays_on_the_gpu(tmp_path, kind, mode):
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    no_host = "torch.Tensor.cpu = torch.Tensor.numpy = None"
    write(tmp_path, f"import torch\n{no_host}\ndef same(in_): return in_.clone()\n", "lib.py")
    text = edited(SCALE, "float", kind, "2 * in[i]", "in[i]", "in[i] + in[i]", "in[i]")
    text = "#include <cuda_bf16.h>\n#include <cuda_fp8.h>\n" + edited(
        text, "fp32", mode, "// TUNE-MODE", "// TUNE-RIVAL: lib.py:same\n// TUNE-MODE"
    )
    assert reasons(tune(write(tmp_path, text), "--include-library")["rows"][0])["lib.py:same"] == "approved"


def hopper():
    if find_devices()[0].cc != 90:
        pytest.skip("needs a Hopper GPU")


@pytest.mark.parametrize(("launch", "attribute"), [(", cluster = C", ""), ("", "__cluster_dims__(C, 1, 1)")])
def test_a_kernel_runs_in_the_cluster_that_is_asked_for(tmp_path, launch, attribute):
    hopper()
    text = edited(SCALE, "BLOCK = 128, 256", "BLOCK = 128\n// TUNE: C = 2, 16", "= BLOCK\n", f"= BLOCK{launch}\n")
    text = edited(
        text, "void scale", f"void {attribute} scale", "in[i] + in[i]", "2 * in[i] + (__clusterSizeInBlocks() != C)"
    )
    assert list(reasons(tune(write(tmp_path, text))["rows"][0]).values()) == ["approved"] * 2


def test_the_tma_example_is_searched_and_verified(tmp_path):
    hopper()
    path = write(tmp_path, (ROOT / "examples" / "tuning" / "tma_matmul.cu").read_text())
    (row,) = tune(path, "--trials", "12")["rows"]
    assert list(reasons(row).values()) == ["approved"] * 12
    assert len(tune(path, "--verify", "--margin", "20%")["rows"][0]["candidates"]) == 8


def test_the_sanitizer_finds_the_race_that_luck_hides(tmp_path):
    path = case(tmp_path, "race.cu")
    path.write_text(
        edited(path.read_text(), "if (!RACY) __syncthreads();", "if (!RACY) __nanosleep(2000), __syncthreads();")
    )
    (row,) = tune(path, "--sanitize")["rows"]
    assert row["selected"] == "twice[RACY=0]"
    assert re.match(r"has a race on shared memory, between .* at race.cu:\d+ and ", reasons(row)["twice[RACY=1]"])


def test_the_example_is_tuned_and_its_header_names_each_row(tmp_path):
    shutil.copy(ROOT / "examples" / "tuning" / "row_sums.cu", tmp_path)
    report = tune(tmp_path / "row_sums.cu", "--header", "tuned.h")
    assert {each["status"] for row in report["rows"] for each in row["candidates"]} == {"approved"}
    assert (tmp_path / "tuned.h").read_text().count("constexpr auto LANES") == 2
