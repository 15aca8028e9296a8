"""Each side is compiled with its own files, and only where the change reaches."""

import json
import os
import subprocess

import pytest

from tests.kernels import ODD_NAME, nvcc, write
from tests.repositories import commit, compared, git, outcomes
from tests.support import program, warplens
from warplens.model import UserError


def kernel(name, value="VALUE", include="value.h"):
    return f'#include "{include}"\n' * bool(include) + f"__global__ void {name}(int* p) {{ *p = {value}; }}\n"


def value(number):
    return f"#define VALUE {number}\n"


def state(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def test_a_header_reaches_its_includers_alone_and_the_checkout_stays_as_it_is(tmp_path):
    files = {"a.cu": kernel("a", include="lib/outer.h"), "lib/outer.h": '#include "value.h"\n', "lib/value.h": value(1)}
    files |= {
        "other/b.cu": kernel("b"),
        "other/value.h": value(1),
        "broken.cu": "nonsense",
        "README.md": "",
        "host.cpp": "",
    }
    folder = commit(tmp_path / ODD_NAME, files)
    write(folder, {"README.md": "stashed"})
    git(folder, "stash")
    write(folder, {"README.md": "more", "host.cpp": "int main() {}", "unused.h": "", "broken.cu": "nonsense"})
    assert (compared(folder)["compiled"], warplens("diff", "--fail-on", "change", cwd=folder).returncode) == ([], 0)

    write(folder, {"lib/value.h": value(2)})
    git(folder, "update-index", "--assume-unchanged", "lib/value.h")
    before = state(folder)
    report = compared(folder / "other")
    assert (outcomes(report), report["compiled"]) == ({"a": "changed"}, [str(folder / "a.cu")])
    assert state(folder) == before
    assert outcomes(compared(folder, paths=["other/b.cu"])) == {"b": "same"}
    assert outcomes(compared(folder, kernel=["b"])) == {}
    assert "no kernel named 'missing'" in compared(folder, kernel=["missing"])["diagnostics"][0]["message"]


def test_files_may_be_moved_added_and_removed_between_revisions_that_are_not_checked_out(tmp_path):
    old = {"old/a.cu": kernel("a"), "old/value.h": value(1), "old/gone.cu": kernel("gone", "5", None)}
    commit(tmp_path, old | {"warplens.toml": ""})
    new = {"new/a.cu": kernel("a") + kernel("fresh", "6", None), "new/value.h": value(1)}
    commit(tmp_path, dict.fromkeys(old) | new)
    git(tmp_path, "tag", "moved")
    git(tmp_path, "rm", "-rq", "new")
    (tmp_path / "old").rmdir()
    assert outcomes(compared(tmp_path, "main~1..moved")) == {"a": "same", "gone": "removed", "fresh": "added"}


@pytest.mark.parametrize(
    ("files", "edit"),
    [
        ({"a.cu": "#if __has_include(<tuned.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"}, {"inc/tuned.h": ""}),
        ({"a.cu": "#include <value.h>\n", "late/value.h": value(1)}, {"inc/value.h": value(2)}),
        ({"a.cu": "#define NAME(x) <x.h>\n#include NAME(value)\n", "inc/value.h": value(1)}, {"inc/value.h": value(2)}),
        ({"a.cu": 'constexpr int VALUE =\n# /* */ include "table.csv"\n;\n', "table.csv": "1"}, {"table.csv": "2"}),
        ({"a.cu": "", "f.h": value(1), "warplens.toml": 'flags = ["-include", "f.h"]'}, {"f.h": value(2)}),
        ({"a.cu": '#include "out/made.h"\n', ".gitignore": "out", "out/made.h": '#include "../v.h"\n', "v.h": value(1)}, {"v.h": value(2)}),
        ({"a.cu": value(1)}, {"warplens.toml": 'flags = ["-Xptxas=-O0"]'}),
        ({"a.cu": "", "warplens.toml": 'flags = ["-DVALUE=1"]'}, {"warplens.toml": 'flags = ["-DVALUE=2"]'}),
    ],
    ids=["looked for", "shadowed", "named by a macro", "data", "forced", "through a generated header", "ptxas", "settings"],
)  # fmt: skip
def test_every_way_to_reach_a_kernel(files, edit, tmp_path):
    source = files["a.cu"] + kernel("a", include=None)
    commit(tmp_path, {"warplens.toml": 'flags = ["-Iinc", "-Ilate"]'} | files | {"a.cu": source})
    write(tmp_path, edit)
    assert outcomes(compared(tmp_path)) == {"a": "changed"}


def test_a_guessed_include_folder_may_be_one_that_the_disk_no_longer_has(tmp_path):
    commit(tmp_path, {"a.cu": "#include <k.cuh>\n", "old/k.cuh": kernel("a", "1", None)})
    git(tmp_path, "mv", "old", "new")
    write(tmp_path, {"new/k.cuh": kernel("b", "2", None)})
    found = [(each["path"], each["status"]) for each in compared(tmp_path)["kernels"]]
    assert found == [("new/k.cuh", "added"), ("old/k.cuh", "removed")]


def test_variants(tmp_path):
    settings = '[variants]\none = ["-DVALUE=1"]\nmore = ["-DVALUE={}"]\n'
    commit(tmp_path, {"a.cu": kernel("a", include=None), "warplens.toml": settings.format(2)})
    write(tmp_path, {"warplens.toml": settings.format(3)})
    assert [outcomes(compared(tmp_path, variant=[each]))["a"] for each in ("one", "more")] == ["same", "changed"]
    assert "no variant named 'none'" in compared(tmp_path, variant=["none"])["diagnostics"][0]["message"]


def test_links(tmp_path):
    write(tmp_path, {"one/value.h": value(1), "two/value.h": value(2)})
    (tmp_path / "chosen").symlink_to("one")
    commit(tmp_path, {"a.cu": kernel("a", include="chosen/value.h"), "b.cu": kernel("b"), "value.h": value(1)})
    for name, target in (("chosen", "two"), ("value.h", "one/value.h")):
        (tmp_path / name).unlink()
        (tmp_path / name).symlink_to(target)
    write(tmp_path, {"one/value.h": value(3)})
    assert outcomes(compared(tmp_path)) == {"a": "changed", "b": "changed"}


def test_a_submodule(tmp_path):
    library = commit(tmp_path / "library", {"value.h": value(1), "test.cu": kernel("theirs")})
    folder = commit(tmp_path / "project", {"a.cu": kernel("a", include="lib/value.h")})
    git(folder, "submodule", "add", library, "lib")
    commit(folder, {})
    write(folder, {"lib/value.h": value(2)})
    assert outcomes(compared(folder)) == {"a": "changed"}
    commit(folder / "lib", {})
    commit(folder, {})
    git(folder, "mv", "lib", "moved")
    write(folder, {"a.cu": kernel("a", include="moved/value.h")})
    assert (outcomes(compared(folder)), outcomes(compared(folder, "HEAD~1"))) == ({"a": "same"}, {"a": "changed"})
    git(tmp_path, "clone", "-q", folder, "bare")
    with pytest.raises(UserError, match="has the submodule lib at"):
        compared(tmp_path / "bare", "HEAD~1")


def test_an_untracked_database_and_its_generated_headers_serve_both_sides(tmp_path):
    source = '#include <made.h>\n#include "loose.h"\n' + kernel("a", "VALUE + FLAG + MADE + LOOSE")
    commit(tmp_path, {"src/a.cu": source, "include/value.h": value(1), "flags.rsp": "-DFLAG=1"})
    git(tmp_path, "mv", "src/a.cu", "src/b.cu")
    command = f"nvcc -I{tmp_path}/include -Imade --options-file ../flags.rsp -arch=sm_86 -c {tmp_path}/src/b.cu"
    rows = [{"directory": str(tmp_path / "build"), "file": str(tmp_path / "src/b.cu"), "command": command}]
    loose = {"build/made/made.h": "#define MADE 1\n", "src/loose.h": "#define LOOSE 1\n", "build/CMakeFiles/id.cu": "?"}
    write(tmp_path, loose | {"build/compile_commands.json": json.dumps(rows)})
    report = compared(tmp_path)
    assert (outcomes(report), report["kernels"][0]["arch"]) == ({"a": "same"}, "sm_86")
    write(tmp_path, {"flags.rsp": "-DFLAG=2"})
    assert outcomes(compared(tmp_path)) == {"a": "changed"}


def test_a_header_that_may_be_generated_anew_is_not_passed_in_silence(tmp_path):
    commit(tmp_path, {"a.cu": kernel("a"), "make_value.py": "1", ".gitignore": "value.h", "value.h": value(1)})
    write(tmp_path, {"make_value.py": "2"})
    report = compared(tmp_path, fail_on="change")
    assert not report["ok"] and "may generate it" in report["diagnostics"][0]["message"]


def test_each_side_has_its_own_makefile(tmp_path):
    program("make")
    makefile = "include make.inc\na.o: a.cu\n\tnvcc $(FLAGS) -Iinc -c a.cu\nb.o: b.cu\n\tnvcc -c b.cu\nall: a.o b.o\n"
    sources = {"a.cu": kernel("a", "VALUE + N"), "b.cu": kernel("b", "1", None), "inc/value.h": value(1)}
    commit(tmp_path, sources | {"Makefile": makefile, "make.inc": "FLAGS = -DN=1\n"})
    write(tmp_path, {"make.inc": "FLAGS = -DN=2\n"})
    assert outcomes(compared(tmp_path)) == {"a": "changed"}


def test_a_change_to_cmakes_files_shows_though_the_database_is_of_one_moment(tmp_path):
    lists = """cmake_minimum_required(VERSION 3.18)
project(p CUDA)
set(VALUE {})
configure_file(value.h.in value.h)
add_library(p OBJECT a.cu b.cu c.cu)
target_include_directories(p PRIVATE ${{CMAKE_BINARY_DIR}})
target_compile_definitions(p PRIVATE N={} MINE=${{MINE}})
"""
    sources = {"a.cu": kernel("a"), "b.cu": kernel("b", "N", None), "c.cu": kernel("c", "MINE", None)}
    commit(
        tmp_path,
        sources | {"CMakeLists.txt": lists.format(1, 1), "value.h.in": value("@VALUE@"), ".gitignore": "build"},
    )
    options = [f"-DCMAKE_CUDA_COMPILER={nvcc()}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_CUDA_ARCHITECTURES=86"]
    subprocess.run(
        [program("cmake"), "-B", "build", "-DMINE=4", *options], cwd=tmp_path, check=True, capture_output=True
    )
    write(tmp_path, {"CMakeLists.txt": lists.format(2, 2)})
    assert outcomes(compared(tmp_path)) == {"a": "changed", "b": "changed", "c": "same"}


def test_a_kernel_changes_with_what_it_takes_from_another_file_of_relocatable_code(tmp_path):
    uses = "__device__ int far(int);\nextern __constant__ int table[2];\n"
    uses += "".join(
        kernel(name, text, None) for name, text in [("calls", "far(*p)"), ("reads", "table[*p]"), ("idle", "1")]
    )
    defines = "__device__ int far(int x) {{ return x + {0}; }}\n__constant__ int table[2] = {{1, {0}}};\n"
    commit(tmp_path, {"a.cu": uses, "b.cu": defines.format(1), "warplens.toml": 'flags = ["-rdc=true"]'})
    write(tmp_path, {"b.cu": defines.format(2)})
    assert outcomes(compared(tmp_path)) == {"calls": "changed", "reads": "changed", "idle": "same"}


def test_headers_with_kernels_of_their_own_and_sources_that_dont_stand_alone(tmp_path):
    template = "// INSTANCE: <3>\ntemplate <int N> " + kernel("t", "N + VALUE", None)
    files = {"t.cuh": '#include "value.h"\n' + template, "part.cu": kernel("part", include=None), "value.h": value(1)}
    files |= dict.fromkeys(["one.cu", "two.cu"], '#include "value.h"\n#include "part.cu"\n')
    commit(tmp_path, files)
    write(tmp_path, {"value.h": value(2), "part.cu": "\n" + files["part.cu"]})
    report = compared(tmp_path)
    assert outcomes(report) == {"t<3>": "changed", "part": "changed"}
    assert [(each["path"], each["line"]) for each in report["kernels"]] == [("part.cu", 2), ("t.cuh", 3)]


def test_an_error_in_host_code_fails_but_hides_no_change(tmp_path):
    source = kernel("a") + kernel("b", "7", None) + "void host() {\n    undeclared();\n}\n"
    commit(tmp_path, {"a.cu": source, "value.h": value(1)})
    write(tmp_path, {"value.h": value(2)})
    report = compared(tmp_path)
    assert [(each["kernel"], each["status"]) for each in report["kernels"]] == [("a", "changed")]
    assert not report["ok"] and "doesn't compile in HEAD" in report["diagnostics"][0]["message"]


def test_bad_input_names_its_cause_and_is_never_the_same(tmp_path):
    folder = commit(tmp_path / "project", {"a.cu": kernel("a", "undeclared", None)})
    commit(folder, {"a.cu": kernel("a", "1", None)})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{folder}", "shallow")
    git(tmp_path, "init", "-q", "empty")
    for place, words, status, cause in [
        ("project", ["nonesuch"], 2, "unknown revision 'nonesuch'\n"),
        ("shallow", ["HEAD~1"], 2, "this is a shallow clone"),
        ("empty", [], 2, "no commit yet"),
        (".", [], 2, "is not in a git repository"),
        ("project", ["--path", "b.cu"], 2, "b.cu: no such file or folder"),
        ("project", ["a.cu"], 2, "--path a.cu"),
        ("project", ["a.cu", "b.o"], 2, "b.o: no such file"),
        ("project", ["HEAD~1"], 1, 'a.cu doesn\'t compile in HEAD~1, so it was not compared: identifier "undeclared"'),
    ]:
        done = warplens(
            "diff", *words, cwd=tmp_path / place, env={"GIT_CEILING_DIRECTORIES": os.path.dirname(tmp_path)}
        )
        assert (done.returncode, cause in done.stderr, "same" in done.stdout) == (status, True, False), done.stderr
