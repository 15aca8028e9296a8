"""A worker's line to the run, by way of its rank's monitor.

A test is offered as `id`, `name` and optionally `path`, `line`, `labels`, `requires`, the ids of its `setups` and
`cleanups`, and `tries` with the statuses that are `repeated`; one that is settled before it can run also has `status`,
`reason` and `details`. A report has `status` (passed, failed, crashed, timeout or skipped) and optionally `reason`,
`details`, `path`, `line`, `world` (the size that the test's library saw), `libraries` (those that a program loaded),
`timings`, `early` if another report on the test follows, and `last` if the worker can't go on.
"""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from .mailbox import Message, encode

VARIABLE = "WARPLENS_CHANNEL"
STACKS_SIGNAL = signal.SIGRTMIN + 7
"""Asks a worker where it stands. MPI libraries and Slurm have uses of their own for SIGUSR1 and SIGUSR2."""
MAX_TEXT = 1 << 16


class Channel:
    def __init__(self) -> None:
        descriptors = [int(word) for word in os.environ.pop(VARIABLE).split(",")]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._orders = os.fdopen(descriptors[0], "rb")
        self._reports = os.fdopen(descriptors[1], "wb")
        self.stacks = descriptors[2]
        self.options: Message = self._receive()
        self.failed = False
        """Whether a failure has been reported, which explains a runner's exit status."""

    def watch_python(self) -> None:
        """Have a crash or a hang show its Python stack. Call it again after pytest has pointed that elsewhere."""
        faulthandler.enable(self.stacks)
        faulthandler.register(STACKS_SIGNAL, self.stacks)

    def offer(self, tests: Iterable[Message], remarks: Sequence[str] = ()) -> list[str]:
        """Returns the ids of the tests to run, in order."""
        offered = [_bounded(test) for test in tests]
        self.failed |= any(test.get("status") == "failed" for test in offered)
        self._send("offer", tests=offered, remarks=remarks)
        plan: list[str] = self._receive()["ids"]
        return plan

    def begin(self, test: str | None, line: int | None = None) -> None:
        """Start the clock anew: for a test, a step of it that begins at `line`, or work between tests."""
        self._send("begin", id=test, line=line)

    def report(self, status: str, **fields: Any) -> None:
        """Returns when every rank has reported, so that no rank's next collective can release another's last."""
        self.failed |= status not in ("passed", "skipped")
        self._send("report", status=status, **_bounded(fields))
        self._receive()

    def _send(self, event: str, **fields: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        self._reports.write(encode(event, **fields))
        self._reports.flush()

    def _receive(self) -> Message:
        line = self._orders.readline()
        if not line:
            os._exit(1)
        message: Message = json.loads(line)
        return message


def make_distinct(tests: Sequence[Message]) -> None:
    """Number the tests that share an id. Each must have a verdict of its own."""
    uses, numbers = Counter(test["id"] for test in tests), Counter[str]()
    for test in tests:
        shared = test["id"]
        while uses[shared] > 1 and test["id"] in uses:
            numbers[shared] += 1
            test["id"] = f"{shared} #{numbers[shared]}"


def _bounded(fields: Message) -> Message:
    return {key: _cut(value) if key in ("reason", "details") else value for key, value in fields.items()}


def _cut(text: str) -> str:
    half = MAX_TEXT // 2
    return text if len(text) <= MAX_TEXT else f"{text[:half]}\n[... left out ...]\n{text[-half:]}"
