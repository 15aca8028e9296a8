"""Look at what a launch left in memory, on the GPU."""

import struct
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from warplens.tune.worker.buffers import Buffer
from warplens.tune.worker.driver import Gpu, LoadedModule, call, launch
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.memory import Block, download
from warplens.tune.worker.messages import RecordField, Trial
from warplens.tune.worker.values import STORED, decode, fields_of, is_floating, place, poison

_TALLY_BYTES = 24
_MOST_TALLIES = 1 << 14
"""They are read back whenever so many are used."""

_Complaint = Callable[[int, int], str]
"""What to say of so many faulty values, the first at this index."""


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

    def inspect(
        self,
        buffers: Mapping[str, Buffer],
        patterns: Mapping[str, int],
        expected: Mapping[str, Expected],
        unjudged: Collection[str],
        trial: Trial,
        turn: int,
    ) -> float:
        """The largest error. Raises Fault for a stray write, a changed input or a wrong value.

        What is neither expected nor `unjudged` must be as it was, scratch aside.
        """
        questions = [each for name, buffer in buffers.items() for each in _of_guards(buffer, patterns[name])]
        for name, buffer in buffers.items():
            questions += _of_values(buffer, expected, trial, turn) if name not in unjudged else ()
        batches = (questions[start : start + _MOST_TALLIES] for start in range(0, len(questions), _MOST_TALLIES))
        return max(map(self._ask, batches), default=0)

    def _ask(self, questions: Sequence["_Question"]) -> float:
        call("cuMemsetD8Async", self._tallies.address, 0, _TALLY_BYTES * len(questions), 0)
        for number, each in enumerate(questions):
            values = zip(f"Q{each.formats}", (self._tallies.address + _TALLY_BYTES * number, *each.values), strict=True)
            parameters = [struct.pack(f"<{form}", value) for form, value in values]
            launch(self._functions[each.kernel], self._grid, [256], 0, parameters)
        tallies = download(self._tallies.address, np.uint64, 3 * len(questions)).reshape(-1, 3)
        for each, (count, not_first, _) in zip(questions, tallies, strict=True):
            if count:
                raise Fault(each.complaint(int(count), int(~not_first)))
        return float(tallies[:, 2].copy().view(np.float64).max())


class _Question(NamedTuple):
    kernel: str
    formats: str
    values: tuple[float, ...]
    complaint: _Complaint


def _of_guards(buffer: Buffer, pattern: int) -> Iterator[_Question]:
    name, count = buffer.argument.name, buffer.block.size // buffer.stride

    def after(_: int, first: int) -> str:
        return f"writes out of bounds, to {name}[{count + first // buffer.stride}]; '{name}' holds {count} values"

    complaints = (lambda *_: f"writes out of bounds, before the start of '{name}'"), after
    for (address, size), complaint in zip(buffer.block.guards, complaints, strict=True):
        yield _Question("guard", "QQI", (address, size, pattern), complaint)


def _of_values(buffer: Buffer, expected: Mapping[str, Expected], trial: Trial, turn: int) -> Iterator[_Question]:
    argument, block, kinds = buffer.argument, buffer.block, list(STORED)
    compared = [(field, expected[label]) for label, field in fields_of(argument).items() if label in expected]
    for field, want in compared:
        # An index that is off by a thousandth is as wrong as any, and bytes of no type have no tolerance.
        tolerance = trial.rtol * is_floating(field.scalar), trial.atol * bool(field.scalar)
        got = block.address + field.offset, field.count, buffer.stride
        scalars = kinds.index(field.scalar or "u8"), kinds.index(want.scalar)
        values = *got, want.block.address, want.count, *tolerance, *scalars
        yield _Question("compare", "QQQQQddii", values, partial(_mismatch, buffer, field, want, turn))
    if buffer.pristine and not compared:
        yield _Question("differ", "QQQ", (block.address, buffer.pristine.address, block.size), partial(_change, buffer))


def _change(buffer: Buffer, count: int, first: int) -> str:
    name = buffer.argument.name
    mend = f"write {name} = inout(…)" if buffer.argument.kind == "random" else "the reference must write it too"
    return f"changes its input, at {name}[{first // buffer.stride}]; if that is meant, {mend}"


def _mismatch(buffer: Buffer, field: RecordField, want: Expected, turn: int, count: int, index: int) -> str:
    argument, own_type, wanted_type = buffer.argument, np.dtype(STORED[field.scalar]), np.dtype(STORED[want.scalar])
    item, lane = divmod(index, field.count)
    got = download(buffer.block.address + item * buffer.stride + field.offset + lane * own_type.itemsize, own_type, 1)
    right = decode(download(want.block.address + index * wanted_type.itemsize, wanted_type, 1), want.scalar)[0]
    where, share = place(argument, field, index), f"{count} of {want.count} values are wrong"
    if argument.kind == "output" and set(got.tobytes()) == {poison(argument.scalar, turn)}:
        return f"leaves {where} unwritten; {share}"
    if not field.scalar:
        share = f"{count} of {want.count} bytes differ, and bytes of no known type must be equal"
    return f"wrong answer: {where} is {decode(got, field.scalar)[0]!s}, and the reference's is {right!s}; {share}"
