"""The lines whose accesses cost a multiple of what they need, however the kernel may be launched."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from warplens.access.memory import MemorySpace
from warplens.access.model import SAMPLE_STEPS, BlockRun, Counted
from warplens.access.pattern import summary
from warplens.access.tally import WarpRequest
from warplens.analysis.result import BuiltKernel
from warplens.code.instructions import Origin
from warplens.lazy import lazy_pattern
from warplens.lints.sources import SourceLine, Sources

_LEAST_FOR_A_LINE = 1.5
"""A line that is mostly served well is left alone."""
_LIBRARY = lazy_pattern(r"/(?:cub|thrust|cooperative_groups)/")
_Key = tuple[tuple[Origin, ...], str]


class Waste(NamedTuple):
    line: SourceLine
    counted: Counted
    request: WarpRequest
    guess: str
    """The guessed values that its figures stand on, if others give other figures."""


def wasteful(kernel: BuiltKernel, sources: Sources, space: MemorySpace, factor: int) -> Iterator[Waste]:
    found: dict[_Key, list[tuple[Counted | None, BlockRun]]] = defaultdict(list)
    model = kernel.accesses()
    for run in model.runs(SAMPLE_STEPS) if model and model.touches(space) else ():
        sources.check_cancelled()
        for key, worst in _judged(run, space, factor):
            found[key].append((worst, run))
        if model and not any(all(worst for worst, _ in each) for each in found.values()) and model.all_ran(run, space):
            return
    for verdicts in found.values():
        (counted, run), requests = verdicts[0], [each.tally.worst for each, _ in verdicts if each and each.tally.worst]
        if counted and len(requests) == len(verdicts) and (line := line_of(counted, sources)):
            is_guessed = run.trial.assumed and len({summary(each, space) for each in requests}) > 1
            yield Waste(line, counted, requests[0], f" (if {run.trial})" if is_guessed else "")


def _judged(run: BlockRun, space: MemorySpace, factor: int) -> Iterator[tuple[_Key, Counted | None]]:
    """For each line that ran, its worst instruction if it is wasteful."""
    lines: dict[_Key, list[Counted]] = defaultdict(list)
    for each in run.counted:
        if each.space is space and each.tally.ideal:
            lines[each.instruction.origins, each.kind].append(each)
    for key, counted in lines.items():
        blamed = [each for each in counted if min(each.tally.own, each.tally.actual) >= factor * each.tally.ideal]
        excess = sum(each.tally.own - each.tally.ideal for each in blamed)
        is_wasteful = blamed and 1 + excess / sum(each.tally.ideal for each in counted) >= _LEAST_FOR_A_LINE
        yield key, max(blamed, key=lambda each: each.tally.own / each.tally.ideal) if is_wasteful else None


def line_of(counted: Counted, sources: Sources) -> SourceLine | None:
    """Where the address is worked out, and not a helper that only takes it. None inside a library's algorithm."""
    origins = counted.instruction.origins
    if not origins or (not sources.written(origins) and _LIBRARY.search(origins[0].path)):
        return None
    chain = sources.chain(origins)
    return next(
        (each for each in chain if not {"[", "+"}.isdisjoint(each.words) and "asm" not in each.words),
        chain[-1] if chain else None,
    )
