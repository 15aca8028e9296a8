import json
import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.kernels import nvcc, write
from tests.support import ROOT, WARPLENS, warplens

SOURCE = """\
// CHECK: add.f32
__global__ void add(float* p) { p[0] += p[1]; }

// CHECK: mul.f16x2<&>%
__global__ void mul(float* p) {
    p[0] *= p[1];
}

namespace ns {
// INSTANCE: <float>
// INSTANCE: <double>
// CHECK: neg
template <class T> __global__ void neg(T* p) { p[0] = -p[0]; }
}
__global__ void unchecked() {}
"""
PASSES = "// CHECK: ret\n__global__ void k() {}\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("cli"), {"ops.cu": SOURCE}).parent


def test_text(folder):
    done = warplens("check", "ops.cu", "--kernel", "add", "--kernel", "mul", "--kernel", "ns::neg<double>", cwd=folder)
    assert done.stdout.splitlines() == [
        "=== ops.cu ===",
        "OK: add (ptx, sm_80)",
        "SKIP: ns::neg<float> (excluded by --kernel)",
        "OK: ns::neg<double> (ptx, sm_80)",
        "RESULT: 2 passed, 1 failed, 2 skipped (5 total)",
    ]
    assert done.stderr.splitlines() == [
        "FAIL: mul: pattern found 0 time(s), expected at least 1: 'mul.f16x2<&>%'",
        "  ops.cu:4:4 (sm_80)",
        "  nearest: mul.f32, from line 6",
    ]
    assert done.returncode == 1


def test_verbose_prints_the_ptx(folder):
    assert ".entry _Z3addPf" in warplens("check", "ops.cu", "--verbose", cwd=folder).stderr


def test_json(folder):
    report = json.loads(warplens("check", "--format", "json", "ops.cu", cwd=folder).stdout)
    first = report["results"][0]
    assert first.pop("resources").keys() == {"regs", "spills", "stack", "smem"}
    assert [first.pop(each) for each in ("variant", "ptx_arch", "includer")] == [None, "sm_80", None]
    assert first == {"path": "ops.cu", "line": 2, "kernel": "add", "arch": "sm_80", "status": "passed", "reason": None}
    assert report["diagnostics"][0]["notes"] == [
        {"path": "ops.cu", "line": 6, "column": 5, "message": "nearest: mul.f32"}
    ]
    assert report["summary"] == {"passed": 3, "failed": 1, "skipped": 1}


def test_junit(folder):
    root = ElementTree.fromstring(warplens("check", "ops.cu", "--format=junit", cwd=folder).stdout)
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "1", "0", "1"]
    assert root.find(".//failure").get("message").endswith("'mul.f16x2<&>%'")


def test_junit_is_not_green_when_a_check_has_no_kernel(tmp_path):
    path = write(tmp_path, {"a.cu": f"{PASSES}// CHECK: \x01\n"})
    assert ElementTree.fromstring(warplens("check", path, "--format=junit").stdout).get("errors") == "1"


def test_github(folder):
    first = warplens("check", "ops.cu", "--format=github", cwd=folder).stdout.splitlines()[0]
    assert first.startswith("::error file=ops.cu,line=4,col=4,title=warplens::pattern found 0")
    assert first.endswith("<&>%25'%0A  nearest: mul.f32, from line 6")


def test_flags_reach_the_compiler(tmp_path):
    files = {
        "a.cu": f"#include <n.h>\nstatic_assert(N + M + K == 6 && __CUDA_ARCH__ > 850);\n{PASSES}",
        "i, j/n.h": "#define N 1",
    }
    done = warplens(
        "check",
        write(tmp_path, files),
        "-Ii, j",
        "-D",
        "M=(0,2)",
        "--arch=sm_86",
        "--arch",
        "sm_89",
        "-j1",
        "--",
        "-DK=3",
        "-Xcompiler",
        "-Wall",
        cwd=tmp_path,
    )
    assert done.stdout.endswith("2 passed, 0 failed, 0 skipped (2 total)\n"), done.stderr


def test_a_folder_is_searched(tmp_path):
    files = {
        "a.cu": PASSES,
        "deep/b.cuh": PASSES,
        "plain.cu": "does not compile",
        ".hidden/c.cu": PASSES,
        "env/pyvenv.cfg": "",
        "env/d.cu": PASSES,
    }
    write(tmp_path, files)
    done = warplens("check", ".", "a.cu", cwd=tmp_path)
    assert [line for line in done.stdout.splitlines() if line.startswith("===")] == [
        "=== a.cu ===",
        "=== deep/b.cuh ===",
    ]
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("files", "arguments", "status", "cause"),
    [
        ({"a.cu": "int a;"}, ["."], 1, "no file in the folder"),
        ({"a.cu": PASSES, "b.cu": PASSES.encode("utf-16")}, ["."], 1, "UTF-16"),
        ({"a.cu": b"\x7fELF\0\0"}, ["a.cu"], 1, "binary"),
        ({"a.cu": PASSES}, ["a.cu", "--kernel=k", "--kernel=j"], 1, "no kernel named 'j'"),
        ({"a.cu": PASSES.replace("CHECK", "CHECK[sm_90]")}, ["a.cu"], 1, "no check was evaluated"),
        ({"a.cu": f"// CHECK[sm_90]: ret\n{PASSES}"}, ["a.cu"], 0, "info: not run"),
        ({"a.cu": f"// CHECK[sm_90]: ret\n{PASSES}"}, ["a.cu", "--fail-on-skip"], 1, "error: not run"),
        ({"a.cu": f"#if 0\n{PASSES}#endif\n{PASSES}"}, ["a.cu", "--fail-on-skip"], 1, "left out"),
        ({"a.cu": f"{PASSES}__global__ void j() {{}}"}, ["a.cu", "--fail-on-skip"], 0, ""),
        ({"a.cu": PASSES}, ["a.cu", "--", "--no-such-flag"], 1, "--no-such-flag"),
        ({"a.cu": PASSES}, ["b.cu"], 2, "no such file"),
        ({"a.cu": PASSES}, ["a.cu", "--arch=90"], 2, "did you mean sm_90"),
        ({"a.cu": PASSES}, ["a.cu", "-j0"], 2, "jobs"),
        ({"a.cu": PASSES}, ["a.cu", "--nvcc=/no/nvcc"], 2, "/no/nvcc"),
        ({"a.cu": PASSES}, ["a.cu", "--nvcc=true"], 2, "is not a working nvcc"),
        ({"a.cu": PASSES, "warplens.toml": "flag = []"}, ["a.cu"], 2, "'flag'"),
        ({"a.cu": PASSES, "warplens.toml": '[[suite]]\nname = "a"\nrunners = 1'}, ["a.cu"], 2, "'runners'"),
    ],
)
def test_exit_status_and_cause(files, arguments, status, cause, tmp_path):
    write(tmp_path, files)
    done = warplens("check", *arguments, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (status, True), done.stderr


def test_a_toolkit_with_no_ptxas_passes_nothing(tmp_path):
    path = write(
        tmp_path, {"a.cu": PASSES, "nvcc": f'#!/bin/sh\n"{nvcc()}" "$@" 2>&1 | sed "s|^#. ptxas|#$ /gone/ptxas|"\n'}
    )
    (tmp_path / "nvcc").chmod(0o755)
    done = warplens("check", path, "--nvcc", tmp_path / "nvcc")
    assert (done.returncode, "ptxas was not found" in done.stderr) == (1, True)


def test_progress_shows_on_a_terminal(tmp_path):
    write(tmp_path, {f"{name}.cu": f"#include <cuda_fp16.h>\n{PASSES}" for name in "abcd"})
    ours, theirs = pty.openpty()
    command, env = [WARPLENS, "check", ".", "-j1", "--no-cache"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=theirs, stderr=theirs):
        shown = b""
        while b"RESULT" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"/4" in shown


def test_checking_never_imports_the_protocol(folder):
    command = [sys.executable, "-X", "importtime", "-m", "warplens", "check", "ops.cu"]
    imported = subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
    assert ("tree_sitter" in imported, "pygls" in imported, "rich" in imported) == (True, False, False)


def test_the_last_dry_runs_start_early_but_run_no_chosen_program_and_decide_nothing(tmp_path):
    text = "// CHECK: div.approx\n__global__ void k(float* p) { p[0] /= p[1]; }\n"
    spy = '#!/bin/sh\necho {0} >> "{1}/log"\nexec {2} "$@"\n'
    spies = {f"bin/{name}": spy.format(name, tmp_path, real) for name, real in (("nvcc", nvcc()), ("host++", "g++"))}
    write(tmp_path, {"a.cu": text, **spies})
    for name in spies:
        (tmp_path / name).chmod(0o755)

    def run(*words):
        (tmp_path / "log").write_text("")
        status = warplens("check", *words, cwd=tmp_path, env={"CUDA_HOME": str(tmp_path)}).returncode
        return status, (tmp_path / "log").read_text().split()

    assert "host++" in run("a.cu", "--", f"-ccbin={tmp_path}/bin/host++")[1]
    assert run("absent.cu") == (2, [])
    assert run("a.cu", "--", "--use_fast_math") == (0, ["nvcc"] * 2)
    assert run("absent.cu") == (2, ["nvcc"] * 2)
    assert run("a.cu") == (1, ["nvcc"] * 4)
    assert run("a.cu") == (1, ["nvcc"] * 2)


def test_the_examples_pass():
    done = warplens("check", "examples", "--fail-on-skip", cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")


def test_show(folder):
    lines = warplens("show", "ops.cu", "--kernel", "mul", cwd=folder).stdout.splitlines()
    assert lines[0].startswith("=== mul (ptx, sm_80): ")
    assert any(line.lstrip().startswith("6  p[0] *= p[1];") and "|" in line for line in lines)


def test_show_sass_with_its_line_map(folder):
    done = warplens("show", "ops.cu", "--kernel=mul", "--sass", "--arch=sm_90", "--format=json", cwd=folder)
    (shown,) = json.loads(done.stdout)["kernels"]
    mapped = dict(zip(shown["code"].split("\n"), shown["map"], strict=True))
    assert [places for line, places in mapped.items() if "FMUL" in line] == [[{"path": "ops.cu", "line": 6}]]
    assert (done.returncode, shown["arch"]) == (0, "sm_90")


def test_show_fails_for_an_unknown_kernel(folder):
    assert warplens("show", "ops.cu", "--kernel=nope", cwd=folder).returncode == 1


def test_list_needs_no_compiler(folder):
    report = json.loads(warplens("show", ".", "--list", "--format=json", "--nvcc=/no/nvcc", cwd=folder).stdout)
    assert [(each["line"], each["kernel"]) for each in report["kernels"]] == [
        (2, "add"),
        (5, "mul"),
        (13, "ns::neg"),
        (15, "unchecked"),
    ]
    assert report["diagnostics"] == []


def test_doctor(tmp_path):
    path = write(tmp_path, {"a.cu": "// ARCH: sm_90\n// FLAGS: -DN=1\n", "warplens.toml": 'flags = ["-O3"]'})
    done = warplens("doctor", path, "--format=json")
    found = {(each["name"], each["value"]): each["origin"] for each in json.loads(done.stdout)["findings"]}
    assert found["target", "sm_90"] == "ARCH on line 1"
    assert (found["flag", "-O3"], found["flag", "-DN=1"]) == (f"{tmp_path}/warplens.toml", "FLAGS on line 2")
    assert ("primed compiler", "on: it passed its self-test") in found
    assert warplens("doctor", "--nvcc=/no/nvcc").returncode == 2
