"""The format rule on what the real compilers make, and racecheck's verdicts."""

import subprocess

import pytest

from tests.support import FIXTURES, TOOLS, program
from tests.tune.helpers import SCALE, plan, reasons, write
from tests.tune.stand_in import by_block, tune_with
from warplens.code.ptx import read_ptx
from warplens.model import UserError
from warplens.tune.formats import arithmetic_formats, too_narrow
from warplens.tune.sanitizer import read_racecheck
from warplens.tune.worker.messages import LAUNCHED

CASES = FIXTURES / "tune" / "cases"
DOUBLES = "tanh erf cbrt rcbrt exp log sin sinh erfc expm1 atan tgamma lgamma erfinv normcdf j0 cyl_bessel_i0 rsqrt"
SOUND = {name: f"{name}(x[0]) * {name}(x[1])" for name in DOUBLES.split()} | {
    "together": "tanh(cbrt(x[0])) + erf(rcbrt(x[1])) + pow(x[2], x[3])",
    "bytes": "v.x * 77 + v.y * 150 + v.z * 29",
}
NARROW = {
    "beside": "tanh(x[0]) + (float)x[1] * 1.442695041f",
    "floats": "tanhf(x[0]) * tanh(x[1])",
    "power": "exp2f((float)x[0] * 1.442695041f) * erf(x[1])",
    "root": "__powf(x[0], 1.f / 3) * x[1]",
    "two_roots": "__powf(x[0], 1.f / 3) * cbrt(x[1])",
    "rounded": "rintf((float)x[0] * 1000.f) * tanh(x[1])",
    "intrinsic": "__dp4a(*(int*)x, *(int*)(x + 1), 0)",
    "assembly": '[=] { int r; asm("dp4a.s32.s32 %0, %1, %1, 0;" : "=r"(r) : "r"(*(int*)x)); return r; }()',
}


@pytest.mark.parametrize("toolchain", ["nvcc", "12.9"])
def test_only_the_users_own_narrow_arithmetic_counts(tmp_path, toolchain):
    nvcc = program("nvcc") if toolchain == "nvcc" else program(str(TOOLS / "cuda-12.9" / "bin" / "nvcc"))
    kernel = 'extern "C" __global__ void k_{}(double* x, uchar4* p) {{ uchar4 v = *p; x[9] = {}; }}\n'
    path = write(tmp_path, "".join(kernel.format(*each) for each in (SOUND | NARROW).items()))
    subprocess.run([nvcc, "-w", "-ptx", "-lineinfo", "-arch=sm_90", path], cwd=tmp_path, check=True)
    module = read_ptx((tmp_path / "k.ptx").read_text(), str(tmp_path))
    assert "dp4a" in module.functions["k_bytes"].text and "mul.f32" in module.functions["k_tanh"].text
    formats = {each.symbol[2:]: arithmetic_formats([each, *module.callees(each)]) for each in module.entries}
    assert {name for name, found in formats.items() if too_narrow(found, "fp64")} == set(NARROW)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("half_transcendental", "computes in f16 (tanh.approx.f16)"),
        ("split_opcode", "computes in tf32 (mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32)"),
        ("nvcc_emits_dp4a", "planned"),
        ("fp64_libm", "planned"),
    ],
)
def test_the_format_rule_in_a_plan(case, reason):
    (row,) = plan(CASES / f"{case}.cu", status=int(reason != "planned"))["rows"]
    assert {each[: len(reason)] for each in reasons(row).values()} == {reason}


CLEAN = "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n"


@pytest.mark.parametrize(
    ("output", "status"),
    [(CLEAN, 0), (LAUNCHED, 0), (f"{LAUNCHED}\n{CLEAN}", 1), (f"========= Error: Device not supported\n{CLEAN}", 1)],
)
def test_racecheck_passes_only_a_launch_that_it_watched_to_its_end(output, status):
    assert read_racecheck(f"{LAUNCHED}\n{CLEAN}", 0, {}) is None
    with pytest.raises(UserError, match="gave no verdict"):
        read_racecheck(output, status, {})


def test_a_race_that_racecheck_only_warns_of_rejects_and_is_put_on_its_lines():
    reason = read_racecheck((FIXTURES / "tune" / "racecheck.txt").read_text(), 0, {1: "/project/race.cu"})
    assert reason.startswith("has a race on shared memory, between a write at race.cu:18 and a read at race.cu:20")


def test_the_next_best_wins_if_the_fastest_races_and_verify_remembers_that(tmp_path, monkeypatch):
    path, times = write(tmp_path, SCALE), by_block({128: 2.0, 256: 1.0})

    def run(*racy, **options):
        races = lambda call: "has a race" if call.block[0] in racy else None  # noqa: E731
        return tune_with(monkeypatch, path, times, races=races, **options)["rows"][0]

    assert "no candidate is approved: has a race" in run(128, 256, sanitize=True)["problem"]
    row = run(256, sanitize=True)
    assert row["selected"] == "scale[BLOCK=128]" and reasons(row)["scale[BLOCK=256]"] == "has a race"
    assert run(256, verify=True)["problem"] is None
    assert "no longer approved: has a race" in run(128, verify=True)["problem"]
    assert "is beaten" in run(verify=True)["problem"]
