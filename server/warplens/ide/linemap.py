"""Follow lines from an older text into a newer one."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec import Struct

from warplens.model import Span
from warplens.source.text import Lines

_MOST_COMPARED = 100
"""Pairs of lines, when looking for the one that was edited among others that came or went."""
_MOST_PASSES = 8
Pair = tuple[int, int]


class LineMap(Struct, frozen=True):
    """Line `olds[i]` of the older text is line `news[i]` of the newer, perhaps edited. Both ascend."""

    olds: Sequence[int]
    news: Sequence[int]

    def to_new(self, line: int) -> int | None:
        return _exact(line, self.olds, self.news)

    def to_old(self, line: int) -> int | None:
        return _exact(line, self.news, self.olds)

    def near_new(self, line: int) -> int:
        """For a line that is gone, the next one that is left."""
        return _near(line, self.olds, self.news)

    def near_old(self, line: int) -> int:
        return _near(line, self.news, self.olds)


def _exact(line: int, here: Sequence[int], there: Sequence[int]) -> int | None:
    index = bisect_left(here, line)
    return there[index] if index < len(here) and here[index] == line else None


def _near(line: int, here: Sequence[int], there: Sequence[int]) -> int:
    return there[min(bisect_left(here, line), len(here) - 1)] if here else 1


def line_map(old: Lines, new: Lines) -> LineMap:
    if old.text == new.text:
        return LineMap(range(1, len(old) + 1), range(1, len(old) + 1))
    return _line_map(old.text, new.text)


def moved(span: Span, old: Lines, new: Lines) -> Span:
    """A span on a line that was edited becomes that whole line."""
    line = line_map(old, new).near_new(span.line)
    if span.line <= len(old) and old.line(span.line) == new.line(line):
        return Span(line, span.column, span.end)
    return new.whole(line)


@lru_cache(maxsize=6)
def _line_map(old: str, new: str) -> LineMap:
    before, after = ["", *old.split("\n")], ["", *new.split("\n")]
    pairs = list(_pairs(before, after, range(1, len(before)), range(1, len(after)), _MOST_PASSES))
    return LineMap([each[0] for each in pairs], [each[1] for each in pairs])


def _pairs(a: list[str], b: list[str], left: range, right: range, passes: int) -> Iterator[Pair]:
    """Patience diff, which stays near linear on the many like lines of a file of kernels, as difflib does not."""
    most, head, tail = min(len(left), len(right)), 0, 0
    while head < most and a[left.start + head] == b[right.start + head]:
        head += 1
    while head + tail < most and a[left.stop - 1 - tail] == b[right.stop - 1 - tail]:
        tail += 1
    yield from zip(left[:head], right[:head], strict=True)
    olds, news = left[head : len(left) - tail], right[head : len(right) - tail]
    if anchors := passes and olds and news and _anchors(a, b, olds, news):
        i, j = olds.start, news.start
        for x, y in anchors:
            yield from _pairs(a, b, range(i, x), range(j, y), passes - 1)
            yield x, y
            i, j = x + 1, y + 1
        yield from _pairs(a, b, range(i, olds.stop), range(j, news.stop), passes - 1)
    else:
        yield from _edited(a, b, olds, news)
    yield from zip(left[len(left) - tail :], right[len(right) - tail :], strict=True)


def _anchors(a: list[str], b: list[str], olds: range, news: range) -> list[Pair]:
    """The longest run in order of the lines that stand once on each side."""
    in_old, in_new = Counter(a[olds.start : olds.stop]), Counter(b[news.start : news.stop])
    places = {b[j]: j for j in news if in_new[b[j]] == 1 and in_old[b[j]] == 1}
    return _in_order([(i, places[a[i]]) for i in olds if a[i] in places])


def _in_order(pairs: list[Pair]) -> list[Pair]:
    tops: list[Pair] = []
    before: dict[Pair, Pair | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        before[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    run, last = [], tops[-1] if tops else None
    while last:
        run.append(last)
        last = before[last]
    return run[::-1]


def _edited(a: list[str], b: list[str], olds: range, news: range) -> list[Pair]:
    if len(olds) == len(news):
        return list(zip(olds, news, strict=True))
    if not 0 < len(olds) * len(news) <= _MOST_COMPARED:
        return []
    likeness, i, j = max(
        (SequenceMatcher(None, a[i].strip()[:200], b[j].strip()[:200]).quick_ratio(), i, j) for i in olds for j in news
    )
    if likeness < 0.6:
        return []
    return [
        *_edited(a, b, range(olds.start, i), range(news.start, j)),
        (i, j),
        *_edited(a, b, range(i + 1, olds.stop), range(j + 1, news.stop)),
    ]
