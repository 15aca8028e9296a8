"""`show` on loops, with each toolchain."""

import json
import re

import pytest

from tests.kernels import VERSIONS, nvcc
from tests.support import warplens

SOURCE = """\
__device__ __noinline__ float far(const float* p, int n) {
    float s = 0;
#pragma unroll 4
    for (int i = 0; i < n; i++) s += p[i];
    return s;
}
__global__ void k(float* y, const float4* x, int n) {
#pragma unroll 1
    for (int row = 0; row < n; row++) {
        float s = 0;
#pragma unroll 4
        for (int i = 0; i < n; i++) {
            float4 v = x[row * n + i];
            s += v.x * v.y + v.z * v.w;
        }
        y[row] = s;
    }
    for (int i = 0; i < 4; i++) y[i] *= 3;
    y[9] = sinf(far(y, n));
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("loops") / "k.cu").write_text(SOURCE)
    return path


@pytest.mark.parametrize("version", VERSIONS)
def test_each_loop_that_is_left_is_listed_once(path, version):
    for words, load in (([], "ld.global.v4"), (["--sass"], "LDG.E.128")):
        done = warplens("show", "--format=json", "--arch=sm_80", "--nvcc", nvcc(version), path, *words)
        (kernel,) = json.loads(done.stdout)["kernels"]
        assert [(each["line"], each["unroll"]) for each in kernel["loops"]] == [(4, 4), (9, 1), (12, 4)]
        assert sum(count for opcode, count in kernel["loops"][2]["mix"].items() if opcode.startswith(load)) == 4
        assert len(kernel["map"]) == len(kernel["code"].split("\n"))


def test_loops_as_text(path):
    nvcc()
    lines = warplens("show", "--loops", "--arch=sm_80", path).stdout.splitlines()
    assert re.fullmatch(r"  line 12: unrolled x4 · \d+ instr · 4 LDG\.128 · [^;]*", lines[3])
    assert lines[1].startswith("line 4: unrolled x") and lines[1].endswith("; with a loop over the rest")
    assert lines[2].startswith("line 9: not unrolled") and lines[4].startswith("line 19, inside its code: ")


def test_each_branch_of_sass_has_its_label_and_each_loop_its_caption(path):
    nvcc()
    text = warplens("show", "--sass", "--arch=sm_80", path).stdout
    targets = set(re.findall(r"`\((\.L\w+)\)", text))
    assert targets and targets == set(re.findall(r"(?m)\| (\.L\w+):$", text))
    assert re.search(r"// loop of line 12: unrolled x4 .*\n.*\| \.L\w+:\n", text)
    assert "// rest of the loop of line 4: not unrolled" in text
