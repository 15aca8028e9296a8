"""Diagnostics as every command's JSON spells them."""

from warplens.commands.context import Context, Json
from warplens.model import Diagnostic, Note
from warplens.project.build import Build


def diagnostic_json(diagnostic: Diagnostic, context: Context) -> Json:
    return {
        **_place(diagnostic, context),
        "severity": diagnostic.severity.value,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "notes": [{**_place(note, context), "message": note.message} for note in diagnostic.notes],
    }


def _place(item: Diagnostic | Note, context: Context) -> Json:
    return {"path": context.shown(item.path), "line": item.span.line, "column": item.span.column}


def flags_json(build: Build | None) -> Json | None:
    """Where a file's flags came from."""
    return {"origin": build.provenance.summary, "guessed": build.provenance.is_guess} if build else None
