"""Read a rank's output as it comes, keeping a bounded part of each test's and searching all of it."""

from __future__ import annotations

import codecs
import os
import re

KEPT = 1 << 15
"""How many characters are kept from the start of a test's output, and from its end."""
CHUNK = 1 << 16
"""A pipe's capacity, so one read takes all that was written before a report."""


class Capture:
    def __init__(self, descriptor: int, patterns: dict[str, str]) -> None:
        self.descriptor = descriptor
        self.open = True
        self.matches: dict[str, str] = {}
        """The first line that each named pattern matched since `reset`."""
        self._patterns = {name: re.compile(pattern, re.MULTILINE) for name, pattern in patterns.items()}
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = self._tail = ""
        self._seen = self._beyond = 0
        os.set_blocking(descriptor, False)

    def read(self) -> str:
        """Returns what can be passed on now, which is the start of the output."""
        try:
            data = os.read(self.descriptor, CHUNK)
        except BlockingIOError:
            return ""
        self.open = bool(data)
        text = self._decoder.decode(data)
        if self._patterns:
            self._search_lines(text)
        room = max(KEPT - self._seen, 0)
        self._seen += len(text)
        self._beyond += len(text[room:])
        self._tail = (self._tail + text[room:])[-KEPT:]
        return text[:room]

    def drain(self) -> str:
        """Returns all that has not been passed on yet, with a mark where some was dropped."""
        start = self.read()
        if self._line:
            self._search(self._line)
        dropped = self._beyond - len(self._tail)
        end = (f"\n[... {dropped} characters left out ...]\n" if dropped else "") + self._tail
        self._line = self._tail = ""
        self._beyond = 0
        return start + end

    def reset(self) -> None:
        self._seen = 0
        self.matches = {}

    def _search_lines(self, text: str) -> None:
        lines, newline, self._line = (self._line + text).rpartition("\n")
        if newline:
            self._search(lines)
        if len(self._line) > CHUNK:
            self._search(self._line)
            self._line = self._line[-KEPT:]

    def _search(self, lines: str) -> None:
        lines = lines.replace("\r\n", "\n").removesuffix("\r")
        for name, pattern in self._patterns.items():
            if name not in self.matches and (found := pattern.search(lines)):
                start = max(lines.rfind("\n", 0, found.start()) + 1, found.start() - 200)
                self.matches[name] = lines[start : start + 1000].partition("\n")[0]
