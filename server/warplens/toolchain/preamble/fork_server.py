"""One of nvcc's programs, stopped by fork_point.c where it opens the body, and copied from there for each request."""

import os
import socket
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from warplens.process import Cancel, Child, Finished
from warplens.process.child import lower_priority
from warplens.toolchain.faults import too_slow
from warplens.toolchain.unit import Unit

_LOOK_SECONDS = 0.1


class InDoubt(Exception):
    """The result might not be plain nvcc's, for the reason given."""


class ForkServer:
    """Safe to share between threads, but for `wait`. Its methods raise InDoubt, OSError, Refused and Cancelled."""

    def __init__(
        self,
        start: Callable[[Path], tuple[Sequence[str], Mapping[str, str]]],
        body: str,
        scratch: Path,
        cwd: Path,
        stdin: IO[bytes],
    ) -> None:
        """`start` gives the command and environment for a folder: first `scratch`, then that of each request."""
        self._scratch, self._process_id = scratch, 0
        self.printed = Finished(0, b"", b"")
        """What it said before it stopped."""
        (scratch / body).touch()
        self._line, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ExitStack() as held, ExitStack() as ours:
            held.enter_context(self._line)
            line, folder = ours.enter_context(theirs).fileno(), os.open(scratch, os.O_DIRECTORY)
            ours.callback(os.close, folder)
            self.alias = Path(f"/proc/self/fd/{folder}")
            command, env = start(self.alias)
            self.name = os.path.basename(command[0])
            fork = {"WARPLENS_FORK_AT": body, "WARPLENS_FORK_LINE": str(line), "WARPLENS_FORK_FOLDER": str(folder)}
            child = Child(
                command,
                cwd=cwd,
                env={**env, **fork, "TMPDIR": str(self.alias)},
                stdin=stdin,
                stdout=ours.enter_context((scratch / "stdout").open("wb")),
                stderr=ours.enter_context((scratch / "stderr").open("wb")),
                pass_fds=[line, folder],
            )
            self._child = held.enter_context(child)
            self.close = held.pop_all().close

    def wait(self, unit: Unit, cancel: Cancel) -> None:
        """Until it has read the preamble. After a cancel it reads on, for whoever asks next."""
        if not self._process_id:
            process_id = self._receive(self._line, self._child.popen.pid, unit, cancel)
            self.printed, self._process_id = _printed(0, self._scratch), process_id

    @property
    def resident_bytes(self) -> int:
        with suppress(OSError):
            pages = Path(f"/proc/{self._process_id or self._child.popen.pid}/statm").read_bytes().split()[1]
            return int(pages) * os.sysconf("SC_PAGE_SIZE")
        return 0

    @property
    def has_died(self) -> bool:
        return self._child.popen.poll() is not None

    def run(self, scratch: Path, unit: Unit, cancel: Cancel, low_priority: bool = False) -> Finished:
        """A copy goes on with the body that is in `scratch`. Returns what that printed."""
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, cancel.calling(lambda: _hang_up(ours)):
            with theirs, ExitStack() as cleanup:
                cleanup.callback(os.close, folder := os.open(scratch, os.O_DIRECTORY))
                socket.send_fds(self._line, [b"!"], [folder, theirs.fileno()])
            copy = self._receive(ours, self._process_id, unit, cancel)
            if low_priority:
                lower_priority(copy)
            return _printed(self._receive(ours, copy, unit, cancel), scratch)

    def _receive(self, line: socket.socket, sender: int, unit: Unit, cancel: Cancel) -> int:
        deadline = time.monotonic() + unit.timeout
        line.settimeout(_LOOK_SECONDS)
        while True:
            with suppress(TimeoutError):
                answer = line.recv(4)
                if not answer:
                    cancel.check()
                    raise InDoubt(f"{self.name} ended with no answer")
                return int.from_bytes(answer, sys.byteorder)
            cancel.check()
            if _is_stopped(sender):
                raise InDoubt(f"{self.name} has been stopped")
            if time.monotonic() > deadline:
                raise too_slow(self.name, unit)


def _hang_up(line: socket.socket) -> None:
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _printed(status: int, scratch: Path) -> Finished:
    return Finished(status, (scratch / "stdout").read_bytes(), (scratch / "stderr").read_bytes())


def _is_stopped(process_id: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{process_id}/stat").read_bytes().rpartition(b") ")[2].startswith(b"T")
    return False
