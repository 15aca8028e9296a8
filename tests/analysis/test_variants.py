"""Variants, real targets and denied warnings."""

import json

import pytest

from tests.analysis.test_headers import run, said
from tests.kernels import analysed, errors, write
from tests.support import warplens

PRODUCT = "// CHECK[wide]: mul.f64\n// CHECK-NOT: \\.f64\n__global__ void product(REAL* p) { p[0] *= p[1]; }\n"
SETTINGS = '[variants]\nsingle = ["-DREAL=float"]\nwide = ["-DREAL=double"]\n'


def by_variant(report):
    return [(each["variant"], each["arch"], each["status"]) for each in report["results"]]


def database(folder, *flags):
    rows = [{"directory": str(folder), "file": "a.cu", "command": f"nvcc {each} -c a.cu"} for each in flags]
    return json.dumps(rows)


def test_the_settings_name_variants_and_the_command_line_picks_one(tmp_path):
    write(tmp_path, {"a.cu": PRODUCT, "warplens.toml": SETTINGS})
    assert by_variant(run(tmp_path, "check", ".")[1]) == [("single", "sm_80", "passed"), ("wide", "sm_80", "failed")]
    status, report = run(tmp_path, "check", ".", "--variant=single")
    assert (status, by_variant(report)) == (0, [("single", "sm_80", "passed")])
    assert said(report) == [("a.cu", 1, "info", "not-run")]
    assert "(wide on sm_80)" in warplens("check", ".", "--variant=wide", cwd=tmp_path).stderr
    for command in ("check", "show"):
        done = warplens(command, "a.cu", "--variant=wid", cwd=tmp_path)
        assert (done.returncode, "there are single, wide" in done.stderr) == (1, True)


def test_lines_beat_the_settings_which_beat_the_database(tmp_path):
    path = write(tmp_path, {"a.cu": PRODUCT, "compile_commands.json": database(tmp_path, "-DREAL=int", "-DREAL=long")})
    assert analysed(path).variant_names == ("REAL_int", "REAL_long")
    write(tmp_path, {"warplens.toml": SETTINGS})
    assert analysed(path).variant_names == ("single", "wide")
    write(tmp_path, {"a.cu": "// VARIANT: wide = -DREAL=double\n" + PRODUCT})
    assert by_variant(run(tmp_path, "check", "a.cu")[1]) == [(None, "sm_80", "failed")]


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("// VARIANT: a = -ccbin=sh", "VARIANT refuses -ccbin"),
        ("// VARIANT: a =\n// VARIANT: a = -DX", "there is a variant 'a' already"),
        ("// VARIANT: sm_90 = -DX", "can't name a variant"),
        ("// VARIANT: a = -DX\n// CHECK[b]: ret", "no variant 'b'; it has a"),
    ],
)
def test_a_mistake_lets_nothing_pass(tmp_path, lines, problem):
    analysis = analysed(write(tmp_path, {"a.cu": f"{lines}\n// CHECK: ret\n__global__ void k() {{}}\n"}))
    assert problem in errors(analysis)[0][1]
    assert {each.status for each in analysis.results} == {"failed"}


@pytest.mark.parametrize("table", ['loop = ["-DX"]', 'new = ["-arch=sm_90"]', 'fast = "--use_fast_math"'])
def test_unusable_variants_in_the_settings(tmp_path, table):
    write(tmp_path, {"a.cu": PRODUCT, "warplens.toml": f"[variants]\n{table}\n"})
    done = warplens("check", "a.cu", cwd=tmp_path)
    assert (done.returncode, "variants" in done.stderr) == (2, True), done.stderr


def test_one_ptx_is_judged_on_each_machine_that_it_is_assembled_for(tmp_path):
    checks = "// CHECK: , 800;\n// CHECK-SASS[sm_120]: LDCU\n// CHECK-SASS-NOT[sm_80]: LDCU\n"
    flags = "-gencode 'arch=compute_80,code=[sm_80,sm_120]'"
    text = f"{checks}__global__ void k(int* p) {{ *p = __CUDA_ARCH__; }}\n"
    write(tmp_path, {"a.cu": text, "compile_commands.json": database(tmp_path, flags)})
    report = run(tmp_path, "check", "a.cu")[1]
    assert [(each["ptx_arch"], each["arch"], each["status"]) for each in report["results"]] == [
        ("sm_80", "sm_80", "passed"),
        ("sm_80", "sm_120", "failed"),  # [sm_80] fits by the virtual target too.
    ]
    assert said(report) == [("a.cu", 3, "error", "check-failed")]


def test_denied_warnings_fail_every_format(tmp_path):
    write(tmp_path, {"a.cu": "// CHECK-NOT: ld.gloabl\n__global__ void k(float* p) { p[0] = p[1]; }\n"})
    assert run(tmp_path, "check", ".")[0] == 0
    write(tmp_path, {"warplens.toml": 'deny = ["warnings"]\n'})
    status, report = run(tmp_path, "check", ".")
    assert (status, report["ok"], said(report)) == (1, False, [("a.cu", 1, "warning", "never-fails")])
    assert 'errors="1"' in warplens("check", ".", "--format=junit", cwd=tmp_path).stdout
    assert "warnings are denied" in warplens("check", ".", cwd=tmp_path).stderr


def test_filecheck_sees_the_machine_code_of_each_real_target(tmp_path):
    text = "// CHECK-NOT: LDCU\n__global__ void k(int* p) { *p = 1; }\n"
    write(tmp_path, {"a.cu": text, "warplens.toml": '[[filecheck]]\npaths = ["a.cu"]\noutput = "sass"\n'})
    write(tmp_path, {"compile_commands.json": database(tmp_path, "-gencode 'arch=compute_80,code=[sm_80,sm_120]'")})
    assert by_variant(run(tmp_path, "check", "a.cu")[1]) == [(None, "sm_80", "passed"), (None, "sm_120", "failed")]
