"""Put a compiler's message, or a line of generated code, at its place in the source."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from warplens.code.instructions import Origin
from warplens.code.ptx import TAG_PREFIX
from warplens.encoding import to_bytes, to_text
from warplens.lazy import lazy_pattern
from warplens.model import Note, Span
from warplens.project.files import read_source
from warplens.source.document import Document
from warplens.source.text import Lines, Unreadable
from warplens.toolchain.messages import Message

_TOKEN = lazy_pattern(r'(?:\\U[0-9a-f]{8}|\w)+|"(?:[^"\\]|\\.)*"?|\S')
_UNIVERSAL = lazy_pattern(r"\\U(000[0-9a-f]{5})")
_MAX_ALIGNED_TOKENS = 600


class Places:
    def __init__(self, document: Document, others: Iterable[Document] = ()) -> None:
        """`others` are files whose compiled text may not be the one on disk."""
        self.document = document
        self._lines: dict[str, Lines | None] = {str(each.path): each.lines for each in others}
        # The compiler writes a ? for each byte of a path that isn't UTF-8.
        self._own = dict.fromkeys((str(document.path), str(document.path).encode(errors="replace").decode()), True)
        self._real = os.path.realpath(document.path)
        self._directives = {directive.line: directive for directive in document.directives}

    def is_own(self, path: str) -> bool:
        """An includer may reach the file by `..` or by a link."""
        if path not in self._own:
            self._own[path] = os.path.realpath(path) == self._real
        return self._own[path]

    def path(self, path: str) -> Path:
        return self.document.path if self.is_own(path) else plain_path(path)

    def of_line(self, path: str, line: int) -> Span:
        lines = self._lines_of(path)
        return lines.whole(line) if lines else Span(max(line, 1))

    def of_message(self, message: Message) -> tuple[Path, Span]:
        if message.path is None:
            return self.document.path, self.document.lines.whole(1)
        path, whole = self.path(message.path), self.of_line(message.path, message.line)
        lines = self._lines_of(message.path)
        directive = self._directives.get(message.line) if path == self.document.path else None
        if directive and TAG_PREFIX in message.echo:
            return path, directive.argument_span
        if not lines or whole.line != message.line:
            return path, whole
        text = lines.line(message.line)
        if message.echo:
            column = _aligned(message.echo, message.caret, text)
        elif message.byte_column:
            column = len(to_text(to_bytes(text)[: message.byte_column - 1]))
        else:
            column = None
        if column is None:
            return path, whole
        token = _TOKEN.match(text, column)
        return path, Span(message.line, column + 1, (token.end() if token else column) + 1)

    def note(self, message: str, origins: Sequence[Origin], otherwise: Span) -> Note:
        """On the line of this file that the code came from, if any did."""
        if origin := next((each for each in origins if self.is_own(each.path)), origins[-1] if origins else None):
            return Note(self.path(origin.path), self.of_line(origin.path, origin.line), message)
        return Note(self.document.path, otherwise, message)

    def _lines_of(self, path: str) -> Lines | None:
        if self.is_own(path):
            return self.document.lines
        if path not in self._lines:
            try:
                self._lines[path] = Lines(read_source(Path(path)))
            except Unreadable:
                self._lines[path] = None
        return self._lines[path]


def plain_path(path: str) -> Path:
    """With no `..`, unless a link makes that another file."""
    if ".." not in path:
        return Path(path)
    plain, real = os.path.normpath(path), os.path.realpath(path)
    return Path(plain if os.path.realpath(plain) == real else real)


def _aligned(echo: str, caret: int, source: str) -> int | None:
    """The index in the source line of what a caret marks in the preprocessed one, where macros are expanded."""
    from difflib import SequenceMatcher

    echoed, written = list(_TOKEN.finditer(echo)), list(_TOKEN.finditer(source))
    if not written or max(len(echoed), len(written)) > _MAX_ALIGNED_TOKENS:
        return None
    marked = next((index for index, token in enumerate(echoed) if token.end() > caret), len(echoed) - 1)
    words = [_UNIVERSAL.sub(lambda found: chr(int(found[1], 16)), token[0]) for token in echoed]
    matcher = SequenceMatcher(None, words, [token[0] for token in written], autojunk=False)
    for change, start, end, source_start, source_end in matcher.get_opcodes():
        if start <= marked < end:
            if change == "equal":
                return written[source_start + marked - start].start()
            # It came of a macro: the nearest name that the preprocessor replaced.
            kept = set(words)
            stretch = [*written[source_start:source_end], *reversed(written[:source_start])]
            return next((each.start() for each in stretch if each[0].isidentifier() and each[0] not in kept), None)
    return None
