"""Views of small sources, compiled by the real toolchain. `$0` marks the cursor."""

from pathlib import Path

from tests.kernels import analysed, nvcc
from warplens.ide.view import Snapshot, View
from warplens.model import Span
from warplens.source.text import Lines
from warplens.structs import replace

PATH = Path("/nowhere/a.cu")


def view_of(text, sass=False, previous=None):
    nvcc()
    snapshot = Snapshot(analysed(PATH, text, sass=sass))
    return View(PATH, Lines(text), snapshot, snapshot if snapshot.has_code else None, previous and previous.latest)


def edited(view, text):
    return replace(view, lines=Lines(text))


def at(view, word, new=None):
    """The view and the cursor, once `word` is replaced by `new`, which holds the mark. By default it is in `word`."""
    assert word in view.lines.text
    before, _, after = view.lines.text.replace(word, new or f"{word[0]}$0{word[1:]}", 1).partition("$0")
    view = edited(view, before + after)
    place = view.lines.span(len(before), len(before))
    return view, Span(place.line, place.column, place.column)


def applied(view, fix):
    start = view.lines.start(fix.span.line) - 1
    return view.lines.text[: start + fix.span.column] + fix.text + view.lines.text[start + fix.span.end :]
