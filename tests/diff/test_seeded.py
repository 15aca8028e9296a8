"""Both directions: what is no change is `same`, and any one change is `changed`, in revisions and in built files."""

import random
import subprocess

import pytest

from tests.kernels import nvcc
from tests.repositories import commit, compared, outcomes

HEAD = "#include <cassert>\n#include <cstdio>\n"
KERNEL = """
__device__ const int {name}_steps[5] = {{1, 4, {step}, 9, 11}};
__device__ int {name}_left = {start}, {name}_right = 3;
static __device__ __noinline__ float {name}_helper(float {x}) {{ return {x} * {x} + {inner}f; }}
{note}
__global__ void __launch_bounds__({bounds}) {name}(float* out, const float* in, int n{more}) {{
    __shared__ float {tile}[{rows}];
    assert(n > {least});
    float {x} = {load}(in + threadIdx.{axis}), y = in[n + {offset}];
    {tile}[threadIdx.x] = {a} - {b};
    __syncthreads();
    {extra}
    for (int i = 0; i < n; ++i) y = {multiply}(y, {factor}f) + {tile}[i & 31];
    if (y {comparison} {x}) printf("{text}\\n");
    out[blockIdx.x] = {name}_helper(y) + {name}_steps[n] + {name}_{side} + table[{entry}] + (double)y * {wide};
    {name}_left = 1;
}}
"""
CHANGES = {
    "step": ("5", "6"),
    "start": ("7", "8"),
    "inner": ("0.5", "0.50000006"),
    "bounds": ("128", "256"),
    "more": ("", ", char unused"),
    "rows": ("64", "65"),
    "least": ("0", "1"),
    "load": ("__ldg", "__ldcs"),
    "axis": ("x", "y"),
    "offset": ("1", "2"),
    "order": (0, 1),
    "multiply": ("__fmul_rn", "__fmul_rz"),
    "factor": ("1.5", "-1.5"),
    "comparison": ("<", "<="),
    "text": ("low", "Low"),
    "entry": ("0", "4"),
    "wide": ("1.0000000001", "1.0000000002"),
}
EXTRAS = ["", "y += __shfl_down_sync(~0u, y, 1);", "y = sqrtf(y);", "atomicAdd(out, y);", "if (n == 5) return;"]
TABLE = "__constant__ float table[8] = {1, 2, 3, 4, 5, 6, 7, 8};\n"


def kernel(name, choices, x="x", tile="tile", note=""):
    a, b = (x, "y")[:: 1 - 2 * choices["order"]]
    return KERNEL.format(name=name, x=x, tile=tile, note=note, a=a, b=b, side="left", **choices)


@pytest.fixture(scope="module", params=[(1, "sm_80"), (2, "sm_90")], ids=str)
def history(request, tmp_path_factory):
    """Three commits, each with its built files: a start, then no change, then one change to each kernel but the last."""
    (seed, arch), folder = request.param, tmp_path_factory.mktemp("history")
    rng = random.Random(seed)
    kinds = [*sorted(CHANGES)[seed % 2 :: 2], None]
    picks = [{key: rng.randrange(2) for key in CHANGES} for _ in kinds]
    extras = [rng.choice(EXTRAS) for _ in kinds]

    def choices(index, flipped=None):
        return {key: both[picks[index][key] ^ (key == flipped)] for key, both in CHANGES.items()} | {
            "extra": extras[index]
        }

    names = [f"k_{kind}" for kind in kinds]
    renamed = [name + "_renamed" * rng.randrange(2) for name in names]
    start = [kernel(name, choices(index)) for index, name in enumerate(names)]
    idle = [
        kernel(name, choices(i), "value", "staged", "// A remark.\n" * rng.randrange(3))
        for i, name in enumerate(renamed)
    ]
    idle = [*idle, kernel("fresh", choices(0) | {"factor": "77.0"})]
    rng.shuffle(idle)
    changed = [kernel(name, choices(index, kinds[index])) for index, name in enumerate(names)]
    for number, kernels in enumerate([start, idle, changed]):
        commit(
            folder,
            {"a.cu": HEAD + TABLE + "".join(kernels), "warplens.toml": f'arch = ["{arch}"]', ".gitignore": "out*"},
        )
        (folder / f"out{number}").mkdir()
        words = ["-fatbin", f"-arch={arch}", "-keep", f"-keep-dir=out{number}", "a.cu", "-o", f"out{number}/a.fatbin"]
        subprocess.run([nvcc(), *words], cwd=folder, check=True, capture_output=True)
        next((folder / f"out{number}").glob("*.cubin")).rename(folder / f"out{number}/a.cubin")
    return folder, names, renamed


def sides(form, number):
    return ("HEAD~2", f"HEAD~{2 - number}") if form == "git" else (f"out0/a.{form}", f"out{number}/a.{form}")


@pytest.mark.parametrize("form", ["git", "fatbin", "ptx"])
def test_names_order_comments_and_further_kernels_are_no_change(history, form):
    folder, _, renamed = history
    assert outcomes(compared(folder, *sides(form, 1))) == dict.fromkeys(renamed, "same") | {"fresh": "added"}


@pytest.mark.parametrize("form", ["git", "fatbin", "ptx", "cubin"])
def test_any_one_change_is_one_and_shows_in_the_code(history, form):
    folder, names, _ = history
    report = compared(folder, *sides(form, 2), code="sass")
    assert outcomes(report) == dict.fromkeys(names[:-1], "changed") | {names[-1]: "same"}
    for each in report["kernels"][:-1]:
        assert any(line[0] in "+-" for line in each["code"]["lines"]), each["kernel"]
