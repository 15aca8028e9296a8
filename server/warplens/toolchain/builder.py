"""The toolchain as the rest of warplens sees it: each step is answered from memory, from disk, or by running it."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct, field

from warplens.code.ptx import Module, for_assembler
from warplens.code.sass import read_sass
from warplens.process import Cancel
from warplens.project.cache import DiskCache, cache_folder, key_of
from warplens.project.dependencies import Dependencies, Stamps
from warplens.project.stamps import stamp
from warplens.toolchain import assemble, shim
from warplens.toolchain.compile import compile_plainly, compile_plan
from warplens.toolchain.locate import MissingTool, NoToolchain, find_tool
from warplens.toolchain.memo import Memo, Turns
from warplens.toolchain.packing import T, pack, unpack
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Assembled, Compiled, Unit

if TYPE_CHECKING:
    from warplens.toolchain.preamble.pool import PrimedPool
    from warplens.toolchain.sliced import Slicer

_MEMO_BYTES = 24 << 20
_PARSED_GROWTH = 8
"""About how much larger code is in memory, once read, than its text."""


class NotCached(Exception):
    """The answer would need a program to run, which the caller ruled out."""


class Job(Struct, frozen=True):
    """How urgently an answer is wanted."""

    cancel: Cancel = field(default_factory=Cancel)
    low_priority: bool = False
    cached_only: bool = False
    editing: Path | None = None
    """The open file that it is for, whose next edit a primed compiler should wait for."""


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Builder:
    """Safe to share between threads. Its methods raise Refused, MissingTool, NotCached and Cancelled."""

    def __init__(
        self,
        jobs: int | None = None,
        disk: bool = True,
        primed: bool = False,
        tuning: bool = False,
        one_pass: bool = False,
    ) -> None:
        """`primed` reuses preambles. `tuning` does so whatever the values of TUNE parameters.

        `one_pass` is for a command that judges each file once: a header that they share is looked at once.
        """
        self.jobs = jobs or cores()
        self._slots = threading.Semaphore(self.jobs)
        self._memo, self._turns = Memo(_MEMO_BYTES), Turns()
        self._stamps: Stamps = cache(stamp) if one_pass else stamp
        self._is_one_pass = one_pass
        self._vouched: Dependencies | None = None
        self._disk = DiskCache(cache_folder()) if disk else None
        self._is_primed, self._is_tuning = primed or tuning, tuning
        self._made_pool: PrimedPool | None = None
        self._made_slicer: Slicer | None = None
        self._lock = threading.Lock()

    @property
    def _pool(self) -> "PrimedPool":
        """Made on first need, so that a cached check doesn't import it."""
        from warplens.toolchain.preamble.pool import PrimedPool

        with self._lock:
            if not self._made_pool:
                self._made_pool = PrimedPool(self._disk, self._is_tuning)
                weakref.finalize(self, self._made_pool.close)
            return self._made_pool

    @property
    def slicer(self) -> "Slicer":
        from warplens.toolchain.sliced import Slicer

        with self._lock:
            self._made_slicer = self._made_slicer or Slicer()
            return self._made_slicer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        if self._made_pool:
            self._made_pool.close()
        if self._made_slicer:
            self._made_slicer.release()

    def trim(self) -> None:
        """What the slicer holds counts against the limits on primed compilers."""
        self._pool.reserve(*self.slicer.usage())

    def compile(self, unit: Unit, job: Job) -> Compiled:
        steps = compile_plan(unit)

        def make() -> Compiled:
            shim.load(steps, self._disk)
            quick = self._pool.compile(unit, steps, job) if self._is_primed and unit.primed else None
            return quick or compile_plainly(unit, steps, job.cancel, job.low_priority)

        # A header could paste a parameter's name together from parts, so no check takes what the tuner made.
        space, flags = (
            "tuning" * (self._is_tuning and unit.primed),
            repr([(str(each), each.route) for each in unit.flags]),
        )
        texts = [unit.cache_text, *(str(part) for overlay in unit.overlays for part in overlay), repr(unit.links)]
        key = key_of("ptx", space, steps.identity, str(unit.path), str(unit.folder), flags, *texts)
        return self._cached(key, job, make, Compiled)

    def expect(self, texts: Mapping[Path, str]) -> None:
        """These files are about to be compiled, so what they have in common is read only once."""
        if self._is_primed and len(texts) > 1:
            self._pool.expect(texts)

    def prime(self, unit: Unit, compiled: Compiled, editing: Path) -> None:
        """Get ready, in the background, for the next edit of the open file that this unit was compiled for."""
        if not unit.primed:
            self.release(editing)
        elif self._is_primed:
            with suppress(Refused, NoToolchain, MissingTool):
                shim.load(steps := compile_plan(unit), self._disk)
                self._pool.prime(unit, steps, compiled, editing)

    def release(self, editing: Path) -> None:
        """No edit of this file is to come."""
        if self._made_pool:
            self._made_pool.release(editing)
        if self._made_slicer:
            self._made_slicer.release(editing)
            self.trim()

    def assemble(self, unit: Unit, compiled: Compiled, job: Job) -> Assembled:
        steps, ptx = assemble.ptxas_plan(unit), for_assembler(compiled.ptx or "")
        key = key_of("cubin", steps.identity, ptx)
        return self._cached(
            key, job, lambda: assemble.assemble(ptx, unit, steps, job.cancel, job.low_priority), Assembled
        )

    def disassemble(self, unit: Unit, compiled: Compiled, cubin: bytes, job: Job) -> Module:
        steps = assemble.ptxas_plan(unit)
        tool = find_tool("nvdisasm", steps.folder)
        key = key_of("sass+ptx", tool, repr(stamp(tool)), cubin)
        listing = self._cached(
            key, job, lambda: assemble.disassemble(cubin, tool, unit, steps, job.cancel, job.low_priority), str
        )
        return read_sass(listing, compiled.module)

    def dump(self, unit: Unit, compiled: Compiled, kind: str, job: Job) -> str:
        steps, ptx = assemble.fatbin_plan(unit), compiled.ptx or ""
        tool = find_tool("cuobjdump", steps.folder)
        key = key_of("dump", kind, steps.identity, tool, repr(stamp(tool)), ptx)
        return self._cached(
            key, job, lambda: assemble.dump(ptx, kind, tool, unit, steps, job.cancel, job.low_priority), str
        )

    def _cached(self, key: str, job: Job, make: Callable[[], T], kind: type[T]) -> T:
        if (known := self._known(key, kind)) is not None:
            return known
        if job.cached_only:
            raise NotCached
        with self._turns.working_on(key, job.cancel):
            if (known := self._known(key, kind)) is not None:
                return known
            with self._slot(job.cancel):
                value = make()
            if _is_repeatable(value):
                packed = pack(value)
                self._memo.put(key, value, len(packed) * _PARSED_GROWTH)
                if self._disk:
                    # Not a daemon, so a command's last write ends before the command does.
                    threading.Thread(target=self._disk.put, args=(key, packed), daemon=False).start()
            return value

    def _known(self, key: str, kind: type[T]) -> T | None:
        if isinstance(value := self._memo.get(key), kind) and _is_current(value):
            return value
        if self._disk and (packed := self._disk.get(key)) is not None:
            with suppress(msgspec.ValidationError):
                if self._may_load(stored := unpack(packed, kind)):
                    self._memo.put(key, stored, len(packed) * _PARSED_GROWTH)
                    return stored
        return None

    def _may_load(self, stored: Compiled | Assembled | str) -> bool:
        if not isinstance(stored, Compiled) or stored.dependencies is self._vouched:
            return True
        if (is_current := stored.dependencies.are_current(self._stamps)) and self._is_one_pass:
            self._vouched = stored.dependencies
        return is_current

    @contextmanager
    def _slot(self, cancel: Cancel) -> Iterator[None]:
        while not self._slots.acquire(timeout=0.05):
            cancel.check()
        try:
            yield
        finally:
            self._slots.release()


def _is_repeatable(value: Compiled | Assembled | str) -> bool:
    if isinstance(value, Assembled):
        # A rejection may be the machine's fault, such as a full disk; one on a line of the PTX is not.
        return value.cubin is not None or ", line " in value.log or "Entry function" in value.log
    return isinstance(value, str) or value.dependencies.is_repeatable


def _is_current(value: Compiled | Assembled | str) -> bool:
    return not isinstance(value, Compiled) or value.dependencies.are_current()
