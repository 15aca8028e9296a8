"""Who wins a row. Pure rules."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from warplens.tune.results import Candidate, Standing

CLOSE = 1.10
"""Those within this factor of the best are timed again."""
MOST_CONTENDERS = 8


class NoWinner(Exception):
    """The message says why."""


def ranked(candidates: Sequence[Candidate], include_library: bool = True) -> list[Candidate]:
    """The approved ones, fastest first. Of equal times, a kernel beats a library, and then the lesser id wins.

    Raises NoWinner for measurements that can't be trusted.
    """
    for name, count in Counter(each.id for each in candidates).items():
        if count > 1:
            raise NoWinner(f"the candidate {name} is listed {count} times")
    approved = [each for each in candidates if each.status is Standing.APPROVED]
    for each in approved:
        if not each.times_ms:
            raise NoWinner(f"{each.id} has no time")
        for time in each.times_ms:
            if not (math.isfinite(time) and time > 0):
                raise NoWinner(f"{each.id} was timed at {time} ms, which no launch takes")
    competing = (each for each in approved if include_library or not each.is_library)
    return sorted(competing, key=lambda each: (each.median_ms, each.is_library, each.id))


def select(candidates: Sequence[Candidate], include_library: bool = False) -> Candidate:
    """Raises NoWinner."""
    if order := ranked(candidates, include_library):
        return order[0]
    raise NoWinner(f"no candidate is approved{why_rejected(candidates)}")


def why_rejected(candidates: Iterable[Candidate]) -> str:
    """The commonest reason, to end a sentence with."""
    reasons = Counter(each.reason for each in candidates if each.status is Standing.REJECTED)
    for reason, count in reasons.most_common(1):
        return f": {reason}" if len(reasons) == 1 else f"; {count} of {reasons.total()}: {reason}"
    return ""


def contenders(candidates: Sequence[Candidate], retimed: Collection[str], stored: str | None = None) -> list[Candidate]:
    """Whom to time again, side by side. Nobody, once the fastest has been. Raises NoWinner."""
    order = ranked(candidates)
    if not order or order[0].id in retimed:
        return []
    close = [each for each in order[:MOST_CONTENDERS] if each.median_ms <= CLOSE * order[0].median_ms]
    return close + [each for each in order if each.id == stored and each not in close]


def fails_verification(stored: str, candidates: Sequence[Candidate], margin: float) -> str | None:
    """Why a stored winner that is not stale no longer holds. `margin` is 0.05 for 5%. Raises NoWinner."""
    order = ranked(candidates)
    if not (held := next((each for each in order if each.id == stored), None)):
        cause = why_rejected(each for each in candidates if each.id == stored)
        return f"the stored winner {stored} is no longer approved{cause}"
    best = order[0]
    if held.median_ms > best.median_ms * (1 + margin):
        return (
            f"the stored winner {stored} is beaten: it takes {held.median_ms:.4g} ms, "
            f"{held.median_ms / best.median_ms - 1:.1%} more than {best.id}, and the margin is {margin * 100:g}%"
        )
    return None
