"""Quick fixes that settle a guess, or a choice between folders, in warplens.toml."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from lsprotocol import types

from warplens.analysis.result import Analysis
from warplens.lsp.features import Seen
from warplens.model import Code, Diagnostic
from warplens.project.infer.provenance import Addition
from warplens.project.infer.search import holders_of
from warplens.project.infer.tree import text_of
from warplens.project.settings import FILE_NAME

_MOST_FOLDERS = 6


def settings_fixes(file: Seen, params: types.CodeActionParams, can_save: bool) -> Iterator[types.CodeAction]:
    """`can_save` if the editor has our command that saves the settings, which count only then."""
    if not file.view.latest or not (build := (analysis := file.view.latest.analysis).build):
        return
    path = build.settings.path or build.provenance.inquiry.root / FILE_NAME
    lines = range(params.range.start.line + 1, params.range.end.line + 2)
    for diagnostic in analysis.diagnostics:
        places = [(diagnostic.path, diagnostic.span), *((each.path, each.span) for each in diagnostic.notes)]
        if any(place == analysis.path and span.line in lines for place, span in places):
            mended = [each for each in params.context.diagnostics if each.message.startswith(diagnostic.message)]
            for title, additions in _offers(diagnostic, analysis):
                with suppress(ValueError):
                    edit = _edit(path, additions)
                    save = (
                        types.Command("Save", "warplens.saveSettings", arguments=[path.as_uri()]) if can_save else None
                    )
                    yield types.CodeAction(
                        title, types.CodeActionKind.QuickFix, mended or None, edit=edit, command=save
                    )


def _offers(diagnostic: Diagnostic, analysis: Analysis) -> Iterator[tuple[str, Sequence[Addition]]]:
    assert analysis.build is not None
    provenance = analysis.build.provenance
    if diagnostic.code is Code.GUESSED_FLAGS:
        if guesses := [each for each in provenance.additions if each.is_guess]:
            yield f"Write the guessed flags into {FILE_NAME}", guesses
    elif diagnostic.header:
        for folder in holders_of(diagnostic.header, provenance.inquiry).folders[:_MOST_FOLDERS]:
            yield f"Add -I{provenance.inquiry.shown(folder)} to {FILE_NAME}", [Addition("", (f"-I{folder}",))]


def _edit(path: Path, additions: Sequence[Addition]) -> types.WorkspaceEdit:
    """Of the lines that change, and no others: the editor may hold unsaved ones."""
    from warplens.project.infer.writing import with_additions

    text = text_of(path)
    old, new = text.split("\n"), with_additions(text, path.parent, additions).split("\n")
    first = min(_shared(old, new), len(old) - 1)
    last = _shared(old[first:][::-1], new[first:][::-1])
    end = types.Position(len(old) - last, 0) if last else types.Position(len(old) - 1, len(old[-1].encode()))
    written = "\n".join(new[first : len(new) - last] + [""] * bool(last))
    edit = types.TextEdit(types.Range(types.Position(first, 0), end), written)
    if os.path.exists(path):
        return types.WorkspaceEdit(changes={path.as_uri(): [edit]})
    change = types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(path.as_uri(), None), [edit])
    create = types.CreateFile(path.as_uri(), options=types.CreateFileOptions(ignore_if_exists=True))
    return types.WorkspaceEdit(document_changes=[create, change])


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
