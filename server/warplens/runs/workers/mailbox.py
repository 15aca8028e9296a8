"""Messages between hosts, as lines of JSON in a file. Every cluster shares files, and no port has to be opened.

The file is opened anew for each use, which is what makes NFS show one host's writes to another.
"""

from __future__ import annotations

import json
import os
import select
import time
from contextlib import suppress
from typing import Any

Message = dict[str, Any]


class Mailbox:
    """One process sends, and any number receive. Both raise OSError once the run's folder is gone."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._offset = 0

    def send(self, event: str, **fields: object) -> None:
        with open(self.path, "ab") as file:
            file.write(encode(event, **fields))

    def receive(self) -> list[Message]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            data = os.pread(descriptor, max(os.fstat(descriptor).st_size - self._offset, 0), self._offset)
        finally:
            os.close(descriptor)
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        return [json.loads(line) for line in whole.splitlines()]


def encode(event: str, **fields: object) -> bytes:
    return json.dumps({"event": event, **fields}).encode() + b"\n"


class Bell:
    """A FIFO that wakes a process on the same machine when it has mail. Where none was made, the process polls."""

    def __init__(self, path: str) -> None:
        self._descriptors = [os.open(path, os.O_RDWR | os.O_NONBLOCK)] if os.path.exists(path) else []

    def ring(self) -> None:
        for descriptor in self._descriptors:
            with suppress(BlockingIOError):
                os.write(descriptor, b".")

    def wait(self, pipes: list[int], last_news: float) -> list[int]:
        """Returns those of `pipes` that can be read. Polling adds about a tenth to any wait, and idles cheaply."""
        pause = max((time.monotonic() - last_news) / 10, 0.001)
        watched = select.poll()
        for descriptor in (*self._descriptors, *pipes):
            watched.register(descriptor, select.POLLIN)
        ready = dict(watched.poll(min(pause, 0.02) * 1000))
        for descriptor in self._descriptors:
            if descriptor in ready:
                os.read(descriptor, 1 << 16)
        return [pipe for pipe in pipes if pipe in ready]

    def close(self) -> None:
        for descriptor in self._descriptors:
            os.close(descriptor)
