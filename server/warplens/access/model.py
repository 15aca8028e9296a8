"""The accesses of a kernel's first block, for each way in which it may be launched."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from warplens.access.launch import KernelLaunch, KernelSource
from warplens.access.machine import Trace, run_block
from warplens.access.memory import MemoryAccess, MemorySpace, Way
from warplens.access.operands import UnknownForm
from warplens.access.program import SassProgram
from warplens.access.tally import Doubt, Tally
from warplens.access.trials import BlockStart, trials
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.lazy import cached_property

EXACT_STEPS = 200_000
"""What one loop may take when every trip is counted."""
GUESSED_STEPS = 20_000
"""The same for a report, where a parameter is guessed: a product of typical sizes is often far too many trips."""
SAMPLE_STEPS = 600
"""The same, when its first trips tell enough."""


class Counted(NamedTuple):
    instruction: Instruction
    access: MemoryAccess
    space: MemorySpace
    tally: Tally

    @property
    def kind(self) -> str:
        """Atomics and copies are loads, on both sides."""
        return "store" if self.instruction.op.startswith("ST") else "load"

    @property
    def noun(self) -> str:
        is_atomic = self.access.way in (Way.ATOMIC, Way.SWAP, Way.COUNT)
        return "copy" if self.access.is_copy else "atomic" if is_atomic else self.kind


class LineCount(NamedTuple):
    origin: Origin
    space: MemorySpace
    kind: str
    actual: int | None
    ideal: int | None


class BlockRun(Struct, frozen=True, eq=False, dict=True):
    program: SassProgram
    launch: KernelLaunch
    trial: BlockStart
    patience: int

    @cached_property
    def trace(self) -> Trace:
        return run_block(self.program, self.trial.slots, self.trial.threads, self.patience)

    @cached_property
    def counted(self) -> tuple[Counted, ...]:
        """Of each instruction that ran, or may have."""
        code, accesses = self.program.sass.instructions, self.program.accesses
        found = sorted(self.trace.tallies.items(), key=lambda each: each[0])
        return tuple(
            Counted(code[at], accesses[at], space, each) for (at, space), each in found if each.actual or each.doubt
        )

    def by_line(self) -> list[LineCount]:
        """Summed for each line of the kernel's own, each space and each kind, in that order."""
        lines: dict[tuple[Origin, MemorySpace, str], list[Tally]] = defaultdict(list)
        for each in self.counted:
            for origin in each.instruction.origins[-1:]:
                lines[origin, each.space, each.kind].append(each.tally)
        return [
            LineCount(*key, None, None)
            if any(each.doubt for each in tallies)
            else LineCount(*key, sum(each.actual for each in tallies), sum(each.ideal for each in tallies))
            for key, tallies in sorted(lines.items(), key=lambda each: each[0])
        ]


class AccessModel:
    """Nothing runs until it is asked for."""

    def __init__(self, sass: Function, source: KernelSource, cc: int) -> None:
        try:
            self.program: SassProgram | None = _program(sass, source.ptx) if sass.graph.blocks else None
        except UnknownForm:
            self.program = None
        self._source, self._cc = source, cc
        self._runs: dict[int, list[BlockRun]] = {}

    def touches(self, space: MemorySpace) -> bool:
        return self.program is not None and any(each.is_in(space) for each in self.program.accesses.values())

    def has_access_on(self, lines: set[Origin]) -> bool:
        code, places = (self.program.sass.instructions, self.program.accesses) if self.program else ((), {})
        return any(not lines.isdisjoint(code[at].origins) for at in places)

    def all_ran(self, run: BlockRun, space: MemorySpace) -> bool:
        """Whether another launch could reach no line that this one didn't."""
        code = run.program.sass.instructions
        lines = {code[at].origins for at, each in run.program.accesses.items() if each.is_in(space)}
        return lines <= {each.instruction.origins for each in run.counted if each.space is space}

    def first_run(self) -> BlockRun | None:
        first = next(self.runs(GUESSED_STEPS), None)
        is_cut = first and any(each.tally.doubt is Doubt.LIMIT for each in first.counted)
        is_given = first and first.trial.assumed.keys() <= {"block", "grid"}
        return next(self.runs(EXACT_STEPS), None) if is_cut and is_given else first

    def runs(self, patience: int) -> Iterator[BlockRun]:
        """None if the code jumps to a place that can't be told. Typical values that would fault are left out."""
        if not (program := self.program):
            return
        if patience not in self._runs:
            launches = {repr(each): each for each in self._source.launches()}.values()
            self._runs[patience] = [
                BlockRun(program, launch, each, patience)
                for launch in launches
                for each in trials(program, self._source, launch, self._cc)
            ]
        yield from (each for each in self._runs[patience] if not each.trace.is_misaligned)


_program = lru_cache(maxsize=64)(SassProgram)
model_of = lru_cache(maxsize=64)(AccessModel)
