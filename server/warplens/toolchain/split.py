"""Compile a file as a head that is read early and a body that is included later, with the result of one compile."""

import re
from dataclasses import dataclass
from pathlib import Path

from warplens.encoding import to_bytes
from warplens.process import Cancel
from warplens.project.dependencies import Dependencies
from warplens.project.stamps import stamp
from warplens.source.preamble import Preamble
from warplens.toolchain.compile import includes_itself, preprocess
from warplens.toolchain.preprocessed import Preprocessed, line_directive, read_preprocessed
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Compiled, Unit


class InDoubt(Exception):
    """The result might not be plain nvcc's, for the reason given."""


@dataclass(frozen=True, slots=True)
class ExpandedPreamble:
    """A head as preprocessed. It serves one body after another while its dependencies are current."""

    file: Path
    read: Preprocessed
    dependencies: Dependencies

    def outcome(self, unit: Unit, body: Preprocessed, ptx: str | None, log: str) -> Compiled:
        expanded = self.read.expanded | body.expanded
        return Compiled(str(unit.folder), ptx, log, self.read.includes, expanded, self.dependencies, self.read.headers)

    def is_untouched(self) -> bool:
        """Not even changed and changed back."""
        files = self.dependencies.files
        return all(stamp(path) == files[path][0] for path in files) and self.dependencies.are_current()


def expand_preamble(unit: Unit, steps: Plan, head: Preamble, scratch: Path, cancel: Cancel) -> ExpandedPreamble:
    source = to_bytes(head.text + "#endif\n" * head.open_conditionals)
    done, read, dependencies = preprocess(unit, steps, scratch, source, cancel, False)
    if not dependencies.is_repeatable or includes_itself(unit, read):
        raise InDoubt("the head doesn't preprocess alone, or its headers are changing")
    (scratch / "head.ii").write_bytes(done.stdout)
    return ExpandedPreamble(scratch / "head.ii", read, dependencies)


def including(body: Path) -> bytes:
    if not re.fullmatch(r"[\w/.-]+", str(body), re.ASCII):
        raise InDoubt(f"the temporary folder {body.parent} can't be named in an #include")
    return f'#include "{body}"\n'.encode()


def wrapper(head: Preamble, body: Path) -> bytes:
    """The preprocessor's input. A conditional can't span files, so each that is open is closed here."""
    return to_bytes(head.text) + including(body) + b"#endif\n" * head.open_conditionals


def opening(head: Preamble, unit: Unit) -> bytes:
    """What the body's file starts with, to go on where the head ends."""
    return b"#if 1\n" * head.open_conditionals + line_directive(head.text.count("\n") + 1, str(unit.path))


def cut_body(output: bytes, body: Path, unit: Unit) -> tuple[bytes, Preprocessed]:
    """The body's part of the preprocessor's output."""
    _, entered, rest = output.partition(b'# 1 "%b" 1\n' % bytes(body))
    if not entered or (left := rest.rfind(b'" 2\n')) < 0:
        raise InDoubt("the body can't be found in the preprocessor's output")
    expanded = rest[: rest.rfind(b"\n", 0, left) + 1]
    read = read_preprocessed(expanded, str(unit.path), str(unit.folder))
    if read.includes:
        raise InDoubt("the body includes a file")
    return expanded, read
