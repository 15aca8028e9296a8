"""A loop over the rest is told from the loop of another call on the same line, in each form that compilers give it."""

import random
import subprocess
from itertools import product

import pytest

from tests.kernels import VERSIONS, nvcc
from warplens.code.ptx import read_ptx
from warplens.scopes.ties import Atlas
from warplens.source.document import read_document

HEADS = (
    "int i = 0; i < n; i++",
    "int i = 0; i < 2 * n; i++",
    "int i = 0; i < n / 4; i++",
    "int i = 0; i < 1680; i++",
    "int i = n; i > m; i -= 8",
    "int i = m; i <= n; i += 3",
    "size_t i = 0; i < size_t(n); i++",
    "short i = 0; i < short(n); i++",
    "int i = threadIdx.x & 31; i < n; i += 32",
    "int i = threadIdx.x; i < 1000; i += 128",
    "int i = threadIdx.x; i < n; i += blockDim.x",
)
BODIES = ("s += x[i];", "s += __shfl_xor_sync(~0u, x[i], 1);", "if (x[i] > 0) s *= x[i];")


def program(cases):
    return "".join(
        f"template <int N> __device__ __forceinline__ float f{number}(const float* x, int n, int m) {{\n"
        f"    float s = 1;\n#pragma unroll N\n    for ({head})\n        {body}\n    return s;\n}}\n"
        f'extern "C" __global__ void one{number}(float* y, const float* x, int n, int m) {{\n'
        f"    y[0] = f{number}<{factor}>(x, n, m);\n}}\n"
        f'extern "C" __global__ void two{number}(float* y, const float* x, int n, int m) {{\n'
        f"    y[0] = f{number}<{factor}>(x, n, m) * f{number}<1>(y, m, n);\n}}\n"
        for number, (head, body, factor) in enumerate(cases)
    )


@pytest.mark.parametrize("version, arch", [*product(VERSIONS, ["sm_80"]), ("default", "sm_100")])
def test_each_call_has_one_main_loop(version, arch, tmp_path):
    cases = random.Random(f"{version} {arch}").sample(list(product(HEADS, BODIES, (2, 3, 4, 5, 6, 7, 8, 16))), 60)
    path = tmp_path / "k.cu"
    path.write_text(program(cases))
    subprocess.run([nvcc(version), "-ptx", "-lineinfo", f"-arch={arch}", path], cwd=tmp_path, check=True)
    functions = read_ptx((tmp_path / "k.ptx").read_text(), str(tmp_path)).functions
    atlas = Atlas({str(path): read_document(path, path.read_text())}.get)
    with_a_rest = without = 0
    for number, case in enumerate(cases):
        one, two = (list(atlas.ties(functions[f"{name}{number}"]).values()) for name in ("one", "two"))
        assert sum(each.is_main for each in one) == min(len(one), 1), case
        assert sum(each.is_main for each in two) == min(len(one), 1) + 1, case
        with_a_rest += len(one) == 2
        without += len(one) == 1
    assert with_a_rest >= 20 and without >= 5
