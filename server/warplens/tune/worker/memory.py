"""Device memory in which a stray write is caught, not suffered."""

from typing import Any

import numpy as np
from cuda.bindings import driver

from warplens.tune.worker.driver import DriverError, Gpu, call

Array = np.ndarray[Any, Any]
GUARD_BYTES = 64 << 10
_GAP_BYTES = 32 << 30
"""Farther than a 32-bit index of doubles reaches."""


class Block:
    """`size` bytes at `address`, between two guards, in turn between two stretches that are not mapped at all.

    A write that misses by little lands in a guard. One that misses by much traps, and can't reach another buffer.
    """

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size, self._reserved = size, 0
        if gpu.attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED"):
            self._map(gpu.ordinal)
        else:
            self.whole = -(-size // 4) * 4 + 2 * GUARD_BYTES
            self.start = int(call("cuMemAlloc", self.whole))
        self.address = self.start + GUARD_BYTES

    def _map(self, ordinal: int) -> None:
        kind, access = driver.CUmemAllocationProp(), driver.CUmemAccessDesc()
        kind.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
        for place in (kind.location, access.location):
            place.type, place.id = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, ordinal
        least = driver.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        grain = call("cuMemGetAllocationGranularity", kind, least)
        self.whole = -(-(self.size + 2 * GUARD_BYTES) // grain) * grain
        memory = call("cuMemCreate", self.whole, kind, 0)
        try:
            try:
                self._reserve(_GAP_BYTES)
            except DriverError:  # A limit on address space, such as `ulimit -v`.
                self._reserve(grain)
            call("cuMemMap", self.start, self.whole, 0, memory, 0)
            call("cuMemSetAccess", self.start, self.whole, [access], 1)
        finally:
            driver.cuMemRelease(memory)

    def _reserve(self, gap: int) -> None:
        self._reserved = int(call("cuMemAddressReserve", self.whole + 2 * gap, 0, 0, 0))
        self.start = self._reserved + gap

    @property
    def guards(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The address and size of the one before, and of the one after."""
        return (self.start, GUARD_BYTES), (self.address + self.size, self.whole - GUARD_BYTES - self.size)

    def free(self) -> None:
        driver.cuCtxSynchronize()
        if self._reserved:
            driver.cuMemUnmap(self.start, self.whole)
            driver.cuMemAddressFree(self._reserved, self.whole + 2 * (self.start - self._reserved))
        else:
            driver.cuMemFree(self.start)


def upload(address: int, data: Array) -> None:
    data = np.ascontiguousarray(data)
    if data.nbytes:
        call("cuMemcpyHtoD", address, data.ctypes.data, data.nbytes)


def download(address: int, dtype: Any, count: int) -> Array:
    data = np.empty(count, dtype)
    if count:
        call("cuMemcpyDtoH", data.ctypes.data, address, data.nbytes)
    return data


def holding(gpu: Gpu, data: Array) -> Block:
    block = Block(gpu, data.nbytes)
    upload(block.address, data)
    return block
