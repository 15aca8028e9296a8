"""Child processes and scratch folders that never outlive us."""

import atexit
import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from msgspec import Struct

from warplens.process.cancel import Cancel

Stream = int | IO[Any] | None
_LEAST_FREE_BYTES = 1 << 16


class _Reaper:
    """Our end of reaper.py, which is started on first need."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: tuple[subprocess.Popen[bytes], Path] | None = None

    def _start(self) -> tuple[subprocess.Popen[bytes], Path]:
        with self._lock:
            if self._started is None:
                root = Path(tempfile.mkdtemp(prefix="warplens-"))
                atexit.register(shutil.rmtree, root, ignore_errors=True)
                script = subprocess.Popen(
                    [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py"), root],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    bufsize=0,
                    start_new_session=True,
                )
                self._started = script, root
            return self._started

    def scratch_root(self) -> Path:
        root = self._start()[1]
        root.mkdir(mode=0o700, exist_ok=True)  # A cleaner of /tmp may have been here since.
        return root

    def tell(self, line: str) -> None:
        pipe = self._start()[0].stdin
        assert pipe is not None
        with suppress(BrokenPipeError):
            pipe.write(f"{line}\n".encode())


_reaper = _Reaper()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty private folder, removed afterwards, or by the reaper if we are killed."""
    folder = None
    try:
        yield (folder := Path(tempfile.mkdtemp(dir=_reaper.scratch_root())))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and (folder is None or is_full(folder)):
            raise FullFolder(no_room()) from None
        raise
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def folder_in(parent: Path) -> Iterator[Path]:
    """Like a scratch folder, for one that must be in a given place."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    entry = f"folder {os.fsencode(folder.absolute()).hex()}"
    _reaper.tell(f"+{entry}")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _reaper.tell(f"-{entry}")


class FullFolder(OSError):
    """There is no room for scratch files."""


def is_full(folder: Path) -> bool:
    found = os.statvfs(folder)
    is_out_of_inodes = bool(found.f_files) and not found.f_ffree
    return is_out_of_inodes or (bool(found.f_blocks) and found.f_bavail * found.f_frsize < _LEAST_FREE_BYTES)


def no_room() -> str:
    return f"the temporary folder {tempfile.gettempdir()} is full; make room there, or name another with TMPDIR"


def lower_priority(process_id: int) -> None:
    """It gives way to whatever wakes up, such as the editor, but keeps its share of a busy machine.

    A save may come to wait for it, and a nice value can't be taken back without privileges.
    """
    with suppress(OSError):
        os.sched_setscheduler(process_id, os.SCHED_BATCH, os.sched_param(0))


class Child:
    """A program in a process group of its own, started with no shell. Leaving the block kills what is left of it."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        pass_fds: Sequence[int] = (),
        low_priority: bool = False,
        grace: float = 0.3,
    ) -> None:
        """If we are killed, the program has `grace` seconds between TERM and KILL."""
        self._closed = False
        self.popen = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self._entry = f"group {self.popen.pid} {grace}"
        _reaper.tell(f"+{self._entry}")
        if low_priority:
            lower_priority(self.popen.pid)

    def kill(self) -> None:
        """Kill the process group at once. Any thread may call this."""
        if not self._closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.popen.pid, signal.SIGKILL)

    def end_tree(self, grace: float = 1.0) -> None:
        """TERM, then KILL, all descendants, also those that left the process group, as ranks do."""
        import psutil

        tree: list[psutil.Process] = []
        if self.popen.poll() is None:
            with suppress(psutil.Error):
                leader = psutil.Process(self.popen.pid)
                tree = [leader, *leader.children(recursive=True)]
        for member in tree:
            with suppress(psutil.Error):
                member.terminate()
        try:
            self.popen.wait(grace)
        except subprocess.TimeoutExpired:
            # srun waits for a lost node for ever, but has a child that gives the job back once srun is dead.
            self.popen.kill()
            psutil.wait_procs(tree[1:], grace)
        for member in tree:
            with suppress(psutil.Error):
                member.kill()
        self.kill()

    def close(self) -> None:
        if self._closed:
            return
        self.kill()
        self._closed = True
        _reaper.tell(f"-{self._entry}")
        for pipe in (self.popen.stdin, self.popen.stdout, self.popen.stderr):
            if pipe is not None:
                with suppress(OSError):
                    pipe.close()
        self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


class Finished(Struct, frozen=True):
    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False


def run(
    command: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Stream = subprocess.DEVNULL,
    output: Stream = subprocess.PIPE,
    cancel: Cancel | None = None,
    low_priority: bool = False,
) -> Finished:
    """Run a program to its end. Raises OSError if it can't start, and Cancelled."""
    cancel = cancel or Cancel()
    cancel.check()
    child = Child(command, cwd=cwd, env=env, stdin=stdin, stdout=output, low_priority=low_priority)
    with child, cancel.calling(child.kill):
        try:
            stdout, stderr = child.popen.communicate(timeout=timeout)
        except subprocess.TimeoutExpired as expired:
            return Finished(-signal.SIGKILL, expired.stdout or b"", expired.stderr or b"", timed_out=True)
    cancel.check()
    return Finished(child.popen.returncode, stdout or b"", stderr)
