"""Headers that are judged through their includers, and includers that answer for their headers' checks."""

import json
import os

from tests.kernels import analysed, errors, statuses, write
from tests.support import warplens
from warplens.analysis import includers
from warplens.analysis.includers import MAX_INCLUDERS

SCALE = """\
#pragma once
// CHECK-NOT: \\.f64
template <class T>
__global__ void scale(T* p) { p[threadIdx.x] *= T(3); }
"""


def user(kind, header='"scale.cuh"'):
    return f"#include {header}\nvoid run({kind}* p) {{ scale<<<1, 32>>>(p); }}\n"


def run(folder, *words):
    done = warplens(*words, "--format=json", cwd=folder)
    return done.returncode, json.loads(done.stdout)


def outcomes(report):
    return sorted((each["path"], each["kernel"], each["status"]) for each in report["results"])


def said(report):
    return [(each["path"], each["line"], each["severity"], each["code"]) for each in report["diagnostics"]]


def test_each_result_is_reported_once_however_it_is_reached(tmp_path):
    files = {"include/lib/scale.cuh": SCALE, "src/a.cu": user("float", "<lib/scale.cuh>")}
    files["src/b.cu"] = user("float", '"../include/lib/scale.cuh"') + "template __global__ void scale(double*);\n"
    write(tmp_path, files)
    header = "include/lib/scale.cuh"
    for paths in (["."], ["src"], [header], ["src/b.cu", "src/a.cu"]):
        status, report = run(tmp_path, "check", *paths)
        assert outcomes(report) == [(header, "scale<double>", "failed"), (header, "scale<float>", "passed")], paths
        assert (status, said(report)) == (1, [(header, 2, "error", "check-failed")])
    assert report["diagnostics"][0]["notes"][-1]["path"] == "src/b.cu"


def test_a_pass_in_one_includer_does_not_hide_a_failure_in_another(tmp_path):
    header = "// CHECK-NOT: \\.f64\nstatic __global__ void scale(float* p) { p[0] *= REAL(0.3); }\n"
    write(tmp_path, {"scale.cuh": header, "a.cu": "using REAL = float;\n" + user("float")})
    write(tmp_path, {"b.cu": "// FLAGS: -DREAL=double\n" + user("float")})
    status, report = run(tmp_path, "check", "scale.cuh")
    assert [(each["includer"], each["status"]) for each in report["results"]] == [
        ("a.cu", "passed"),
        ("b.cu", "failed"),
    ]
    assert status == 1


def test_a_header_that_stands_alone_is_judged_alone_and_again_with_an_includers_flags(tmp_path):
    header = "// CHECK: div.rn\nstatic __global__ void scale(float* p) { p[0] /= p[1]; }\n"
    path = write(tmp_path, {"scale.cuh": header, "a.cu": "// FLAGS: --use_fast_math\n" + user("float")})
    assert statuses(analysed(path)) == [("scale", "passed")]
    assert [each[2] for each in outcomes(run(tmp_path, "check", ".")[1])] == ["failed", "passed"]


def test_the_unsaved_text_and_its_instances_are_compiled_in_the_includer(tmp_path):
    main = "using Wide = double;\n" + user("float") + "// KERNEL: scale<int>\n"
    path = write(tmp_path, {"scale.cuh": SCALE, "a.cu": main})
    analysis = analysed(path, SCALE.replace("// CHECK", "\n// INSTANCE: <Wide>\n// INSTANCE: <Nope>\n// CHECK"))
    assert sorted(statuses(analysis)) == [
        ("scale<Nope>", "failed"),
        ("scale<double>", "failed"),
        ("scale<float>", "passed"),
        ("scale<int>", "passed"),
    ]
    assert [line for line, _ in errors(analysis)] == [4, 5]
    assert dict(statuses(analysed(path, SCALE.replace("T(3)", "0.3"))))["scale<float>"] == "failed"


def test_a_kernel_line_and_the_headers_checks_make_one_result(tmp_path):
    lines = "// CHECK: st.global\n// KERNEL: scale<double>\n\n// KERNEL: scale<float>\n"
    write(tmp_path, {"a.cu": f'#include "scale.cuh"\n{lines}', "scale.cuh": SCALE})
    status, report = run(tmp_path, "check", "a.cu")
    assert outcomes(report) == [("a.cu", "scale<double>", "failed"), ("scale.cuh", "scale<float>", "passed")]
    assert (status, said(report)) == (1, [("scale.cuh", 2, "error", "check-failed")])


def test_an_includer_that_does_not_compile_is_a_visible_skip_unless_it_is_the_only_one(tmp_path):
    write(tmp_path, {"scale.cuh": SCALE, "broken.cu": "#include <absent.h>\n" + user("double")})
    status, report = run(tmp_path, "check", "scale.cuh")
    assert (status, said(report)) == (1, [("broken.cu", 1, "error", "nvcc")])
    write(tmp_path, {"a.cu": user("float")})
    status, report = run(tmp_path, "check", "scale.cuh")
    assert (status, report["summary"]) == (0, {"passed": 1, "failed": 0, "skipped": 1})
    assert said(report) == [("scale.cuh", 1, "warning", "not-run")]
    assert run(tmp_path, "check", "scale.cuh", "--fail-on-skip")[0] == 1


def test_an_instance_that_the_header_breaks_is_an_error(tmp_path):
    path = write(tmp_path, {"scale.cuh": SCALE, "a.cu": user("float"), "b.cu": user("float2")})
    assert [line for line, _ in errors(analysed(path))][:1] == [4]


def test_an_includer_that_the_build_leaves_out_is_not_held_against_the_header(tmp_path):
    files = {"scale.cuh": SCALE.replace("T(3)", "T(FACTOR)"), "a.cu": user("float"), "retired.cu": user("int")}
    path = write(tmp_path, {**files, "Makefile": "a.o: a.cu\n\tnvcc -DFACTOR=3 -c a.cu\n", ".git/HEAD": ""})
    analysis = analysed(path)
    assert (errors(analysis), statuses(analysis)) == ([], [("scale<float>", "passed"), ("retired.cu", "skipped")])
    write(tmp_path, {"Makefile": "a.o: a.cu\n\tnvcc -DFACTOR=3 -c a.cu\n\tnvcc -c retired.cu\n"})
    assert "FACTOR" in errors(analysed(path))[0][1]


def test_each_instance_says_where_its_includers_flags_came_from(tmp_path):
    files = {"scale.cuh": SCALE, ".git/HEAD": ""}
    for kind in ("float", "int"):
        files |= {f"{kind}/a.cu": user(kind, '"../scale.cuh"'), f"{kind}/Makefile": "a.o: a.cu\n\tnvcc -c a.cu\n"}
    write(tmp_path, files)
    shown = run(tmp_path, "show", "scale.cuh")[1]["kernels"]
    assert sorted(each["flags"]["origin"] for each in shown) == ["float/Makefile", "int/Makefile"]


def test_no_later_target_is_guessed_where_it_only_adds_a_wait_to_an_empty_instance(tmp_path):
    text = """template <int N> __global__ void k(int* p) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;");
#endif
    if (N) __trap(); else *p = 1;
}
void run(int* p) { k<0><<<1, 1>>>(p); k<1><<<1, 1>>>(p); }
"""
    assert {str(each.target) for each in analysed(write(tmp_path, {"a.cu": text})).results} == {"sm_80"}


def test_a_missing_header_that_many_include_leaves_the_code_on_show(tmp_path):
    headers = {f"part{number}.h": "#include <absent/library.h>\n" for number in range(12)}
    text = (
        "".join(f'#include "{name}"\n' for name in headers)
        + "void host(int a,\n handle_t b,\n int c);\nvoid host() { call(); }\n"
    )
    write(tmp_path, {"a.cu": text + user("float"), "scale.cuh": SCALE, **headers})
    status, report = run(tmp_path, "show", "a.cu")
    assert (status, [each["partial"] for each in report["kernels"]]) == (1, [True])
    assert said(report) == [("part0.h", 1, "error", "nvcc")]
    assert run(tmp_path, "check", "a.cu")[1]["summary"]["passed"] == 0


def test_open_includers_come_first_and_those_left_out_are_named(tmp_path):
    near = {f"lib/user{number}.cu": user("float") for number in range(MAX_INCLUDERS)}
    far = user("double", '"../lib/scale.cuh"')
    path = write(tmp_path, {"lib/scale.cuh": SCALE, "app/far.cu": far, **near})
    analysis = analysed(path, folder=tmp_path)
    assert statuses(analysis) == [("scale<float>", "passed")]
    assert "1 more left out: far.cu" in analysis.diagnostics[0].message
    analysis = analysed(path, folder=tmp_path, texts={tmp_path / "app/far.cu": far})
    assert statuses(analysis) == [("scale<double>", "failed"), ("scale<float>", "passed")]


def test_a_header_with_no_checks_stops_at_the_first_heavy_includer_that_builds_it(tmp_path, monkeypatch):
    users = {f"user_{kind}.cu": user(kind) for kind in ("double", "float", "int", "long")}
    idle = '#include "scale.cuh"\n__global__ void other() {} // scale\n'
    path = write(tmp_path, {"scale.cuh": SCALE, "idle.cu": idle, **users})

    def built(text):
        analysis = analysed(path, text, folder=tmp_path)
        return sorted({each.name for each in analysis.results if each.built}), [
            each.message for each in analysis.diagnostics
        ]

    unchecked, everything = (
        SCALE.replace("CHECK-NOT", ""),
        ["scale<double>", "scale<float>", "scale<int>", "scale<long>"],
    )
    assert built(unchecked) == (everything, [])
    monkeypatch.setattr(includers, "HEAVY_PTX_BYTES", 1)
    names, (note,) = built(unchecked)
    assert (names, "3 more left out: user_float.cu" in note) == (["scale<double>"], True)
    assert built(SCALE)[0] == everything


def test_a_file_that_only_seems_to_include_it_does_not_count(tmp_path):
    files = {"scale.cuh": SCALE, "a.cu": '#if 0\n#include "scale.cuh"\n#endif\n'}
    analysis = analysed(write(tmp_path, files))
    assert (analysis.includers, [each.code for each in analysis.diagnostics]) == ((), ["no-instance"])


def test_a_header_that_is_reached_by_a_link(tmp_path):
    path = write(tmp_path, {"lib/scale.cuh": SCALE, "a.cu": user("double", '"alias.h"')})
    os.symlink(path, tmp_path / "alias.h")
    analysis = analysed(path, folder=tmp_path)
    assert [(each.path, each.span.line) for each in analysis.diagnostics] == [(path, 2)]


def test_a_stub_for_want_of_the_includers_macro_is_judged_there(tmp_path):
    body = "#ifdef FAST\n    p[0] *= 0.3;\n#else\n    __trap();\n#endif\n"
    header = f"// CHECK-NOT: \\.f64\nstatic __global__ void scale(float* p) {{\n{body}}}\n"
    path = write(tmp_path, {"scale.cuh": header, "a.cu": "#define FAST\n" + user("float")})
    assert statuses(analysed(path)) == [("scale", "failed")]


def test_show_has_every_kernel_and_names_them_when_one_is_mistyped(tmp_path):
    write(tmp_path, {"a.cu": user("float") + "__global__ void own() {}\n", "scale.cuh": SCALE})
    kernels = run(tmp_path, "show", "a.cu")[1]["kernels"]
    assert [(each["path"], each["line"], each["kernel"]) for each in kernels] == [
        ("a.cu", 3, "own"),
        ("scale.cuh", 4, "scale<float>"),
    ]
    assert [each["kernel"] for each in run(tmp_path, "show", "scale.cuh")[1]["kernels"]] == ["scale<float>"]
    assert "4  __global__ void scale(T* p)" in warplens("show", "a.cu", "--kernel=scale", cwd=tmp_path).stdout
    for command in ("show", "check"):
        assert "there are scale, own" in warplens(command, "a.cu", "--kernel=scal", cwd=tmp_path).stderr
    assert "there is scale<float>" in warplens("show", "a.cu", "--kernel=scale<int>", cwd=tmp_path).stderr


def test_a_header_that_a_macro_names_or_the_command_forces_in(tmp_path):
    named = '#define KERNELS "scale.cuh"\n' + user("double", "KERNELS")
    write(tmp_path, {"scale.cuh": SCALE, "a.cu": user("float"), "b.cu": named})
    assert [each[2] for each in outcomes(run(tmp_path, "check", ".")[1])] == ["failed", "passed"]
    write(tmp_path, {"b.cu": named.splitlines()[-1]})
    write(tmp_path, {"warplens.toml": 'flags = ["-include", "scale.cuh"]'})
    status, report = run(tmp_path, "check", "b.cu")
    assert (status, outcomes(report)) == (1, [("scale.cuh", "scale<double>", "failed")])


def test_the_compilers_first_error_comes_first(tmp_path):
    files = {"a.cu": 'flaot first;\n#include "z.h"\n#include "b.h"\n// CHECK: ret\n__global__ void k() {}\n'}
    path = write(tmp_path, files | {"z.h": "dubble second;\n", "b.h": "itn third;\n"})
    assert [each.path.name for each in analysed(path).diagnostics] == ["a.cu", "z.h", "b.h"]
