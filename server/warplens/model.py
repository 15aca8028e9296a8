"""The few values that all layers share."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path

from msgspec import Struct


class UserError(Exception):
    """Work could not start. The message names the cause and is shown as it is."""


class Span(Struct, frozen=True, order=True):
    """A stretch of one line. Lines and columns start at 1 and count characters; `end` is exclusive."""

    line: int
    column: int = 1
    end: int = 1


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Code(StrEnum):
    """What a diagnostic is about. docs/command-line.md lists every value."""

    CHECK_FAILED = "check-failed"
    FILECHECK = "filecheck"
    BAD_DIRECTIVE = "bad-directive"
    BAD_INSTANCE = "bad-instance"
    NO_INSTANCE = "no-instance"
    NO_KERNEL = "no-kernel"
    NEVER_FAILS = "never-fails"
    IN_CALLEE = "in-callee"
    UNTYPED_ACCESS = "untyped-access"
    EMPTY_KERNEL = "empty-kernel"
    NOT_A_DIRECTIVE = "not-a-directive"
    DISTANT_KERNEL = "distant-kernel"
    UNCOVERED = "uncovered"
    NOT_RUN = "not-run"
    NOT_EVALUATED = "not-evaluated"
    PENDING = "pending"
    NVCC = "nvcc"
    PTXAS = "ptxas"
    TOOLCHAIN = "toolchain"
    SETTINGS = "settings"
    GUESSED_FLAGS = "guessed-flags"
    UNREADABLE = "unreadable"
    NO_CHECKS = "no-checks"
    NOTHING_CHECKED = "nothing-checked"
    NOTHING_SHOWN = "nothing-shown"
    NOTHING_COMPARED = "nothing-compared"
    NOT_COMPARED = "not-compared"
    CHANGED = "changed"
    INTERNAL = "internal"
    TEST_FAILED = "test-failed"
    TUNING = "tuning"
    NOTHING_TUNED = "nothing-tuned"
    WEAK_REFERENCE = "weak-reference"
    UNCOMPARED = "uncompared"
    NOT_LINTED = "not-linted"
    NOTHING_LINTED = "nothing-linted"
    LOCAL_MEMORY = "local-memory"
    SPILL_IN_LOOP = "spill-in-loop"
    DOUBLE_MATH = "double-math"
    SLOW_DIVISION = "slow-division"
    GENERIC_ACCESS = "generic-access"
    UNCOALESCED = "uncoalesced"
    BANK_CONFLICT = "bank-conflict"
    SERIALIZED_MMA = "serialized-mma"


FINDINGS = (
    *(Code.LOCAL_MEMORY, Code.SPILL_IN_LOOP, Code.DOUBLE_MATH, Code.SLOW_DIVISION),
    *(Code.GENERIC_ACCESS, Code.UNCOALESCED, Code.BANK_CONFLICT, Code.SERIALIZED_MMA),
)
"""What `lint` reports."""


class Note(Struct, frozen=True):
    path: Path
    span: Span
    message: str


class Fix(Struct, frozen=True):
    """Replace `span`, in the file of the diagnostic that carries this, with `text`.

    A span that ends past its line takes the line's ending too.
    """

    title: str
    span: Span
    text: str


class Diagnostic(Struct, frozen=True):
    path: Path
    span: Span
    severity: Severity
    code: Code
    message: str
    notes: tuple[Note, ...] = ()
    fixes: tuple[Fix, ...] = ()
    header: str = ""
    """The header that wasn't found."""
    places: tuple[Path, ...] = ()
    """Where a change may mend this."""
    package: str = ""
    """The Python package whose absence is the cause."""

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR


Progress = Callable[[int, int, str], None]
"""Told how many steps are done, how many there are, and what is under way."""


def no_progress(done: int, total: int, doing: str) -> None:
    """The Progress of a caller that shows none."""
