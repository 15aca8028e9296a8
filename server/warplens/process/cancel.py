"""A request to stop, passed from whoever started some work to whatever it waits on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Cancelled(Exception):
    """The work was asked to stop and did."""


class Cancel:
    """Safe to share between threads. Once cancelled, it stays so."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._cancelled = False
        self._actions: list[Callable[[], None]] = []

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            actions, self._actions = self._actions, []
        for action in actions:
            action()

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled

    @contextmanager
    def calling(self, action: Callable[[], None]) -> Iterator[None]:
        """Within the block, a cancel calls `action`; an earlier cancel calls it at once."""
        with self._lock:
            self._actions.append(action)
        try:
            if self._cancelled:
                self.cancel()
            yield
        finally:
            with self._lock:
                if action in self._actions:
                    self._actions.remove(action)
