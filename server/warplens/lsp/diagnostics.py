"""Diagnostics, kept by producer and file, so that one producer never erases another's."""

import os
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from pathlib import Path

from lsprotocol import types
from msgspec import Struct

from warplens.analysis.result import COMPILER_CODES, Analysis
from warplens.ide.linemap import moved
from warplens.lsp.buffers import OpenFile, OpenFiles
from warplens.lsp.editor import Editor
from warplens.lsp.positions import Columns
from warplens.model import FINDINGS, Diagnostic, Note, Severity, Span
from warplens.project.files import read_source
from warplens.source.text import Lines, Unreadable
from warplens.structs import replace

MOST_SHOWN = 5000
"""For one file. The gravest come first."""
CROSSING_SECONDS = 1.0
"""The longest that a message is taken to be on its way."""
_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.INFO: types.DiagnosticSeverity.Information,
}


class _Batch(Struct, frozen=True):
    diagnostics: Mapping[str, list[Diagnostic]]
    """By the file's real path."""
    texts: Mapping[Path, Lines]
    """Of each file that they and their notes stand in, as it was when they were found."""


def of_analysis(analysis: Analysis, hide_compiler: bool) -> list[Diagnostic]:
    """An error in a header also stands on the line that includes it."""
    document, found = analysis.document, list(analysis.diagnostics)
    if document is None:
        return found
    if hide_compiler and not analysis.has_checks and not (analysis.build and analysis.build.filecheck):
        return [each for each in found if each.code not in COMPILER_CODES]
    for header in analysis.headers:
        found += (each for each in header.diagnostics if each.severity is not Severity.INFO)
    for each in list(found):
        if each.is_error and each.path != analysis.path:
            own = [note.span for note in each.notes if note.path == analysis.path]
            message = f"in {each.path.name}:{each.span.line}: {each.message}"
            notes = (Note(each.path, each.span, each.message), *each.notes[: -1 if own else None])
            span = own[-1] if own else document.lines.whole(1)
            found.append(replace(each, path=analysis.path, span=span, message=message, notes=notes, fixes=()))
    return found


class DiagnosticCollection:
    """Not thread-safe: the session's lock guards it."""

    def __init__(self, buffers: OpenFiles, editor: Editor) -> None:
        self._buffers, self._editor = buffers, editor
        self._batches: dict[Hashable, _Batch] = {}
        self._uris: dict[str, set[str]] = {}
        self._sent: dict[str, float] = {}
        """When each open file's were last published."""

    def put(self, producer: Hashable, diagnostics: Iterable[Diagnostic], texts: Mapping[Path, Lines]) -> None:
        """Replace what a producer said. A file in `texts` is published even if nothing is said of it."""
        by_file: dict[str, list[Diagnostic]] = {}
        known, real = dict(texts), cache(os.path.realpath)
        for each in diagnostics:
            by_file.setdefault(real(each.path), []).append(each)
            for path in (each.path, *(note.path for note in each.notes)):
                if path not in known:
                    known[path] = _on_disk(path)
        old = self._batches.pop(producer, None)
        if by_file:
            self._batches[producer] = _Batch(by_file, known)
        touched = {file: found[0].path for file, found in [*by_file.items(), *(old.diagnostics.items() if old else ())]}
        for file, path in ({real(path): path for path in texts} | touched).items():
            self._publish(file, path)

    def drop(self, is_gone: Callable[[Hashable], bool]) -> None:
        gone = [self._batches.pop(producer) for producer in list(self._batches) if is_gone(producer)]
        for file, path in {file: each[0].path for batch in gone for file, each in batch.diagnostics.items()}.items():
            self._publish(file, path)

    def edited(self, buffer: OpenFile) -> None:
        """An editor that minds versions drops a list that crossed an edit on the way, so that is sent again."""
        if (
            self._editor.abilities.versions
            and time.monotonic() < self._sent.get(buffer.real_path, 0) + CROSSING_SECONDS
        ):
            self._publish(buffer.real_path, buffer.path)

    def _publish(self, file: str, path: Path) -> None:
        """To each buffer of a file, or else to the path that the compiler knows it by."""
        shown: dict[object, tuple[Diagnostic, _Batch]] = {}
        for batch in self._batches.values():
            for each in batch.diagnostics.get(file, ()):
                shown.setdefault((each.span.line, each.span.column, each.severity, each.message), (each, batch))
        ordered = sorted(shown.values(), key=lambda pair: _SEVERITIES[pair[0].severity])[:MOST_SHOWN]
        readers = {each.uri: each for each in self._buffers if each.real_path == file}
        uris = set(readers) or {path.as_uri()}
        # What was shown under another spelling of the file's URI would otherwise stay for ever.
        for uri in [*(self._uris.pop(file, set()) - uris), *uris]:
            reader = readers.get(uri)
            converted = [self._convert(*each, reader) for each in ordered] if uri in uris else []
            params = types.PublishDiagnosticsParams(uri, converted, reader.text.version if reader else None)
            self._editor.notify(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)
        if readers:
            self._sent[file] = time.monotonic()
        if ordered:
            self._uris[file] = uris

    def _convert(self, diagnostic: Diagnostic, batch: _Batch, reader: OpenFile | None) -> types.Diagnostic:
        notes = [
            types.DiagnosticRelatedInformation(self._location(note.path, note.span, batch), note.message)
            for note in diagnostic.notes
        ]
        is_finding = diagnostic.code in FINDINGS
        return types.Diagnostic(
            range=self._location(diagnostic.path, diagnostic.span, batch, reader).range,
            message=diagnostic.message,
            severity=types.DiagnosticSeverity.Hint if is_finding else _SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="warplens",
            related_information=notes or None,
        )

    def _location(self, path: Path, span: Span, batch: _Batch, reader: OpenFile | None = None) -> types.Location:
        """In an open file it follows the edits that were made meanwhile, since editors draw on the text as it is."""
        lines, encoding = batch.texts[path], self._editor.abilities.encoding
        if not lines.text and span.line > 1:  # The file can't be read.
            start = types.Position(span.line - 1, span.column - 1)
            return types.Location(path.as_uri(), types.Range(start, start))
        if span.end <= span.column:  # Only its start is known.
            whole = lines.whole(span.line)
            span = replace(whole, column=max(span.column, whole.column))
        if buffer := reader or self._buffers.at(path):
            now = buffer.text.lines
            return types.Location(buffer.uri, buffer.columns(encoding).range(now, moved(span, lines, now)))
        return types.Location(path.as_uri(), Columns(encoding).range(lines, span))


def _on_disk(path: Path) -> Lines:
    try:
        return Lines(read_source(path))
    except Unreadable:
        return Lines("")
