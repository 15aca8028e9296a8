"""A preprocessor and a cicc that have read a file's head and wait for its body. Good for one compile.

The preprocessor waits on an `#include` of a FIFO. cicc refuses a FIFO, so it is given more `#pragma message` than
its output pipe holds, and then an `#include` of a file that is written only when the body is known.
"""

import errno
import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from warplens.process import Cancel, Child, scratch_folder
from warplens.source.head import Head
from warplens.source.text import encode
from warplens.toolchain.compile import (
    Outcome,
    cicc_command,
    dependencies_of,
    includes_itself,
    preprocessor_command,
    read_output,
    run_step,
    too_slow,
    write_source,
)
from warplens.toolchain.dependencies import Dependencies, is_volatile
from warplens.toolchain.preprocessed import Preprocessed, line_directive, read_preprocessed, split_search_list
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Compiled, Unit

_PIPE_BYTES = 4096
_BRAKE_FILE = "warplens-brake"
_PARKED = b"warplens-parked"
_BRAKE = (
    b'# 1 "%s"\n#pragma message("%s")\n' % (_BRAKE_FILE.encode(), _PARKED)
    + b'#pragma message("%s")\n' % (b"." * 1000) * 12
)
_BRAKE_MESSAGE = re.compile(rf"^{_BRAKE_FILE}\([0-9]+\): remark.*\n(?: .*\n)*\n?", re.MULTILINE)
_PLAIN_PATH = re.compile(r"[\w/.-]+", re.ASCII)


class InDoubt(Exception):
    """The result might not be plain nvcc's, for the reason given."""


@dataclass(frozen=True, slots=True)
class ExpandedHead:
    """A head as preprocessed. It serves one parked compiler after another while its dependencies are current."""

    file: Path
    read: Preprocessed
    dependencies: Dependencies


def expand_head(unit: Unit, steps: Plan, head: Head, scratch: Path, cancel: Cancel) -> ExpandedHead:
    started, source = time.time_ns(), encode(head.text + "#endif\n" * head.open_conditionals)
    done = run_step(
        preprocessor_command(unit, steps, scratch), unit, steps, cancel, False, write_source(unit, source, scratch)
    )
    read = read_preprocessed(done.stdout, str(unit.path), str(unit.folder))
    search = split_search_list(os.fsdecode(done.stderr))[0]
    dependencies = None if done.status else dependencies_of(unit, source, list(read.includes), search, started)
    if dependencies is None or includes_itself(unit, read):
        raise InDoubt("the head doesn't preprocess alone, or its headers are changing")
    (scratch / "head.ii").write_bytes(done.stdout)
    return ExpandedHead(scratch / "head.ii", read, dependencies)


class Parked:
    def __init__(self, unit: Unit, steps: Plan, head: Head, expanded: ExpandedHead, cancel: Cancel) -> None:
        """Returns when both programs wait. Raises InDoubt, OSError and Cancelled."""
        self._unit, self._head, self.expanded = unit, head, expanded
        self._children: list[Child] = []
        self._held = ExitStack()
        try:
            self._scratch = self._held.enter_context(scratch_folder())
            if not _PLAIN_PATH.fullmatch(str(self._scratch)):
                raise InDoubt(f"the temporary folder {self._scratch} can't be named in an #include")
            self._start(steps)
            with self._watched(cancel):
                self._wait_until_parked()
        except BaseException:
            self.close()
            raise

    @property
    def process_ids(self) -> list[int]:
        return [child.popen.pid for child in self._children]

    def is_alive(self) -> bool:
        return all(child.popen.poll() is None for child in self._children)

    def close(self) -> None:
        self._held.close()

    def _start(self, steps: Plan) -> None:
        unit, scratch = self._unit, self._scratch
        os.mkfifo(scratch / "body.fifo")
        wrapper = f'{self._head.text}#include "{scratch}/body.fifo"\n' + "#endif\n" * self._head.open_conditionals
        (scratch / "input.ii").write_bytes(
            self.expanded.file.read_bytes() + _BRAKE + f'#include "{scratch}/body.ii"\n'.encode()
        )
        with ExitStack() as ours:
            self._messages, write_end = os.pipe()
            self._held.callback(os.close, self._messages)
            ours.callback(os.close, write_end)
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            source = ours.enter_context(write_source(unit, encode(wrapper), scratch).open("rb"))
            output, log = (ours.enter_context((scratch / name).open("wb")) for name in ("all.ii", "cpp.log"))
            for command, streams in (
                (cicc_command(unit, steps, scratch), (source, write_end, write_end)),
                (preprocessor_command(unit, steps, scratch), (source, output, log)),
            ):
                child = Child(
                    command, cwd=unit.folder, env=steps.env, stdin=streams[0], stdout=streams[1], stderr=streams[2]
                )
                self._children.append(self._held.enter_context(child))
        self._cicc, self._cpp = self._children

    def _wait_until_parked(self) -> None:
        self._said = b""
        while _PARKED not in self._said[-512:]:
            if not (more := os.read(self._messages, 256)):
                raise InDoubt("cicc ended before the end of the head")
            self._said += more
        while True:
            try:
                descriptor = os.open(self._scratch / "body.fifo", os.O_WRONLY | os.O_NONBLOCK)
                break
            except OSError as error:
                if error.errno != errno.ENXIO or self._cpp.popen.poll() is not None:
                    raise InDoubt("the preprocessor never reached the end of the head") from None
                time.sleep(0.005)
        os.set_blocking(descriptor, True)
        self._body = self._held.enter_context(open(descriptor, "wb", buffering=0))  # noqa: SIM115
        self._head_bytes = os.path.getsize(self._scratch / "all.ii")
        if not self.expanded.dependencies.are_untouched():
            raise InDoubt("a header changed while it was read")

    @contextmanager
    def _watched(self, cancel: Cancel) -> Iterator[None]:
        """Kill both programs on a cancel or at the time limit, which ends any wait for them."""
        expired = threading.Event()

        def kill() -> None:
            for child in self._children:
                child.kill()

        def expire() -> None:
            expired.set()
            kill()

        timer = threading.Timer(self._unit.timeout, expire)
        timer.daemon = True
        timer.start()
        try:
            with cancel.calling(kill):
                yield
        finally:
            timer.cancel()
            cancel.check()
            if expired.is_set():
                raise too_slow("cicc", self._unit)

    def compile(self, body: str, cancel: Cancel, low_priority: bool) -> Outcome:
        """Raises InDoubt, OSError, Refused and Cancelled."""
        unit, scratch, source = self._unit, self._scratch, encode(body)
        if is_volatile(source):
            raise InDoubt("the body asks for the time or its include level")
        if low_priority:
            self._cicc.lower_priority()
        with self._watched(cancel):
            expanded = self._preprocess(source)
            read = read_preprocessed(expanded, str(unit.path), str(unit.folder))
            if read.includes:
                raise InDoubt("the body includes a file")
            (scratch / "body.part").write_bytes(expanded)
            (scratch / "body.part").rename(scratch / "body.ii")
            said = [self._said, *iter(lambda: os.read(self._messages, 1 << 16), b"")]
            status = self._cicc.popen.wait()
        front_end = _BRAKE_MESSAGE.sub("", os.fsdecode(b"".join(said)))
        log = split_search_list(os.fsdecode((scratch / "cpp.log").read_bytes()))[1] + front_end
        head = self.expanded.read
        compiled = Compiled(
            str(unit.folder), read_output(scratch, status), log, head.includes, head.expanded | read.expanded
        )
        is_ours = _BRAKE_FILE in front_end or str(scratch) in front_end
        if status < 0 or is_ours or (compiled.ptx is None and not all(each.path for each in compiled.messages)):
            raise InDoubt("cicc failed other than on a line of the source")
        return Outcome(compiled, self.expanded.dependencies)

    def _preprocess(self, source: bytes) -> bytes:
        opening = b"#if 1\n" * self._head.open_conditionals
        data = memoryview(opening + line_directive(self._head.text.count("\n") + 1, str(self._unit.path)) + source)
        with self._body:
            while data:
                data = data[self._body.write(data) :]
        if self._cpp.popen.wait():
            raise InDoubt("the preprocessor failed")
        with (self._scratch / "all.ii").open("rb") as output:
            output.seek(max(0, self._head_bytes - _PIPE_BYTES))
            _, entered, rest = output.read().partition(f'# 1 "{self._scratch}/body.fifo" 1\n'.encode())
        left = rest.rfind(b'" 2\n')
        if not entered or left < 0:
            raise InDoubt("the body can't be found in the preprocessor's output")
        return rest[: rest.rfind(b"\n", 0, left) + 1]
