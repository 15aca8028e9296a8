"""Read single lines of the text as it is now, which is quick however large the file."""

from collections.abc import Iterator
from itertools import takewhile

from warplens.ide.linemap import line_map
from warplens.ide.view import Snapshot, View
from warplens.lazy import lazy_pattern
from warplens.model import Span
from warplens.source.attach import Kernel
from warplens.source.directives import Directive, read_directive
from warplens.source.text import Lines
from warplens.source.tokens import lex

_SLASHES = lazy_pattern(r"///?(?![/!])<?\s*")
_MOST_NEIGHBOURS = 100


def comment_start(line: str) -> int | None:
    """The index at which the text of the line's `//` comment begins."""
    if "//" not in line:
        return None
    found = (_SLASHES.match(line, comment.start) for comment in lex(line).comments)
    return next((each.end() for each in found if each), None)


def directive_on(lines: Lines, number: int) -> Directive | None:
    line = lines.line(number)
    if (start := comment_start(line)) is None:
        return None
    text = line[start:].rstrip()
    return read_directive(text, Span(number, start + 1, start + 1 + len(text)))


def directives_around(lines: Lines, number: int) -> Iterator[Directive]:
    """Those of the block of comments that this line stands in."""
    above = range(number - 1, max(0, number - _MOST_NEIGHBOURS), -1)
    below = range(number + 1, min(len(lines) + 1, number + _MOST_NEIGHBOURS))
    first, second = (
        list(takewhile(lambda each: lines.line(each).lstrip()[:2] in ("", "//"), side)) for side in (above, below)
    )
    return filter(None, (directive_on(lines, each) for each in [*reversed(first), *second]))


def kernel_for(view: View, snapshot: Snapshot, number: int) -> Kernel | None:
    """The kernel of an analysis that a directive on this line would belong to."""
    return snapshot.kernel_from(line_map(snapshot.lines, view.lines).near_old(number))


def unchanged_line(view: View, snapshot: Snapshot, number: int) -> int | None:
    """Where this very line stood in an analysis's text."""
    old = line_map(snapshot.lines, view.lines).to_old(number)
    return old if old and snapshot.lines.line(old) == view.lines.line(number) else None
