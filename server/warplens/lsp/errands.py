"""Runs of make and CMake. Each goes on in the background, whatever becomes of the check that asked for it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from warplens.lsp.editor import Editor
from warplens.process import Cancel, Cancelled
from warplens.project.infer.inquiry import Errand, Waiter

if TYPE_CHECKING:
    from warplens.project.infer.survey import Survey

_POLL_SECONDS = 0.05


class Errands:
    def __init__(self, editor: Editor) -> None:
        self._editor, self._lock = editor, threading.Lock()
        self._running: dict[str, Future[Survey | None]] = {}

    def start(self, errand: Errand) -> "Future[Survey | None]":
        """Or join the one that another file has started."""
        with self._lock:
            if errand.key not in self._running:
                self._running[errand.key] = Future()
                threading.Thread(target=self._run, args=(errand, self._running[errand.key]), daemon=True).start()
            return self._running[errand.key]

    def _run(self, errand: Errand, outcome: "Future[Survey | None]") -> None:
        cancel = Cancel()
        try:
            try:
                with self._editor.progress(errand.title, cancel):
                    survey = errand.work(cancel)
            finally:
                with self._lock:
                    del self._running[errand.key]
        except Cancelled:
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(survey)


class BackgroundWaiter(Waiter):
    def __init__(self, errands: Errands, cancel: Cancel, announce: Callable[[str], None] | None = None) -> None:
        super().__init__(cancel)
        self._errands, self._announce = errands, announce

    def wait(self, errand: Errand) -> "Survey | None":
        outcome = self._errands.start(errand)
        if self._announce:
            self._announce(errand.title)
        while not wait([outcome], _POLL_SECONDS).done:
            self._cancel.check()
        return outcome.result()
