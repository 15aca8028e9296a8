"""Diagnostics as SARIF 2.1.0, which code scanning reads."""

import os
from collections.abc import Sequence
from urllib.parse import quote

from warplens import __version__
from warplens.commands.context import Context, Json
from warplens.lints.findings import RULES
from warplens.model import Diagnostic, Severity, Span

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def sarif(diagnostics: Sequence[Diagnostic], context: Context) -> Json:
    rules = [
        {
            "id": each.code,
            "shortDescription": {"text": each.says},
            "fullDescription": {"text": each.why},
            "help": {"text": each.mend},
        }
        for each in RULES
    ]
    run = {
        "tool": {"driver": {"name": "warplens", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, context) for each in diagnostics],
    }
    return {"version": "2.1.0", "runs": [run]}


def _result(diagnostic: Diagnostic, context: Context) -> Json:
    shown = context.shown(diagnostic.path)
    file = {"uri": diagnostic.path.as_uri() if os.path.isabs(shown) else quote(os.fsencode(shown))}
    text = "\n".join([diagnostic.message, *(note.message for note in diagnostic.notes)])
    fixes = [
        {
            "description": {"text": each.title},
            "artifactChanges": [
                {
                    "artifactLocation": file,
                    "replacements": [{"deletedRegion": _region(each.span), "insertedContent": {"text": each.text}}],
                }
            ],
        }
        for each in diagnostic.fixes
    ]
    return {
        "ruleId": diagnostic.code,
        "level": _LEVELS[diagnostic.severity],
        # Brackets would make a link.
        "message": {"text": text.replace("[", "\\[").replace("]", "\\]")},
        "locations": [{"physicalLocation": {"artifactLocation": file, "region": _region(diagnostic.span)}}],
        "fixes": fixes,
    }


def _region(span: Span) -> Json:
    return {"startLine": span.line, "startColumn": span.column, "endColumn": max(span.end, span.column)}
