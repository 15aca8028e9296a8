"""Our end of the GPU worker. When a candidate takes the worker with it, the next one gets a fresh worker."""

import pickle
import socket
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

from msgspec import Struct

from warplens.analysis.inputs import Request
from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import Cancel, Child, scratch_folder
from warplens.project.build import build_for
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import MissingTool, find_nvcc
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Unit
from warplens.tune.sanitizer import racecheck
from warplens.tune.worker.messages import Busy, Call, Failed, Timed, Trial

START = Path(__file__).with_name("worker") / "start.py"
LAUNCH_SECONDS = 10.0
"""For a candidate's launch, unless --timeout says otherwise."""
REFERENCE_SECONDS = 60.0
PYTHON_SECONDS = 600.0
"""For importing a library, and for a reference or a maker in Python."""


class Patience(Struct, frozen=True):
    """In seconds, for one step of each kind."""

    candidate: float = LAUNCH_SECONDS
    reference: float = REFERENCE_SECONDS
    python: float = PYTHON_SECONDS

    def of(self, busy: Busy) -> float:
        own = self.python if busy.is_python else self.candidate if busy.is_candidate else self.reference
        return max(own, self.candidate) + busy.expected_seconds


def compile_checks(request: Request, builder: Builder, job: Job) -> bytes:
    """The worker's own kernels, made by the project's compiler but with none of its options."""
    path, project = START.with_name("checks.cu"), build_for(request.path, request.choices)
    (target,), text = request.targets, path.read_text()
    flags = tuple(each for each in project.flags_for(target) if each.name in ("-ccbin", "-allow-unsupported-compiler"))
    unit = Unit(find_nvcc(project.nvcc, project.nvcc_origin), path, text, text, flags, target, project.timeout)
    try:
        compiled = builder.compile(unit, job)
        assembled = builder.assemble(unit, compiled, job) if compiled.ptx else None
    except (Refused, MissingTool) as problem:
        raise UserError(str(problem)) from None
    if not assembled or not assembled.cubin:
        raise UserError(f"{path} doesn't compile: {(assembled or compiled).log.strip()[:500]}")
    return assembled.cubin


class Worker:
    def __init__(
        self,
        python: str,
        ordinal: int,
        folder: Path,
        checks: Callable[[], bytes],
        cancel: Cancel,
        sanitizer: str = "",
        turn: AbstractContextManager[object] | None = None,
    ) -> None:
        """It starts at once, and sets the GPU up while the first candidates compile.

        `turn` is held while the GPU is in use, if other tasks may have the same one.
        """
        self._sanitizer, self._turn = sanitizer, turn or nullcontext()
        self._python, self._ordinal, self._folder, self._checks, self._cancel = python, ordinal, folder, checks, cancel
        self._lasting, self._running = ExitStack(), ExitStack()
        self._scratch = self._lasting.enter_context(scratch_folder())
        self._log = self._scratch / "output"
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._running.close()
        self._lasting.close()

    def _start(self) -> None:
        self._running.close()
        ours, theirs = socket.socketpair()
        self._line = self._running.enter_context(Connection(ours.detach()))
        with theirs, self._log.open("wb") as log:
            command = list(map(str, (self._python, START, theirs.fileno(), self._ordinal, self._scratch)))
            child = Child(command, cwd=self._folder, stdout=log, stderr=subprocess.STDOUT, pass_fds=[theirs.fileno()])
        self._child = self._running.enter_context(child)
        self._running.enter_context(self._cancel.calling(child.kill))
        self._is_ready = False

    def _get_ready(self) -> None:
        checks = self._checks()
        with suppress(EOFError, OSError):
            self._line.send(checks)
            self._is_ready = self._line.poll(PYTHON_SECONDS) and self._line.recv() is None
        self._cancel.check()
        if not self._is_ready:
            raise UserError(f"the GPU worker did not start in {self._python}: {self._last_words()}")

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.popen.wait(2)
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - 500))
            said = to_text(log.read()).strip().rpartition("\n")[2]
        status = self._child.popen.returncode
        ending = f"signal {-status}" if status and status < 0 else f"status {status}"
        return f"{said} ({ending})" if said else ending

    def run(self, trial: Trial, patience: Patience) -> Timed | Failed:
        """Raises UserError if no worker can be started, and Cancelled."""
        if not self._is_ready:
            self._get_ready()
        with self._turn:
            reply = self._exchange(trial, patience)
            if isinstance(reply, Failed) and reply.is_fatal:
                self._start()
        return reply

    def racecheck(self, call: Call, files: Mapping[int, str]) -> str | None:
        """Why the call fails it. `files` are those of its line info. Raises UserError and Cancelled."""
        self._running.close()  # A GPU may allow only one process, or have no room for two.
        (wanted := self._scratch / "call").write_bytes(pickle.dumps(call))
        once = [self._python, str(START), "once", str(wanted), str(self._ordinal)]
        with self._turn:
            reason = racecheck(self._sanitizer, once, self._folder, files, self._cancel)
        self._start()
        return reason

    def _exchange(self, trial: Trial, patience: Patience) -> Timed | Failed:
        message: Busy | Timed | Failed = Busy(is_candidate=False, is_python=True)
        try:
            self._line.send(trial)
            while isinstance(message, Busy):
                if not self._line.poll(seconds := patience.of(message)):
                    reason = f"hangs: no end after {seconds:.3g} s (--timeout sets this limit)"
                    return Failed(reason, message.is_candidate, is_fatal=True)
                message = self._line.recv()
        except (EOFError, OSError):
            self._cancel.check()
            assert isinstance(message, Busy)
            return Failed(f"crashes the worker: {self._last_words()}", message.is_candidate, is_fatal=True)
        return message
