"""The figures of relocatable code, against the linker's."""

import re
import subprocess

import pytest

from tests.kernels import analysed, nvcc, write
from warplens.project.build import Choices
from warplens.project.settings import read_overrides

KERNELS = """\
// FLAGS: -rdc=true
__device__ __noinline__ double ratio(double* p) { return p[1] / p[2]; }
__global__ void plain(int* p) { p[0] = 1; }
__global__ void divides(double* p) { p[0] = p[1] / p[2]; }
__global__ void divides_longs(long* p) { p[0] = p[1] / p[2]; }
__global__ void roots(double* p) { p[0] = sqrt(p[1]) + rsqrt(p[2]); }
__global__ void calls(double* p) { p[0] = ratio(p); }
"""


@pytest.mark.parametrize(("version", "target"), [("default", "sm_80"), ("default", "sm_120"), ("12.9", "sm_90")])
def test_registers_are_the_linkers(version, target, tmp_path):
    path, program = write(tmp_path, {"a.cu": KERNELS}), nvcc(version)
    command = [program, f"-arch={target}", "-rdc=true", "-dlink", "-cubin", "-Xnvlink=-v", "a.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    linked = re.findall(r"properties for '(\w+)':.*\n.*used (\d+) registers", done.stdout + done.stderr)
    choices = Choices(command_line=read_overrides({"nvcc": program, "arch": [target]}, tmp_path, "the test"))
    ours = {each.ptx.symbol: str(each.resources.regs) for each in analysed(path, choices=choices).built}
    assert len(ours) == 5 and ours == dict(linked)
