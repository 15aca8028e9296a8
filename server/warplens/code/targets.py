"""GPU targets such as sm_90a, and the ranges that selectors and requirements spell."""

import re

from msgspec import Struct

from warplens.lazy import lazy_pattern

_TARGET = lazy_pattern(r"sm_([1-9][0-9]{1,2})([af]?)")


class Target(Struct, frozen=True, order=True):
    """`cc` is 90 for compute capability 9.0; `suffix` is "", "a" or "f"."""

    cc: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"sm_{self.cc}{self.suffix}"

    def runs_on(self, cc: int) -> bool:
        """Whether a device of this compute capability runs machine code made for this target."""
        if self.suffix == "a":
            return cc == self.cc
        return cc // 10 == self.cc // 10 and cc >= self.cc


DEFAULT_TARGET = Target(80)


def parse_target(text: str) -> Target | None:
    found = _TARGET.fullmatch(text)
    return Target(int(found[1]), found[2]) if found else None


def guess_target(text: str) -> str | None:
    """What a text that `parse_target` refuses may mean."""
    found = re.search(r"([1-9][0-9]{0,2})\.?([0-9])([af]?)", text.lower())
    return f"sm_{found[1]}{found[2]}{found[3]}" if found else None


def not_a_target(text: str) -> str:
    fix = f"did you mean {guess}?" if (guess := guess_target(text)) else "write one like sm_80 or sm_90a"
    return f"unknown target '{text}'; {fix}"


class TargetRange(Struct, frozen=True):
    """`sm_90`, `sm_90a`, `sm_90+` or `sm_75-sm_89`. `most` is None for no upper bound."""

    least: int
    most: int | None
    suffix: str = ""

    def has(self, target: Target) -> bool:
        within = self.least <= target.cc and (self.most is None or target.cc <= self.most)
        return within and self.suffix in ("", target.suffix)

    def met_by(self, cc: int) -> bool:
        """Whether a device of this compute capability meets the range as a requirement."""
        if self.suffix == "f" and self.most is not None:
            return Target(self.least, "f").runs_on(cc)
        return self.has(Target(cc, self.suffix))


def parse_range(text: str) -> TargetRange | None:
    first, dash, last = text.partition("-")
    if dash:
        low, high = parse_target(first.strip()), parse_target(last.strip())
        if low is None or high is None or low.suffix or high.suffix or low.cc > high.cc:
            return None
        return TargetRange(low.cc, high.cc)
    target = parse_target(text.removesuffix("+"))
    if target is None:
        return None
    return TargetRange(target.cc, None if text.endswith("+") else target.cc, target.suffix)
