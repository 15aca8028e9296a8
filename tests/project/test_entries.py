"""The compilation database as builds write it."""

import json
import random
import re
import shlex
import subprocess

import pytest

from tests.kernels import analysed, nvcc, write
from warplens.project.build import Choices, build_for
from warplens.project.files import cuda_files

PROBE = r"""
#include <value.h>
#define TEXT(...) #__VA_ARGS__
#define SPELLED(...) TEXT(__VA_ARGS__)
__device__ const char macros[] = SPELLED(A | B | C | FORCED | VALUE | __OPTIMIZE__ | __FAST_MATH__ | _OPENMP);
__global__ void probe(float* p, const char** text, int n) {
    *text = macros;
    float held[48];
    for (int i = 0; i < 48; ++i) held[i] = p[i * n];
    for (int i = 0; i < 48; ++i) p[i] = held[i] / held[47 - i] + held[i] * sqrtf(p[n]) + (char)n + __cplusplus;
}
"""
FOLDERS = ["a", "b", "c d", "e"]
MACROS = ["A", "A=1", "A=2", "B=x y", 'B="text"', "B='c'", r"C=x\,y", r"C=\"q\"", "A=3,C=4", 'C="u,v"', r"B=a\\\\n"]
CODE = ["-use_fast_math", "--fmad=false", "-ftz true", "-prec-div=false", "-maxrregcount 32", "-maxrregcount=40"]
CODE += ["-std=c++20", "--std c++17", "-O2", "-Xptxas -O1", "-Xptxas=-O3,-v", "-Xptxas -dlcm=cg", "-split-compile=2"]
HOST = ["-funsigned-char", "-fsigned-char", "-fopenmp", "-ffast-math", "-O3", "-fPIC", "-Wall"]
TARGETS = ["-arch=sm_80", "-arch sm_90", "--gpu-architecture=sm_86"]


def some_flag(rng):
    name, number, folder = rng.choice("ABC"), rng.randrange(10, 99), rng.choice(FOLDERS)
    plain = folder[0].replace("c", "e")
    handed = rng.choice([f"-D{name}={number}", f"-U{name}", f"-I{plain}", f"-include,{plain}/forced.h"])
    return rng.choice(
        [
            [f"-D{rng.choice(MACROS)}"],
            ["--define-macro", rng.choice(MACROS)],
            [f"-U{name}"],
            [f"-I{folder}"],
            [rng.choice(["-I", "-isystem"]), f"{folder},{plain}"],
            ["-include", f"{folder}/forced.h"],
            ["-Xcompiler", f"{handed},{rng.choice(HOST)}"],
            ["-Xcompiler", "-isystem", "-Xcompiler", plain],
            [f"-Wp,{handed}"],
            ["-Xcompiler", f'"-Wp,{handed}"'],
            [f"--compiler-options={rng.choice(HOST)} {rng.choice(HOST)}"],
            [rng.choice(HOST)],
            rng.choice(CODE).split(),
            rng.choice(CODE).split(),
            rng.choice(TARGETS).split(),
        ]
    )


def some_entry(rng, folder):
    """Its arguments and its variables."""
    flags = [TARGETS[0].split(), *(some_flag(rng) for _ in range(12)), ["-isystem", "last"]]
    in_file = ['-DA="x y"', r"-DB=\"b\"", "-DC='c'", r"-DB=\\\"b\\\"", '-I"c d"', r"-DC=a\\,b", r"-DA=a\ b", "-Ib"]
    (folder / "more.rsp").write_text(rng.choice([" ", "\r\n"]).join(rng.sample(in_file, 2)))
    flags.insert(rng.randrange(len(flags)), ["--options-file", "more.rsp"])
    variables = {
        "NVCC_PREPEND_FLAGS": rng.choice(['-DA="p q" -Ie', "-arch=sm_90 -std=c++20", "-Xcompiler -funsigned-char"]),
        "NVCC_APPEND_FLAGS": rng.choice(["-UB -DC=7", "-arch=sm_89 --threads 2", "-maxrregcount=24"]),
        "CPATH": rng.choice(["b", f"{folder}/e:a"]),
    }
    words = ["-forward-unknown-to-host-compiler", *(word for each in flags for word in each)]
    return words, {name: value for name, value in variables.items() if rng.random() < 0.4}


@pytest.mark.parametrize("seed", range(10, 20))
def test_our_code_is_that_of_the_entrys_own_command(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    files = {"src/probe.cu": PROBE}
    for number, name in enumerate([*FOLDERS, "last"]):
        files[f"build/{name}/value.h"] = f"#define VALUE {number}\n"
        files[f"build/{name}/forced.h"] = f"#ifndef FORCED\n#define FORCED {number}\n#endif\n"
    path, build = write(tmp_path, files), tmp_path / "build"
    words, variables = some_entry(rng, build)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command = shlex.join([nvcc(), *words, "../src/probe.cu"])
    write(
        build,
        {"compile_commands.json": json.dumps([{"directory": ".", "file": str(path), "command": f"{command} -c"}])},
    )

    theirs = subprocess.run(f"{command} -cubin -keep -res-usage", shell=True, cwd=build, capture_output=True, text=True)
    assert theirs.returncode == 0, theirs.stderr
    analysis = analysed(path)
    (ours,) = analysis.built
    ptx = (build / "probe.ptx").read_text()
    assert ours.ptx.text in ptx and f".target {ours.target}\n" in ptx, (command, variables)
    table = re.compile(r"macros\[\d+\] = .*")
    assert table.search(ours.artifacts.compiled.ptx)[0] == table.search(ptx)[0], (command, variables)
    assert f"Used {ours.resources.regs} registers" in theirs.stderr + theirs.stdout
    assert (
        f"{ours.resources.stack} bytes stack frame, {ours.resources.spills} bytes spill"
        in theirs.stderr + theirs.stdout
    )
    assert not [each for each in analysis.diagnostics if each.code == "settings"]


def built(folder, *commands, file="a.cu"):
    rows = [{"directory": str(folder), "file": file, "command": each} for each in commands]
    return build_for(write(folder, {file: "", "compile_commands.json": json.dumps(rows)}), Choices())


def recipes(build):
    return [
        (str(target), each.name, " ".join(map(str, each.flags)), " ".join(map(str, each.machines)))
        for target in build.targets
        for each in build.recipes(target)
    ]


@pytest.mark.parametrize(
    ("commands", "wanted"),
    [
        (["nvcc -arch=sm_75 -arch=sm_90 -c a.cu"], [("sm_90", None, "", "sm_90")]),
        (["nvcc -code=sm_86 -arch=compute_80 -code sm_89,compute_80"], [("sm_80", None, "", "sm_86 sm_89")]),
        (
            ["nvcc -gencode arch=compute_80,code=[sm_80,sm_120] -gencode arch=compute_90,code=compute_90"],
            [("sm_80", None, "", "sm_80 sm_120"), ("sm_90", None, "", "sm_90")],
        ),
        (
            [
                "nvcc -DA -o CMakeFiles/one.dir/a.cu.o",
                "nvcc -DB -o CMakeFiles/two-x.dir/a.cu.o",
                "nvcc -DA -w -Wall -o b.o",
            ],
            [("sm_80", "one", "-DA", "sm_80"), ("sm_80", "two_x", "-DB", "sm_80")],
        ),
        (["nvcc -c", "nvcc -DN=2 -c"], [("sm_80", "default", "", "sm_80"), ("sm_80", "N_2", "-DN=2", "sm_80")]),
        (["nvcc -DA", "nvcc -DB -arch=sm_90"], [("sm_80", None, "-DA", "sm_80"), ("sm_90", None, "-DB", "sm_90")]),
        (["", "cmake -E copy a.cu b.cu", "nvcc -M -DDEPS a.cu", "nvcc -DA -c a.cu"], [("sm_80", None, "-DA", "sm_80")]),
        (
            [": && cd /usr && CPATH=p ccache nvcc -Iy '-DA=a&&b' -c a.cu >log 2>&1 && cp -Dno a.o b.o"],
            [("sm_80", None, "-I/usr/y -DA=a&&b -I/usr/p", "sm_80")],
        ),
        (
            [
                "external/crosstool_wrapper_driver_is_not_gcc -MD -MF a.d -iquote /q -DP=a,b -x cuda --cuda-gpu-arch=sm_86 --cuda-include-ptx=sm_86 -nvcc_options=relaxed-constexpr -nvcc_options ftz=true -fno-canonical-system-headers -frandom-seed=a.o -c a.cu"
            ],
            [("sm_86", None, "-iquote=/q -DP=a,b -expt-relaxed-constexpr -ftz=true", "sm_86")],
        ),
    ],
    ids=range(9),
)
def test_recipes(commands, wanted, tmp_path):
    build = built(tmp_path, *commands)
    assert (recipes(build), build.notes) == (wanted, ())


@pytest.mark.parametrize(
    ("command", "flags", "warning"),
    [
        ("clang++ -x cuda -ffast-math -fgpu-rdc -Xarch_host -DH -Xarch_device -DD --cuda-path=/c", "-use_fast_math -rdc=true -DD", "built by clang++"),
        ("hipcc --offload-arch=gfx90a:xnack+,gfx942 -D__HIP_PLATFORM_AMD__=1 -DA -std=gnu++1z", "-DA -std=c++17", "built by hipcc"),
        ("nvcc --newest-flag -DA", "-DA", "--newest-flag may reach device code"),
        ("nvcc -Xcompiler -fPIC,-fpack-struct", "", "-fpack-struct may reach"),
        ("nvcc -Xcudafe --diag_suppress=20,--unsigned_chars", "-diag-suppress=20", "--unsigned_chars may reach"),
        ("nvcc -G", "", "-G is left out"),
        ("nvcc -gencode arch=compute_80,code=lto_80", "", "link time"),
    ],
    ids=range(7),
)  # fmt: skip
def test_what_is_not_as_the_build_has_it_gets_a_warning(command, flags, warning, tmp_path):
    build = built(tmp_path, f"{command} -c a.cu")
    ((_, _, found, _),), ((severity, text),) = recipes(build), build.notes
    assert found.removesuffix(" -expt-relaxed-constexpr -extended-lambda") == flags
    assert severity == "warning" and warning in text


def test_variants_have_a_limit(tmp_path):
    build = built(tmp_path, *(f"nvcc -DN={number} -c a.cu" for number in range(20)))
    assert len(recipes(build)) == 16 and "built in 20 ways" in build.notes[0][1]


def test_a_source_of_a_unity_build_takes_the_flags_of_each_file_that_includes_it(tmp_path):
    rows = [{"directory": ".", "file": f"{name}.cu", "command": f"nvcc -D{name} -o {name}.o"} for name in "xyz"]
    files = {"src/a.cu": "", "build/x.cu": "", "build/compile_commands.json": json.dumps(rows)}
    path = write(tmp_path, files | dict.fromkeys(["build/y.cu", "build/z.cu"], '#include "../src/a.cu"\n'))
    build = build_for(path, Choices())
    assert [each[1:3] for each in recipes(build)] == [("y", "-Dy"), ("z", "-Dz")]
    assert [each.name for each in build.through] == ["y.cu", "z.cu"]


def test_a_folder_search_finds_cuda_in_cpp_files(tmp_path):
    commands = {"listed.cpp": "nvcc -x cu -c", "host.cpp": "nvcc -c", "text.cc": "g++ -c"}
    rows = [{"directory": ".", "file": file, "command": command} for file, command in commands.items()]
    kernels = dict.fromkeys(["text.cc", "unlisted.cxx"], "__global__ void k() {}")
    kernels |= {"nvrtc.cpp": 'auto text = R"(\n__global__ void k() {})";', "remark.cpp": "// No __global__ here."}
    kernels["port.hip"] = "#include <hip/hip_runtime.h>\n__global__ void k() {}"
    write(tmp_path, dict.fromkeys([*commands, "plain.cpp"], "") | kernels | {"compile_commands.json": json.dumps(rows)})
    assert [each.name for each in cuda_files(tmp_path)] == ["listed.cpp", "unlisted.cxx"]
