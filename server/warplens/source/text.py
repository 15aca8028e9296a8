"""Source bytes as text, and places in that text."""

import codecs
import re
from bisect import bisect_right
from typing import NamedTuple

from msgspec import Struct

from warplens.encoding import to_text
from warplens.model import Span

MAX_SOURCE_BYTES = 8 << 20
_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class Unreadable(Exception):
    """A file can't be taken as source text. The message says why."""


def decode(data: bytes) -> str:
    """Bytes that aren't UTF-8 stay one character each, and `to_bytes` gives the compiler the very same bytes."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raise Unreadable("this file is saved as UTF-16 or UTF-32, which nvcc can't read; save it as UTF-8")
    if len(data) > MAX_SOURCE_BYTES:
        raise Unreadable(f"this file is larger than the limit of {MAX_SOURCE_BYTES >> 20} MiB")
    if b"\0" in data:
        raise Unreadable("this file holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    return normalise(to_text(data))


def normalise(text: str) -> str:
    """No BOM, and a line feed for each line ending. Lines and columns keep their numbers."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def readable(text: str) -> str:
    """The text for people: bytes that weren't UTF-8 are read as Latin-1."""
    return text if text.isascii() else text.translate(_LATIN_1)


class Position(NamedTuple):
    """As in a Span, both start at 1."""

    line: int
    column: int


class Range(Struct, frozen=True, order=True):
    """A stretch of source, on any number of lines; `end` is exclusive."""

    start: Position
    end: Position

    def has(self, line: int, column: int) -> bool:
        return self.start <= (line, column) < self.end

    def holds(self, other: "Range") -> bool:
        return self.start <= other.start and other.end <= self.end

    @property
    def lines(self) -> range:
        return range(self.start.line, self.end.line + 1)


class Lines:
    """Turns offsets into spans. Only a line feed ends a line; a form feed doesn't."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def __len__(self) -> int:
        return len(self._starts)

    def number(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def start(self, line: int) -> int:
        return self._starts[line - 1]

    def end(self, line: int) -> int:
        return self._starts[line] - 1 if line < len(self._starts) else len(self.text)

    def line(self, line: int) -> str:
        return self.text[self.start(line) : self.end(line)]

    def span(self, start: int, end: int) -> Span:
        """From `start` to `end`, or to the end of its line if that comes first."""
        line = self.number(start)
        origin = self.start(line) - 1
        return Span(line, start - origin, min(end, self.end(line)) - origin)

    def position(self, offset: int) -> Position:
        line = self.number(offset)
        return Position(line, offset - self.start(line) + 1)

    def offset(self, position: Position) -> int:
        return self.start(position.line) + position.column - 1

    def range(self, start: int, end: int) -> Range:
        return Range(self.position(start), self.position(end))

    def within(self, stretch: Range) -> str:
        return self.text[self.offset(stretch.start) : self.offset(stretch.end)]

    def whole(self, line: int) -> Span:
        """The nearest line that exists, less the blanks around it."""
        line = max(1, min(line, len(self)))
        text = self.line(line).rstrip()
        return Span(line, len(text) - len(text.lstrip()) + 1, len(text) + 1)
