"""Each source of flags, with the real make and CMake. Nothing here is compiled."""

import os
import shutil
import socket
import sys

import pytest

from tests.kernels import nvcc, write
from tests.support import program
from warplens.project.build import Choices, build_for
from warplens.project.infer import cmake, make, memory, tree
from warplens.project.infer.headers import supply, why_missing

TORCH = "from torch.utils.cpp_extension import CUDAExtension, load, load_inline\n"
LISTS = "cmake_minimum_required(VERSION 3.20)\nproject(p LANGUAGES CUDA)\n"


def project(root, files):
    return write(root, {**files, ".git/HEAD": ""})


def built(path, **choices):
    return build_for(path, Choices(**choices))


def own_flags(build):
    """Less torch's, and with paths from the project's root."""
    root = f"{build.provenance.inquiry.root}/"
    said = (str(each).replace(root, "") for each in build.flags_for(build.targets[0]))
    return [each for each in said if not any(word in each for word in ("TORCH", "C10", "__CUDA_NO", "-isystem"))]


def targets(build):
    return [str(each) for each in build.targets]


def notes(build):
    return [text for _, text in build.notes]


def listing(root):
    return {each: each.is_file() and each.read_bytes() for each in root.rglob("*")}


RULE = "a.o: src/a.cu\n\tnvcc $(FLAGS) -c src/a.cu -o a.o\n"
MAKEFILES = {
    "fragment": {"Makefile": f"include mk/flags.mk\n{RULE}", "mk/flags.mk": "FLAGS = -DRIGHT\n"},
    "up to date": {"Makefile": f"FLAGS = -DRIGHT\n{RULE}", "a.o": ""},
    "not the default goal": {"Makefile": f"FLAGS = -DRIGHT\nhelp:\n\t@echo hello\n{RULE}"},
    "pattern": {"GNUmakefile": "help:\n\t@echo hello\nout/%: src/%.cu\n\t@nvcc -DRIGHT $< -o $@\n"},
    "of the target": {"Makefile": f"FLAGS = -DWRONG\na.o: FLAGS = -DRIGHT\n{RULE}"},
    "handed down": {
        "Makefile": "all:\n\t$(MAKE) -C src FLAGS=-DRIGHT\n",
        "src/Makefile": "FLAGS = -DWRONG\na.o: a.cu\n\tnvcc $(FLAGS) -c a.cu\n",
    },
    "only the inner one builds it": {
        "Makefile": "b.o: b.cu\n\tnvcc -DWRONG -c b.cu\n",
        "b.cu": "",
        "src/Makefile": "a.o: a.cu\n\tnvcc -DRIGHT -c a.cu\n",
    },
    "shell line": {"Makefile": "all:\n\tmkdir -p out && cd src && /opt/none/bin/nvcc \\\n\t  -DRIGHT -c a.cu\n"},
    "asks the GPU": {"Makefile": f"FLAGS = -DRIGHT -arch=sm_$(shell no-such-smi) -ccbin /none/g++-5\n{RULE}"},
    "another file fails": {"Makefile": f"FLAGS = -DRIGHT\nall: gone.o a.o\n{RULE}"},
}


@pytest.mark.parametrize("name", MAKEFILES)
def test_make_tells_the_flags(name, tmp_path):
    program("make")
    build = built(project(tmp_path, {"src/a.cu": "", **MAKEFILES[name]}))
    assert (own_flags(build), targets(build), notes(build)) == (["-DRIGHT"], ["sm_80"], [])
    assert build.provenance.summary.endswith("akefile") and not build.provenance.guesses


@pytest.mark.parametrize(
    ("start", "choice"),
    [("N := 1\nSRC := step_$(N).cu", "N=2"), ("SRC ?= step_1.cu", "SRC=step_2.cu"), ("SRC = step_1.cu", None)],
)
def test_a_makefile_that_builds_one_of_many_is_a_guess(start, choice, tmp_path):
    files = {"step_2.cu": "", "step_1.cu": "", "Makefile": f"{start}\nout: $(SRC)\n\tnvcc -DRIGHT $(SRC)\n"}
    build = built(project(tmp_path, files))
    assert own_flags(build) == ["-DRIGHT"] * bool(choice)
    assert [each.split()[-1] for each in build.provenance.guesses] == [choice] * bool(choice)


@pytest.mark.parametrize(("name", "value"), [("a.cu", "H100"), ("a_b200.cu", "B200")])
def test_a_variable_that_the_makefile_asks_for_is_a_guess(name, value, tmp_path):
    makefile = f"$(if $(CARD),,$(error Please set CARD to H100, B200, or B300))\nall:\n\tnvcc -D$(CARD) {name}\n"
    build = built(project(tmp_path, {name: "", "Makefile": makefile}))
    assert (own_flags(build), notes(build)) == ([f"-D{value}"], [])
    assert build.provenance.guesses[0].endswith(f"only with CARD={value}")


@pytest.mark.parametrize(
    ("condition", "switch"),
    [("GPU=0\nifeq ($(GPU), 1)", "GPU=1"), ("ifdef P_USE_CUDA", "P_USE_CUDA=1"), ("ifeq ($(BACKEND),cuda)", "BACKEND=cuda"), ("ifdef NO_CUDA", None)],
)  # fmt: skip
def test_a_makefiles_switch_for_cuda_is_turned_on(condition, switch, tmp_path):
    rules = "all: $(OBJECTS)\n%.o: %.cu\n\tnvcc $(FLAGS) -c $<\n"
    makefile = f"{condition}\nFLAGS = -DRIGHT\nOBJECTS = a.o\nendif\n{rules}"
    build = built(project(tmp_path, {"a.cu": "", "Makefile": makefile}))
    assert own_flags(build) == ["-DRIGHT"] * bool(switch)
    assert [each.split()[-1] for each in build.provenance.guesses] == [switch] * bool(switch)


def test_a_header_takes_the_flags_of_its_includer(tmp_path):
    files = {
        "src/k.cuh": "",
        "src/a.cu": '#include "k.cuh"\n',
        "src/b.cu": "",
        "Makefile": f"FLAGS = -DRIGHT -arch=sm_90\nb.o: src/b.cu\n\tnvcc -DWRONG -c $<\n{RULE}",
    }
    build = built(project(tmp_path, files))
    assert (own_flags(build), targets(build)) == (["-DRIGHT"], ["sm_90"])
    assert build.provenance.summary == "Makefile, for a.cu"


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ("infer = false", []),
        ('flags = ["-DMINE"]', ["-DMINE"]),
        ('infer = true\nflags = ["-DMINE"]', ["-DMAKE", "-DMINE"]),
        ('arch = ["sm_90"]', ["-DMAKE"]),
    ],
)
def test_settings_come_first(settings, wanted, tmp_path):
    path = project(tmp_path, {"src/a.cu": "", "Makefile": f"FLAGS = -DMAKE\n{RULE}", "warplens.toml": settings})
    assert own_flags(built(path)) == wanted


def test_make_is_asked_again_only_after_a_change(tmp_path, monkeypatch):
    runs, run_tool = [], make.run_tool
    monkeypatch.setattr(make, "run_tool", lambda *given: runs.append(given) or run_tool(*given))
    path = project(tmp_path, {"src/a.cu": "", "Makefile": f"-include local.mk\nFLAGS ?= -DONE\n{RULE}"})

    def asked():
        memory._known.clear()  # As in a new process.
        return own_flags(built(path)), len(runs)

    assert asked() == asked() == (["-DONE"], 1)
    write(tmp_path, {"src/a.cu": "// edited"})
    assert asked() == (["-DONE"], 1)
    monkeypatch.setenv("FLAGS", "-DTWO")
    assert asked() == (["-DTWO"], 2)
    write(tmp_path, {"local.mk": "FLAGS = -DTHREE"})
    assert asked() == (["-DTHREE"], 3)
    write(tmp_path, {"local.mk": "FLAGS = -DFOUR"})
    assert asked() == (["-DFOUR"], 4)


@pytest.mark.parametrize(
    "flags",
    [
        "$(shell cat flags.txt)",
        "$(file <$(NAME))",
        "$(shell sh tools/tell.sh)",
        "`cat flags.txt`",
        "$$(sh tools/tell.sh)",
    ],
)
def test_a_file_that_the_shell_reads_counts(flags, tmp_path):
    files = {"src/a.cu": "", "flags.txt": "-DONE -O2", "tools/tell.sh": "cat flags.txt"}
    path = project(tmp_path, {**files, "Makefile": f"NAME = flags.txt\nFLAGS = {flags}\n{RULE}"})
    assert own_flags(built(path)) == ["-DONE", "-O2"]
    write(tmp_path, {"flags.txt": "-DTWO"})
    assert own_flags(built(path)) == ["-DTWO"] and not built(path).provenance.is_guess


def test_a_file_that_a_makefile_looks_for_counts(tmp_path):
    path = project(tmp_path, {"src/a.cu": "", "Makefile": f"FLAGS = $(if $(wildcard fast),-DFAST)\n{RULE}"})
    assert own_flags(built(path)) == []
    write(tmp_path, {"fast": ""})
    assert own_flags(built(path)) == ["-DFAST"]


@pytest.mark.parametrize("flags", ["`no-such-config --cflags`", "$$SET_ELSEWHERE"])
def test_what_only_the_builds_shell_knows_makes_a_guess(flags, tmp_path):
    build = built(project(tmp_path, {"src/a.cu": "", "Makefile": f"FLAGS = -DKNOWN {flags}\n{RULE}"}))
    assert own_flags(build) == ["-DKNOWN"] and build.provenance.is_guess


def test_a_wildcard_takes_in_a_new_source(tmp_path):
    first = project(tmp_path, {"a.cu": "", "Makefile": "all:\n\tnvcc -DRIGHT $(wildcard *.cu)\n"})
    assert own_flags(built(first)) == own_flags(built(write(tmp_path, {"b.cu": ""}))) == ["-DRIGHT"]


def test_a_makefile_neither_writes_into_the_project_nor_connects(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()}, 5)"
        effects = f'$(shell mkdir out; echo x >> src/a.cu; rm kept)\n$(shell {sys.executable} -c "{connect}")\n'
        path = project(tmp_path, {"src/a.cu": "", "kept": "", "Makefile": f"FLAGS = -DRIGHT\n{effects}{RULE}"})
        before = listing(tmp_path)
        assert own_flags(built(path)) == ["-DRIGHT"]
        assert listing(tmp_path) == before
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("Makefile", "$(error GPU is not set)\n", "GPU is not set"),
        ("Makefile", "X := $(shell sleep 600)\n", "for more than"),
        ("Makefile", b"\xff\xfe(\n", "fails in make's dry run"),
        ("CMakeLists.txt", 'project(p NONE)\nmessage(FATAL_ERROR "needs libfoo for CUDA")\n', "needs libfoo"),
        ("CMakeLists.txt", "project(p NONE)\nexecute_process(COMMAND sleep 600) # CUDA\n", "configure-timeout"),
        ("setup.py", f"{TORCH}def (", "setup.py can't be read"),
        ("setup.py", f"{TORCH}x = [1]\n" + "x = x + x\n" * 64, "too intricate"),
        (".clangd", "CompileFlags: [", ".clangd can't be read"),
    ],
)
def test_a_bad_build_file_gives_one_note_and_the_next_source_is_tried(name, text, said, tmp_path, monkeypatch):
    files = {"a.cu": "", name: text, "compile_flags.txt": "-DNEXT\n"}
    if "sleep" in str(text):
        monkeypatch.setattr(make, "SECONDS", 0.5)
        files["warplens.toml"] = "configure-timeout = 0.5"
    build = built(project(tmp_path, files))
    (note,) = notes(build)
    assert said in note and own_flags(build) == ["-DNEXT"]


def test_nothing_of_an_untrusted_project_runs(tmp_path, monkeypatch):
    mark, root = tmp_path / "ran", tmp_path / "project"
    files = {
        "src/a.cu": "",
        "Makefile": f"$(shell touch {mark})\nFLAGS = -DMAKE\n{RULE}",
        "CMakeLists.txt": f"{LISTS}file(TOUCH {mark})\n",
        "setup.py": f"{TORCH}open('{mark}', 'w')\nCUDAExtension('m', ['src/a.cu'], extra_compile_args=['-DREAD', '-ccbin=./cc'])",
        "cc": "",
        ".venv/bin/python": f"#!/bin/sh\ntouch {mark}\n",
        ".venv/lib/python3.12/site-packages/nvidia/cu13/include/cufftXt.h": "",
        "warplens.toml": 'python = ".venv/bin/python"',
    }
    path = project(root, files)
    (root / ".venv/bin/python").chmod(0o755)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    build = built(path, trusted=False)
    assert "-DREAD" in own_flags(build) and "ccbin" not in str(own_flags(build))
    assert "Makefile and CMakeLists.txt" in notes(build)[0] and "trust the workspace" in notes(build)[0]
    assert supply("cufftXt.h", build.provenance.inquiry, 13, False).header.startswith(f"{root}/.venv/")
    assert not mark.exists()


def test_flags_are_a_guess_while_the_build_file_is_unread(tmp_path):
    provenance = built(project(tmp_path, {"src/a.cu": "", "Makefile": RULE}), trusted=False).provenance
    assert provenance.is_guess and provenance.summary == "the defaults, without Makefile"


def test_cmake_configures_into_the_cache_and_turns_cuda_on(tmp_path):
    program("cmake"), nvcc()
    lists = """cmake_minimum_required(VERSION 3.20)
project(p NONE)
option(P_USE_CUDA "" OFF)
include(FetchContent)
FetchContent_Declare(dependency GIT_REPOSITORY ${PROJECT_SOURCE_DIR}/nowhere)
FetchContent_MakeAvailable(dependency)
if(P_USE_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 86)
  enable_language(CUDA)
  configure_file(config.h.in generated/config.h)
  add_library(a src/a.cu)
  target_compile_definitions(a PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:RIGHT>)
  target_include_directories(a PRIVATE ${PROJECT_BINARY_DIR}/generated)
endif()
"""
    path = project(tmp_path, {"src/a.cu": "", "CMakeLists.txt": lists, "config.h.in": ""})
    before, build = listing(tmp_path), built(path)
    (folder,) = (each.value for each in build.flags_for(build.targets[0]) if each.name == "-I")
    assert "-DRIGHT" in own_flags(build) and targets(build) == ["sm_86"] and os.listdir(folder) == ["config.h"]
    assert "-DP_USE_CUDA=ON" in build.provenance.guesses[0]
    assert listing(tmp_path) == before


def test_cmake_is_given_cuda_as_its_backend(tmp_path):
    program("cmake"), nvcc()
    lists = """cmake_minimum_required(VERSION 3.20)
project(p NONE)
set(BACKEND cpu CACHE STRING "")
set_property(CACHE BACKEND PROPERTY STRINGS cpu cuda hip)
if(BACKEND STREQUAL cuda)
  enable_language(CUDA)
  add_library(a a.cu)
  target_compile_definitions(a PRIVATE RIGHT)
endif()
"""
    build = built(project(tmp_path, {"a.cu": "", "CMakeLists.txt": lists}))
    assert "-DRIGHT" in own_flags(build) and "-DBACKEND=cuda" in build.provenance.guesses[0]


def test_one_of_many_projects_is_configured_alone(tmp_path):
    program("cmake"), nvcc()
    files = {f"{number}/CMakeLists.txt": f"{LISTS}add_library(a a.cu)\n" for number in range(cmake.MAX_PROJECTS + 1)}
    whole = 'project(all NONE)\nmessage(FATAL_ERROR "CUDA")\n'
    build = built(project(tmp_path, {"7/a.cu": "", "CMakeLists.txt": whole, **files}))
    assert build.provenance.summary.startswith("7/CMakeLists.txt; a guess") and not notes(build)


SCRIPTS = {
    "tables": "CUDAExtension('m', ['src/a.cu'], extra_compile_args={'cxx': ['-DWRONG'], 'nvcc': ['-DRIGHT']})",
    "macros": "CUDAExtension(name='m', sources=['src/a.cu'], define_macros=[('RIGHT', None)])",
    "two extensions": "CUDAExtension('m', ['b.cu'], extra_compile_args=['-DWRONG'])\nCUDAExtension('n', ['src/a.cu'], extra_compile_args=['-DRIGHT'])",
    "glob": "import glob, os\nhere = os.path.dirname(os.path.abspath(__file__))\nCUDAExtension('m', glob.glob(os.path.join(here, 'src', '*.cu')), extra_compile_args=['-DRIGHT'])",
    "functions": "from pathlib import Path\ndef flags(name):\n    return [f'-D{name.upper()}']\ndef extensions():\n    return [CUDAExtension('m', [str(p) for p in Path('src').rglob('*.cu')], extra_compile_args=flags('right'))]",
    "environment": "import os\nflags = ['-DRIGHT']\nif os.getenv('NO_SUCH_DEBUG', '0') == '1':\n    flags += ['-DWRONG']\nCUDAExtension('m', ['src/a.cu'], extra_compile_args=flags)",
    "nvcc's version": "import subprocess\nfrom packaging.version import Version, parse\nsaid = subprocess.check_output(['/x/bin/nvcc', '-V'], text=True).split()\nrelease = parse(said[said.index('release') + 1].split(',')[0])\nCUDAExtension('m', ['src/a.cu'], extra_compile_args=['-DWRONG' if release >= Version('99.1') else '-DRIGHT'])",
    "load": "load('m', ['src/a.cu'], extra_cflags=['-DWRONG'], extra_cuda_cflags=['-DRIGHT'])",
    "load_inline": "with open('src/a.cu') as f:\n    text = f.read()\nload_inline('m', '', cuda_sources=[text], extra_cuda_cflags=['-DRIGHT'])",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_is_read(name, tmp_path):
    script = "run.py" if name.startswith("load") else "setup.py"
    build = built(project(tmp_path, {"src/a.cu": "", script: TORCH + SCRIPTS[name]}), trusted=False)
    assert [each for each in own_flags(build) if each.startswith("-D")] == ["-DRIGHT"]
    assert build.provenance.summary == script
    assert any("torch/types.h" in each for each in own_flags(build)) == (name == "load_inline")


def test_flags_that_depend_on_running_a_script_are_a_guess(tmp_path):
    script = "import mine\nCUDAExtension('m', ['a.cu'], extra_compile_args=['-DKNOWN', mine.flag()])"
    build = built(project(tmp_path, {"a.cu": "", "setup.py": TORCH + script}))
    assert "-DKNOWN" in own_flags(build) and "known only when it runs" in build.provenance.guesses[0]


def test_a_patched_builder_gives_a_file_the_target_in_its_name(tmp_path):
    script = "import torch\ntorch.utils.cpp_extension._write_ninja_file = mine\nCUDAExtension('m', ['a_sm80.cu', 'b.cu'], extra_compile_args=['-gencode', 'arch=compute_90a,code=sm_90a'])"
    path = project(tmp_path, {"a_sm80.cu": "", "b.cu": "", "setup.py": TORCH + script})
    assert (targets(built(path)), targets(built(tmp_path / "b.cu"))) == (["sm_80"], ["sm_90a"])
    assert built(path).provenance.is_guess


EDITORS = {
    "compile_flags.txt": "-xcuda\n--cuda-gpu-arch=sm_86\n-I\nlib\n-DRIGHT\n-D__CUDACC__\n-Wall\n",
    ".clangd": "CompileFlags:\n  Add: [-Ilib, -DRIGHT, --cuda-gpu-arch=sm_86]\n---\nIf:\n  PathMatch: other/.*\nCompileFlags:\n  Add: -DWRONG\n",
    ".vscode/c_cpp_properties.json": """{ // A comment, and a comma too many.
      "configurations": [{"name": "Win32", "defines": ["WRONG"]},
        {"name": "Linux", "includePath": ["${workspaceFolder}/lib/**", "/usr/include"], "defines": ["RIGHT"], "compilerArgs": ["-arch=sm_86"]},]}""",
}


@pytest.mark.parametrize("respell", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"])
@pytest.mark.parametrize("name", EDITORS)
def test_an_editors_settings_are_read(name, respell, tmp_path):
    build = built(project(tmp_path, {"src/a.cu": "", "lib/a.h": "", name: respell(EDITORS[name])}), trusted=False)
    assert (own_flags(build), targets(build), notes(build)) == (["-Ilib", "-DRIGHT"], ["sm_86"], [])


@pytest.mark.parametrize(
    "files",
    [
        {".clangd": "CompileFlags:\n  CompilationDatabase: out/fast\n"},
        {
            ".vscode/c_cpp_properties.json": '{"configurations": [{"compileCommands": "${workspaceFolder}/out/fast/compile_commands.json"}]}'
        },
    ],
)
def test_the_database_that_an_editor_names_beats_the_makefile(files, tmp_path):
    path = project(tmp_path, {"src/a.cu": "", "Makefile": f"FLAGS = -DMAKE\n{RULE}", **files})
    assert own_flags(built(path)) == ["-DMAKE"]
    row = '[{"directory": "../..", "file": "src/a.cu", "command": "nvcc -DRIGHT -c src/a.cu"}]'
    write(tmp_path, {"out/fast/compile_commands.json": row})
    assert (own_flags(built(path)), built(path).provenance.summary) == (["-DRIGHT"], "out/fast/compile_commands.json")


@pytest.mark.parametrize(
    ("header", "files", "said"),
    [
        ("cufftXt.h", {}, "pip install nvidia-cufft`"),
        ("cudnn.h", {}, "pip install nvidia-cudnn-cu13`"),
        ("cutlass/gemm.h", {".gitmodules": "\tpath = deps/cutlass\n"}, "git submodule update --init deps/cutlass"),
        ("real.h", {"one/real.h": "", "two/real.h": ""}, "2 folders hold one: one, two"),
        ("config.h", {"src/config.h.in": ""}, "makes it from src/config.h.in"),
        ("lost.h", {"node_modules/lost.h": "", ".hidden/lost.h": ""}, "no folder of the project holds it"),
    ],
)
def test_a_missing_header_gets_its_cause(header, files, said, tmp_path):
    inquiry = built(project(tmp_path, {"a.cu": "", **files})).provenance.inquiry
    if (found := supply(header, inquiry, 13, False)) and not found.is_guess:
        pytest.skip(f"{found.why} is installed")
    assert not found and said in why_missing(header, inquiry, 13, ())[0]


def test_the_search_follows_the_tree_and_ends_at_its_limit(tmp_path, monkeypatch):
    inquiry = built(project(tmp_path, {"a.cu": "", "one/x/real.h": ""})).provenance.inquiry
    (tmp_path / "one/x/loop").symlink_to(tmp_path)
    assert supply("x/real.h", inquiry, 13, False).words == (f"-I{tmp_path}/one",)
    write(tmp_path, {"two/x/real.h": ""})
    assert supply("x/real.h", inquiry, 13, False) is None
    shutil.rmtree(tmp_path / "two")
    write(tmp_path, {f"z/{number}/other.h": "" for number in range(10)})
    monkeypatch.setattr(tree, "MAX_FOLDERS", 8)
    assert supply("x/real.h", inquiry, 13, False) is None, "an unread folder may hold another"
