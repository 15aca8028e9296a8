"""`regs <= 64, occupancy(256) >= 50%`."""

import operator
import re
from fractions import Fraction

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.spelling import Misspelling, closest

HELP = {
    "regs": "Registers for each thread.",
    "spills": "Bytes that spill from registers to the stack.",
    "spill_loads": "Bytes that are loaded back after a spill.",
    "stack": "Bytes of stack for each thread.",
    "smem": "Bytes of static shared memory.",
    "occupancy": "The share of a multiprocessor's warps that stay resident, for a block of so many threads.",
    "instructions": "Instructions of SASS, without the padding at its end.",
    "loops": "Loops of SASS. A main loop and its loop over the rest are two.",
    "branches": "Branches of SASS. In a `[loop]`, its own way round is none.",
    "coalescing": "The sectors that the first block's global accesses need, as a share of those that they touch.",
    "bank_conflicts": "The wavefronts that the first block's shared accesses take, beyond those that they need.",
}
NAMES = tuple(HELP)
COUNTED = ("instructions", "loops", "branches")
"""These are counted on SASS."""
ACCESSES = ("coalescing", "bank_conflicts")
"""These come of running one block's SASS."""
SCOPED = (*COUNTED, *ACCESSES, "spill_loads")
"""A loop or a statement has these too."""
EXAMPLES = {
    "occupancy": "occupancy(256) >= 50%",
    "coalescing": "coalescing >= 100%",
    "bank_conflicts": "bank_conflicts == 0",
}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">=": operator.ge, ">": operator.gt}
_LIMIT = lazy_pattern(r"(\w+)\s*(?:\(([^()]*)\))?\s*([<>=!]+)\s*(.*)")
_AMOUNT = lazy_pattern(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)\s*([K%]?)")


class Limit(Struct, frozen=True):
    text: str
    name: str
    comparison: str
    bound: Fraction
    """In percent for occupancy and coalescing."""
    threads: int = 0
    dynamic_bytes: int | None = None

    def holds(self, value: int | Fraction) -> bool:
        return bool(_COMPARISONS[self.comparison](value, self.bound))


def parse_budget(text: str) -> tuple[Limit, ...]:
    """Raises ValueError with the message for the user."""
    return tuple(_limit(part.strip()) for part in re.split(r",(?![^(),]*\))", text))


def _limit(text: str) -> Limit:
    if not (found := _LIMIT.fullmatch(text)):
        raise ValueError(f"'{text}' is no comparison; write one like regs <= 64, with commas between several")
    name, arguments, comparison, amount = found.groups()
    if name not in NAMES:
        guess = closest(name.lower(), NAMES, 2) or {"registers": "regs", "shared": "smem"}.get(name)
        problem = f"unknown resource '{name}'"
        raise Misspelling(problem, name, guess) if guess else ValueError(f"{problem}; the names are {', '.join(NAMES)}")
    if comparison not in _COMPARISONS:
        raise ValueError(f"'{comparison}' is no comparison; use one of {', '.join(_COMPARISONS)}")
    if name != "occupancy" and arguments is not None:
        raise ValueError(f"{name} takes no arguments; write {name} {comparison} {amount}")
    if name not in ("occupancy", "coalescing"):
        return Limit(text, name, comparison, Fraction(_whole(amount, name)))

    percent = _AMOUNT.fullmatch(amount)
    if not percent or percent[2] != "%" or Fraction(percent[1]) > 100:
        raise ValueError(f"'{amount}' is no percentage; write one like {EXAMPLES[name]}")
    if name != "occupancy":
        return Limit(text, name, comparison, Fraction(percent[1]))
    if not arguments or arguments.count(",") > 1:
        raise ValueError("occupancy needs the block's size: occupancy(THREADS) or occupancy(THREADS, BYTES)")
    threads, *dynamic = (_whole(part.strip(), name) for part in arguments.split(","))
    if not 1 <= threads <= 1024:
        raise ValueError(f"a block has 1 to 1024 threads, not {threads}")
    return Limit(text, name, comparison, Fraction(percent[1]), threads, dynamic[0] if dynamic else None)


def _whole(text: str, name: str) -> int:
    found = _AMOUNT.fullmatch(text)
    is_count = name in ("regs", "bank_conflicts", *COUNTED)
    if found and found[2] in (("",) if is_count else ("", "K")):
        value = Fraction(found[1]) * (1024 if found[2] else 1)
        if value.denominator == 1:
            return int(value)
    raise ValueError(f"'{text}' is no amount for {name}; write a whole number{'' if is_count else ' or 48K'}")
