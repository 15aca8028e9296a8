"""How far a loop was unrolled. No tool says so, and it is read from the copies of each line's work."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import gcd

from warplens.code.cfg import Loop
from warplens.code.dataflow import backward_slice
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.opcodes import PTX_TYPES, words
from warplens.code.region import exits
from warplens.lazy import lazy_pattern

_EFFECTS = words("st atom red cp bar barrier mbarrier shfl call mma wmma wgmma tcgen05 stmatrix sust")
_LOADS = frozenset(("ld", "ldu", "ldmatrix", "tex", "suld"))
_BOOKKEEPING = frozenset(["mov", "cvt", "cvta", "setp", "selp", "bra", "add", "sub", "shl", "mul", "mad"])
"""On integers: unrolling folds these together."""
_ONE_FOR_ONE = words("LDG STG STS LDS ATOMG ATOMS RED REDG FFMA FADD FMUL DFMA DADD DMUL HFMA2 BAR SHFL")
_PLAIN = frozenset(["ld", "st", "atom", "red", "fma", "add", "sub", "mul", "bar", "barrier", "shfl"])
_STEP = lazy_pattern(r"(?:\+\+|--)\s*\w+\s*\)$|\w+\s*(?:\+\+|--)\s*\)$|[+-]=\s*([0-9]{1,9})[uUlL]*\s*\)$")
_INTEGER = lazy_pattern(r"-?[0-9]{1,18}")
_MOST = 1024
_NEAR = 32
"""How many instructions before a loop's test its count is looked for."""


def _tier(each: Instruction) -> int:
    """0 for what each trip must do anew, then 1 for loads, which trips may share, and 3 for bookkeeping."""
    is_float = each.op != "mov" and any(kind[0] == "f" or kind.startswith("bf") for kind in each.opcode.types)
    if each.op in _LOADS:
        return 1
    return 0 if each.op in _EFFECTS or is_float else 3 if each.op in _BOOKKEEPING else 2


def _work(instructions: Iterable[Instruction]) -> Counter[tuple[int, object, str]]:
    return Counter((_tier(each), each.origins[:1], each.opcode) for each in instructions)


def kinds_of_work(loop: Loop) -> frozenset[object]:
    """Each line's loads, effects and arithmetic on floats, whatever their number and their types."""
    kinds: set[object] = set()
    for each in (each for each in loop.instructions if _tier(each) < 2):
        is_arithmetic = each.op not in _EFFECTS and each.op not in _LOADS
        kinds.add((each.origins[:1], is_arithmetic or tuple(w for w in each.opcode.words if w not in PTX_TYPES)))
    return frozenset(kinds)


def weights(loops: Sequence[Loop]) -> list[int]:
    """For loops that were made of one: how many copies each has of the work that all have."""
    if len(loops) == 1:
        return [1]
    works = [_work(loop.instructions) for loop in loops]
    shared = [key for key in works[0] if all(key in work for work in works)]
    tier = min((key[0] for key in shared), default=3)
    if not (keys := [key for key in shared if key[0] == tier]) or tier == 3:
        sizes = [sum(count for key, count in work.items() if key[0] < 3) or work.total() for work in works]
        return [max(1, round(size / min(sizes))) for size in sizes]
    least = {key: min(work[key] for work in works) for key in keys}
    return [Counter(round(work[key] / least[key]) for key in keys).most_common(1)[0][0] for work in works]


def counts_a_remainder(function: Function, loop: Loop, factor: int) -> bool:
    """Whether it makes the trips that unrolling by this factor leaves over.

    Line info can't say so: all calls on a line have one place, so the loop may be another call's, and not unrolled.
    """

    def is_modulo(each: Instruction) -> bool:
        constants = [abs(int(word)) for word in each.operands[2:] if _INTEGER.fullmatch(word)]
        if each.op == "and":
            return any(2 ** mask.bit_count() <= factor for mask in constants)
        if each.op == "bfe":
            return any(width < factor.bit_length() for width in constants[1:])
        # By any other number than a power of two, it is what is left after that number or a multiple is taken off.
        if each.op == "add":
            return factor.bit_count() > 1 and each.operands[-1] == f"-{factor}"
        return each.op in ("rem", "mul", "mad") and any(n.bit_count() > 1 and factor % n == 0 for n in constants)

    return any(any(map(is_modulo, islice(backward_slice(function, each), _NEAR))) for each in exits(loop))


def estimated_factor(loop: Loop, is_direct: Callable[[Instruction], bool], head: str) -> int | None:
    """For a loop of PTX with no loop over the rest to compare it with. `head` is the source's."""
    own = [each for block in loop.own_blocks for each in block.instructions]
    steps = [
        (abs(int(operands[2])), each.opcode)
        for each in own
        if each.op == "add" and len(operands := each.operands) == 3 and operands[0] == operands[1]
        if _INTEGER.fullmatch(operands[2])
    ]
    written = _STEP.search(head)
    step = int(written[1] or 1) if written else 0
    if written and any(size == step for size, _ in steps):
        return 1
    work = [each for each in loop.instructions if _tier(each) < 3 and each.origins]
    direct = list(filter(is_direct, work))
    tier = min(map(_tier, direct or work), default=3)
    factor = gcd(*(size for size, _ in steps), *_copies(each for each in direct or work if _tier(each) == tier))
    # Copies of an inner loop's work may be that loop's own, unless the counter agrees.
    is_counted = written and (factor * step, "add.s32") in steps
    return factor if factor == 1 or ((direct or is_counted) and 0 < factor <= _MOST) else None


def _copies(instructions: Iterable[Instruction]) -> list[int]:
    """Of each line's work, for each call that reaches it. Past two calls, line info may name the wrong caller."""
    callers = defaultdict(list)
    for each in instructions:
        callers[each.origins[:2], each.opcode].append(each.origins)
    return [max(1, len(chains) // len(set(chains))) for chains in callers.values()]


def copies_by_ptxas(function: Function, instructions: Iterable[Instruction], loop: Loop) -> int:
    """How many copies these instructions of SASS hold of a loop of PTX."""
    own = {each for block in loop.own_blocks for each in block.instructions}
    pairs = ((found[1], each.op) for each in instructions if (found := function.ptx_of(each)))
    made = Counter(pair for pair in pairs if pair[0] in own)
    plain = [count for (ptx, op), count in made.items() if op in _ONE_FOR_ONE and ptx.op in _PLAIN]
    counts = Counter(plain or made.values())
    return min(counts, key=lambda count: (-counts[count], count), default=1)
