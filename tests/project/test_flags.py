import shlex
from pathlib import Path

import pytest

from warplens.project.flags import Source, read_flags


def read(command, source, trusted=True, folder=Path("/p")):
    return read_flags(shlex.split(command), folder, "here", source, trusted)


def spelled(found):
    return [str(flag) for flag in found.flags]


def test_a_database_keeps_what_shapes_device_code():
    found = read(
        r"""-forward-unknown-to-host-compiler -DA,B=1 '-DC=x\,y' '-DS="a,b"' -I inc -isystem=/sys -isystem /more -UX -O3 -g -G
        --std c++20 -Xcompiler=-fPIC,-funsigned-char,-DH -Xcompiler '-Wall -fopenmp' -Wextra -pthread -Werror all-warnings
        -Xptxas=-v,-O2 -Xptxas '--maxrregcount 32' -Xcudafe --diag_suppress=177 --use_fast_math -dc -MD -MT a.o -MF a.d
        -Xlinker -rpath -lm -x cu -c a.cu -o a.o""",
        Source.DATABASE,
    )
    assert spelled(found) == [
        *(
            "-DA",
            "-DB=1",
            "-DC=x,y",
            '-DS="a,b"',
            "-I/p/inc",
            "-isystem=/sys",
            "-isystem=/more",
            "-UX",
            "-O3",
            "-std=c++20",
        ),
        *("-Xcompiler=-funsigned-char", "-DH", "-Xcompiler=-fopenmp", "-Xcompiler=-pthread", "-Xptxas=-O2"),
        *("-Xptxas=--maxrregcount=32", "-diag-suppress=177", "-use_fast_math", "-rdc=true"),
    ]
    assert (found.faults, found.refused, len(found.notes)) == ([], [], 1)


@pytest.mark.parametrize(
    "spelling",
    [
        "-arch=sm_90a",
        "-arch compute_90a -code sm_90a",
        "--gpu-architecture=sm_90a",
        "-gencode arch=compute_90a,code=sm_90a",
        "-gencode=code=sm_90a,arch=compute_90a",
        "'--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]'",
        r"-gencode arch=compute_90a,code=\"sm_90a,compute_90a\"",
        "--cuda-gpu-arch=sm_90a",
    ],
)
def test_targets(spelling):
    found = read(spelling, Source.DATABASE)
    assert ([str(each) for each in found.targets], found.flags) == (["sm_90a"], [])


def test_outside_a_database_a_value_is_literal():
    assert spelled(read("-DPAIR=a,b '-Ia, b'", Source.USER)) == ["-DPAIR=a,b", "-I/p/a, b"]


RUNS_A_PROGRAM = [
    "-ccbin ./cc",
    "--compiler-bindir=./cc",
    "-Xcompiler -wrapper,./cc",
    "-Xcompiler=-fplugin=./x.so",
    "-Xcompiler -B.",
    "-Xcompiler @more",
    "-Xptxas -o,x",
    "-Xcicc -x",
    "-ldir .",
    "-target-dir x",
    "--run",
    "-D@more",
    "-std=c++17\\;id",
    "-O '$(id)'",
]


@pytest.mark.parametrize("source", Source)
@pytest.mark.parametrize("command", RUNS_A_PROGRAM)
def test_nothing_untrusted_reaches_a_program(command, source):
    assert read(command, source, trusted=False).flags == []


@pytest.mark.parametrize(
    "command", [*RUNS_A_PROGRAM, "-arch=sm_90", "-G", "-o x", "-optf more", "-D", "stray", "-Xcompiler -DX"]
)
def test_flags_lines_refuse_aloud(command):
    found = read(command, Source.DIRECTIVE)
    assert found.refused or found.faults


def test_options_files_nest_and_have_a_limit(tmp_path):
    (tmp_path / "a").write_bytes(b'\xef\xbb\xbf-I"x y"\r\n--options-file b\r\n')
    (tmp_path / "b").write_text("-DB -ccbin=cc")
    (tmp_path / "loop").write_text("-optf loop -optf loop")
    found = read("--options-file a", Source.DATABASE, trusted=False, folder=tmp_path)
    assert (spelled(found), found.refused) == ([f"-I{tmp_path}/x y", "-DB"], ["-ccbin"])
    assert "more than 64" in read("-optf loop", Source.DATABASE, folder=tmp_path).faults[0]
