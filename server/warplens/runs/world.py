"""One launch of a worker on some ranks: give orders, gather answers, and leave nothing behind."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct, field

from warplens.devices.local import PROBE, read_probe
from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import Cancel, Child, folder_in, scratch_folder
from warplens.runs.launchers import LOOPBACK_DEFAULTS, OPEN_MPI_DEFAULTS, SLURM_DEFAULTS, Launcher
from warplens.runs.python import ISOLATED
from warplens.runs.requirements import Host
from warplens.runs.runners import Harness
from warplens.runs.workers.mailbox import Bell, Mailbox, Message
from warplens.runs.workers.program import DEBUGGER_SECONDS
from warplens.runs.workers.rank import HEARTBEAT_SECONDS, UNSEEN

FAILURE_GRACE = 1.0
"""After one rank fails, how long the others have to report by themselves."""
SKIP_GRACE = 5.0
"""The same after a skip, which ranks may reach far apart. The time that the skip took is added."""
LOST_SECONDS = 30.0
"""How long a host may be silent while others are heard."""
KEPT = 1 << 17
"""The most that is kept of the launcher's output, and of a rank's between two tests."""
MARK = "WARPLENS_WORLD"
# An outer launcher's, which would be taken for this world's.
_STALE = ("RANK", "WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "TORCHELASTIC_RUN_ID")


class WorldSpec(Struct, frozen=True):
    """`launcher` and `ranks` are None for one process that is told of no world."""

    harness: Harness
    folder: Path
    launcher: Launcher | None = None
    ranks: int | None = None
    remote: bool = False
    queues: bool = False
    """Whether the launcher may take any time to start the first rank."""
    fail_regex: str | None = None
    listing: bool = False

    @property
    def grace(self) -> float:
        """The launcher's time between TERM and KILL. An srun that is killed too soon leaves its nodes allocated."""
        return 15.0 if self.remote else 1.0


class Rank(Struct):
    """What has been heard from one rank. `answer`, `output` and `stacks` belong to the step under way."""

    number: int
    hellos: list[Message] = field(default_factory=list)
    answer: Message | None = None
    exit: Message | None = None
    output: str = ""
    stacks: str = ""
    line: int | None = None
    alarm: Message | None = None
    """Its output has matched fail-regex, though its test goes on."""
    left: bool = False
    heard: float = field(default_factory=time.monotonic)
    is_lost: bool = False

    @property
    def host(self) -> str:
        return str(self.hellos[0]["host"])

    @property
    def is_busy(self) -> bool:
        return self.answer is None and self.exit is None

    @property
    def is_present(self) -> bool:
        return bool(self.hellos) and not self.left and not self.is_lost

    def grace(self, elapsed: float, in_company: bool) -> float:
        """How much longer the other ranks are waited for, given this one's news."""
        answer = self.answer or {}
        if self.exit or self.is_lost or (self.alarm and in_company):
            return FAILURE_GRACE
        if answer.get("status") == "skipped" or any("status" in test for test in answer.get("tests", ())):
            return SKIP_GRACE + elapsed
        failed = answer.get("status", "passed") != "passed" or "matched" in answer
        return FAILURE_GRACE if failed else float("inf")


class World:
    def __init__(self, spec: WorldSpec, folder: Path, child: Child, cancel: Cancel) -> None:
        self.spec = spec
        self.ranks = [Rank(number) for number in range(spec.ranks or 1)]
        self.launcher_output = ""
        self.launcher_status: int | None = None
        self.current: str | None = None
        """The test that the workers last began."""
        self._folder, self._child, self._cancel = folder, child, cancel
        self._orders = Mailbox(str(folder / "orders"))
        self._news = [Mailbox(str(folder / f"rank-{rank.number}")) for rank in self.ranks]
        self._bell = Bell(str(folder / "bell"))
        self._their_bells = [Bell(str(folder / f"bell-{rank.number}")) for rank in self.ranks]
        assert child.popen.stdout is not None
        self._pipes = [child.popen.stdout.fileno()]
        self._last_news = self._step_began = time.monotonic()

    def meet(self, seconds: float) -> None:
        """Wait for every rank to start. Raises UserError unless they form a world of the asked size."""
        asked = len(self.ranks)
        deadline = float("inf") if self.spec.queues else time.monotonic() + seconds
        while True:
            hellos = [hello for rank in self.ranks for hello in rank.hellos]
            for hello in hellos:
                deadline = min(deadline, time.monotonic() + seconds)
                if hello["size"] != asked or len(hellos) > asked:
                    raise UserError(
                        f"the launcher started a world of size {hello['size']}, not one of {asked}; it must take"
                        " {ranks}, and tell each rank its number and the size as MPI, Slurm or torchrun do"
                    )
                if hello["problem"]:
                    raise UserError(hello["problem"].strip())
            if not (absent := sum(not rank.hellos for rank in self.ranks)):
                return
            if unseen := [line for line in self.launcher_output.split("\n")[:-1] if UNSEEN in line]:
                raise UserError(unseen[0].strip())
            if self.launcher_status is not None:
                raise UserError(f"the launcher exited with status {self.launcher_status} before its ranks started")
            if time.monotonic() > deadline:
                raise UserError(f"{absent} of {asked} rank(s) did not start within {seconds:g} s")
            self._listen(self._cancel)

    def gpu_problem(self) -> str | None:
        problems = ((rank.host, rank.hellos[0]["gpu_problem"]) for rank in self.ranks)
        return next((f"asking the driver on {host} for its GPUs failed: {why}" for host, why in problems if why), None)

    def hosts(self) -> list[Host]:
        """Ranks of one host may each be shown other GPUs, or the same."""
        by_name: dict[str, list[Message]] = {}
        for rank in self.ranks:
            by_name.setdefault(rank.host, []).append(rank.hellos[0])
        return [
            Host(len(hellos), tuple({gpu.uuid: gpu for hello in hellos for gpu in read_probe(hello["gpus"])}.values()))
            for hellos in by_name.values()
        ]

    def start(self) -> None:
        self.order("start", hosts=[rank.host for rank in self.ranks], port=self.ranks[0].hellos[0]["port"])

    def order(self, event: str, *, same_test: bool = False, **fields: object) -> None:
        """Begin the next step."""
        for rank in self.ranks:
            rank.answer = None
            if not same_test:
                rank.output, rank.stacks, rank.line, rank.alarm = "", "", None, None
        self.current = self.current if same_test else None
        self._send(event, **fields)
        self._step_began = self._last_news

    def _send(self, event: str, **fields: object) -> None:
        self._orders.send(event, **fields)
        self._last_news = time.monotonic()
        for bell in self._their_bells:
            bell.ring()

    def gather(
        self, seconds: Callable[[str | None], float], on_begin: Callable[[str], None] | None = None, last: bool = False
    ) -> None:
        """Wait until each rank has answered or ended, or no more can be expected.

        `seconds` gives a test's time limit. In the `last` step, every rank is to exit, each in its own time.
        """
        began, cutoff, announced = time.monotonic(), float("inf"), None
        while any(rank.is_busy for rank in self.ranks) and self.launcher_status is None:
            now = time.monotonic()
            in_company = len(self.ranks) > 1 and self.current is not None
            self._find_lost(LOST_SECONDS)
            heard = [rank for rank in self.ranks if not (last and rank.exit and rank.exit["status"] == 0)]
            cutoff = min([cutoff, *(now + rank.grace(now - began, in_company) for rank in heard)])
            if now > min(cutoff, self._step_began + seconds(self.current)):
                self._ask_for_stacks(patient=now <= cutoff)
                if now <= cutoff:
                    self._find_lost(4 * HEARTBEAT_SECONDS)
                return
            if on_begin and self.current and self.current != announced:
                on_begin(announced := self.current)
            self._listen(self._cancel)
        if self.launcher_status is not None:
            self._await_monitors(5 * HEARTBEAT_SECONDS if self.spec.remote else 1.5)
            self._find_lost(4 * HEARTBEAT_SECONDS)

    def _find_lost(self, seconds: float) -> None:
        """Silence from all is no host's fault: the job may be suspended, or the run folder's server slow."""
        if not self.spec.remote:
            return
        now = time.monotonic()
        latest = max(now if rank.left else rank.heard for rank in self.ranks)
        live = {rank.host for rank in self.ranks if rank.left or rank.heard > latest - seconds}
        for rank in self.ranks:
            rank.is_lost |= rank.host not in live and rank.is_busy

    def _await_monitors(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while any(rank.is_present for rank in self.ranks) and time.monotonic() < deadline:
            self._listen(Cancel())

    def _ask_for_stacks(self, patient: bool) -> None:
        """A rank that answers only now was late all the same, and may have been disturbed by the question."""
        busy = [rank for rank in self.ranks if rank.is_busy]
        self._send("stacks")
        deadline = self._last_news + (DEBUGGER_SECONDS if patient and self.spec.harness.runs_programs else 0.7)
        while time.monotonic() < deadline and self.launcher_status is None:
            if (
                all(rank.stacks or rank.is_lost or not rank.is_busy for rank in busy)
                and time.monotonic() > self._last_news + 0.05
            ):
                break
            self._listen(self._cancel)
        for rank in busy:
            rank.answer = rank.exit = None

    def _listen(self, cancel: Cancel) -> None:
        cancel.check()
        # The status is taken first, so that all which was written before the end is read after it.
        self.launcher_status = self._child.popen.poll()
        for pipe in self._bell.wait(self._pipes, self._last_news):
            if not (data := os.read(pipe, KEPT)):
                self._pipes = []
            self.launcher_output = (self.launcher_output + to_text(data))[-KEPT:]
        for rank, mailbox in zip(self.ranks, self._news, strict=True):
            for message in mailbox.receive():
                rank.heard = time.monotonic()
                if message["event"] != "alive":
                    self._last_news = rank.heard
                    self._hear(rank, message)

    def _hear(self, rank: Rank, message: Message) -> None:
        match message["event"]:
            case "hello":
                rank.hellos.append(message)
            case "output":
                rank.output = (rank.output + message["text"])[-KEPT:]
            case "stacks":
                rank.stacks = (rank.stacks + message["text"])[-KEPT:]
            case "begin":
                self.current, rank.line, self._step_began = message["id"], message["line"], time.monotonic()
            case "exit":
                rank.exit = message
            case "alarm":
                rank.alarm = message
            case "bye":
                rank.left = True
            case _:
                rank.answer = message

    def close(self) -> None:
        """Monitors end their own workers, on whatever host. A job still in a queue ends with its launcher."""
        self._send("stop")
        self._await_monitors(10.0 if self.spec.remote else 3.0)
        # Some launchers linger for a second over ranks that ended without MPI_Finalize.
        with suppress(subprocess.TimeoutExpired):
            self._child.popen.wait(3.0 if self.spec.remote and self.ranks[0].left else 0.2)
        if self._child.popen.returncode is None:
            self._child.end_tree(self.spec.grace)
        if not all(rank.left for rank in self.ranks):
            _kill_marked(str(self._folder))
        for bell in (self._bell, *self._their_bells):
            bell.close()


@contextmanager
def open_world(spec: WorldSpec, cancel: Cancel, *, probe: bool = False) -> Iterator[World]:
    """With `probe`, each rank looks for its GPUs, for `World.hosts`."""
    harness = spec.harness
    with ExitStack() as cleanup:
        folder = _shared_folder(cleanup) if spec.remote else cleanup.enter_context(scratch_folder())
        places = {"folder": str(spec.folder), "scratch": str(folder)}
        options = {**harness.options, **places, "ranks": spec.ranks, "listing": spec.listing}
        job = {
            "command": harness.command,
            "env": dict(harness.env),
            "options": options,
            "ranks": spec.ranks,
            "remote": spec.remote,
            "fail_regex": spec.fail_regex,
            "probe": PROBE if probe else None,
        }
        (folder / "job.json").write_text(json.dumps(job))
        # Made now, because NFS remembers for a while that a file was missing.
        for name in ("orders", *(f"rank-{number}" for number in range(spec.ranks or 1))):
            (folder / name).touch()
        for name in () if spec.remote else ("bell", *(f"bell-{number}" for number in range(spec.ranks or 1))):
            os.mkfifo(folder / name)
        prefix = spec.launcher.command(spec.ranks) if spec.launcher and spec.ranks else []
        command = [*prefix, *ISOLATED, "rank", str(folder)]
        try:
            child = Child(command, cwd=spec.folder, env=_env(spec, folder), stderr=subprocess.STDOUT, grace=spec.grace)
        except OSError as error:
            raise UserError(f"{command[0]} can't be run: {error.strerror}") from error
        world = World(spec, folder, cleanup.enter_context(child), cancel)
        cleanup.callback(world.close)
        yield world


def _env(spec: WorldSpec, folder: Path) -> Mapping[str, str]:
    env = {**os.environ, **spec.harness.env, MARK: str(folder)}
    if spec.ranks is None:
        return env
    defaults = OPEN_MPI_DEFAULTS | (SLURM_DEFAULTS if spec.remote else LOOPBACK_DEFAULTS)
    return {name: value for name, value in (defaults | env).items() if name not in _STALE}


def _shared_folder(cleanup: ExitStack) -> Path:
    """Other hosts have a /tmp of their own, but as a rule the same home."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    ours = os.environ.get("WARPLENS_CACHE") or Path(cache, "warplens")
    root = Path(os.environ.get("WARPLENS_RUN_DIR") or Path(ours, "runs")).absolute()
    try:
        root.mkdir(parents=True, exist_ok=True)
        return cleanup.enter_context(folder_in(root))
    except OSError as error:
        raise UserError(f"{root}: {error.strerror}; set WARPLENS_RUN_DIR to a folder that nodes share") from error


def _kill_marked(mark: str) -> None:
    """End what a monitor would have ended, had its launcher not killed it."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
