"""A preprocessor and a cicc that have read one preamble, and compile any number of bodies behind it."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from warplens.encoding import to_bytes, to_text
from warplens.process import Cancel, Finished, scratch_folder
from warplens.project.dependencies import Dependencies, is_volatile
from warplens.project.stamps import stamp
from warplens.source.preamble import Preamble
from warplens.structs import replace
from warplens.toolchain import shim
from warplens.toolchain.compile import (
    compile_preprocessed,
    includes_itself,
    preprocessor_command,
    trace_into,
    write_source,
)
from warplens.toolchain.faults import refuse_if_runaway
from warplens.toolchain.messages import read_messages
from warplens.toolchain.preamble.cicc import PrimedCicc
from warplens.toolchain.preamble.fork_server import ForkServer, InDoubt
from warplens.toolchain.preamble.module_id import renamed
from warplens.toolchain.preamble.split import BODY, body_of, cut, wrapper
from warplens.toolchain.preprocessed import Preprocessed, read_preprocessed, split_search_list
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit

_LOOK_SECONDS = 0.005
_COMMENT_OR_STRING = rb'(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"'


class ExpandedBody(Struct, frozen=True):
    text: bytes
    outcome: Compiled
    """Of the whole file, as far as the preprocessor goes."""


class PrimedCompiler:
    """Safe to share between threads. Its methods raise InDoubt, OSError, Refused and Cancelled.

    It is started for one file, and also serves a guest: a file whose preamble has the same digest.
    """

    def __init__(self, unit: Unit, steps: Plan, preamble: Preamble) -> None:
        self.unit, self.steps, self.preamble = replace(unit, overlays=()), steps, preamble
        self.dependencies = Dependencies()
        self.text = b""
        """The preamble as preprocessed."""
        self.is_ready = False
        self._read: Preprocessed | None = None
        self._cpp: ForkServer | None = None
        self._cicc: PrimedCicc | None = None
        self._takes_guests = True
        self._is_over = threading.Event()
        """The preamble has been read, or never will be."""
        self._mentions: dict[str, bool] = {}
        self._lock, self._held, self._cicc_held = threading.Lock(), ExitStack(), ExitStack()

    @property
    def resident_bytes(self) -> int:
        return sum(each.resident_bytes for each in self._servers) + len(self.text)

    @property
    def _servers(self) -> list[ForkServer]:
        cicc = self._cicc
        return [each for each in (self._cpp, cicc and cicc.server) if each]

    def close(self) -> None:
        """Not while it is in use."""
        self._is_over.set()
        self._cicc_held.close()
        self._held.close()

    def drop_cicc(self) -> bool:
        """From now on, each body gets a new one. Not while it is in use. False if there was none."""
        had, self._cicc = self._cicc, None
        self._cicc_held.close()
        return had is not None

    def fits(self, unit: Unit, preamble: Preamble) -> bool:
        """Whether it still stands for this preamble, whose flags and digest are known to be its own."""
        if self._read is None:
            return True
        is_welcome = self._takes_guests or not self._is_guest(unit, preamble)
        return is_welcome and not any(each.has_died for each in self._servers) and self.dependencies.are_current()

    def _is_guest(self, unit: Unit, preamble: Preamble) -> bool:
        return unit.path != self.unit.path or unit.text[: preamble.end] != self.unit.text[: self.preamble.end]

    @contextmanager
    def _turn(self, cancel: Cancel) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.05):
            cancel.check()
        try:
            yield
        finally:
            self._lock.release()

    def start_preprocessor(self, cancel: Cancel) -> tuple[ForkServer, Preprocessed]:
        if self._cpp is None or self._read is None:
            with self._turn(cancel):
                if not self._cpp:
                    self._cpp = self._new_preprocessor()
                    self._cicc = PrimedCicc(self.unit, self.steps, self._as_it_comes(), self._cicc_held)
                self._read = self._read or self._read_preamble(self._cpp, cancel)
                self._is_over.set()
        return self._cpp, self._read

    def _new_preprocessor(self) -> ForkServer:
        unit, steps = self.unit, self.steps
        self._scratch = self._held.enter_context(scratch_folder())
        with write_source(unit, wrapper(unit, self.preamble), self._scratch).open("rb") as source:
            server = ForkServer(
                lambda alias: (preprocessor_command(unit, steps, alias), shim.environment(steps, alias)),
                BODY,
                self._scratch,
                unit.folder,
                source,
            )
        self._held.callback(server.close)
        return server

    def _as_it_comes(self) -> Iterator[bytes]:
        """The preamble as the preprocessor writes it, so that cicc reads it at the same time."""
        sent, pause = bytearray(), _LOOK_SECONDS
        with (self._scratch / "stdout").open("rb") as output:
            while not self._is_over.wait(pause):
                sent += (piece := output.read())
                pause = _LOOK_SECONDS if piece else min(2 * pause, 1)
                yield piece
        if not self._read or not self.text.startswith(sent):
            raise InDoubt("cicc has read what is not the preamble")
        yield self.text[len(sent) :]

    def _read_preamble(self, cpp: ForkServer, cancel: Cancel) -> Preprocessed:
        unit, written = self.unit, self.unit.text[: self.preamble.end]
        try:
            cpp.wait(unit, cancel)
        except InDoubt:
            refuse_if_runaway(Finished(1, b"", (self._scratch / "stderr").read_bytes()), self._scratch)
            raise
        finally:
            if not cancel.cancelled:
                search, self._log = split_search_list(to_text(cpp.printed.stderr))
                trace_into(self.dependencies, self._scratch, unit, self.steps, search or ())
        with scratch_folder() as scratch:
            (scratch / BODY).touch()
            done = cpp.run(scratch, unit, cancel)
        text = cut(cpp.printed.stdout + done.stdout)[0]
        read = read_preprocessed(text, str(unit.path), str(unit.folder))
        is_dated = is_volatile(to_bytes(" ".join([written, *(flag.value or "" for flag in unit.flags)])))
        if done.status or is_dated or not self.dependencies.is_repeatable or not self.dependencies.files:
            raise InDoubt("the preamble doesn't preprocess alone, or its headers are changing")
        if not self.dependencies.are_current():
            raise InDoubt("a header has appeared since it was looked for")
        said = (
            each for message in read_messages(self._log, str(unit.folder), False) for each in (message, *message.notes)
        )
        self._takes_guests = not read.expanded and all(each.path != str(unit.path) for each in said)
        self.text = text
        return read

    def start_cicc(self, cancel: Cancel) -> PrimedCicc | None:
        self.start_preprocessor(cancel)
        with self._turn(cancel):
            if self._cicc:
                self._cicc.server.wait(self.unit, cancel)
                self.is_ready = True
            return self._cicc

    def mentions(self, names: Sequence[str], cancel: Cancel) -> bool:
        """Whether a macro of one of these names might change the preamble, and so can't be defined after it."""
        includes = self.start_preprocessor(cancel)[1].includes
        if new := [name for name in names if name not in self._mentions]:
            macros = (flag.value or "" for flag in self.unit.flags if flag.name in ("-D", "-U"))
            texts = [self.text, *(Path(path).read_bytes() for path in includes)]
            texts += map(to_bytes, (self.unit.text[: self.preamble.end], *macros))
            for name in new:
                # It opens with the plain name, which makes the search quick.
                word = re.compile(rb"%b\b(?<!\w%b)" % (name.encode(), name.encode()))
                found = (word.search(re.sub(_COMMENT_OR_STRING, b" ", text)) for text in texts if word.search(text))
                self._mentions[name] = any(found)
        return any(self._mentions[name] for name in names)

    def expand(self, unit: Unit, preamble: Preamble, cancel: Cancel, macros: Sequence[str] = ()) -> ExpandedBody | None:
        """None for a body that plain nvcc must answer for. `macros` are `NAME=VALUE`, defined after the preamble."""
        cpp, ours = self.start_preprocessor(cancel)
        defines = "".join(f"#define {macro.replace('=', ' ', 1)}\n" for macro in macros)
        source, is_guest = to_bytes(defines) + body_of(unit, preamble), self._is_guest(unit, preamble)
        is_dated = any(map(is_volatile, (source, *(to_bytes(text) for _, text in unit.overlays))))
        if is_dated or (is_guest and not self._takes_guests) or not self._can_overlay(unit):
            return None
        with scratch_folder() as scratch:
            (scratch / BODY).write_bytes(source)
            shim.write_overlays(unit, scratch)
            later = Dependencies()
            try:
                done = cpp.run(scratch, unit, cancel)
                refuse_if_runaway(done, scratch)
            except Refused as problem:
                trace_into(later, scratch, unit, self.steps, ())
                problem.dependencies = self.dependencies.joined(later)
                raise
            trace_into(later, scratch, unit, self.steps, ())
        # A note may point into the preamble, whose lines aren't a guest's, or to one of the macros.
        if done.status or not later.is_repeatable or (b"note:" in done.stderr and is_guest) or (macros and done.stderr):
            return None
        text = cut(done.stdout)[1]
        read = read_preprocessed(text, str(unit.path), str(unit.folder))
        lines = dict(zip(self.preamble.includes, preamble.includes, strict=True)) if is_guest else {}
        includes = {path: lines.get(line, line) for path, line in ours.includes.items()}
        is_twice = any(path in ours.headers or path in read.headers for path in read.includes if path in includes)
        includes |= {path: line for path, line in read.includes.items() if path not in includes}
        if is_twice or includes_itself(unit, includes):
            return None
        log, expanded, headers = (
            self._log + to_text(done.stderr),
            ours.expanded | read.expanded,
            ours.headers | read.headers,
        )
        return ExpandedBody(
            text, Compiled(str(unit.folder), None, log, includes, expanded, self.dependencies.joined(later), headers)
        )

    def _can_overlay(self, unit: Unit) -> bool:
        """Only a file that is there, and that the preamble didn't read."""
        inodes = {taken[3] for taken, _ in self.dependencies.files.values()} if unit.overlays else ()
        found = (os.path.isfile(path) and stamp(path) for path, _ in unit.overlays)
        return not unit.links and all(taken and taken[3] not in inodes for taken in found)

    def compile(self, unit: Unit, body: ExpandedBody, cancel: Cancel, low_priority: bool) -> Compiled | None:
        """None if plain nvcc must answer."""
        # Debug information spells names in bytes.
        if unit.path != self.unit.path and "-g" in self.steps.commands[1]:
            return None
        if cicc := self.start_cicc(cancel):
            ptx, log = cicc.compile(body.text, unit, cancel, low_priority)
            if cicc.is_named_in(log):
                return None
            if unit.path != self.unit.path:
                if ptx and re.search(rf'(?m)^\s*\.file\s.*/{re.escape(self.unit.path.name)}"', ptx):
                    return None
                ptx, log = ptx and renamed(ptx, self.unit.path, unit.path), renamed(log, self.unit.path, unit.path)
        else:
            with scratch_folder() as scratch:
                ptx, log = compile_preprocessed(self.text + body.text, unit, self.steps, scratch, cancel, low_priority)
        compiled = replace(body.outcome, ptx=ptx, log=body.outcome.log + log)
        # At the end of a body, cicc knows that it is in an included file.
        return compiled if ptx is not None or all(each.path for each in compiled.messages) else None
