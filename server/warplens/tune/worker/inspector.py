"""Look at what a launch left in memory, on the GPU."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from warplens.tune.worker.buffers import Buffer
from warplens.tune.worker.driver import Gpu, LoadedModule, call, launch
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.memory import Block, download
from warplens.tune.worker.messages import Trial
from warplens.tune.worker.values import STORED, decode, is_floating, poison

_TALLY_BYTES = 24
_MOST_TALLIES = 1 << 14
"""Three for each buffer; a kernel's parameters hold 4,095 pointers at most."""


@dataclass(frozen=True)
class Expected:
    block: Block
    scalar: str
    count: int


class Inspector:
    def __init__(self, gpu: Gpu, kernels: LoadedModule) -> None:
        self._functions = {name: kernels.function(name) for name in ("compare", "differ", "guard")}
        self._grid = [8 * gpu.attribute("MULTIPROCESSOR_COUNT")]
        self._tallies = Block(gpu, _TALLY_BYTES * _MOST_TALLIES)
        self._used = 0

    def _ask(self, name: str, formats: str, *values: float) -> None:
        tally = self._tallies.address + _TALLY_BYTES * self._used
        self._used += 1
        parameters = [
            struct.pack(f"<{form}", value) for form, value in zip(f"Q{formats}", (tally, *values), strict=True)
        ]
        launch(self._functions[name], self._grid, [256], 0, parameters)

    def inspect(
        self,
        buffers: Mapping[str, Buffer],
        patterns: Mapping[str, int],
        expected: Mapping[str, Expected],
        trial: Trial,
        turn: int,
    ) -> float:
        """The largest error. Raises Fault for a stray write, a changed input or a wrong value."""
        self._used, kinds = 0, list(STORED)
        call("cuMemsetD8Async", self._tallies.address, 0, _TALLY_BYTES * 3 * len(buffers), 0)
        for name, buffer in buffers.items():
            block, scalar = buffer.block, buffer.argument.scalar
            for address, size in block.guards:
                self._ask("guard", "QQI", address, size, patterns[name])
            if want := expected.get(name):
                # An index that is off by a thousandth is as wrong as any.
                tolerance = trial.rtol * is_floating(scalar), trial.atol
                scalars = kinds.index(scalar), kinds.index(want.scalar)
                self._ask("compare", "QQQddii", block.address, want.block.address, want.count, *tolerance, *scalars)
            elif buffer.pristine and buffer.argument.kind == "random":
                self._ask("differ", "QQQ", block.address, buffer.pristine.address, block.size)
            else:
                self._used += 1
        tallies = download(self._tallies.address, np.uint64, 3 * self._used).reshape(-1, 3, 3)
        for (name, buffer), (before, after, _) in zip(buffers.items(), tallies, strict=True):
            if before[0]:
                raise Fault(f"writes out of bounds, before the start of '{name}'")
            if after[0]:
                index = buffer.count + int(~after[1]) // buffer.dtype.itemsize
                raise Fault(f"writes out of bounds, to {name}[{index}]; '{name}' holds {buffer.count} values")
        for (name, buffer), (_, _, (count, not_first, _)) in zip(buffers.items(), tallies, strict=True):
            if count and name in expected:
                raise Fault(_mismatch(buffer, expected[name], int(count), int(~not_first), turn))
            if count:
                index = int(~not_first) // buffer.dtype.itemsize
                raise Fault(f"changes its input, at {name}[{index}]; if that is meant, write {name} = inout(…)")
        return float(tallies[:, 2, 2].copy().view(np.float64).max(initial=0))


def _mismatch(buffer: Buffer, want: Expected, count: int, index: int, turn: int) -> str:
    name, scalar, wanted_type = buffer.argument.name, buffer.argument.scalar, np.dtype(STORED[want.scalar])
    got = download(buffer.block.address + index * buffer.dtype.itemsize, buffer.dtype, 1)
    right = decode(download(want.block.address + index * wanted_type.itemsize, wanted_type, 1), want.scalar)[0]
    share = f"{count} of {buffer.count} values are wrong"
    if buffer.argument.kind == "output" and set(got.tobytes()) == {poison(scalar, turn)}:
        return f"leaves {name}[{index}] unwritten; {share}"
    return f"wrong answer: {name}[{index}] is {decode(got, scalar)[0]!s}, and the reference's is {right!s}; {share}"
