"""What is worth pinning in a kernel's code or a loop's: what an edit can lose unnoticed, and a new constant can't."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from warplens.checks.patterns import compile_pattern, literal
from warplens.code.instructions import Instruction, is_constant
from warplens.code.resources import Resources

_MOST_COUNTS = 5
_REGISTER_GRAIN = 8
"""Registers are handed out in eights, so a budget between two of them guards nothing more."""
_FREE_REGISTERS = 32
"""So many never limit the occupancy."""
_WORTH_KEEPING = (
    r"tcgen05\.mma|wgmma\.mma_async|wmma\.mma|mma(\.sp\S*?)?\.sync\.aligned\.m\w+",
    r"(ld|st)\S*\.global\S*\.v[248]",
    r"cp\.async\.bulk(\.tensor)?(?=\.(\dd|shared|global))|cp\.async\.c[ag]|ldmatrix|stmatrix",
    r"(ld|st)\S*\.shared\S*\.v[248]",
    r"fma\S*\.b?f16x2",
    r"shfl\.sync|redux\.sync|dp4a",
)
_PLAIN_ACCESSES = (r"ld\.global", r"st\.global", r"ld\.shared", r"st\.shared", r"(atom|red)\.\w+", r"tex")
_MERGED_BY_PTXAS = (r"LDS(\.U)?\.128",)
_WORK_OF_SASS = ("LDG(?!S)", "[HID]G?MMA", "LDS(?!M)", "STG", "STS(?!M)", "[FD]FMA", "MUFU", "SHFL")
_ARITHMETIC = ("fma", "mul", "add", "div", "sqrt", "ex2", "xor")


class Guardrail(NamedTuple):
    """A check, less its selector."""

    name: str
    argument: str


class Ban(NamedTuple):
    """Code that lacks `pattern` must stay without it. In other code, the number of `counted` must not change."""

    pattern: str
    counted: str
    family: str = "CHECK"

    def on(self, instructions: Sequence[Instruction]) -> Guardrail:
        pattern = self.counted if _count(self.pattern, instructions) else self.pattern
        found = _count(pattern, instructions)
        return Guardrail(f"{self.family}-COUNT-{found}" if found else f"{self.family}-NOT", pattern)


LOCAL = Ban(r"\.local", r"(ld|st)\.local")
# A constant can change how many operations on doubles there are, but not how many values become one.
DOUBLES = Ban(r"\.f64", r"cvt\S*\.f64\.")
DIVISIONS = Ban(r"(div|rem|rcp)\.", r"(div|rem|rcp)\..*%\w+;")
DIVISIONS_BY_VARIABLES = Ban(DIVISIONS.counted, DIVISIONS.counted)
# Only SASS holds the code of a function that isn't inlined.
DOUBLES_OF_CALLEES = Ban(r"\.F64|D(ADD|MUL|FMA)", r"[FI]2F\.F64", "CHECK-SASS")


def wide(instructions: Sequence[Instruction], but: Collection[Instruction] = ()) -> list[Guardrail]:
    """Wide accesses, asynchronous copies and matrix instructions, the most telling first.

    A kind is left out if all of it is in `but`.
    """
    stems = _stems(_WORTH_KEEPING, (each for each in instructions if each not in but))
    return [_at_least("CHECK", each, instructions) for each in stems[:_MOST_COUNTS]]


def counted_by(checks: Iterable[Guardrail], instructions: Sequence[Instruction]) -> list[Instruction]:
    patterns = [compile_pattern(each.argument) for each in checks]
    opcodes = {opcode for opcode in {each.opcode for each in instructions} if any(p.spans(opcode) for p in patterns)}
    return [each for each in instructions if each.opcode in opcodes]


def counts(instructions: Sequence[Instruction]) -> list[Guardrail]:
    """In a loop, one of these falls if its unrolling is lost."""
    kept = wide(instructions)
    if not any(word in each.argument for each in kept for word in ("ld", "cp")):
        # Exactly so many: when a load of two halves is split, there are more.
        narrow = set(instructions).difference(counted_by(kept, instructions))
        plain = _stems(_PLAIN_ACCESSES, filter(narrow.__contains__, instructions))[: 1 if kept else 3]
        kept += (Guardrail(f"CHECK-COUNT-{_count(each, instructions)}", each) for each in plain)
    return kept or [_at_least("CHECK", each, instructions) for each in _commonest(instructions)]


def merged_loads(ptx: Sequence[Instruction], sass: Sequence[Instruction]) -> list[Guardrail]:
    """The wide loads from shared memory that only SASS shows."""
    stems = [] if _count(r"ld\S*\.shared\S*\.v[24]", ptx) else _stems(_MERGED_BY_PTXAS, sass)
    return [_at_least("CHECK-SASS", each, sass) for each in stems]


def unrolled_by_ptxas(sass: Sequence[Instruction]) -> list[Guardrail]:
    return [_at_least("CHECK-SASS", each, sass) for each in _stems(_WORK_OF_SASS, sass)[:1]]


def limits(used: Sequence[Resources], loops: Sequence[int]) -> dict[str, str]:
    """A comparison for each budget, which the greatest of these meets."""
    regs = -(-max(each.regs for each in used) // _REGISTER_GRAIN) * _REGISTER_GRAIN
    most = {"regs": min(255, max(regs, _FREE_REGISTERS))}
    most |= {"spills": max(each.spills for each in used), "stack": max(each.stack for each in used)}
    most |= {"smem": smem} if (smem := max(each.smem for each in used)) else {}
    most |= {"loops": max(loops)} if loops else {}
    return {name: f"{name} <= {value}" if value else f"{name} == 0" for name, value in most.items()}


def _count(pattern: str, instructions: Iterable[Instruction]) -> int:
    return len(compile_pattern(pattern).spans("\n".join(f"{each.text};" for each in instructions)))


def _at_least(family: str, pattern: str, instructions: Iterable[Instruction]) -> Guardrail:
    found = _count(pattern, instructions)
    return Guardrail(f"{family}-COUNT-{found}+" if found > 1 else family, pattern)


def _stems(patterns: Iterable[str], instructions: Iterable[Instruction]) -> list[str]:
    opcodes = dict.fromkeys(each.opcode for each in instructions)
    found = (each[0] for pattern in patterns for opcode in opcodes if (each := re.match(pattern, opcode)))
    return [literal(each) for each in dict.fromkeys(found)]


def _commonest(instructions: Sequence[Instruction]) -> Iterator[str]:
    """An operation that never takes a constant here: the compiler picks those by the constant's value."""
    with_constant = {each.opcode for each in instructions if any(map(is_constant, each.operands))}
    found = Counter(each.opcode for each in instructions if each.op in _ARITHMETIC)
    yield from [literal(opcode) for opcode, _ in found.most_common() if opcode not in with_constant][:1]
