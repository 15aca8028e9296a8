"""The user's own text behind the lines that generated code names."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec import Struct

from warplens.analysis.headers import read_header
from warplens.analysis.places import plain_path
from warplens.analysis.result import BuiltKernel
from warplens.code.instructions import Origin
from warplens.lazy import cached_property
from warplens.model import Span
from warplens.project.files import is_installed
from warplens.scopes.ties import Atlas
from warplens.source.body import Body, bodies_on, statement_lines
from warplens.source.document import Document
from warplens.source.tokens import Token


class SourceLine(Struct, frozen=True, dict=True):
    document: Document
    number: int

    @property
    def span(self) -> Span:
        """Its code, with no comment."""
        tokens = self.tokens_on(range(self.number, self.number + 1))
        lines = self.document.lines
        return lines.span(tokens[0].start, tokens[-1].end) if tokens else lines.whole(self.number)

    @cached_property
    def statement_lines(self) -> range:
        return statement_lines(self.document, self.number)

    @cached_property
    def tokens(self) -> Sequence[Token]:
        """Of its whole statement."""
        return self.tokens_on(self.statement_lines)

    @cached_property
    def words(self) -> Sequence[str]:
        return [token.text for token in self.tokens]

    @property
    def body(self) -> Body | None:
        return next(iter(bodies_on(self.document, self.number)), None)

    def tokens_on(self, numbers: range) -> Sequence[Token]:
        code, lines = self.document.lexed.code, self.document.lines
        bounds = lines.start(numbers[0]), lines.end(min(numbers[-1], len(lines)))
        start, end = (bisect_left(code, offset, key=lambda each: each.start) for offset in bounds)
        return [each for each in code[start:end] if isinstance(each, Token)]


class Sources:
    def __init__(
        self,
        kernel: BuiltKernel,
        documents: Iterable[Document] = (),
        check_cancelled: Callable[[], None] = lambda: None,
    ) -> None:
        """It serves all kernels of the same compile. Files other than `documents` are read from disk."""
        self._compiled, self._main = kernel.artifacts.compiled, kernel.artifacts.unit.path
        given = [*documents, *kernel.callers, *filter(None, [kernel.document])]
        # The compiler writes a ? for each byte of a path that isn't UTF-8.
        self._given = {str(each.path).encode(errors="replace").decode(): each for each in given}
        self._given |= {os.path.realpath(each.path): each for each in given}
        self.document, self.line = cache(self._document), cache(self._line)
        self.atlas, self.check_cancelled = Atlas(self.document), check_cancelled

    def _document(self, path: str) -> Document | None:
        """None unless the file is the user's, and its lines are numbered as the compiler numbers them."""
        found = self._given.get(path) or self._given.get(os.path.realpath(path))
        if (
            not found
            and not is_installed(path, self._main)
            and not (self._compiled and self._compiled.is_nvidias(path))
        ):
            found = read_header(plain_path(path), checked_only=False)
        return None if not found or found.is_renumbered else found

    def _line(self, origin: Origin) -> SourceLine | None:
        document = self.document(origin.path)
        return SourceLine(document, origin.line) if document and origin.line <= len(document.lines) else None

    def written(self, origins: Sequence[Origin]) -> SourceLine | None:
        """Where an instruction was written, if the user wrote it."""
        return self.line(origins[0]) if origins else None

    def chain(self, origins: Sequence[Origin]) -> list[SourceLine]:
        """The user's lines among these."""
        return [line for each in origins if (line := self.line(each))]
