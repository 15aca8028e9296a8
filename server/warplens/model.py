"""The few values that all layers share."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class UserError(Exception):
    """Work could not start. The message names the cause and is shown as it is."""


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A stretch of one line. Lines and columns start at 1 and count characters; `end` is exclusive."""

    line: int
    column: int = 1
    end: int = 1


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Note:
    path: Path
    span: Span
    message: str


@dataclass(frozen=True, slots=True)
class Fix:
    """Replace `span`, in the file of the diagnostic that carries this, with `text`."""

    title: str
    span: Span
    text: str


@dataclass(frozen=True, slots=True)
class Diagnostic:
    path: Path
    span: Span
    severity: Severity
    code: str
    message: str
    notes: tuple[Note, ...] = ()
    fixes: tuple[Fix, ...] = ()

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR


Progress = Callable[[int, int, str], None]
"""Told how many steps are done, how many there are, and what is under way."""


def no_progress(done: int, total: int, doing: str) -> None:
    """The Progress of a caller that shows none."""
