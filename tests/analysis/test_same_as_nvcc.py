"""The text that we judge is the text of a bare `nvcc -ptx` on the saved file."""

import re
import subprocess

import pytest

from tests.kernels import VERSIONS, analysed, nvcc, write
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.toolchain.locate import find_tool

FILES = {
    "src/main.cu": r"""
#include <cassert>
#include <cuda_fp16.h>
#include "config.h"
#include <lib/api.cuh>
__device__ __noinline__ float apart(float x) { return x / OWN; }
__global__ void mixed(float* p, __half2* h, int n) {
    __shared__ float tile[32];
    float local[16];
    assert(n > __LINE__);
    for (int i = 0; i < n; ++i) local[i & 15] = tile[i] = p[i] * from_library() + FORCED + GIVEN;
    asm volatile("{ .reg .f32 t;\n mov.f32 t, %0;\n\n add.f32 %0, t, t; }\n" : "+f"(p[0]));
    asm volatile("// one line");
    h[0] = __hfma2(h[1], h[2], h[3]);
    p[1] = apart(local[n]) + tile[3] + forced_helper();
}
""",
    # The library's own config.h must not be shadowed by the one beside the source, nor the other way round.
    "src/config.h": "#define OWN 3\n",
    "vendor/config.h": "#define LIBRARY 7\n",
    "vendor/lib/api.cuh": '#include "config.h"\n__device__ inline float from_library() { return LIBRARY; }\n',
    "forced.h": "#define FORCED 11\n__device__ inline float forced_helper() { return make_float2(1, 2).y + threadIdx.x; }\n",
}
FLAGS = ["-Ivendor", "-include", "forced.h", "-DGIVEN=5"]


INSTANCE = """
// INSTANCE: <double>
template <class T> __global__ void generic(const T* __restrict__ in, T* out) { *out = *in * __LINE__; }
"""


def with_instance_made_by_hand(folder):
    path = folder / "src/main.cu"
    path.write_text(path.read_text() + "template __global__ void generic<double>(const double*, double*);\n")
    return str(path)


@pytest.mark.parametrize("target", ["sm_80", "sm_100"])
@pytest.mark.parametrize("version", VERSIONS)
def test_ptx(version, target, tmp_path):
    path = write(tmp_path, FILES)
    given = read_overrides({"nvcc": nvcc(version), "arch": [target], "flags": FLAGS}, tmp_path, "test")
    (result,) = analysed(path, choices=Choices(command_line=given)).results
    command = [nvcc(version), "-ptx", f"-arch={target}", *FLAGS, path, "-o", "-"]
    bare = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?ms)^\.visible \.entry .*?\tret;\n\n}$", bare)[0] == result.ptx.text


def test_an_instance_is_as_if_made_by_hand(tmp_path):
    generic = analysed(write(tmp_path, {"src/main.cu": INSTANCE})).results[0]
    command = [nvcc(), "-ptx", "-arch=sm_80", with_instance_made_by_hand(tmp_path), "-o", "-"]
    assert f"{generic.ptx.text}\n" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_sass_and_registers(tmp_path):
    path = write(tmp_path, {**FILES, "src/main.cu": FILES["src/main.cu"] + INSTANCE})
    given = read_overrides({"flags": FLAGS}, tmp_path, "test")
    analysis = analysed(path, choices=Choices(command_line=given), sass=True)
    command = [nvcc(), "-cubin", "-arch=sm_80", *FLAGS, with_instance_made_by_hand(tmp_path), "-o", "bare.cubin"]
    subprocess.run(command, cwd=tmp_path, check=True)

    assert len(analysis.results) == 2
    for result in analysis.results:
        command = [find_tool("cuobjdump", ""), "-sass", "-res-usage", "-fun", result.ptx.symbol, "bare.cubin"]
        dump = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        opcodes = re.findall(r"/\*[0-9a-f]{4}\*/\s+(?:@\S+ )?([\w.]+)", dump)
        assert [each.opcode for each in result.sass.instructions] == opcodes
        assert f"REG:{result.resources.regs} STACK:{result.resources.stack} SHARED:{result.resources.smem}" in dump
