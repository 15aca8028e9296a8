"""Tell from a few configurations that an error is none of theirs but the file's, and spare the rest their compiles."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from random import Random

from warplens.lazy import lazy_pattern
from warplens.source.document import Document
from warplens.tune.planning import Entrant, KernelSpace
from warplens.tune.screening import Screen, Screened

FEWEST, MOST = 8, 16
_LOOKED_AT = 2000
_LIMIT = lazy_pattern(r"static assertion|uses too much|Insufficient registers")


def sample_of(team: KernelSpace, can_launch: Callable[[Entrant], bool]) -> list[Entrant]:
    """The first configuration, and then some that between them have as many of the parameters' values as can be."""
    points = team.space.points
    first = list(islice(filter(can_launch, map(team.entrant, points[:_LOOKED_AT])), 1))
    drawn = map(team.entrant, Random(0).sample(points, min(len(points), _LOOKED_AT)))
    left = [each for each in islice(filter(can_launch, drawn), 200) if each not in first]
    sample, seen = first, {pair for each in first for pair in each.config.texts}
    while left and len(sample) < MOST:
        entry = max(left, key=lambda each: len(set(each.config.texts) - seen))
        if len(sample) >= FEWEST and seen.issuperset(entry.config.texts):
            break
        left.remove(entry)
        sample.append(entry)
        seen.update(entry.config.texts)
    return sample


def broken_alike(screen: Screen, sample: Sequence[Entrant], document: Document) -> list[Screened]:
    """The whole sample if all of it fails in one way, else nothing. A sound file waits only for the first."""
    found: list[Screened] = []
    for entry in sample:
        found.append(screened := screen.screen(entry))
        if not screened.is_broken or _is_meant(screened, document) or _gist(screened) != _gist(found[0]):
            return []
        for each in sample[1:] if len(found) == 1 else ():
            screen.start(each)
    return found


def _gist(screened: Screened) -> str:
    return re.sub(r"<.*>|[0-9]+", "", screened.candidate.reason)


def _is_meant(screened: Screened, document: Document) -> bool:
    """Whether this is how code refuses some values, in which case a few others may well be taken."""
    for error in screened.errors[:1]:
        if "#error" in error.message:
            above = (
                each for each in document.preprocessor_lines() if document.lines.number(each.start) < error.span.line
            )
            return (
                error.path != document.path
                or sum(each.name.startswith("if") - (each.name == "endif") for each in above) > 0
            )
    return bool(_LIMIT.search(screened.candidate.reason))
