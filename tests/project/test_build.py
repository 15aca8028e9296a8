import json
import os
import subprocess

import pytest

from tests.kernels import analysed, nvcc, statuses, write
from tests.support import program, warplens
from warplens.model import UserError
from warplens.project.build import Choices, build_for
from warplens.project.settings import read_overrides


def database(*entries):
    return json.dumps(
        [{"directory": "..", "file": file, "command": f"{command} -c {file}"} for file, command in entries]
    )


def flags(path, choices=None):
    build = build_for(path, choices or Choices())
    return {str(target): [str(flag) for flag in build.flags_for(target)] for target in build.targets}


def test_sources_add_up_in_order(tmp_path):
    files = {
        "a.cu": "",
        "warplens.toml": 'flags = ["-DTOML"]',
        "build-x/compile_commands.json": database(("a.cu", "env A=b ccache /x/nvcc -DBASE -arch=sm_86")),
    }
    path = write(tmp_path, files)
    given = read_overrides({"flags": ["-DGIVEN"], "arch": ["sm_90"]}, tmp_path, "given")
    assert flags(path) == {"sm_86": ["-DBASE", "-DTOML"]}
    assert flags(path, Choices(command_line=given)) == {"sm_90": ["-DBASE", "-DTOML", "-DGIVEN"]}
    assert flags(path, Choices(editor=given)) == {"sm_90": ["-DBASE", "-DGIVEN"]}


def test_each_target_takes_the_flags_of_its_own_entry(tmp_path):
    entries = [
        ("a.cu", "gcc -E -DHOST"),
        ("a.cu", "nvcc -DOLD -arch=sm_80"),
        ("a.cu", "nvcc -DNEW -arch=sm_90"),
        ("b/a.cu", "nvcc -arch=sm_75"),
    ]
    path = write(tmp_path, {"a.cu": "", "build/compile_commands.json": database(*entries)})
    assert flags(path) == {"sm_80": ["-DOLD"], "sm_90": ["-DNEW"]}


def test_a_changed_database_is_read_again(tmp_path):
    path = write(tmp_path, {"a.cu": "", "build/compile_commands.json": database(("a.cu", "nvcc -DA"))})
    assert flags(path) == {"sm_80": ["-DA"]}
    before = os.stat(tmp_path / "build/compile_commands.json")
    write(tmp_path, {"build/compile_commands.json": database(("a.cu", "nvcc -DB"))})
    os.utime(tmp_path / "build/compile_commands.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert flags(path) == {"sm_80": ["-DB"]}


def test_a_header_borrows_from_its_includer_else_the_nearest(tmp_path):
    files = {
        "lib/used.cuh": "",
        "lib/unused.cuh": "",
        "lib/near.cu": "",
        "lib/all.h": '#include "used.cuh"',
        "app/far.cu": "#include <all.h>",
        "build/compile_commands.json": database(
            ("lib/near.cu", "nvcc -DNEAR"), ("app/far.cu", "nvcc -Ilib -arch=sm_90")
        ),
    }
    assert flags(write(tmp_path, files)) == {"sm_90": [f"-I{tmp_path}/build/../lib"]}
    assert flags(tmp_path / "lib/unused.cuh") == {"sm_80": ["-DNEAR"]}


def test_the_include_folder_is_not_sought_past_the_root(tmp_path):
    path = write(tmp_path, {"project/a.cu": "", "project/.git/HEAD": "", "include/a.h": ""})
    assert flags(path) == {"sm_80": []}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("compile_commands.json", '[{"file": "a.cu", "comm', "still being written"),
        ("compile_commands.json", "{}", "list of entries"),
        ("compile_commands.json", "[3]", "entry 1"),
        ("compile_commands.json", "[" * 100000, "not valid JSON"),
        ("compile_commands.json", '[{"file": "a.cu", "command": "nvcc \'"}]', "malformed"),
        ("compile_commands.json", '[{"file": "a.cu", "arguments": ["nvcc", "-optf", "gone.rsp"]}]', "gone.rsp"),
        ("compile_commands.json", '[{"file": "a.cu", "arguments": ["nvcc", "-arch=volta"]}]', "unknown target 'volta'"),
        ("warplens.toml", "archs = []", "'archs'; did you mean 'arch'"),
        ("warplens.toml", 'arch = "sm_80"', "'arch' must be a list"),
        ("warplens.toml", 'arch = ["8.0"]', "did you mean sm_80"),
        ("warplens.toml", "primed = 1", "'primed' must be true or false"),
        ("warplens.toml", "flags = [", "not valid TOML"),
        ("warplens.toml", 'compile-commands = "out"', "can't be read"),
        ("warplens.toml", '[[filecheck]]\npaths = ["*"]\noutput = "elf"', "'output' must be one of"),
        ("warplens.toml", "arch = []".encode("utf-16"), "UTF-16"),
    ],
    ids=range(15),
)
def test_bad_settings_name_their_cause(name, content, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        build_for(write(tmp_path, {"a.cu": "", name: content}), Choices())


def test_a_database_of_a_moved_project_gets_a_warning(tmp_path):
    path = write(tmp_path, {"a.cu": "", "compile_commands.json": database(("/moved/away/a.cu", "nvcc"))})
    ((severity, text),) = build_for(path, Choices()).notes
    assert (severity, "/moved/away/a.cu" in text) == ("warning", True)


def test_an_untrusted_project_runs_nothing_of_its_own(tmp_path, monkeypatch):
    script = f"#!/bin/sh\ntouch '{tmp_path}/ran'\nexit 1\n"
    files = {
        "a.cu": "// CHECK: mov.u32 %r1, 7\n__global__ void k(int* p) { *p = N; }\n",
        "warplens.toml": 'nvcc = "./nvcc"\nflags = ["-ccbin=./gcc", "-Xcompiler", "-wrapper,./gcc"]',
        "build/compile_commands.json": database(("a.cu", "./nvcc -ccbin ./gcc --options-file more -DN=7")),
        "more": "-ccbin ./gcc -Xcompiler -B.",
        "libc.so.6": "not a library",
        **dict.fromkeys(["nvcc", "gcc", "cc1plus", "cicc", "ptxas"], script),
    }
    path = write(tmp_path, files)
    for name in ("nvcc", "gcc", "cc1plus", "cicc", "ptxas"):
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    analysis = analysed(path, choices=Choices(trusted=False))
    assert statuses(analysis) == [("k", "passed")]
    assert all("untrusted" in each.message for each in analysis.diagnostics)
    assert (len(analysis.diagnostics), (tmp_path / "ran").exists()) == (3, False)
    with pytest.raises(UserError, match="not a working nvcc"):
        analysed(path)
    assert (tmp_path / "ran").exists()


PROJECT = {
    "src/main.cu": "#include <lib.cuh>\nstatic_assert(sizeof(NAME) == 4 && __cplusplus > 201703L);\n// CHECK: div.approx\n__global__ void k(float* p) { p[0] /= p[WIDTH]; }\n",
    "third party/lib.cuh": "#pragma once\n// CHECK: ld.global.f32 %f1, \\[%rd2\\+16\\]\n__global__ void in_header(float* p) { p[0] = p[WIDTH]; }\n",
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.25)
project(sample LANGUAGES CUDA)
add_library(sample OBJECT src/main.cu)
set_target_properties(sample PROPERTIES CUDA_ARCHITECTURES "80-real;89")
target_include_directories(sample PRIVATE "third party")
target_compile_definitions(sample PRIVATE WIDTH=4 NAME="a b")
target_compile_options(sample PRIVATE -std=c++20 --use_fast_math -Wall $<$<CONFIG:Debug>:-G>)
""",
}


def assert_checked_with_no_settings(folder, targets):
    done = warplens("check", ".", "--format=json", cwd=folder)
    found = [(each["kernel"], each["arch"], each["status"]) for each in json.loads(done.stdout)["results"]]
    assert found == [(name, target, "passed") for name in ("k", "in_header") for target in targets], done.stdout


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja"])
def test_a_real_cmake_project(generator, tmp_path):
    write(tmp_path, PROJECT)
    program("ninja" if generator == "Ninja" else "make")
    settings = {
        "CMAKE_CUDA_COMPILER": nvcc(),
        "CMAKE_CUDA_COMPILER_LAUNCHER": "env",
        "CMAKE_BUILD_TYPE": "Debug",
        "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        # NVIDIA's wheels keep their libraries where nvcc's own profile doesn't look.
        "CMAKE_CUDA_FLAGS": f"-L{os.path.dirname(nvcc())}/../lib",
    }
    command = [
        program("cmake"),
        "-G",
        generator,
        "-B",
        "build",
        *(f"-D{key}={value}" for key, value in settings.items()),
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert_checked_with_no_settings(tmp_path, ["sm_80", "sm_89"])
    said = warplens("doctor", "third party/lib.cuh", cwd=tmp_path).stdout
    assert f"-DWIDTH=4  (from {tmp_path}/build/compile_commands.json (main.cu, which includes this header))" in said


def test_a_database_that_bear_recorded(tmp_path):
    write(tmp_path, PROJECT)
    build = [
        nvcc(),
        "-c",
        "src/main.cu",
        "-Ithird party",
        "-DWIDTH=4",
        '-DNAME="a b"',
        "-std=c++20",
        "--use_fast_math",
        "-gencode",
        "arch=compute_86,code=sm_86",
    ]
    subprocess.run([program("bear"), "--", *build], cwd=tmp_path, check=True, capture_output=True)
    assert_checked_with_no_settings(tmp_path, ["sm_86"])
