"""Compile a few kernels of an edited file with only the declarations that they reach.

The code can differ from that of the whole compile, so it is never cached, and no pass rests on it.
"""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from warplens.code.ptx import unescape
from warplens.encoding import to_bytes
from warplens.process import Cancel, scratch_folder
from warplens.project.dependencies import Dependencies
from warplens.source.slicing.entities import Entity
from warplens.source.slicing.slice import written
from warplens.source.slicing.surroundings import EditedFile, IndexedUnit, Slice
from warplens.structs import replace
from warplens.toolchain.compile import (
    compile_plan,
    compile_preprocessed,
    is_gcc,
    preprocess,
    preprocessor_command,
    run_step,
)
from warplens.toolchain.preamble import pool
from warplens.toolchain.preamble.cicc import PrimedCicc
from warplens.toolchain.preamble.fork_server import InDoubt
from warplens.toolchain.preprocessed import line_directive, read_preprocessed
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Compiled, Unit

MAX_BYTES = 300 << 20
"""Of what the pool of primed compilers may hold."""
MAX_PREPARED = 3
MAX_WAITING = 2
_Key = tuple[Path, Hashable]


class Wanted(Struct, frozen=True):
    """Kernels of one file, which is a Unit's own or one that it includes."""

    path: Path
    text: str
    """With tags only for the instances that are wanted."""
    requests: str = ""
    """Further tags, in which no macro is expanded."""


class _Waiting(Struct, eq=False):
    """A cicc that has read the head of a slice, and so serves each slice that needs no more of the headers."""

    cicc: PrimedCicc
    head: set[Entity]
    cut: int
    held: ExitStack
    is_outgrown: bool = False


class _Prepared(Struct, eq=False):
    surroundings: IndexedUnit | None
    """None if the unit can't be sliced."""
    opening: list[str]
    dependencies: Dependencies
    spelling: str
    """The file's path, as the unit's compile writes it."""
    waiting: _Waiting | None = None
    used: float = field(default_factory=time.monotonic)

    @property
    def size(self) -> int:
        waiting = self.waiting
        return (self.surroundings.size if self.surroundings else 0) + (
            waiting.cicc.server.resident_bytes if waiting else 0
        )

    def dismiss(self) -> None:
        waiting, self.waiting = self.waiting, None
        if waiting:
            waiting.held.close()


class Slicer:
    """Safe to share between threads. Its methods raise Refused, MissingTool and Cancelled."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._prepared: OrderedDict[_Key, _Prepared] = OrderedDict()
        self._timer: threading.Timer | None = None

    def usage(self) -> tuple[int, int]:
        """Compilers that wait, and bytes."""
        with self._lock:
            return sum(bool(each.waiting) for each in self._prepared.values()), sum(
                each.size for each in self._prepared.values()
            )

    def is_prepared(self, unit: Unit, path: Path) -> bool:
        return _key(unit, path) in self._prepared

    def prepare(self, unit: Unit, text: str, wanted: Wanted, cancel: Cancel) -> None:
        """Get ready for edits of a file's `text`, and of the kernels that are wanted from it, unless it is."""
        key, steps = _key(unit, wanted.path), compile_plan(unit)
        prepared = self._fitting(key, file := EditedFile(text)) or _read(unit, steps, wanted.path, file, cancel)
        waiting, fresh = prepared.waiting, None
        if not waiting or waiting.is_outgrown or waiting.cicc.server.has_died:
            fresh = _start_cicc(_lenient(unit), prepared, wanted, cancel)
        with self._lock:
            if (old := self._prepared.pop(key, None)) and (fresh or old is not prepared):
                old.dismiss()
            self._prepared[key], prepared.waiting = prepared, fresh or prepared.waiting
            self._trim()

    def release(self, path: Path | None = None) -> None:
        """One file, or all."""
        with self._lock:
            for key in [each for each in self._prepared if path in (None, each[0])]:
                self._prepared.pop(key).dismiss()
            self._trim()

    def _trim(self) -> None:
        with self._lock:
            for each in list(self._prepared.values()):
                if self.usage()[0] > MAX_WAITING or each.used + pool.IDLE_SECONDS <= time.monotonic():
                    each.dismiss()
            for key, each in list(self._prepared.items()):
                if self.usage()[1] > MAX_BYTES:
                    each.dismiss()
                if self.usage()[1] > MAX_BYTES or len(self._prepared) > MAX_PREPARED:
                    self._prepared.pop(key).dismiss()
            if self._timer:
                self._timer.cancel()
            if used := [each.used for each in self._prepared.values() if each.waiting]:
                self._timer = threading.Timer(min(used) + pool.IDLE_SECONDS - time.monotonic(), self._trim)
                self._timer.daemon = True
                self._timer.start()

    def _fitting(self, key: _Key, file: EditedFile) -> _Prepared | None:
        with self._lock:
            if not (prepared := self._prepared.get(key)):
                return None
            self._prepared.move_to_end(key)
            prepared.used = time.monotonic()
        return prepared if prepared.opening == file.opening and prepared.dependencies.are_current() else None

    def compile(self, unit: Unit, wanted: Wanted, cancel: Cancel) -> Compiled | None:
        """None if it wasn't prepared for, or doesn't compile, which may well be the slice's fault."""
        prepared = self._fitting(_key(unit, wanted.path), EditedFile(wanted.text))
        if not prepared or not (sliced := _slice(unit := _lenient(unit), prepared, wanted, cancel)):
            return None
        (found, output), waiting, answer = sliced, prepared.waiting, None
        if waiting and found.cut >= waiting.cut and (head := found.head(waiting.cut)) <= waiting.head:
            with suppress(InDoubt, OSError):
                answer = waiting.cicc.compile(written(found.kept - head), unit, cancel, low_priority=False)
        if not answer:
            if waiting:
                waiting.is_outgrown = True
            with scratch_folder() as scratch:
                answer = compile_preprocessed(written(found.kept), unit, compile_plan(unit), scratch, cancel, False)
        own = read_preprocessed(output, prepared.spelling, str(unit.folder)).expanded
        expanded, headers = (own, {}) if wanted.path == unit.path else ({}, {prepared.spelling: own})
        return None if answer[0] is None else Compiled(str(unit.folder), answer[0], "", {}, expanded, headers=headers)


def _read(unit: Unit, steps: Plan, path: Path, file: EditedFile, cancel: Cancel) -> _Prepared:
    is_main, real, spellings = path == unit.path, os.path.realpath(path), [str(path)]
    overlays = dict(unit.overlays) | ({} if is_main else {path: file.text})
    unit = replace(unit, text=file.text if is_main else unit.text, overlays=tuple(overlays.items()))
    # The second leaves out the two line markers around each macro of a system header.
    further = ["-dD", *["-ftrack-macro-expansion=0"] * is_gcc(steps)]
    with scratch_folder() as scratch:
        done, _, dependencies = preprocess(unit, steps, scratch, False, cancel, True, further)

    @cache
    def is_own(quoted: bytes) -> bool:
        spelled = os.path.join(unit.folder, unescape(os.fsdecode(quoted)))
        is_it = os.path.basename(spelled) in (path.name, os.path.basename(real)) and os.path.realpath(spelled) == real
        spellings.extend([spelled] * is_it)
        return is_it

    surroundings = None
    with suppress(ValueError, TimeoutError):
        if not done.status and len(done.stdout) < MAX_BYTES // 10:
            surroundings = IndexedUnit(done.stdout, file, None if is_main else is_own, cancel.check)
    return _Prepared(surroundings, file.opening, dependencies, spellings[-1])


def _slice(unit: Unit, prepared: _Prepared, wanted: Wanted, cancel: Cancel) -> tuple[Slice, bytes] | None:
    """With the file as it is preprocessed."""
    if not (surroundings := prepared.surroundings):
        return None
    steps = compile_plan(unit)
    with scratch_folder() as scratch:
        source = scratch / "source.cu"
        source.write_bytes(
            surroundings.alone(EditedFile(wanted.text), lambda line: line_directive(line, prepared.spelling))
        )
        done = run_step(
            _on_its_own(preprocessor_command(unit, steps, scratch), source), unit, steps, scratch, cancel, False
        )
    with suppress(ValueError, TimeoutError):
        return None if done.status else (surroundings.slice(done.stdout, to_bytes(wanted.requests)), done.stdout)
    return None


def _start_cicc(unit: Unit, prepared: _Prepared, wanted: Wanted, cancel: Cancel) -> _Waiting | None:
    if sliced := _slice(unit, prepared, wanted, cancel):
        head = sliced[0].head(cut := sliced[0].cut)
        with suppress(InDoubt, OSError), ExitStack() as held:
            cicc = PrimedCicc(unit, compile_plan(unit), [written(head)], held)
            cicc.server.wait(unit, cancel)
            return _Waiting(cicc, head, cut, held.pop_all())
    return None


def _lenient(unit: Unit) -> Unit:
    """What is left out makes warnings."""
    return replace(unit, flags=tuple(each for each in unit.flags if each.name != "-Werror"))


def _key(unit: Unit, path: Path) -> _Key:
    steps, others = compile_plan(unit), tuple(each for each in unit.overlays if each[0] != path)
    command = tuple(preprocessor_command(unit, steps, Path()))
    return path, (unit.path, path != unit.path and unit.cache_text, others, steps.identity, command)


def _on_its_own(command: list[str], source: Path) -> list[str]:
    """With nothing included by force, since the source brings all macros."""
    words = (word for before, word in zip(["", *command], command, strict=False) if "-include" not in (before, word))
    return [*(str(source) if word == "-" else word for word in words if word != "-Wp,-v"), "-w"]
