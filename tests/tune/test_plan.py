"""`warplens tune --plan`, with the real compiler."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from tests.support import FIXTURES, warplens
from tests.tune.helpers import SCALE, edited, line_of, plan, reasons, write

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def errors(report):
    return {each["line"]: each["message"] for each in report["diagnostics"] if each["severity"] == "error"}


def test_the_matrix_product_loses_the_configuration_that_spills(tmp_path):
    where = "// TUNE-WHERE: TX == TY == 8 and BX == BY\n// TUNE-SIZE"
    report = plan(write(tmp_path, edited((FIXTURES / "tune" / "matmul.cu").read_text(), "// TUNE-SIZE", where)))
    (row,) = report["rows"]
    assert (report["version"], report["device"], report["diagnostics"]) == (1, "NVIDIA H100", [])
    assert [row[key] for key in ("kernel", "size", "mode", "arch", "selected")] == [
        "matmul",
        {"n": 2048},
        "fp32",
        "sm_90a",
        None,
    ]
    assert [each["status"] for each in row["candidates"]] == ["planned", "planned", "rejected"]
    assert row["candidates"][2]["config"] == {"BX": 32, "BY": 32, "TX": 8, "TY": 8}
    assert row["candidates"][2]["reason"].endswith("budget == 0")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["k.cu"]


FAULTS = """\
    // TUNE-LAUNCH: grid = 1, block = 32
    __global__ void plain(float* out) { out[threadIdx.x] = 1; }
    __device__ __noinline__ short square(short x) { asm("mul.f16 %0, %0, %0;" : "+h"(x)); return x; }

    // TUNE: V = 0, 1, 2, 3, 4, 5, 6, 7
    // TUNE-LAUNCH: grid = 0 if V == 6 else 1, block = 2048 if V == 5 else 32, smem = 200 * 1024 * (V == 7)
    // TUNE-ARGS: out = output(32)
    // TUNE-REFERENCE: plain
    // TUNE-MODE: fp32
    // TUNE-MODE: fp16
    // TUNE-APPROVE: fp32 where V == 4
    // CHECK-NOT: sqrt
    __global__ void faults(float* out) {
        static_assert(V != 1, "one is too few");
        __shared__ float tile[V == 7 ? 10240 : 32];
        tile[threadIdx.x] = V == 2 ? sqrtf(out[0]) : V == 3 || V == 4 ? square(out[0]) : 1;
        __syncthreads();
        out[threadIdx.x] = tile[31 - threadIdx.x];
    }
"""


def test_each_early_rejection_has_its_reason(tmp_path):
    report = plan(write(tmp_path, FAULTS))
    fp32, fp16 = (list(reasons(row).values()) for row in report["rows"])
    parts = [
        "planned",
        "compile error: static assertion failed",
        "sqrt",
        "computes in f16 (mul.f16), which is narrower than fp32",
        "planned",
        "2048 threads exceeds the device's limit",
        "grid: ",
        "245760 bytes of shared memory",
    ]
    assert [part for part, found in zip(parts, fp32, strict=True) if part not in found] == []
    assert fp16 == [*fp32[:3], "planned", *fp32[4:]]
    assert report["diagnostics"] == []


def test_half_precision_tensor_cores_are_narrower_than_tf32(tmp_path):
    text = """\
        #include <mma.h>
        using namespace nvcuda::wmma;
        // TUNE-LAUNCH: grid = 1, block = 32
        // TUNE-ARGS: c = output(256), a = random(256)
        // TUNE-REFERENCE: ref.py:square
        // TUNE-MODE: tf32
        // TUNE-MODE: fp16
        __global__ void square(float* c, const half* a) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, row_major> right;
            fragment<accumulator, 16, 16, 16, float> sum;
            fill_fragment(sum, 0);
            load_matrix_sync(left, a, 16);
            load_matrix_sync(right, a, 16);
            mma_sync(sum, left, right, sum);
            store_matrix_sync(c, sum, 16, mem_row_major);
        }
    """
    write(tmp_path, "open('ran', 'w')", "ref.py")
    tf32, fp16 = plan(write(tmp_path, text), status=1)["rows"]
    assert reasons(tf32)["square"].startswith("computes in f16 (wmma.mma") and reasons(fp16) == {"square": "planned"}
    assert not (tmp_path / "ran").exists()


def test_rows_for_each_size_with_rivals_and_a_space_that_depends_on_the_row(tmp_path):
    lines = (
        "n = 128, 4096\n// TUNE-WHERE: BLOCK <= n and sms == 132\n// TUNE-RIVAL: lib.py:run\n// TUNE-RIVAL: ns::wide"
    )
    rival = """
        namespace ns {
        // TUNE: W = 2, 4
        // TUNE-WHERE: W * 64 <= n
        // INSTANCE: <W>
        // TUNE-LAUNCH: grid = n // W, block = 1
        // TUNE-ARGS: step = W
        template <int W> __global__ void wide(int step, const float* in, float* out) { out[0] = in[step] * W; }
        }
    """
    write(tmp_path, "", "lib.py")
    path = write(tmp_path, edited(SCALE, "n = 4096", lines) + rival)
    small, large = plan(path)["rows"]
    assert reasons(small) == {"scale[BLOCK=128]": "planned", "ns::wide[W=2]": "planned"}
    assert len(large["candidates"]) == 4
    assert reasons(plan(path, "--include-library")["rows"][0])["lib.py:run"] == "planned"
    report = plan(path, "--device", "a100", status=1)
    assert "the space is empty" in errors(report)[line_of(path.read_text(), "TUNE-WHERE")]


SIGNATURES = {
    "typedef": ("typedef float* Floats;\n", "__global__ void scale(Floats out, Floats in, int n)"),
    "overload": ("__global__ void scale(int) {}\n", "__global__ void scale(float* out, const float* in, int n)"),
    "macro": (
        "#define PARAMETERS float* out, const float* in, int n\n",
        'extern "C" __global__ void scale(PARAMETERS)',
    ),
    "if": ("", "__global__ void scale(float* out,\n#if 0\nint gone,\n#endif\nconst float* in, int n)"),
    "static": (
        "",
        "static __global__ void __launch_bounds__(BLOCK) scale(float out[], const float* __restrict__ in, int n = 1)",
    ),
}


@pytest.mark.parametrize(("before", "signature"), SIGNATURES.values(), ids=SIGNATURES)
def test_types_come_from_the_compiler(tmp_path, before, signature):
    text = before + edited(
        SCALE, 'extern "C" __global__ void scale(float* out, const float* in, int n)', signature, "128, 256", "128"
    )
    assert reasons(plan(write(tmp_path, text))["rows"][0]) == {"scale[BLOCK=128]": "planned"}
    text = edited(
        text,
        "out = output(n)",
        "out = 1",
        "// TUNE-LAUNCH: grid = cdiv(n, 256)",
        "// TUNE-ARGS: out = output(n)\n// TUNE-LAUNCH: grid = 1",
    )
    assert "'out' is a pointer" in errors(plan(write(tmp_path, text), status=1))[line_of(text, "out = 1")]


def test_a_kernel_of_a_header_is_tuned_through_a_kernel_line(tmp_path):
    header = (
        "namespace lib { template <int B> __global__ void scale(float* out, const float* in, int n) { *out = B; } }"
    )
    write(tmp_path, header, "lib.cuh")
    text = '#include "lib.cuh"\n' + SCALE.partition("extern")[0] + "// INSTANCE: <BLOCK>\n// KERNEL: lib::scale\n"
    assert reasons(plan(write(tmp_path, text))["rows"][0]) == {f"lib::scale[BLOCK={n}]": "planned" for n in (128, 256)}


def test_parameters_reach_a_kernel_lines_arguments_and_the_pragmas_of_a_header(tmp_path):
    header = """\
        template <int BLOCK> __global__ void scale(float* out, const float* in, int n) {
        #pragma unroll DEPTH
            for (int i = 0; i < n; ++i) out[i] = in[i] * BLOCK;
        }
    """
    write(tmp_path, header, "lib.cuh")
    lines = "// TUNE: DEPTH = 1, 2\n// CHECK-COUNT-1: st.global\n// KERNEL: scale<BLOCK>\n"
    path = write(tmp_path, '#include "lib.cuh"\n' + edited(SCALE, "128, 256", "128").partition("extern")[0] + lines)
    once, twice = reasons(plan(path)["rows"][0]).values()
    assert once == "planned" and "found 3" in twice
    assert "\n  scale[BLOCK=128,DEPTH=1] " in warplens("tune", path, "--plan", "--device", "h100").stdout
    assert warplens("check", path).returncode == 0


def test_a_line_below_its_kernel_line_is_told_where_to_go(tmp_path):
    report = plan(write(tmp_path, "// KERNEL: gemm<BM>\n// TUNE: BM = 64\n"), status=1)
    assert errors(report)[2].endswith("or above the KERNEL line that it is for")


def test_a_parameter_works_in_a_pragma(tmp_path):
    text = edited(
        (FIXTURES / "tune" / "cases" / "pragma_unroll.cu").read_text(),
        "// TUNE-MODE",
        "// CHECK-COUNT-8+: ld.global\n// TUNE-MODE",
    )
    assert [each["status"] for each in plan(write(tmp_path, text))["rows"][0]["candidates"]] == [
        "rejected",
        "rejected",
        "planned",
    ]


def test_the_same_error_all_over_the_space_stops_the_run_and_a_refusal_of_some_values_does_not(tmp_path):
    many = edited(SCALE, "128, 256", "128, 256\n// TUNE: A = 1, 2, 3, 4, 5, 6\n// TUNE: B = 1, 2, 3, 4, 5, 6")
    text = edited(many, "in[i] + in[i]", "undeclared")
    report = plan(write(tmp_path, text), status=1)
    (row,) = report["rows"]
    assert len(row["candidates"]) == 8 and row["problem"].startswith("stopped, since 8 configurations")
    assert '"undeclared" is undefined' in errors(report)[line_of(text, "undeclared")]
    picky = "#if defined(A) && (A != 5 || B != 3)\n#error no such tile\n#endif\n" + edited(many, "128, 256", "128")
    assert list(reasons(plan(write(tmp_path, picky))["rows"][0]).values()).count("planned") == 1


@pytest.mark.parametrize(
    ("changes", "where", "message"),
    [
        (("random(n)", "random(n), n = 2.5"), "TUNE-ARGS", "2.5 doesn't fit its type, int"),
        (("random(n)", "random(n), n = 2 ** 31"), "TUNE-ARGS", "doesn't fit its type, int"),
        (("random(n)", "random(n, 1, -1)"), "TUNE-ARGS", "which is above hi"),
        (
            (
                "random(n)",
                "random(n), gains = random(5)",
                "\n\n",
                "\n__constant__ float gains[4];\n",
                "+ in[i]",
                "+ gains[i]",
            ),
            "TUNE-ARGS",
            "at most 16 fit",
        ),
        (
            (
                "\n\n",
                "\nstruct P { float x; int flag : 1; };\n",
                "scale(float* out, const float*",
                "scale(float* out, const P*",
                "in[i] + in[i]",
                "in[i].x",
            ),
            "TUNE-ARGS",
            "args.py:make",
        ),
        (("\n\n", '\n#include "fixed.h"\n'), "TUNE: BLOCK", "fixed.h:1 redefines BLOCK"),
        (("\n\n", "\n#if 1\n#define BLOCK 64\n#endif\n"), "TUNE: BLOCK", "k.cu:7 redefines BLOCK"),
        (("\n\n", '\n#include "stdio.h"\n', "random(n)", "random(n), gamma = 2"), "TUNE-ARGS", "symbol 'gamma'"),
        (("REFERENCE: plain", "REFERENCE: gone.py:plain"), "TUNE-REFERENCE", "there is no file"),
        (("block = 256", "block = 2048"), "TUNE-REFERENCE", "the reference 'plain' can't be launched"),
        (("in[i] + in[i]", "undeclared"), "undeclared", '"undeclared" is undefined'),
        (("// TUNE-MODE: fp32", "// fp32"), "TUNE: BLOCK", "needs a line such as '// TUNE-MODE"),
        (("// TUNE-MODE", "// CHECK: (\n// TUNE-MODE"), "CHECK", "pattern"),
        (("\n\n", "\n// FLAGS: -o x\n"), "FLAGS", "FLAGS refuses"),
    ],
    ids=range(14),
)
def test_a_fault_is_an_error_on_its_line_and_nothing_is_planned(tmp_path, changes, where, message):
    write(tmp_path, "#define BLOCK 64\n", "fixed.h")
    text = edited(SCALE, "128, 256", "128", *changes)
    report = plan(write(tmp_path, text), status=1)
    assert message in errors(report)[line_of(text, where)]
    assert all(each["status"] == "rejected" for row in report["rows"] for each in row["candidates"])


@pytest.mark.parametrize("before", ["", "__global__ void scale(int) {}\n"], ids=["alone", "overloaded"])
def test_a_constant_of_another_namespace_has_its_type(tmp_path, before):
    text = "namespace settings { static __constant__ short gains[2]; }\n" + edited(
        before + SCALE, "128, 256", "128", 'extern "C" ', "", "+ in[i]", "+ settings::gains[i]"
    )
    assert plan(write(tmp_path, edited(text, "random(n)", "random(n), gains = (1, 2)")))["ok"]
    (row,) = plan(write(tmp_path, edited(text, "random(n)", "random(n), gains = 40000")), status=1)["rows"]
    assert "40000 doesn't fit its type, short" in row["problem"]


def test_one_of_several_instances_is_never_picked_by_chance(tmp_path):
    made = "".join(f"template __global__ void scale<{n}>(float*, const float*, int);\n" for n in (1, 2))
    (row,) = plan(write(tmp_path, edited(SCALE, 'extern "C"', "template <int>") + made), status=1)["rows"]
    assert "has several instances" in row["problem"]


def test_a_parameter_overrides_a_macro_of_the_flags(tmp_path):
    assert plan(write(tmp_path, "// FLAGS: -DBLOCK=64\n" + SCALE))["diagnostics"] == []


def test_with_no_reference_nothing_would_be_timed(tmp_path):
    (row,) = plan(write(tmp_path, edited(SCALE, "// TUNE-REFERENCE: plain\n", "")), status=1)["rows"]
    assert "there is no TUNE-REFERENCE" in row["problem"]


def test_a_mistake_spares_the_other_kernels_and_check_shows_it_too(tmp_path):
    text = SCALE + "// TUNE-WHERE: nonsense\n// CHECK: ret\n__global__ void other(float* x) {}\n"
    report = plan(write(tmp_path, text), status=1)
    assert [row["kernel"] for row in report["rows"]] == ["scale"] and list(errors(report)) == [
        line_of(text, "nonsense")
    ]
    assert plan(tmp_path / "k.cu", "--kernel", "scale")["ok"]
    assert "no kernel named 'plain'" in errors(plan(tmp_path / "k.cu", "--kernel", "plain", status=1))[1]
    checked = json.loads(warplens("check", "k.cu", "--format", "json", cwd=tmp_path).stdout)
    assert errors(checked) == errors(report)


def test_a_file_as_people_save_it_gives_the_same_plan(tmp_path):
    (folder := tmp_path / "a b$(x),é").mkdir()
    (folder / "k.cu").write_bytes(b"\xef\xbb\xbf" + SCALE.rstrip().replace("\n", "\r\n").encode() + b" // caf\xe9")
    assert plan(folder / "k.cu")["rows"][0]["candidates"] == plan(write(tmp_path, SCALE))["rows"][0]["candidates"]


def test_text_and_junit(tmp_path):
    write(tmp_path, edited(SCALE, "128, 256", "128, 2048"))
    done = warplens("tune", "k.cu", "--plan", cwd=tmp_path, env=NO_GPU)
    assert done.returncode == 0 and "=== scale (n=4096, fp32) on NVIDIA A100 (sm_80) ===" in done.stdout
    assert "  scale[BLOCK=2048]  a block of 2048 threads" in done.stdout and "1 planned, 1 rejected" in done.stdout
    write(tmp_path, edited(SCALE, "128, 256", "2048"))
    done = warplens("tune", "k.cu", "--plan", "--device", "t4", "--format", "junit", cwd=tmp_path)
    assert done.returncode == 1 and ElementTree.fromstring(done.stdout).get("failures") == "1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["k.cu"], "--plan"),
        (["k.cu", "--verify"], "--plan"),
        (["k.cu", "--plan", "--verify"], "can't go with --plan"),
        (["k.cu", "--plan", "--device", "h1000"], "unknown device"),
        (["k.cu", "--plan", "--device", "mi300x"], "no NVIDIA GPU"),
        (["k.cu", "--verify", "--margin", "0.05"], "must be a percentage"),
        (["k.cu", "--plan", "--header", "k.cu"], "would overwrite"),
        (["k.cu", "--plan", "--header", "k.h"], "no winner of k.cu is stored"),
        (["k.cu", "--count"], "goes with --plan"),
        (["k.cu", "--verify", "--trials", "5"], "--verify takes no --trials"),
        (["k.cu", "--trials", "0"], "from 1 up"),
        (["k.cu", "--budget", "0s"], "a time such as 60s"),
        (["gone.cu"], "no such file"),
    ],
)
def test_what_cannot_start_exits_2(tmp_path, options, message):
    write(tmp_path, SCALE)
    done = warplens("tune", *options, cwd=tmp_path, env=NO_GPU)
    assert done.returncode == 2 and message in done.stderr


def test_tuning_tests_are_listed_for_each_row_and_skipped_with_no_gpu(tmp_path):
    def run(*options):
        done = warplens("test", "--format", "json", *options, cwd=tmp_path, env=NO_GPU)
        return done.returncode, [
            (each["suite"], each["name"], each["status"]) for each in json.loads(done.stdout)["tests"]
        ]

    (tmp_path / "src").mkdir()
    write(tmp_path, edited(SCALE, "4096", "1, 2"), "src/k.cu")
    shutil.copy(FIXTURES / "tune" / "matmul.cu", tmp_path)
    suite = '[[suite]]\nname = "{0}"\nkind = "{0}"\nrunner = "command"\ncommand = ["true"]\n'
    write(tmp_path, suite.format("tuning") + suite.format("other"), "warplens.toml")
    rows = [("matmul.cu", "matmul (n=2048, fp32)"), *(("src/k.cu", f"scale (n={n}, fp32)") for n in (1, 2))]
    status, tests = run("--kind", "tuning")
    assert status == 0 and tests[0][::2] == ("tuning", "passed") and tests[1:] == [(*row, "skipped") for row in rows]
    assert run("--list", "--device", "h100")[1][2:] == [(*row, "listed") for row in rows]
    assert run("src/k.cu", "--id", "src/k.cu::scale (n=2, fp32)") == (1, [(*rows[2], "skipped")])
    assert len(run("src", "--kind", "tuning")[1]) == 2
    write(tmp_path, edited(SCALE, "output(n)", "output(m)"), "src/k.cu")
    assert run("src", "--kind", "tuning") == (1, [("src/k.cu", "src/k.cu", "failed")])
