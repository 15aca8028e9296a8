"""Compile many configurations at once.

Reading what the compiler made is an eighth of the work, and is Python: threads would queue for the interpreter's lock
on a machine of many cores. So helper processes do the whole of each compile, and share the cache on disk.
"""

import gc
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Self

from warplens.analysis.inputs import Request
from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import Cancel, Cancelled, Child
from warplens.toolchain.builder import Builder, Job
from warplens.tune.building import Built, Order, build

FEW = 4
"""So many compile sooner than helpers start."""
_HELPER = (sys.executable, "-P", "-c", f"from {__name__} import serve; serve()")


class Compilers:
    """Helpers start at once, so that they are ready by the time that the device, and so the target, is known."""

    def __init__(self, builder: Builder, cancel: Cancel, expected: int, use_cache: bool = True) -> None:
        self._builder, self._use_cache = builder, use_cache
        self._stop, self._cleanup = Cancel(), ExitStack()
        self._cleanup.enter_context(cancel.calling(self._stop.cancel))
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Order, Request]] = deque()
        self._futures: dict[Order, Future[Built]] = {}
        self._is_open, self.jobs = True, builder.jobs
        count = max(1, min(builder.jobs, expected))
        self._threads = [threading.Thread(target=self._work, args=(expected > FEW,), daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if raised[0] or not all(each.done() for each in self._futures.values()):
            self._stop.cancel()
        with self._changed:
            self._is_open = False
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        self._cleanup.close()

    def start(self, orders: Sequence[Order], request: Request) -> list[Future[Built]]:
        with self._changed:
            for order in orders:
                if order not in self._futures:
                    self._futures[order] = Future()
                    self._waiting.append((order, request))
            self._changed.notify_all()
            return [self._futures[order] for order in orders]

    def result(self, order: Order, request: Request) -> Built:
        """What is waited for goes first. Raises UserError and Cancelled."""
        with self._changed:
            future = self._futures.setdefault(order, Future())
            if not future.running() and not future.done():
                self._waiting.appendleft((order, request))
                self._changed.notify()
        return future.result()

    def _next(self) -> tuple[Order, Request, Future[Built]] | None:
        with self._changed:
            while self._waiting or self._is_open:
                if not self._waiting:
                    self._changed.wait()
                    continue
                order, request = self._waiting.popleft()
                if not (future := self._futures[order]).running() and not future.done():
                    future.set_running_or_notify_cancel()
                    return order, request, future
        return None

    def _work(self, wants_helper: bool) -> None:
        with ExitStack() as cleanup:
            helper = None
            with suppress(OSError):  # With no room for one more process, this thread does the work itself.
                helper = cleanup.enter_context(Child(_HELPER, stdin=subprocess.PIPE)) if wants_helper else None
            if helper:
                cleanup.enter_context(self._stop.calling(helper.kill))
            while task := self._next():
                order, request, future = task
                try:
                    self._stop.check()
                    made = self._ask(helper, (order, request, self._use_cache)) if helper else None
                    future.set_result(made or build(order, request, self._builder, Job(self._stop)))
                except BaseException as error:
                    future.set_exception(error)
            if helper:
                with suppress(OSError, subprocess.TimeoutExpired):  # Its last write to the cache may be under way.
                    helper.popen.communicate(timeout=2)

    def _ask(self, helper: Child, question: tuple[Order, Request, bool]) -> Built:
        pipes = helper.popen
        assert pipes.stdin and pipes.stdout and pipes.stderr
        try:
            pickle.dump(question, pipes.stdin)
            pipes.stdin.flush()
            answer: Built | UserError | OSError = pickle.load(pipes.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            if self._stop.cancelled:
                raise Cancelled from None
            helper.kill()
            said = to_text(pipes.stderr.read()).strip().rpartition("\n")[2]
            raise UserError(f"a compiling process ended: {said or f'status {pipes.wait()}'}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve() -> None:
    """A helper's whole life."""
    gc.freeze()
    builder: Builder | None = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        order, request, use_cache = pickle.load(sys.stdin.buffer)
        answer: Built | Exception
        try:
            builder = builder or Builder(1, use_cache, tuning=True)
            answer = build(order, request, builder, Job())
        except (UserError, OSError) as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    if builder:
        builder.close()
