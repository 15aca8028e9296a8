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

from warplens.encoding import to_bytes, to_text
from warplens.process import Cancel, Child, scratch_folder
from warplens.project.dependencies import is_volatile
from warplens.source.preamble import Preamble
from warplens.toolchain.compile import cicc_command, preprocessor_command, read_output, too_slow, write_source
from warplens.toolchain.preprocessed import split_search_list
from warplens.toolchain.split import ExpandedPreamble, InDoubt, cut_body, including, opening, wrapper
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


class Parked:
    def __init__(self, unit: Unit, steps: Plan, head: Preamble, expanded: ExpandedPreamble, cancel: Cancel) -> None:
        """Returns when both programs wait. Raises InDoubt, OSError and Cancelled."""
        self._unit, self._head, self.expanded = unit, head, expanded
        self._children: list[Child] = []
        self._held = ExitStack()
        try:
            self._scratch = self._held.enter_context(scratch_folder())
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
        (scratch / "input.ii").write_bytes(self.expanded.file.read_bytes() + _BRAKE + including(scratch / "body.ii"))
        source_file = write_source(unit, wrapper(self._head, scratch / "body.fifo"), scratch)
        with ExitStack() as ours:
            self._messages, write_end = os.pipe()
            self._held.callback(os.close, self._messages)
            ours.callback(os.close, write_end)
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            source = ours.enter_context(source_file.open("rb"))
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
        if not self.expanded.is_untouched():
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

    def compile(self, body: str, cancel: Cancel, low_priority: bool) -> Compiled:
        """Raises InDoubt, OSError, Refused and Cancelled."""
        unit, scratch, source = self._unit, self._scratch, to_bytes(body)
        if is_volatile(source):
            raise InDoubt("the body asks for the time or its include level")
        if low_priority:
            self._cicc.lower_priority()
        with self._watched(cancel):
            expanded, read = cut_body(self._preprocess(source), scratch / "body.fifo", unit)
            (scratch / "body.part").write_bytes(expanded)
            (scratch / "body.part").rename(scratch / "body.ii")
            said = [self._said, *iter(lambda: os.read(self._messages, 1 << 16), b"")]
            status = self._cicc.popen.wait()
        front_end = _BRAKE_MESSAGE.sub("", to_text(b"".join(said)))
        log = split_search_list(to_text((scratch / "cpp.log").read_bytes()))[1] + front_end
        compiled = self.expanded.outcome(unit, read, read_output(scratch, status), log)
        is_ours = _BRAKE_FILE in front_end or str(scratch) in front_end
        if status < 0 or is_ours or (compiled.ptx is None and not all(each.path for each in compiled.messages)):
            raise InDoubt("cicc failed other than on a line of the source")
        return compiled

    def _preprocess(self, source: bytes) -> bytes:
        data = memoryview(opening(self._head, self._unit) + source)
        with self._body:
            while data:
                data = data[self._body.write(data) :]
        if self._cpp.popen.wait():
            raise InDoubt("the preprocessor failed")
        with (self._scratch / "all.ii").open("rb") as output:
            output.seek(max(0, self._head_bytes - _PIPE_BYTES))
            return output.read()
