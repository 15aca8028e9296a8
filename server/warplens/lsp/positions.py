"""Places as the protocol spells them: URIs, and positions in the encoding that was agreed on."""

import os
from itertools import islice
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from lsprotocol import types
from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.model import Span
from warplens.source.text import Lines

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_LINE_END = lazy_pattern(r"\r\n?|\n")


def path_of(uri: str) -> Path | None:
    """None for what is no file, such as an untitled buffer."""
    try:
        parts = urlsplit(uri)
        path = os.fsdecode(unquote_to_bytes(parts.path))
    except ValueError:
        return None
    is_file = parts.scheme == "file" and path.startswith("/") and "\0" not in path
    return Path(os.path.normpath(path)) if is_file else None


class Columns(Struct, frozen=True):
    """Converts between characters and the encoding's units."""

    encoding: str = "utf-16"
    has_bom: bool = False
    """The editor's first line starts with one, which our text lacks."""

    def units(self, text: str) -> int:
        if text.isascii():
            return len(text)
        codec, size = _CODECS[self.encoding]
        return len(text.encode(codec, "replace")) // size

    def characters(self, text: str, units: int) -> int:
        """How many characters of a line lie before a position. One past its end is at its end."""
        if text.isascii():
            return max(0, min(units, len(text)))
        codec, size = _CODECS[self.encoding]
        return len(text.encode(codec, "replace")[: max(0, units) * size].decode(codec, "ignore"))

    def position(self, lines: Lines, line: int, column: int) -> types.Position:
        line = max(1, min(line, len(lines)))
        return types.Position(line - 1, self.units(self._mark(line) + lines.line(line)[: column - 1]))

    def range(self, lines: Lines, span: Span) -> types.Range:
        end = max(span.column, span.end)
        return types.Range(self.position(lines, span.line, span.column), self.position(lines, span.line, end))

    def place(self, lines: Lines, position: types.Position) -> Span | None:
        """None past the last line."""
        if not 0 <= position.line < len(lines):
            return None
        line = position.line + 1
        column = self.characters(lines.line(line), position.character - self.units(self._mark(line))) + 1
        return Span(line, column, column)

    def _mark(self, line: int) -> str:
        return "\ufeff" if line == 1 and self.has_bom else ""

    def edited(self, text: str, change: types.TextDocumentContentChangeEvent) -> str:
        """The editor's own text after a change. pygls would also end lines at form feeds, and so corrupt it."""
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return change.text
        start, end = sorted(self._offset(text, each) for each in (change.range.start, change.range.end))
        return text[:start] + change.text + text[end:]

    def _offset(self, text: str, position: types.Position) -> int:
        start = 0
        if position.line:
            before = next(islice(_LINE_END.finditer(text), position.line - 1, None), None)
            start = before.end() if before else len(text)
        after = _LINE_END.search(text, start)
        return start + self.characters(text[start : after.start() if after else None], position.character)
