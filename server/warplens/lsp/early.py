"""Beside a file's whole compile, judge the kernels that were edited, and get ready for that between saves."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from warplens.analysis.early import Focus, early_stages, prepare
from warplens.analysis.result import Result
from warplens.lsp.buffers import OpenFile, Text
from warplens.lsp.session import Session
from warplens.lsp.wire import log
from warplens.model import UserError
from warplens.process import Cancel, Cancelled
from warplens.source.text import Unreadable
from warplens.toolchain.builder import Job
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.sliced import MAX_PREPARED
from warplens.toolchain.steps import Refused

_PREPARING = threading.Lock()
"""One file at a time."""
_LATEST: deque[object] = deque(maxlen=MAX_PREPARED)
"""Of many files that open at once, the others would only be pushed out again."""


class EarlyChecker:
    """Its public methods are called with the session's lock held."""

    def __init__(self, session: Session, buffer: OpenFile) -> None:
        self._session, self._buffer = session, buffer
        self._closed, self._running = Cancel(), Cancel()
        self._text: Text | None = None
        self._wants_preparing, self._turn = False, object()

    def start(self, text: Text) -> None:
        buffer, built = self._buffer, self._buffer.built
        if text is self._text or not built or built.analysis.text == text.lines.text:
            return
        self.stop()
        self._text, self._running = text, (cancel := Cancel())
        focus = Focus(built.analysis, buffer.early.analysis.document if buffer.early else None, self._in_view())
        _in_background(lambda: self._judge(text, focus, cancel))

    def stop(self) -> None:
        self._running.cancel()

    def close(self) -> None:
        self.stop()
        self._closed.cancel()

    def prepare(self) -> None:
        """For an edit of the code that is on show."""
        if self._turn in _LATEST:
            _LATEST.remove(self._turn)
        _LATEST.append(self._turn)
        if not self._wants_preparing:
            self._wants_preparing = True
            _in_background(self._prepare)

    def typed(self) -> None:
        if self._buffer.built and not (_LATEST and _LATEST[-1] is self._turn):
            self.prepare()

    def _in_view(self) -> Result | None:
        built, wanted = self._buffer.built, self._buffer.in_view
        return built.successor_of(wanted) if built and wanted else None

    def _judge(self, text: Text, focus: Focus, cancel: Cancel) -> None:
        session = self._session
        with session.lock:
            request = session.request(self._buffer, text, cancel)
        for analysis in early_stages(request, focus, session.builder, Job(cancel)):
            with session.lock:
                cancel.check()
                session.show_early(self._buffer, text, analysis)

    def _prepare(self) -> None:
        session = self._session
        with _PREPARING:
            with session.lock:
                self._wants_preparing, in_view, built = False, self._in_view(), self._buffer.built
                request = session.request(self._buffer, self._buffer.checked, self._closed)
            try:
                if built and self._turn in _LATEST:
                    prepare(request, built.analysis, session.builder, Job(self._closed), in_view)
                    session.builder.trim()
            finally:
                if self._closed.cancelled:
                    session.builder.slicer.release(self._buffer.path)


def _in_background(work: Callable[[], None]) -> None:
    def guarded() -> None:
        try:
            # Whatever is wrong with the file or the toolchain, the whole compile will say.
            with suppress(Cancelled, Refused, MissingTool, UserError, Unreadable, OSError):
                work()
        except Exception:
            log.exception("the early check of a file failed")

    threading.Thread(target=guarded, daemon=True).start()
