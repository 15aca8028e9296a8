"""The monitor that a launcher starts as one rank. It runs the worker, keeps its output apart and sees it crash.

It outlives a crashed worker, so the launcher leaves the other ranks standing until they have shown their stacks.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress

from . import family
from .capture import CHUNK, Capture
from .channel import STACKS_SIGNAL, VARIABLE
from .mailbox import Bell, Mailbox, Message, encode

# The innermost launcher comes first: torchrun may run under mpiexec, and mpiexec under Slurm.
IDENTITIES = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
# MPI_Abort can return under some of MPICH's launchers, and the test would then go on to pass.
_ABORTED = r"application called MPI_Abort\(.*"

HEARTBEAT_SECONDS = 1.0
UNSEEN = "set WARPLENS_RUN_DIR to a folder that nodes share"


class Monitor:
    def __init__(self, folder: str, stand_in: int) -> None:
        self._stand_in = stand_in
        with open(f"{folder}/job.json") as file:
            self.job: Message = json.load(file)
        self.launched = self.job["ranks"] is not None
        self.rank, self.size = _identity(os.environ if self.launched else {})
        self.orders = Mailbox(f"{folder}/orders")
        self._news = Mailbox(f"{folder}/rank-{self.rank}")
        self.bell, self._their_bell = Bell(f"{folder}/bell-{self.rank}"), Bell(f"{folder}/bell")
        self.terminated = False
        self.last_news = self._last_beat = time.monotonic()
        self._queue: list[Message] = []

    def run(self) -> None:
        os.environ.update(self.job["env"])
        host, needed = os.uname().nodename, (self.job["options"]["folder"], self.job["command"][0])
        probe = self.job["probe"] and subprocess.run(self.job["probe"], capture_output=True)
        said = probe.stderr.decode("utf-8", "surrogateescape") if probe else ""
        self.send(
            "hello",
            size=self.size,
            host=host,
            port=_free_port() if self.launched and self.rank == 0 else None,
            gpus=probe.stdout.decode("utf-8", "surrogateescape") if probe else "[]",
            gpu_problem=probe and probe.returncode and (said.strip().rpartition("\n")[2] or "it crashed"),
            problem=next((f"{host} can't see {path}" for path in needed if not os.path.exists(path)), ""),
        )
        while not (start := self._order()):
            self.bell.wait([], self.last_news)
        if start["event"] == "start":
            if self.launched:
                _export_world(self.rank, start["hosts"], start["port"])
            self._watch()

    def send(self, event: str, **fields: object) -> None:
        self._news.send(event, **fields)
        if event not in ("begin", "output"):
            self._their_bell.ring()

    def _order(self) -> Message | None:
        if self.terminated or os.getppid() != self._stand_in:
            self.terminated = True
            return {"event": "stop"}
        if self.job["remote"] and time.monotonic() > self._last_beat + HEARTBEAT_SECONDS:
            self._last_beat = time.monotonic()
            self.send("alive")
        self._queue += self.orders.receive()
        return self._queue.pop(0) if self._queue else None

    def _start_worker(self) -> None:
        (orders, self.to_worker), (self.from_worker, reports), stacks, output = (os.pipe() for _ in range(4))
        theirs = orders, reports, stacks[1]
        for descriptor in theirs:
            os.set_inheritable(descriptor, True)
        # Descriptors stay open because the rank's line to its launcher, PMI_FD, is one.
        self.worker = subprocess.Popen(
            self.job["command"],
            cwd=self.job["options"]["folder"],
            env={"PYTHONUNBUFFERED": "1", **os.environ, VARIABLE: ",".join(map(str, theirs))},
            stdin=subprocess.DEVNULL,
            stdout=output[1],
            stderr=output[1],
            close_fds=False,
        )
        for descriptor in (*theirs, output[1]):
            os.close(descriptor)
        patterns = {"matched": self.job["fail_regex"], "aborted": self.launched and _ABORTED}
        self.output = Capture(output[0], {name: pattern for name, pattern in patterns.items() if pattern})
        self.captures = {"output": self.output, "stacks": Capture(stacks[0], {})}
        self._unfinished = bytearray()
        self._tell("options", **self.job["options"])

    def _watch(self) -> None:
        self._start_worker()
        running = listening = True
        told = None
        while True:
            open_pipes = [capture.descriptor for capture in self.captures.values() if capture.open]
            ready = self.bell.wait(open_pipes + [self.from_worker] * listening, self.last_news)
            status = self.worker.poll() if running else None
            for event, capture in self.captures.items():
                if capture.descriptor in ready:
                    self._pass_on(event, capture.read())
            if (matched := self.output.matches.get("matched")) != told and (told := matched) is not None:
                self.send("alarm", matched=matched)
            if self.from_worker in ready and not self._relay_reports():
                listening, self.last_news = False, time.monotonic()
            # A worker that Slurm's TERM has ended did not crash.
            if running and (status is not None or "aborted" in self.output.matches) and not self.terminated:
                running = False
                self._drain()
                self.send("exit", status=status, **self.output.matches)
            while order := self._order():
                self.last_news = time.monotonic()
                if order["event"] == "stop":
                    if self.terminated:
                        self.worker.send_signal(STACKS_SIGNAL)
                        time.sleep(0.05)
                    self._drain()
                    return
                if order["event"] == "stacks":
                    self._drain()
                    self.worker.send_signal(STACKS_SIGNAL)
                else:
                    self._tell(**order)

    def _relay_reports(self) -> bool:
        """Returns whether the worker's end of the pipe is still open."""
        data = os.read(self.from_worker, CHUNK)
        self._unfinished += data
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for message in map(json.loads, lines):
                self._drain()
                if "aborted" in self.output.matches:
                    break
                self.send(**message, **self.output.matches)
                self.last_news = time.monotonic()
                if message["event"] == "report" and not message.get("early"):
                    for capture in self.captures.values():
                        capture.reset()
        return bool(data)

    def _drain(self) -> None:
        for event, capture in self.captures.items():
            self._pass_on(event, capture.drain())

    def _pass_on(self, event: str, text: str) -> None:
        if text:
            self.send(event, text=text)

    def _tell(self, event: str, **fields: object) -> None:
        with suppress(BrokenPipeError), open(self.to_worker, "wb", closefd=False) as pipe:
            pipe.write(encode(event, **fields))


def _identity(env: Mapping[str, str]) -> tuple[int, int]:
    for rank, size in IDENTITIES:
        if env.get(rank, "").isdecimal() and env.get(size, "").isdecimal():
            return int(env[rank]), int(env[size])
    return 0, 1


def _export_world(rank: int, hosts: list[str], port: int) -> None:
    """Give every launcher's ranks the variables that torchrun's get."""
    one_host = len(set(hosts)) == 1
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(len(hosts)),
        LOCAL_RANK=str(hosts[:rank].count(hosts[rank])),
        LOCAL_WORLD_SIZE=str(hosts.count(hosts[rank])),
    )
    if "PMI_RANK" in os.environ:  # MPICH's hydra gives these, and its gforker stands in for it.
        os.environ.update(MPI_LOCALRANKID=os.environ["LOCAL_RANK"], MPI_LOCALNRANKS=os.environ["LOCAL_WORLD_SIZE"])
        os.environ.setdefault("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")
    os.environ.setdefault("MASTER_ADDR", "127.0.0.1" if one_host else hosts[0])
    os.environ.setdefault("MASTER_PORT", str(port))


def _free_port() -> int:
    import socket

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port: int = unused.getsockname()[1]
        return port


def main(folder: str) -> int:
    if not os.path.isdir(folder):
        raise SystemExit(f"{os.uname().nodename} can't see {folder}; {UNSEEN}")
    # After an MPI_Abort a launcher kills each rank's process group at once. The monitor leaves a stand-in there, and
    # lives on to pass on the rank's last words and to end its descendants.
    stand_in = os.getpid()
    if child := os.fork():
        return int(os.waitpid(child, 0)[1] != 0)
    os.setpgid(0, 0)
    monitor = Monitor(folder, stand_in)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(monitor, "terminated", True))
    family.adopt_orphans()
    try:
        monitor.run()
    finally:
        family.end_descendants(grace=1.0)
    monitor.send("bye")
    return 0
