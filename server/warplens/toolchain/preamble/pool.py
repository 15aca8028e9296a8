"""Choose the preamble for each compile, and keep a bounded number of primed compilers."""

import math
import os
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct, field

from warplens.process import Cancel, Cancelled
from warplens.project.cache import DiskCache
from warplens.project.dependencies import Dependencies
from warplens.source.preamble import Preamble, find_preambles
from warplens.structs import replace
from warplens.toolchain.builder import Job
from warplens.toolchain.compile import preprocessor_command
from warplens.toolchain.faults import having_read
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.preamble.fork_server import InDoubt
from warplens.toolchain.preamble.primed import PrimedCompiler
from warplens.toolchain.preamble.selftest import has_failed, self_test
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit

MAX_PRIMED = 8
MAX_PRIMED_BYTES = 800 << 20
IDLE_SECONDS = 600.0
_MOST_REMEMBERED = 4096
_AT_ONCE = 2
_RETRY_SECONDS = 60
T = TypeVar("T")

_Editor = tuple[Path, Path, Hashable]
"""An open file, the file that is compiled for it, and the command."""


class _Lease(Struct, eq=False):
    compiler: PrimedCompiler
    users: int = 0
    is_started: bool = False
    used: float = field(default_factory=time.monotonic)
    editors: set[_Editor] = field(default_factory=set)


_Choice = tuple[Hashable, _Lease, Preamble]


class PrimedPool:
    """Safe to share between threads.

    A file that is being edited or tuned gets its longest preamble at once. Any other gets the longest that it has in
    common with an earlier or expected file, so a lone file pays nothing.
    """

    def __init__(self, disk: DiskCache | None, is_tuning: bool = False) -> None:
        """`is_tuning` defines the macros of TUNE lines after the preamble, so that one serves all their values."""
        self._disk, self._is_tuning = disk, is_tuning
        self._changed = threading.Condition()
        self._leases: OrderedDict[Hashable, _Lease] = OrderedDict()
        self._seen: dict[Hashable, None] = {}
        self._expected: set[tuple[Path, bytes | None]] = set()
        self._failed: dict[Hashable, tuple[float, Dependencies]] = {}
        self._include_lines: dict[_Editor, int] = {}
        self._reserved = 0, 0
        self._turns = threading.Semaphore(_AT_ONCE)
        self._closed, self._is_watched = Cancel(), False

    def expect(self, texts: Mapping[Path, str]) -> None:
        """These files are about to be compiled, likely with the same flags."""
        heads = Counter((path.parent, each.digest) for path, text in texts.items() for each in find_preambles(text))
        self._expected = {head for head, count in heads.items() if count > 1 and head[1] is not None}

    def compile(self, unit: Unit, steps: Plan, job: Job) -> Compiled | None:
        """None whenever plain nvcc must answer. Raises Refused and Cancelled."""
        late = [flag for flag in unit.flags if self._is_tuning and flag.origin == "TUNE"]
        unit, macros = (
            replace(unit, flags=tuple(flag for flag in unit.flags if flag not in late)),
            [flag.value or "" for flag in late],
        )
        with self._using(chosen := self._choose(unit, steps, job)) as found:
            if chosen and found:
                compiler, preamble = found
                if chosen[1].is_started:  # While another thread reads the preamble.
                    self_test(unit, steps, self._disk, job.cancel)
                chosen[1].is_started = True
                if macros and compiler.mentions([macro.partition("=")[0] for macro in macros], job.cancel):
                    raise Unsuited
                if not (body := compiler.expand(unit, preamble, job.cancel, macros)):
                    return None
                with having_read(body.outcome.dependencies):
                    compiled = compiler.compile(unit, body, job.cancel, job.low_priority)
                if compiled and not self_test(unit, steps, self._disk, job.cancel):
                    # An error may be about one of the macros, which plain nvcc knows from the command line.
                    return compiled if compiled.ptx is not None or not macros else None
        return None

    def prime(self, unit: Unit, steps: Plan, compiled: Compiled, editing: Path) -> None:
        """Get ready, in the background, for the next edit."""
        if editing != unit.path:
            real, names = (
                os.path.realpath(editing),
                (f"/{editing.name}", f"/{os.path.basename(os.path.realpath(editing))}"),
            )
            namesakes = (path for path in compiled.includes if path.endswith(names))
            lines = [compiled.includes[path] for path in namesakes if os.path.realpath(path) == real]
            with self._changed:
                self._include_lines[editing, unit.path, _command(unit, steps)] = min(lines, default=0)
        if chosen := self._choose(unit, steps, job := Job(self._closed, editing=editing)):
            threading.Thread(target=self._prime, args=(chosen, unit, steps, job), daemon=True).start()

    def _prime(self, chosen: _Choice, unit: Unit, steps: Plan, job: Job) -> None:
        with suppress(Refused, MissingTool, Cancelled), self._using(chosen) as found, self._turns:
            if found and not self_test(unit, steps, self._disk, job.cancel):
                found[0].start_cicc(job.cancel)

    @contextmanager
    def _using(self, chosen: _Choice | None) -> Iterator[tuple[PrimedCompiler, Preamble] | None]:
        """If the compiler is in doubt within the block, it is ended, and the block with it."""
        if not chosen:
            yield None
            return
        key, lease, preamble = chosen
        try:
            yield lease.compiler, preamble
        except (InDoubt, OSError, Refused) as problem:
            with self._changed:
                if not lease.compiler.is_ready or isinstance(problem, Unsuited):
                    until = time.monotonic() + (math.inf if isinstance(problem, Unsuited) else _RETRY_SECONDS)
                    _remember(self._failed, key, (until, lease.compiler.dependencies))
                if not lease.compiler.is_ready or not isinstance(problem, Refused):
                    self._retire(key, lease)
            if isinstance(problem, Refused):
                problem.dependencies = problem.dependencies or lease.compiler.dependencies
                raise
        finally:
            with self._changed:
                lease.users, lease.used = lease.users - 1, time.monotonic()
                if self._leases.get(key) is not lease:
                    self._retire(key, lease)
                self._trim()

    def _choose(self, unit: Unit, steps: Plan, job: Job) -> _Choice | None:
        command, preambles = _command(unit, steps), find_preambles(unit.text)
        editor = (job.editing, unit.path, command) if job.editing else None
        if editor and job.editing != unit.path:  # A header that is being edited belongs to the body.
            line = self._include_lines.get(editor, 0)
            preambles = [each for each in preambles if max(each.includes, default=0) < line]
        keys = {(command, _identity(unit, each)): each for each in reversed(preambles)}
        with self._changed:
            expected = {key for key, each in keys.items() if (unit.folder, each.digest) in self._expected}
            wanted = [key for key in keys if editor or self._is_tuning or key in self._seen or key in expected]
            for each in keys:
                _remember(self._seen, each, None)
            usable = (key for key in wanted if not self._has_failed(key))
            if self._closed.cancelled or unit.links or has_failed(steps) or not (key := next(usable, None)):
                return None
            if (lease := self._leases.get(key)) and not lease.compiler.fits(unit, keys[key]):
                self._retire(key, lease)
            lease = self._leases.setdefault(key, _Lease(PrimedCompiler(unit, steps, keys[key])))
            lease.users += 1
            self._leases.move_to_end(key)
            if editor and editor not in lease.editors:
                self._dismiss({editor})
                lease.editors.add(editor)
            if not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._end_idle, daemon=True).start()
            return key, lease, keys[key]

    def _has_failed(self, key: Hashable) -> bool:
        failure = self._failed.get(key)
        return failure is not None and time.monotonic() < failure[0] and failure[1].are_current()

    def release(self, editing: Path) -> None:
        """No edit of this file is to come."""
        with self._changed:
            self._dismiss({each for lease in self._leases.values() for each in lease.editors if each[0] == editing})
            self._include_lines = {each: line for each, line in self._include_lines.items() if each[0] != editing}

    def reserve(self, compilers: int, size: int) -> None:
        """So much of the limits is taken by others."""
        with self._changed:
            self._reserved = compilers, size
            self._trim()

    def close(self) -> None:
        self._closed.cancel()
        with self._changed:
            for key, lease in list(self._leases.items()):
                self._retire(key, lease)
            self._changed.notify_all()

    def _dismiss(self, editors: set[_Editor]) -> None:
        for key, lease in list(self._leases.items()):
            if lease.editors & editors:
                lease.editors -= editors
                if not lease.editors:
                    self._retire(key, lease)

    def _retire(self, key: Hashable, lease: _Lease) -> None:
        """Its last user ends it."""
        if self._leases.get(key) is lease:
            del self._leases[key]
        if not lease.users:
            lease.compiler.close()

    def _trim(self) -> None:
        """One that is in use is a compile under way, and doesn't count yet."""
        sizes = {key: lease.compiler.resident_bytes for key, lease in self._leases.items() if not lease.users}
        most, room = MAX_PRIMED - self._reserved[0], MAX_PRIMED_BYTES - self._reserved[1]
        for key, size in sizes.items():
            if size > room and self._leases[key].compiler.drop_cicc():
                sizes[key] = self._leases[key].compiler.resident_bytes
        for key in list(sizes):
            if len(sizes) > most or sum(sizes.values()) > room:
                del sizes[key]
                self._retire(key, self._leases[key])

    def _end_idle(self) -> None:
        with self._changed:
            while self._leases:
                oldest = min(lease.used for lease in self._leases.values())
                self._changed.wait(max(oldest + IDLE_SECONDS - time.monotonic(), IDLE_SECONDS / 10))
                for key, lease in list(self._leases.items()):
                    if not lease.users and lease.used + IDLE_SECONDS <= time.monotonic():
                        self._retire(key, lease)
            self._is_watched = False


class Unsuited(InDoubt):
    """This preamble won't do until its files change, though a shorter one may."""


def _command(unit: Unit, steps: Plan) -> Hashable:
    return unit.folder, steps.identity, *preprocessor_command(unit, steps, Path())


def _identity(unit: Unit, preamble: Preamble) -> Hashable:
    return (unit.path, unit.text[: preamble.end]) if preamble.digest is None else preamble.digest


def _remember(known: dict[Hashable, T], key: Hashable, value: T) -> None:
    known[key] = value
    if len(known) > _MOST_REMEMBERED:
        del known[next(iter(known))]
