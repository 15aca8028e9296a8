"""A cicc that has read some preprocessed text, and compiles any number of bodies behind it."""

import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

from warplens.encoding import to_bytes, to_text
from warplens.process import Cancel, scratch_folder
from warplens.toolchain import shim
from warplens.toolchain.compile import cicc_command, read_output
from warplens.toolchain.faults import refuse_if_faulty
from warplens.toolchain.preamble.fork_server import ForkServer, InDoubt
from warplens.toolchain.preamble.split import BODY
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Unit


class PrimedCicc:
    """Raises as a ForkServer does."""

    def __init__(self, unit: Unit, steps: Plan, pieces: Iterable[bytes], held: ExitStack) -> None:
        """It reads the text as its pieces come. If they end in InDoubt, it never gets ready."""
        scratch = held.enter_context(scratch_folder())
        self._input = scratch / "input.ii"
        self._input.touch()

        def start(alias: Path) -> tuple[list[str], dict[str, str]]:
            """Each copy must find the input again, to quote its lines."""
            words = [
                str(self._input) if each == f"{alias}/input.ii" else each for each in cicc_command(unit, steps, alias)
            ]
            return words, {**shim.preloaded(steps), "WARPLENS_PIPED": str(self._input)}

        theirs, ours = os.pipe()
        with open(theirs, "rb") as stdin, ExitStack() as unless_started:
            unless_started.callback(os.close, ours)
            self.server = ForkServer(start, f"{BODY}.ii", scratch, unit.folder, stdin)
            unless_started.pop_all()
        held.callback(self.server.close)
        last = to_bytes(f'#include "{self.server.alias}/{BODY}.ii"\n')
        threading.Thread(target=_feed, args=(ours, self._input, chain(pieces, [last])), daemon=True).start()

    def is_named_in(self, log: str) -> bool:
        """Plain nvcc would have named other files."""
        return any(str(each) in log for each in (BODY, self.server.alias, self._input))

    def compile(self, body: bytes, unit: Unit, cancel: Cancel, low_priority: bool) -> tuple[str | None, str]:
        """The PTX and the messages, once the server has been waited for. Also raises Refused."""
        with scratch_folder() as scratch:
            (scratch / f"{BODY}.ii").write_bytes(body)
            done, before = self.server.run(scratch, unit, cancel, low_priority), self.server.printed
            refuse_if_faulty("cicc", done, unit, scratch)
            return read_output(scratch, done.status), to_text(before.stdout + done.stdout + before.stderr + done.stderr)


def _feed(descriptor: int, path: Path, pieces: Iterable[bytes]) -> None:
    with suppress(OSError, InDoubt), open(descriptor, "wb") as pipe, path.open("r+b") as file:
        for piece in pieces:
            for each in (file, pipe):
                each.write(piece)
                each.flush()
