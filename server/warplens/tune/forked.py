"""A preprocessor and a cicc that read a file's head once, and are copied from that point for each body.

More than half of a small kernel's compile goes to NVIDIA's headers, which are the same for every configuration. Both
programs are nvcc's own, with nvcc's arguments; fork_point.c only stops them where they open the body.
"""

import os
import re
import socket
import struct
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from warplens.encoding import to_bytes, to_text
from warplens.process import Cancel, Child, run, scratch_folder
from warplens.project.dependencies import is_volatile
from warplens.source.preamble import Preamble
from warplens.toolchain.compile import cicc_command, preprocessor_command, read_output, too_slow, write_source
from warplens.toolchain.preprocessed import split_search_list
from warplens.toolchain.split import InDoubt, cut_body, expand_preamble, including, opening, wrapper
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Compiled, Unit

_STATUS = struct.Struct("i")
_COMMENT_OR_STRING = re.compile(rb"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""", re.DOTALL)


class _Server:
    """One program, which is to stop before it opens `body`."""

    def __init__(
        self, command: Sequence[str], body: Path, source: Path, unit: Unit, steps: Plan, held: ExitStack
    ) -> None:
        self.body, self._unit, self._name = body, unit, os.path.basename(command[0])
        self._files = body.with_name(f"{body.name}.out"), body.with_name(f"{body.name}.err")
        self._line, theirs = socket.socketpair()
        held.enter_context(self._line).settimeout(unit.timeout)
        body.touch()
        library = f"{body.with_name('fork_point.so')} {steps.env.get('LD_PRELOAD', '')}".strip()
        env = {
            **steps.env,
            "LD_PRELOAD": library,
            "WARPLENS_FORK_AT": str(body),
            "WARPLENS_FORK_LINE": str(theirs.fileno()),
        }
        with theirs, source.open("rb") as stdin, self._files[0].open("ab") as out, self._files[1].open("ab") as err:
            streams = {"stdin": stdin, "stdout": out, "stderr": err}
            held.enter_context(Child(command, cwd=unit.folder, env=env, pass_fds=[theirs.fileno()], **streams))  # type: ignore[arg-type]

    def wait(self) -> tuple[int, bytes, bytes]:
        """The wait status, and what was printed on each stream since the last wait."""
        try:
            answer = self._line.recv(_STATUS.size)
        except TimeoutError:
            raise too_slow(self._name, self._unit) from None
        if len(answer) < _STATUS.size:
            raise InDoubt(f"{self._name} did not stop at the body")
        output, errors = (each.read_bytes() for each in self._files)
        for each in self._files:
            os.truncate(each, 0)
        return _STATUS.unpack(answer)[0], output, errors

    def finish(self, body: bytes) -> tuple[int, bytes, bytes]:
        self.body.write_bytes(body)
        self._line.sendall(b"!")
        return self.wait()


class Forked:
    """For one thread. Its methods raise InDoubt, OSError, Refused and Cancelled."""

    def __init__(self, unit: Unit, steps: Plan, head: Preamble, cancel: Cancel, held: ExitStack) -> None:
        """`unit` has the flags that all bodies share. Closing `held` ends the programs."""
        self.unit, self.steps, self.head = unit, steps, head
        self._scratch = scratch = held.enter_context(scratch_folder())
        self._expanded = expand_preamble(unit, steps, head, scratch, cancel)
        self._mentions: dict[str, bool] = {}
        self._held, self._cancel = held, cancel

    def start(self) -> None:
        unit, steps, scratch = self.unit, self.steps, self._scratch
        shim = [steps.commands[0][0], "-x", "c", "-shared", "-fPIC", str(Path(__file__).with_name("fork_point.c"))]
        if run([*shim, "-o", scratch / "fork_point.so", "-ldl"], timeout=60, env=steps.env, cancel=self._cancel).status:
            raise InDoubt("the host compiler can't build fork_point.c")
        source = write_source(unit, wrapper(self.head, scratch / "body.cu"), scratch)
        (scratch / "input.ii").write_bytes(self._expanded.file.read_bytes() + including(scratch / "body.ii"))
        self._cicc = _Server(cicc_command(unit, steps, scratch), scratch / "body.ii", source, unit, steps, self._held)
        self._cpp = _Server(
            preprocessor_command(unit, steps, scratch), scratch / "body.cu", source, unit, steps, self._held
        )
        self._log = split_search_list(to_text(self._cpp.wait()[2]))[1] + to_text(b"".join(self._cicc.wait()[1:]))
        if not self._expanded.is_untouched():
            raise InDoubt("a header changed while it was read")

    def suits(self, unit: Unit, steps: Plan) -> bool:
        return (
            (unit.path, unit.flags, steps) == (self.unit.path, self.unit.flags, self.steps)
            and self.head.body_of(unit.text) is not None
            and self._expanded.dependencies.are_current()
        )

    def mentions(self, names: Sequence[str]) -> bool:
        """Whether a macro of one of these names might change the head, and so can't be defined after it."""
        if new := [name for name in names if name not in self._mentions]:
            texts = [Path(path).read_bytes() for path in (str(self._expanded.file), *self._expanded.read.includes)]
            texts += [
                to_bytes(self.head.text),
                *(to_bytes(flag.value or "") for flag in self.unit.flags if flag.name in ("-D", "-U")),
            ]
            for name in new:
                # It opens with the plain name, which makes the search quick.
                word = re.compile(rb"%b\b(?<!\w%b)" % (name.encode(), name.encode()))
                found = (word.search(_COMMENT_OR_STRING.sub(b" ", text)) for text in texts if word.search(text))
                self._mentions[name] = any(found)
        return any(self._mentions[name] for name in names)

    def compile(self, body: str, macros: Sequence[str]) -> Compiled | None:
        """`macros` are `NAME=VALUE`. None for a body that plain nvcc must answer for, as it must for every error."""
        unit, source = self.unit, to_bytes(body)
        defines = to_bytes("".join(f"#define {macro.replace('=', ' ', 1)}\n" for macro in macros))
        if is_volatile(defines + source):
            return None
        status, output, complaints = self._cpp.finish(defines + opening(self.head, unit) + source)
        if status or complaints:
            return None
        expanded, read = cut_body(output, self._cpp.body, unit)
        (self._scratch / "output.ptx").unlink(missing_ok=True)
        status, *said = self._cicc.finish(expanded)
        log = self._log + to_text(b"".join(said))
        if str(self._scratch) in log or (ptx := read_output(self._scratch, status)) is None:
            return None
        return self._expanded.outcome(unit, read, ptx, log)
