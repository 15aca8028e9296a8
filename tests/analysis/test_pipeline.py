import pytest

from tests.kernels import analysed, errors, statuses, write
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import stages
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.toolchain import builder as builder_module
from warplens.toolchain import filecheck, locate
from warplens.toolchain.builder import Builder, Job, NotCached

ADDS = "__global__ void adds(float* p) { p[0] += p[1]; }\n"


def test_nothing_passes_before_ptxas_and_sass_have_spoken(tmp_path):
    text = (
        f"// CHECK: add\n{ADDS}// CHECK: div\n__global__ void b() {{}}\n// CHECK-SASS: EXIT\n__global__ void c() {{}}\n"
    )
    seen = [
        (each.is_final, [status for _, status in statuses(each)])
        for each in stages(Request(tmp_path / "a.cu", text), Builder(), Job())
    ]
    assert seen == [
        (False, ["pending", "failed", "pending"]),
        (False, ["passed", "failed", "pending"]),
        (True, ["passed", "failed", "passed"]),
    ]


def test_an_edited_check_is_judged_with_no_compile(tmp_path):
    path, builder = write(tmp_path, {"a.cu": ""}), Builder(disk=False)
    analysed(path, f"// CHECK: add\n{ADDS}", builder)
    *_, last = stages(Request(path, f"// CHECK-NOT: add.f32\n{ADDS}"), builder, Job(cached_only=True))
    assert statuses(last) == [("adds", "failed")]
    with pytest.raises(NotCached):
        list(stages(Request(path, f"// CHECK: add\n{ADDS.replace('+', '*')}"), builder, Job(cached_only=True)))


def test_a_failure_names_the_nearest_instruction_and_its_line(tmp_path):
    text = "// CHECK: ld.global.v4\n__global__ void k(float* p) {\n    p[0] = p[1] + p[9];\n}\n"
    (failure,) = analysed(tmp_path / "a.cu", text).diagnostics
    assert (failure.span.line, failure.span.column) == (1, 4)
    assert (failure.notes[0].message, failure.notes[0].span.line, failure.notes[0].span.column) == (
        "nearest: ld.global.f32 x2",
        3,
        5,
    )
    assert failure.fixes[0].text == "ld.global.f32"


@pytest.mark.parametrize("pattern", ["add.f64", "mul.f32", "fma.rn.f32"])
def test_address_arithmetic_is_no_near_miss(pattern, tmp_path):
    text = f"// CHECK: {pattern}\n__global__ void k(float* y, float* x) {{ y[threadIdx.x] += x[threadIdx.x]; }}\n"
    assert analysed(tmp_path / "a.cu", text).diagnostics[0].notes[0].message == "nearest: add.f32"


def test_one_diagnostic_names_each_target_that_fails(tmp_path):
    analysis = analysed(tmp_path / "a.cu", f"// ARCH: sm_80 sm_86 sm_89\n// CHECK[sm_86+]: div\n{ADDS}")
    assert errors(analysis) == [(2, "pattern found 0 time(s), expected at least 1: 'div' (sm_86, sm_89)")]


def test_an_error_in_a_nested_header_points_to_the_include(tmp_path):
    files = {
        "a.cu": f'\n#include <cstdio>\n#include "b.h"\n// CHECK: add\n{ADDS}',
        "b.h": '#include "c.h"\n',
        "c.h": "\n  #include <gone.h>\n",
    }
    (error,) = analysed(write(tmp_path, files)).diagnostics
    assert (error.path.name, error.span.line, error.span.column) == ("c.h", 2, 12)
    assert [(note.path.name, note.span.line) for note in error.notes] == [("a.cu", 3)]


def test_a_template_error_leads_back_to_its_use(tmp_path):
    files = {
        "a.cu": '#include "b.h"\n\n__global__ void k(float* p) { f(p[0]); }\n',
        "b.h": "template <class T> __device__ void f(T x) { x.y; }\n",
    }
    (error,) = analysed(write(tmp_path, files)).diagnostics
    assert error.path.name == "b.h"
    assert ("a.cu", 3) in [(note.path.name, note.span.line) for note in error.notes if "T=float" in note.message]


def test_a_file_whose_name_is_latin_1(tmp_path):
    assert statuses(analysed(write(tmp_path, {"caf\udce9.cu": f"// CHECK: add\n{ADDS}"}))) == [("adds", "passed")]


def test_no_check_passes_without_the_flags_it_asked_for(tmp_path):
    analysis = analysed(tmp_path / "a.cu", f"// FLAGS: -Xcompiler -wrapper\n// CHECK: add\n{ADDS}")
    assert statuses(analysis) == [("adds", "failed")]


def test_a_compile_that_takes_too_long_is_refused(tmp_path):
    given = read_overrides({"compile-timeout": 0.01}, tmp_path, "test")
    analysis = analysed(tmp_path / "a.cu", f"// CHECK: add\n{ADDS}", choices=Choices(given))
    assert statuses(analysis) == [("adds", "failed")]
    assert "longer than the limit of 0.01 s" in errors(analysis)[0][1]


def test_without_nvdisasm_only_the_sass_check_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(builder_module, "find_tool", lambda name, folder: locate.find_tool(f"{name}-gone", folder))
    analysis = analysed(
        tmp_path / "a.cu", f"// CHECK: add\n{ADDS}// CHECK-SASS-NOT: STL\n__global__ void b(int* p) {{ *p = 1; }}\n"
    )
    assert statuses(analysis) == [("adds", "passed"), ("b", "failed")]
    assert "pip install nvidia-cuda-nvdisasm" in errors(analysis)[0][1]


FILECHECK = '[[filecheck]]\npaths = ["**/*.cu"]\noutput = "sass"\n'


def test_filecheck_judges_sass(tmp_path):
    path = write(
        tmp_path,
        {
            "deep/a.cu": f"{ADDS}// CHECK-LABEL: Function : {{{{.*}}}}adds\n// CHECK: FADD\n// CHECK-NEXT: EXIT\n",
            "warplens.toml": FILECHECK,
        },
    )
    analysis = analysed(path)
    assert statuses(analysis) == [("a.cu", "failed")]
    assert [line for line, _ in errors(analysis)] == [4]
    assert statuses(analysed(path, path.read_text().replace("-NEXT", ""))) == [("a.cu", "passed")]


def test_without_filecheck_its_files_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(locate, "_FILECHECK_NAMES", ("FileCheck-0",))
    analysis = analysed(write(tmp_path, {"a.cu": f"{ADDS}// CHECK: FADD\n", "warplens.toml": FILECHECK}))
    assert statuses(analysis) == [("a.cu", "failed")]
    assert "llvm-19-tools" in errors(analysis)[0][1]


def test_filecheck_fails_a_file_with_no_checks(tmp_path):
    analysis = analysed(write(tmp_path, {"a.cu": ADDS, "warplens.toml": FILECHECK}))
    assert "no check strings found" in errors(analysis)[0][1]


@pytest.mark.parametrize("option", ["--version", "--help", "--input-file=a.cu", "@more"])
def test_no_option_makes_filecheck_pass_unseen(option):
    with pytest.raises(locate.UserError, match="no matching option"):
        filecheck.filecheck("// CHECK: x", "y", [], [option], Job().cancel)
