"""Measure the budgets `coalescing` and `bank_conflicts`."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import floor

from warplens.access.memory import MemorySpace
from warplens.access.model import EXACT_STEPS, BlockRun, Counted
from warplens.checks.verdict import Evidence, NoValue, Subject, in_doubt
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.code.region import Region
from warplens.source.budgets import Limit
from warplens.source.directives import Directive

_ADVICE = "add a line such as '// LAUNCH: block = (32, 8), n = 4096'"
_MOST_SHOWN = 3
Measure = tuple[int | Fraction, str, list[Evidence]]


def measure_accesses(limit: Limit, check: Directive, subject: Subject) -> Measure:
    """In the first launch that breaks the limit, or else the worst. Raises NoValue and NoRegion."""
    regions, model = subject.regions(check, on_sass=True), subject.accesses()
    if not model or not model.program:
        raise NoValue("the kernel jumps to a place that can't be told")
    if any(each.function is not model.program.sass for each in regions):
        raise NoValue("this is relocatable code, and the function is not inlined")
    if not (runs := list(model.runs(EXACT_STEPS))):
        raise NoValue(f"an address is misaligned with these values; {_ADVICE}")
    space = MemorySpace.GLOBAL if limit.name == "coalescing" else MemorySpace.SHARED
    found = []
    for region in regions:
        for run in runs:
            if measure := _measure(limit, space, run, region):
                if not limit.holds(measure[0]):
                    return measure
                found.append(measure)
        _confirm_reached(space, runs, region)
    if not found:
        raise NoValue("no global access runs here in the first block")
    return (min if space is MemorySpace.GLOBAL else max)(found, key=lambda each: each[0])


def _measure(limit: Limit, space: MemorySpace, run: BlockRun, region: Region) -> Measure | None:
    """None where no sector is touched."""
    if run.launch.problem:
        raise NoValue(f"in its LAUNCH line, {run.launch.problem}")
    if isinstance(run.trial.assumed.get("block"), tuple):
        raise NoValue(f"the block's shape is not known; {_ADVICE}")
    if run.trace.has_foreign_call:
        raise NoValue("the kernel calls a function whose code is not in its SASS")
    widest, certain = set(_with_callees(run, region.widest)), set(_with_callees(run, region))
    counted = [each for each in run.counted if each.space is space and each.instruction.index in widest]
    if unknown := next((each for each in counted if each.tally.doubt), None):
        raise NoValue(f"{_named(unknown.instruction)} {unknown.tally.doubt}")
    value, least = (_value(space, each) for each in (counted, [e for e in counted if e.instruction.index in certain]))
    if value is not None and (least is None or limit.holds(value) != limit.holds(least)):
        raise NoValue(in_doubt(f"{limit.name} depends on which"))
    if value is None:
        return None
    shown = f"{floor(value * 10) / 10:g}%" if space is MemorySpace.GLOBAL else value
    assumed = f" (for a guess of {run.trial})" if run.trial.assumed else ""
    return value, f"{limit.name}: {shown}{assumed}", _worst(space, counted)


def _value(space: MemorySpace, counted: Sequence[Counted]) -> int | Fraction | None:
    actual, ideal = sum(each.tally.actual for each in counted), sum(each.tally.ideal for each in counted)
    return actual - ideal if space is MemorySpace.SHARED else Fraction(100 * ideal, actual) if actual else None


def _with_callees(run: BlockRun, region: Region) -> Iterator[int]:
    """The indices of its instructions, and of the subroutines that they call."""
    program, waiting, called = run.program, list(region.instructions), set()
    for each in waiting:
        yield each.index
        if (callee := program.callees.get(each.index)) and callee not in called:
            called.add(callee)
            waiting += (inner for block in program.flow.reached(callee) for inner in block.instructions)


def _confirm_reached(space: MemorySpace, runs: Sequence[BlockRun], region: Region) -> None:
    """What was never run can't be vouched for, unless the launch that was given leaves it out."""
    accesses = runs[0].program.accesses
    written = [each for each in region.instructions if each.index in accesses and accesses[each.index].is_in(space)]
    sass, ran = region.function, {each.instruction for run in runs for each in run.counted}
    # An unrolled loop has copies for the trips that are left over, and no launch need reach them all.
    repeated = {_written_at(sass, each) for each in ran if sass.graph.block_of[each.index].loop}
    missed = [each for each in written if each not in ran and _written_at(sass, each) not in repeated]
    is_guessed = any(run.trial.assumed.keys() - {"grid"} for run in runs)
    if missed and (is_guessed or len(missed) == len(written)):
        raise NoValue(f"{_named(missed[0])} doesn't run in the first block with these values; {_ADVICE}")


def _written_at(sass: Function, instruction: Instruction) -> object:
    made = sass.ptx_of(instruction)
    return instruction.origins, made and made[0].columns and made[0].columns[made[1].line]


def _named(instruction: Instruction) -> str:
    return f"the access on line {instruction.origins[-1].line}" if instruction.origins else f"'{instruction.text}'"


def _worst(space: MemorySpace, counted: Sequence[Counted]) -> list[Evidence]:
    lines: dict[tuple[Origin, ...], tuple[int, int]] = {}
    for each in counted:
        actual, ideal = lines.get(each.instruction.origins, (0, 0))
        lines[each.instruction.origins] = actual + each.tally.actual, ideal + each.tally.ideal
    ranked = sorted(lines.items(), key=lambda each: each[1][1] - each[1][0])[:_MOST_SHOWN]
    return [
        Evidence(f"{actual:,} {space.unit}s where {ideal:,} would do", origins)
        for origins, (actual, ideal) in ranked
        if actual > ideal
    ]
