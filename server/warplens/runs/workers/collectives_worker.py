"""One rank of the built-in collectives: each operation is checked, timed, and checked again."""

from __future__ import annotations

import os
import time
import traceback
from collections.abc import Callable
from functools import partial

import numpy as np

from .backends import Backend, Mpi, Torch
from .channel import Channel
from .mailbox import Message
from .payloads import ELEMENT_BYTES, POISON, Exchange

TIMED_BYTES = 1 << 28
"""About how much is moved to time one size on a GPU. A CPU gets a sixteenth of that."""
MOST_REPEATS = 20
LATE_SECONDS = 0.05
"""How long the others have to leave a broken barrier before its last member arrives."""


class WrongResult(Exception):
    pass


class Team:
    def __init__(self, backend: Backend, name: str, options: Message) -> None:
        self.backend, self.name, self.options = backend, name, options
        world = list(range(backend.size))
        teams = [world] if name == "world" else [team for team in (world[0::2], world[1::2]) if team]
        self.members = next(team for team in teams if backend.rank in team)
        self.handle = backend.team(teams)
        self.barrier = backend.call("barrier", self.handle, None, None, 0)

    def test(self, op: str, on_step: Callable[[], None]) -> list[Message]:
        if op == "barrier":
            self._check_barrier()
            return [self._timing(0, self._time(self.barrier, MOST_REPEATS))]
        timings = {}
        for salt, size in enumerate(self.options["sizes"]):
            on_step()
            exchange = Exchange.of_size(op, self.members, self.backend.rank, size, salt)
            moved = exchange.count * ELEMENT_BYTES
            timings[moved] = self._timing(moved, self._measure(exchange))
        return list(timings.values())

    def _timing(self, moved: int, seconds: float) -> Message:
        return {"bytes": moved, "seconds": seconds, "team": self.members}

    def _measure(self, exchange: Exchange) -> float:
        backend, sent, expected = self.backend, exchange.sent(), exchange.expected()
        is_source = exchange.op == "broadcast" and exchange.position == exchange.root
        send = backend.upload(sent)

        def checked() -> Callable[[], object]:
            filled = sent.copy() if is_source or backend.in_place(exchange.op) else np.full_like(expected, POISON)
            receive = backend.upload(filled)
            call = backend.call(exchange.op, self.handle, send, receive, exchange.root)
            call()
            backend.wait()
            if fault := exchange.fault(backend.download(receive), expected):
                raise WrongResult(fault)
            return call

        budget = TIMED_BYTES if self.options["backend"] == "nccl" else TIMED_BYTES // 16
        repeats = min(max(budget // (exchange.count * ELEMENT_BYTES), 2), MOST_REPEATS)
        seconds = self._time(checked(), 1 if self.options["share_gpu"] else repeats)
        checked()
        return seconds

    def _time(self, call: Callable[[], object], repeats: int) -> float:
        self.barrier()
        self.backend.wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        self.backend.wait()
        return (time.perf_counter() - start) / repeats

    def _check_barrier(self) -> None:
        """Members take turns to come late, leaving a file as they do. That needs no common clock."""
        self.barrier()
        for late in self.members:
            mark = os.path.join(self.options["scratch"], f"arrived-{self.name}-{late}")
            if late == self.backend.rank:
                time.sleep(LATE_SECONDS)
                os.mkdir(mark)
            self.barrier()
            self.backend.wait()
            if not os.path.exists(mark):
                raise WrongResult(f"left the barrier before rank {late} had entered it")


def main() -> int:
    channel = Channel()
    channel.watch_python()
    options = channel.options
    tests = {f"{op}[{team}]": (op, team) for op in options["ops"] for team in ("world", "split")}
    plan = channel.offer({"id": name, "name": name} for name in tests)
    backend: Backend = Mpi() if options["backend"] == "mpi" else Torch(options)
    teams: dict[str, Team] = {}
    for test in plan:
        op, name = tests[test]
        channel.begin(test)
        outcome: Message
        try:
            if name not in teams:
                teams[name] = Team(backend, name, options)
            timings = teams[name].test(op, partial(channel.begin, test))
            outcome = {"status": "passed", "timings": timings}
        except WrongResult as wrong:
            outcome = {"status": "failed", "reason": str(wrong)}
        except (RuntimeError, MemoryError) as error:
            reason = f"{type(error).__name__}: {error}".partition("\n")[0]
            outcome = {"status": "failed", "reason": reason, "details": traceback.format_exc()}
        channel.report(**outcome, world=backend.size)
    backend.close()
    return 0
