"""Recent results in memory, and one worker at a time for each."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from warplens.process import Cancel


class Memo:
    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._values: OrderedDict[str, tuple[object, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> object:
        with self._lock:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def put(self, key: str, value: object, size: int) -> None:
        with self._lock:
            self._room += self._values.pop(key, (None, 0))[1] - size
            self._values[key] = value, size
            while self._room < 0 and len(self._values) > 1:
                self._room += self._values.popitem(last=False)[1][1]


class Turns:
    def __init__(self) -> None:
        self._busy: set[Hashable] = set()
        self._changed = threading.Condition()

    @contextmanager
    def working_on(self, key: Hashable, cancel: Cancel) -> Iterator[None]:
        """Wait for whoever is making this value already: a save joins the compile that began in the pause before it."""
        with cancel.calling(self._wake), self._changed:
            self._changed.wait_for(lambda: key not in self._busy or cancel.cancelled)
            cancel.check()
            self._busy.add(key)
        try:
            yield
        finally:
            with self._changed:
                self._busy.discard(key)
                self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
