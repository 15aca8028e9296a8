"""The CUDA driver, with errors as exceptions. All work goes on the default stream, which libraries wait for too."""

import ctypes
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

_PORTABLE_CLUSTER = 8
_MEANINGS = {
    "CUDA_ERROR_LAUNCH_FAILED": "traps",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "traps",
    "CUDA_ERROR_ASSERT": "traps on a failed assert",
    "CUDA_ERROR_ILLEGAL_ADDRESS": "reads or writes out of bounds",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "uses a misaligned address",
    "CUDA_ERROR_LAUNCH_TIMEOUT": "hangs",
    "CUDA_ERROR_OUT_OF_MEMORY": "needs more memory than the GPU has free",
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "needs more registers or threads than the device has",
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE": "syncs its grid, which has more blocks than the device holds at once",
    "CUDA_ERROR_INVALID_CLUSTER_SIZE": "has a cluster that the device can't hold",
    "CUDA_ERROR_INVALID_IMAGE": "can't be loaded; is nvcc newer than the driver?",
}


class DriverError(Exception):
    pass


def call(name: str, *arguments: object) -> Any:
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        meaning = _MEANINGS.get(status.name)
        raise DriverError(f"{meaning} ({status.name})" if meaning else f"fails in {name} with {status.name}")
    return results[0] if len(results) == 1 else results


class Gpu:
    def __init__(self, ordinal: int) -> None:
        call("cuInit", 0)
        self.ordinal, self._device = ordinal, call("cuDeviceGet", ordinal)
        # Waiting must not take a core from the compilers.
        call("cuDevicePrimaryCtxSetFlags", self._device, int(driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC))
        self._context = call("cuDevicePrimaryCtxRetain", self._device)
        self.make_current()

    def make_current(self) -> None:
        call("cuCtxSetCurrent", self._context)

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", which, self._device))

    def is_lost(self) -> bool:
        return bool(driver.cuCtxSynchronize()[0] != driver.CUresult.CUDA_SUCCESS)


class LoadedModule:
    def __init__(self, cubin: bytes, relocatable: bool = False) -> None:
        self._image = ctypes.create_string_buffer(cubin, len(cubin))
        address = ctypes.addressof(self._image)
        if not relocatable:
            self._handle = call("cuModuleLoadData", address)
            return
        linker = call("cuLinkCreate", 0, [], [])
        try:
            kind = driver.CUjitInputType.CU_JIT_INPUT_CUBIN
            call("cuLinkAddData", linker, kind, address, len(cubin), b"candidate", 0, [], [])
            self._handle = call("cuModuleLoadData", call("cuLinkComplete", linker)[0])
        finally:
            driver.cuLinkDestroy(linker)

    def function(self, symbol: str, smem: int = 0, cluster_blocks: int = 1) -> Any:
        found = call("cuModuleGetFunction", self._handle, symbol.encode())
        if smem:
            most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", found, most, smem)
        if cluster_blocks > _PORTABLE_CLUSTER:
            allowed = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            call("cuFuncSetAttribute", found, allowed, 1)
        return found

    def variable(self, symbol: str) -> int:
        return int(call("cuModuleGetGlobal", self._handle, symbol.encode())[0])

    def unload(self) -> None:
        driver.cuModuleUnload(self._handle)


def launch_attributes(cluster: Sequence[int], is_cooperative: bool) -> list[Any]:
    clustered, cooperative = driver.CUlaunchAttribute(), driver.CUlaunchAttribute()
    clustered.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    extents = clustered.value.clusterDim
    extents.x, extents.y, extents.z = (*cluster, 1, 1, 1)[:3]
    cooperative.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
    cooperative.value.cooperative = 1
    return [clustered] * bool(cluster) + [cooperative] * is_cooperative


def launch(
    function: Any,
    grid: Sequence[int],
    block: Sequence[int],
    smem: int,
    parameters: Sequence[bytes],
    attributes: Sequence[Any] = (),
) -> None:
    held = [ctypes.create_string_buffer(each) for each in parameters]
    table = (ctypes.c_void_p * len(held))(*map(ctypes.addressof, held))
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    if not attributes:
        call("cuLaunchKernel", function, *grid, *block, smem, 0, ctypes.addressof(table), 0)
        return
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = grid
    config.blockDimX, config.blockDimY, config.blockDimZ = block
    config.sharedMemBytes, config.attrs, config.numAttrs = smem, list(attributes), len(attributes)
    call("cuLaunchKernelEx", config, function, ctypes.addressof(table), 0)
