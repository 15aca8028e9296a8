"""Time launches with events, each on a cold L2 cache."""

import ctypes
import struct
from collections.abc import Callable

from cuda.bindings import driver

from warplens.tune.worker.driver import Gpu, LoadedModule, call, launch
from warplens.tune.worker.memory import Block

_HOLD_NS = 100_000_000
_LIBRARY_HOLD_NS = 1_000_000
"""Enough to hide a library's Python. It may wait for the GPU itself, so the GPU can't wait for it to return."""
_STRAGGLING_MS = 0.2


class Clock:
    def __init__(self, gpu: Gpu, kernels: LoadedModule) -> None:
        self._hold = kernels.function("hold")
        self._flusher = Block(gpu, 2 * gpu.attribute("L2_CACHE_SIZE"))
        host = int(call("cuMemHostAlloc", 8, driver.CU_MEMHOSTALLOC_DEVICEMAP))
        self._released = ctypes.c_uint64.from_address(host)
        self._released.value = 0
        self._on_device = int(call("cuMemHostGetDevicePointer", host, 0))
        self._events: list[object] = []

    def _record(self, index: int) -> None:
        while index >= len(self._events):
            self._events.append(call("cuEventCreate", 0))
        call("cuEventRecord", self._events[index], 0)

    def _between(self, first: int, second: int) -> float:
        return float(call("cuEventElapsedTime", self._events[first], self._events[second]))

    def _wait_for_release(self, most_ns: int) -> None:
        parameters = [struct.pack("<Q", each) for each in (self._on_device, self._released.value + 1, most_ns)]
        launch(self._hold, [1], [1], 0, parameters)

    def _sample(self, index: int, run: Callable[[], None], restore: Callable[[], None]) -> None:
        restore()
        call("cuMemsetD32Async", self._flusher.address, 0, self._flusher.size // 4, 0)
        self._record(2 * index)
        run()
        self._record(2 * index + 1)

    def kernel_ms(self, run: Callable[[], None], restore: Callable[[], None], samples: int) -> list[float]:
        self._wait_for_release(_HOLD_NS)
        try:
            for index in range(samples):
                self._sample(index, run, restore)
        finally:
            self._released.value += 1
        call("cuCtxSynchronize")
        return [self._between(2 * index, 2 * index + 1) for index in range(samples)]

    def library_ms(self, run: Callable[[], None], restore: Callable[[], None], samples: int) -> list[float]:
        times, tails = [], []
        for _ in range(samples):
            self._wait_for_release(_LIBRARY_HOLD_NS)
            self._sample(0, run, restore)
            call("cuCtxSynchronize")
            self._record(2)
            call("cuCtxSynchronize")
            times.append(self._between(0, 1))
            tails.append(self._between(1, 2))
        # Work on a stream of the library's own goes on after our event, and unlike a pause of the host, every time.
        return [each + min(tails) for each in times] if min(tails) > _STRAGGLING_MS else times
