"""What the server says to the editor unasked: messages, progress, and requests to draw again."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from lsprotocol import types
from msgspec import Struct

from warplens.lsp.wire import Wire
from warplens.model import Progress, no_progress
from warplens.process import Cancel

Token = int | str


class Abilities(Struct, frozen=True):
    encoding: str = "utf-16"
    progress: bool = False
    refreshes: tuple[str, ...] = ()
    nested_symbols: bool = False
    versions: bool = False
    """It compares the version of a list of diagnostics with its text's."""
    plain_hovers: bool = False
    plain_documentation: bool = False
    client_commands: bool = False
    """It has the side view and the tuning view of our VS Code extension."""


def read_abilities(offered: types.ClientCapabilities, encoding: str, client_commands: bool) -> Abilities:
    workspace = offered.workspace or types.WorkspaceClientCapabilities()
    refreshes = {
        types.WORKSPACE_CODE_LENS_REFRESH: workspace.code_lens,
        types.WORKSPACE_INLAY_HINT_REFRESH: workspace.inlay_hint,
    }
    text = offered.text_document or types.TextDocumentClientCapabilities()
    symbols, item = text.document_symbol, text.completion and text.completion.completion_item
    return Abilities(
        encoding=encoding,
        progress=bool(offered.window and offered.window.work_done_progress),
        refreshes=tuple(method for method, each in refreshes.items() if each and each.refresh_support),
        nested_symbols=bool(symbols and symbols.hierarchical_document_symbol_support),
        versions=bool(text.publish_diagnostics and text.publish_diagnostics.version_support),
        plain_hovers=_prefers_plain(text.hover.content_format if text.hover else None),
        plain_documentation=_prefers_plain(item.documentation_format if item else None),
        client_commands=client_commands,
    )


def _prefers_plain(formats: Sequence[types.MarkupKind] | None) -> bool:
    """They come in order of preference. An editor that names none gets Markdown, which LSP's first hovers were."""
    known = (each for each in formats or () if isinstance(each, types.MarkupKind))
    return formats is not None and next(known, None) is not types.MarkupKind.Markdown


class Editor:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self.abilities = Abilities()
        self._cancels: dict[Token, Cancel] = {}
        self._numbers = count(1)
        self._said: set[str] = set()
        self._process: int | None = None

    def follow(self, process: int | None) -> None:
        """An editor outside our container names a process that we can't see. Then only the end of the input tells."""
        self._process = process if process and _is_alive(process) else None

    def has_died(self) -> bool:
        return self._process is not None and not _is_alive(self._process)

    def notify(self, method: str, params: object) -> None:
        self._wire.notify(method, params)

    def say(self, kind: types.MessageType, message: str) -> None:
        self.notify(types.WINDOW_SHOW_MESSAGE, {"type": kind.value, "message": f"warplens: {message}"})

    def say_once(self, kind: types.MessageType, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(kind, message)

    def redraw(self) -> None:
        """Have lenses and hints asked for again."""
        for method in self.abilities.refreshes:
            self._wire.send_request(method)

    def cancel(self, token: Token) -> None:
        if cancel := self._cancels.get(token):
            cancel.cancel()

    @contextmanager
    def progress(self, title: str, cancel: Cancel | None = None, token: Token | None = None) -> Iterator[Progress]:
        """`token` is the editor's own, if it sent one. With `cancel`, the user may stop the work."""
        if token is None and not self.abilities.progress:
            yield no_progress
            return
        bar = _Bar(self, f"warplens-{next(self._numbers)}" if token is None else token, title, cancel is not None)
        if cancel:
            self._cancels[bar.token] = cancel
        if token is None:
            asked = self._wire.send_request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, {"token": bar.token})
            asked.add_done_callback(lambda answer: None if answer.cancelled() or answer.exception() else bar.begin())
        else:
            bar.begin()
        try:
            yield bar.report
        finally:
            self._cancels.pop(bar.token, None)
            bar.end()


def _is_alive(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[:1] != [b"Z"]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return False


class _Bar:
    """A token that we make may be used only once the editor has agreed to it, which may be after the work is done."""

    def __init__(self, editor: Editor, token: Token, title: str, cancellable: bool) -> None:
        self._editor, self.token = editor, token
        self._opening: dict[str, object] = {"title": title, "cancellable": cancellable}
        self._opening |= {"percentage": 0} if cancellable else {}
        self._lock = threading.Lock()
        self._has_begun = self._has_ended = False

    def begin(self) -> None:
        with self._lock:
            self._has_begun = True
            self._send(kind="begin", **self._opening)
            if self._has_ended:
                self._send(kind="end")

    def report(self, done: int, total: int, doing: str) -> None:
        state = {"message": doing, "percentage": min(100, 100 * done // total) if total else 0}
        with self._lock:
            if not self._has_begun:
                self._opening |= state
            elif not self._has_ended:
                self._send(kind="report", **state)

    def end(self) -> None:
        with self._lock:
            self._has_ended = True
            if self._has_begun:
                self._send(kind="end")

    def _send(self, **value: object) -> None:
        self._editor.notify(types.PROGRESS, {"token": self.token, "value": value})
