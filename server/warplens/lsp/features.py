"""The requests that read a view of one file: each converts its place, asks `ide`, and converts the answer."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from lsprotocol import types
from msgspec import Struct
from pygls.lsp.server import LanguageServer

from warplens.ide.completion import Choice, Sort, complete
from warplens.ide.early import with_early_lenses
from warplens.ide.hover import header_hover, hover
from warplens.ide.lenses import Lens, hints, placed, verdict_lenses
from warplens.ide.loops import loop_hints
from warplens.ide.view import Snapshot, View
from warplens.lsp.callers import callers_of
from warplens.lsp.plain_text import markup
from warplens.lsp.positions import Columns
from warplens.lsp.session import Session
from warplens.lsp.winners import tuning_lenses
from warplens.lsp.wire import Wire
from warplens.project.files import read_source
from warplens.source.text import Lines, Unreadable

_KINDS = {
    Sort.DIRECTIVE: types.CompletionItemKind.Keyword,
    Sort.INSTRUCTION: types.CompletionItemKind.Operator,
    Sort.VALUE: types.CompletionItemKind.Value,
}
Json = dict[str, object]


class Seen(Struct, frozen=True):
    """One file as a request found it."""

    view: View
    columns: Columns
    line_end: str


class _Lenses(Struct):
    """Those of one analysis, and the last answer made of them: editors ask for all of a file's, and often."""

    lenses: list[Lens]
    asked: object = None
    answer: bytes = b""


def seen(session: Session, document: types.TextDocumentIdentifier) -> Seen | None:
    with session.lock:
        buffer = session.buffers.get(document.uri)
        if buffer is None or session.excludes(buffer):
            return None
        line_end = "\r\n" if "\r\n" in buffer.text.written else "\n"
        return Seen(buffer.view(), buffer.columns(session.editor.abilities.encoding), line_end)


def register(server: LanguageServer, wire: Wire, session: Session) -> None:
    """Long lists are written as plain JSON: as lsprotocol's objects they would take several times as long."""
    known_lenses = WeakKeyDictionary[Snapshot, _Lenses]()

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    def on_hover(params: types.HoverParams) -> types.Hover | None:
        file = seen(session, params.text_document)
        if not file or not (place := file.columns.place(file.view.lines, params.position)):
            return None
        language = _sass_language(session)
        found = hover(file.view, place, language, callers_of(session, file.view.path))
        if not found and (users := _users(session, file.view.path)):
            with suppress(Unreadable):
                found = header_hover(file.view, Lines(read_source(file.view.path)), place, users, language)
        if not found:
            return None
        contents = markup(found.markdown, session.editor.abilities.plain_hovers)
        return types.Hover(contents, file.columns.range(file.view.lines, found.span))

    @server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[*" .[,-(<"]))
    def on_completion(params: types.CompletionParams) -> list[Json]:
        file = seen(session, params.text_document)
        if not file or not (place := file.columns.place(file.view.lines, params.position)):
            return []
        is_asked = not params.context or params.context.trigger_kind is not types.CompletionTriggerKind.TriggerCharacter
        span, choices = complete(file.view, place, is_asked)
        stretch = file.columns.range(file.view.lines, span)
        plain = _range(stretch.start.line, stretch.start.character, stretch.end.character)
        is_plain = session.editor.abilities.plain_documentation
        return [_item(choice, rank, plain, is_plain) for rank, choice in enumerate(choices)]

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def on_lenses(params: types.CodeLensParams) -> bytes:
        file, uri = seen(session, params.text_document), params.text_document.uri
        if not file or not (latest := file.view.latest) or not session.options.code_lens:
            return b"[]"
        if latest not in known_lenses:
            known_lenses[latest] = _Lenses([*verdict_lenses(latest, file.view.previous), *tuning_lenses(latest)])
        known, asked = known_lenses[latest], (uri, file.view.lines, file.view.is_rechecking, file.view.early)
        if known.asked != asked:
            lenses = _lenses(
                with_early_lenses(file.view, placed(file.view, latest, known.lenses)),
                uri,
                session.editor.abilities.client_commands,
            )
            known.asked, known.answer = asked, wire.encode(lenses)
        return known.answer

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    def on_hints(params: types.InlayHintParams) -> list[Json]:
        if not (file := seen(session, params.text_document)) or not session.options.inlay_hints:
            return []
        lines, columns = file.view.lines, file.columns
        first, last = params.range.start.line + 1, params.range.end.line + 1

        def at_end(line: int, label: str) -> Json:
            end = columns.position(lines, line, lines.whole(line).end).character
            return {"position": {"line": line - 1, "character": end}, "label": label, "paddingLeft": True}

        loops = (
            at_end(each.line, each.label) | {"tooltip": {"kind": "markdown", "value": each.markdown}}
            for each in loop_hints(file.view, first, last, _sass_language(session))
        )
        return [*(at_end(each.line, each.label) for each in hints(file.view, first, last)), *loops]


def _sass_language(session: Session) -> str:
    """To VS Code, "sass" is a dialect of CSS."""
    return "cuda-sass" if session.editor.abilities.client_commands else "sass"


def _users(session: Session, header: Path) -> list[tuple[Snapshot, str]]:
    """The open files whose current code has some of a header's, each with its line info's path for that."""
    with session.lock:
        others = [each.view() for each in session.buffers if each.path != header]
    real = os.path.realpath(header)
    return [
        (other.built, spelled)
        for other in others
        if other.built and not other.is_rechecking and not other.is_built_behind
        for spelled in {path for each in other.built.analysis.artifacts.values() for path in each.module.files.values()}
        if spelled.endswith(header.name) and os.path.realpath(spelled) == real
    ]


def _range(line: int, start: int, end: int) -> Json:
    return {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}


def _item(choice: Choice, rank: int, stretch: Json, is_plain: bool) -> Json:
    text = choice.text or choice.label
    item: Json = {"label": choice.label, "kind": _KINDS[choice.sort].value, "sortText": f"{rank:05}"}
    item |= {"filterText": text, "textEdit": {"range": stretch, "newText": text}}
    if choice.detail:
        item["detail"] = choice.detail
    if choice.markdown:
        item["documentation"] = markup(choice.markdown, is_plain)
    return item


def _lenses(lenses: Sequence[Lens], uri: str, has_views: bool) -> list[Json]:
    """With no view to open, a lens checks its kernel, or tunes it."""

    def command(lens: Lens) -> Json:
        argument = {"uri": uri, "kernel": lens.kernel}
        if lens.target is None:
            name = "warplens.tuneKernel" if has_views else "warplens.tune"
        else:
            name, argument["arch"] = "warplens.openCode" if has_views else "warplens.check", str(lens.target)
            argument |= {"variant": lens.variant} if lens.variant else {}
        return {"title": lens.title, "command": name, "arguments": [argument]}

    return [{"range": _range(lens.line - 1, 0, 0), "command": command(lens)} for lens in lenses]
