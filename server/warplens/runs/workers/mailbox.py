"""Messages between hosts, as lines of JSON in a file. Every cluster shares files, and no port has to be opened.

The file is opened anew for each use, which is what makes NFS show one host's writes to another.
"""

from __future__ import annotations

import json
import os
import time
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


def pause_since(last_news: float) -> float:
    """How long to sleep before looking again: polling then adds about a tenth to any wait, and idles cheaply."""
    return min(max((time.monotonic() - last_news) / 10, 0.0001), 0.02)
