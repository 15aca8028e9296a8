"""Our occupancy against the toolkit's own calculator, fed with the toolkit's own figures for each architecture."""

import itertools
import subprocess
from pathlib import Path

from tests.kernels import nvcc
from tests.support import program
from warplens.code.occupancy import MULTIPROCESSORS, occupancy
from warplens.code.resources import Resources

# The toolkit's traits no longer list these two; each is like the one it maps to.
ALIKE = {72: 70, 101: 110}
PROGRAM = """
#include <cstdio>
#include <cuda/__device/arch_traits.h>
#include <cuda_occupancy.h>

extern "C" const char* cudaGetErrorString(cudaError_t) { return "unknown architecture"; }

int main() {
    int cc, like, regs, smem, barriers, threads, dynamic;
    while (std::scanf("%d %d %d %d %d %d %d", &cc, &like, &regs, &smem, &barriers, &threads, &dynamic) == 7) {
        const auto traits = cuda::arch_traits_for(cuda::compute_capability{like});
        cudaOccDeviceProp device;
        device.computeMajor = cc / 10;
        device.computeMinor = cc % 10;
        device.maxThreadsPerBlock = traits.max_threads_per_block;
        device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
        device.regsPerBlock = traits.max_registers_per_block;
        device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
        device.warpSize = traits.warp_size;
        device.sharedMemPerBlock = traits.max_shared_memory_per_block;
        device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
        device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
        device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
        device.numSms = 1;
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024;
        kernel.numRegs = regs;
        kernel.sharedSizeBytes = smem;
        kernel.numBlockBarriers = barriers;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        kernel.maxDynamicSharedSizeBytes = dynamic;
        cudaOccDeviceState state;
        cudaOccResult result;
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, dynamic)) return 1;
        std::printf("%d %d\\n", result.activeBlocksPerMultiprocessor, device.maxThreadsPerMultiprocessor);
    }
}
"""


def test_agrees_with_cuda_occupancy_h(tmp_path):
    include = Path(nvcc("wheels")).parent.parent / "include"
    (tmp_path / "oracle.cpp").write_text(PROGRAM)
    build = [program("g++"), "-std=c++17", f"-I{include}", f"-I{include}/cccl", "oracle.cpp", "-o", "oracle"]
    subprocess.run(build, cwd=tmp_path, check=True)
    regs, threads = (8, 32, 33, 40, 64, 65, 96, 129, 168, 255), (1, 32, 33, 96, 128, 200, 256, 768, 1024)
    dynamic = (0, 3000, 50 << 10, 99 << 10, 163 << 10, 227 << 10)
    inputs = list(itertools.product(MULTIPROCESSORS, regs, (0, 129, 4352, 48 << 10), (0, 1, 3, 16), threads, dynamic))
    asked = "".join(f"{cc} {ALIKE.get(cc, cc)} {' '.join(map(str, rest))}\n" for cc, *rest in inputs)
    answers = subprocess.run([tmp_path / "oracle"], input=asked, capture_output=True, text=True, check=True).stdout

    for each, answer in zip(inputs, answers.splitlines(), strict=True):
        cc, registers, smem, barriers, block, extra = each
        blocks, capacity = map(int, answer.split())
        ours = occupancy(cc, Resources(registers, 0, 0, smem, barriers), block, extra)
        assert (ours.blocks, ours.percent * capacity) == (blocks, 100 * blocks * -(-block // 32) * 32), each


def test_an_unknown_architecture_has_none():
    assert occupancy(999, Resources(8, 0, 0, 0), 32) is None
