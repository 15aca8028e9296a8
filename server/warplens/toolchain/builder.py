"""The toolchain as the rest of warplens sees it: each step is answered from memory, from disk, or by running it."""

import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

import msgspec

from warplens.code.ptx import Module, for_assembler
from warplens.code.sass import read_sass
from warplens.process import Cancel
from warplens.project.cache import DiskCache, cache_folder, key_of
from warplens.project.stamps import stamp
from warplens.toolchain import assemble, shim
from warplens.toolchain.compile import compile_plainly, compile_plan
from warplens.toolchain.locate import NoToolchain, find_tool
from warplens.toolchain.memo import Memo
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Assembled, Compiled, Unit

if TYPE_CHECKING:
    from warplens.toolchain.primer import Primer

T = TypeVar("T", Compiled, Assembled, str)
_MEMO_BYTES = 24 << 20
_PARSED_GROWTH = 8
"""About how much larger code is in memory, once read, than its text."""


class NotCached(Exception):
    """The answer would need a program to run, which the caller ruled out."""


@dataclass(frozen=True, slots=True)
class Job:
    """How urgently an answer is wanted."""

    cancel: Cancel = field(default_factory=Cancel)
    low_priority: bool = False
    cached_only: bool = False


class Shortcut(Protocol):
    """A quicker way to the outcome of a plain compile."""

    cache_space: str
    """Keeps its answers apart in the cache, unless it is empty."""

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Compiled | None:
        """None whenever plain nvcc must answer."""

    def close(self) -> None: ...


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Builder:
    """Safe to share between threads. Its methods raise Refused, MissingTool, NotCached and Cancelled."""

    def __init__(
        self, jobs: int | None = None, disk: bool = True, primed: bool = False, shortcut: Shortcut | None = None
    ) -> None:
        """`primed` keeps compilers waiting for the next edit, which only a server has any use for."""
        self.jobs = jobs or cores()
        self._slots = threading.Semaphore(self.jobs)
        self._memo = Memo(_MEMO_BYTES)
        self._disk = DiskCache(cache_folder()) if disk else None
        self._primer: Primer | None = None
        if primed:
            from warplens.toolchain import primer

            self._primer = primer.Primer(self._disk)
        self._shortcut = shortcut or self._primer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        if self._shortcut:
            self._shortcut.close()

    def compile(self, unit: Unit, job: Job) -> Compiled:
        steps = compile_plan(unit)
        shortcut = self._shortcut if unit.primed and not unit.overlays and not unit.links else None

        def make() -> Compiled:
            shim.load(steps, self._disk)
            quick = shortcut.compile(unit, steps, job.cancel, job.low_priority) if shortcut else None
            return quick or compile_plainly(unit, steps, job.cancel, job.low_priority)

        space, flags = shortcut.cache_space if shortcut else "", repr([(str(each), each.route) for each in unit.flags])
        texts = [unit.cache_text, *(str(part) for overlay in unit.overlays for part in overlay), repr(unit.links)]
        key = key_of("ptx", space, steps.identity, str(unit.path), str(unit.folder), flags, *texts)
        return self._cached(key, job, make, Compiled)

    def prime(self, unit: Unit) -> None:
        """Get ready, in the background, for the next edit of this unit."""
        if not unit.primed:
            self.release(unit.path)
        elif self._primer:
            with suppress(Refused, NoToolchain):
                self._primer.prime(unit, compile_plan(unit))

    def release(self, path: os.PathLike[str]) -> None:
        """No edit of this file is to come."""
        if self._primer:
            self._primer.release(path)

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
        with self._memo.working_on(key, job.cancel):
            if (known := self._known(key, kind)) is not None:
                return known
            with self._slot(job.cancel):
                value = make()
            if _is_repeatable(value):
                # msgspec's own encoders refuse the lone surrogates that stand for bytes which aren't UTF-8.
                packed = json.dumps(msgspec.to_builtins(value)).encode()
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
                if _is_current(stored := msgspec.convert(json.loads(packed), kind, str_keys=True)):
                    self._memo.put(key, stored, len(packed) * _PARSED_GROWTH)
                    return stored
        return None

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
