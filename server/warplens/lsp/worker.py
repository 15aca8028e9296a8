"""One thread for each open file, which does that file's tasks one after another, the most urgent first."""

import threading
import time
from collections.abc import Callable
from enum import IntEnum

from msgspec import Struct, field

from warplens.lsp.buffers import Text
from warplens.lsp.wire import log
from warplens.process import Cancel, Cancelled
from warplens.structs import replace


class Urgency(IntEnum):
    VERDICT = 0
    """On a text that was opened or saved."""
    TYPED = 1
    SPARE = 2
    """What follows a verdict. It gives way to anything else, and then starts over."""


class FileTask(Struct, frozen=True, eq=False):
    urgency: Urgency
    text: Text
    work: Callable[["FileTask"], None]
    cancel: Cancel = field(default_factory=Cancel)
    posted: float = field(default_factory=time.monotonic)


class FileWorker:
    """Its queue holds the newest task of each urgency."""

    def __init__(self, lock: threading.Condition) -> None:
        self._lock = lock
        self._queue: dict[Urgency, FileTask] = {}
        self._running: FileTask | None = None
        self._is_closed = False
        threading.Thread(target=self._serve, daemon=True).start()

    @property
    def owes_verdict(self) -> bool:
        return any(task and task.urgency is Urgency.VERDICT for task in (self._running, *self._queue.values()))

    @property
    def is_overtaken(self) -> bool:
        return Urgency.VERDICT in self._queue

    def post(self, task: FileTask) -> None:
        """A verdict lets a compile of its own text reach the end of a stage, and then finds that in the cache."""
        with self._lock:
            running = self._running if self._running and not self._running.cancel.cancelled else None
            if task.urgency is Urgency.VERDICT:
                self._queue.clear()
                if running and (running.urgency is Urgency.SPARE or running.text.written != task.text.written):
                    running.cancel.cancel()
            elif task.urgency is Urgency.TYPED and running and not self.owes_verdict:
                running.cancel.cancel()
                if running.urgency is Urgency.SPARE:
                    self._queue[Urgency.SPARE] = replace(running, cancel=Cancel())
            self._queue[task.urgency] = task
            self._lock.notify_all()

    def clear(self, close: bool = False) -> None:
        with self._lock:
            self._is_closed = close
            self._queue.clear()
            if self._running:
                self._running.cancel.cancel()
            self._lock.notify_all()

    def check(self, task: FileTask, delay: float = 0) -> None:
        """Wait until `delay` after the task was posted. Raises Cancelled as soon as it may publish no more."""
        with self._lock:
            left = task.posted + delay - time.monotonic()
            if self._lock.wait_for(lambda: task.cancel.cancelled or self.is_overtaken, max(left, 0)):
                raise Cancelled

    def _serve(self) -> None:
        while True:
            with self._lock:
                self._running = None
                self._lock.notify_all()
                self._lock.wait_for(lambda: self._queue or self._is_closed)
                if self._is_closed:
                    return
                task = self._running = self._queue.pop(min(self._queue))
            try:
                task.work(task)
            except Cancelled:
                pass
            except Exception:
                log.exception("the work on a file failed")
