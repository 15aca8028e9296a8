"""Run another program as part of a test, and show where it stands when asked."""

from __future__ import annotations

import os
import re
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from . import family
from .capture import CHUNK
from .channel import STACKS_SIGNAL, Channel
from .mailbox import Message
from .mpi_world import TORCH, libraries_in

MAX_TRACED = 8
DEBUGGER_SECONDS = 20


class Surroundings(NamedTuple):
    """Where a program starts, and the variables that it gets besides ours."""

    folder: str | None
    env: Mapping[str, str]


HERE = Surroundings(None, {})


class Program:
    """Started at once. With `piped` its output comes from `lines`; else it goes straight to the monitor."""

    def __init__(
        self, channel: Channel, command: Sequence[str], *, piped: bool = False, surroundings: Surroundings = HERE
    ) -> None:
        self._channel = channel
        env = {"PYTHONFAULTHANDLER": "1", **os.environ, **surroundings.env}
        # glibc then logs each library that any descendant loads, however briefly that runs.
        self._trace = None
        if (channel.options["ranks"] or 1) > 1 and "LD_DEBUG" not in env:
            self._trace = tempfile.mkdtemp(dir=channel.options["scratch"])
            env.update(LD_DEBUG="files", LD_DEBUG_OUTPUT=f"{self._trace}/pid")
        signal.signal(STACKS_SIGNAL, lambda *_: self._show_stacks())
        output = subprocess.PIPE if piped else None
        self._process = subprocess.Popen(
            command, cwd=surroundings.folder, env=env, stdout=output, stderr=subprocess.STDOUT, close_fds=False
        )

    def lines(self) -> Iterator[bytes]:
        """Ends with the program, though something that it started may hold the pipe. Very long lines come in parts."""
        assert self._process.stdout is not None
        pipe, rest, ended = self._process.stdout.fileno(), b"", False
        while not ended:
            ended = self._process.poll() is not None
            if select.select([pipe], [], [], 0 if ended else 0.1)[0]:
                data = os.read(pipe, CHUNK)
                ended |= not data
                *whole, rest = (rest + data).split(b"\n")
                yield from (line + b"\n" for line in whole)
            if len(rest) > CHUNK or (ended and rest):
                yield rest
                rest = b""

    def wait(self) -> int:
        return self._process.wait()

    def outcome(self) -> Message:
        """The report that the exit status alone gives."""
        status = self.wait()
        if status < 0:
            return {"status": "crashed", "reason": ending(status)}
        return {"status": "failed", "reason": ending(status)} if status else {"status": "passed"}

    def libraries(self) -> list[str]:
        """The libraries that were loaded and that can form a world: MPI's and torch's."""
        found: set[str] = set()
        for log in os.scandir(self._trace) if self._trace else ():
            with open(log, errors="surrogateescape") as lines:
                loaded = [line for line in lines if "calling init:" in line]
            found.update(libraries_in(loaded), [TORCH] * any(TORCH in line for line in loaded))
        return sorted(found)

    def _show_stacks(self) -> None:
        """An empty line ends the wait where no stack can be had. Python prints its own, and then its test ends."""
        parents, frames = family.descendants(), [b"\n"]
        for pid in sorted(parents.keys() - parents.values())[:MAX_TRACED]:
            with suppress(OSError, subprocess.TimeoutExpired):
                if os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python"):
                    resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
                    os.kill(pid, signal.SIGABRT)
                    frames[0] = b""
                elif debugger := shutil.which("gdb") or shutil.which("cuda-gdb"):
                    command = [debugger, "-nx", "-batch", "-iex", "set debuginfod enabled off", "-p", str(pid)]
                    asked = subprocess.run([*command, "-ex", "bt 40"], capture_output=True, timeout=DEBUGGER_SECONDS)
                    frames += [line for line in asked.stdout.splitlines(keepends=True) if line.startswith(b"#")]
        os.write(self._channel.stacks, b"".join(frames))


def ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"crashed with {names.get(-status, f'signal {-status}')}"


def echo(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def without_options(words: Sequence[str], flags: re.Pattern[str], valued: re.Pattern[str]) -> list[str]:
    """A `valued` option has its value after `=`, or in the next word."""
    kept, rest = [], iter(words)
    for word in rest:
        if valued.fullmatch(word):
            next(rest, None)
        elif not flags.fullmatch(word) and not valued.fullmatch(word.partition("=")[0]):
            kept.append(word)
    return kept


def printed_by(command: Sequence[str], surroundings: Surroundings = HERE) -> str:
    """The standard output of a step that must succeed for there to be any tests."""
    done = subprocess.run(
        command, cwd=surroundings.folder, env={**os.environ, **surroundings.env}, stdout=subprocess.PIPE
    )
    if done.returncode:
        raise SystemExit(f"{os.path.basename(command[0])} {ending(done.returncode)}")
    return done.stdout.decode("utf-8", "surrogateescape")
