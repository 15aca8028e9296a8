"""A loop in a few words: `unrolled x4 · 212 instr · 8 LDG.128 · 128 FFMA`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import inf

from msgspec import Struct

from warplens.code.cfg import Loop
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Opcode
from warplens.scopes.ties import Atlas, Tie

_MOST_NAMED = 4
_IDLE = Opcode("NOP")
_WIDTHS = frozenset(("64", "128", "256", "U8", "S8", "U16", "S16", "v2", "v4", "v8"))
# What says most of a loop's speed comes first.
_RANKS = {
    op: rank
    for rank, ops in enumerate(
        (
            "LDL STL ld.local st.local",
            "LDG LDGSTS UTMALDG UBLKCP LD TEX TLD ld.global ld cp tex",
            "HMMA IMMA DMMA QMMA BMMA OMMA HGMMA IGMMA QGMMA UTCHMMA UTCQMMA UTCIMMA mma wmma wgmma tcgen05",
            "STG ST UTMASTG ATOMG ATOM ATOMS RED REDG st.global st atom red",
            "LDS LDSM ld.shared ldmatrix",
            "FFMA DFMA HFMA2 fma",
            "STS STSM st.shared stmatrix",
            "MUFU CALL div rem sqrt ex2 lg2 sin cos tanh rcp rsqrt call",
            "FADD FMUL DADD DMUL HADD2 HMUL2 SHFL BAR shfl bar",
        )
    )
    for op in ops.split()
}


class LoopSummary(Struct, frozen=True):
    """All that was made of one loop of the source, in one kernel."""

    main: Tie
    """The most unrolled, and of those the largest."""
    others: tuple[Tie, ...]

    @property
    def mix(self) -> Counter[str]:
        return Counter(each.opcode for each in self.main.loop.instructions)


def described(tie: Tie) -> str:
    factor = "not unrolled" if tie.unroll == 1 else f"unrolled x{tie.unroll}" if tie.unroll else ""
    return " · ".join(filter(None, [factor, in_brief(tie.loop.instructions)]))


def in_brief(instructions: Iterable[Instruction]) -> str:
    # ptxas pads asynchronous copies with loads that never run.
    counts = Counter(_IDLE if each.guard == ("PT", True) else each.opcode for each in instructions)
    notable: Counter[tuple[int, str]] = Counter()
    for opcode, count in counts.items():
        if (rank := _RANKS.get(family := _family(opcode))) is not None:
            notable[rank, ".".join([family, *(word for word in opcode.modifiers if word in _WIDTHS)])] += count
    first = sorted(notable, key=lambda each: (each[0], -notable[each]))
    # The commonest is named whatever its rank.
    kept = dict.fromkeys([*(each for each, _ in notable.most_common(1)), *first])
    named = [each for each in first if each in list(kept)[:_MOST_NAMED]]
    return " · ".join([f"{counts.total()} instr", *(f"{notable[each]} {each[1]}" for each in named)])


def _family(opcode: Opcode) -> str:
    if opcode.op == "HFMA2" and "MMA" in opcode.modifiers:
        return ""  # Mostly a move of a constant.
    return f"{opcode.op}.{opcode.space}" if opcode.op in ("ld", "st") and opcode.space else opcode.op


def the_main(ties: Iterable[Tie]) -> Tie:
    return max(ties, key=lambda each: (each.is_main, each.unroll or 0, len(each.loop.instructions)))


def line_span(function: Function, loop: Loop) -> tuple[int, int]:
    """The first and the last of a function's lines from a loop's top to its branch back. Rare paths may lie further."""
    blocks = sorted([loop.header, *loop.latches], key=lambda block: block.index)
    return blocks[0].instructions[0].line, function.line_at(blocks[-1].instructions[-1].end - 1)


def summaries(functions: Iterable[Function], atlas: Atlas) -> list[LoopSummary]:
    """In the order of the source, each after the one around it. A loop that no source has stands for its line."""
    groups: dict[object, list[Tie]] = defaultdict(list)
    for tie in (tie for function in functions for tie in atlas.ties(function).values()):
        groups[(tie.origin, tie.sources) if tie.origin else tie.loop].append(tie)
    found = []
    for group in groups.values():
        main = the_main(group)
        found.append(LoopSummary(main, tuple(each for each in group if each is not main)))
    places: dict[Loop, list[float]] = {
        tie.loop: [place.line for place in reversed(each.main.chain)] or [inf]
        for each in found
        for tie in (each.main, *each.others)
    }
    return sorted(found, key=lambda each: [places[loop] for loop in each.main.loop.enclosing][::-1])
