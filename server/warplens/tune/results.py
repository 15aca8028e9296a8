"""Candidates, and what became of them."""

from enum import StrEnum
from statistics import median

from msgspec import Struct

from warplens.code.resources import Resources
from warplens.source.tuning.expressions import Number
from warplens.source.tuning.space import Config


class Standing(StrEnum):
    PLANNED = "planned"
    APPROVED = "approved"
    REJECTED = "rejected"


class RowKey(Struct, frozen=True):
    """A winner holds for exactly one of these."""

    file: str
    """From the store's folder."""
    device: str
    sms: int
    kernel: str
    size: tuple[tuple[str, Number], ...]
    """Sorted by name."""
    mode: str

    @property
    def title(self) -> str:
        return f"{self.kernel} ({', '.join([*(f'{name}={value}' for name, value in self.size), self.mode])})"


class Candidate(Struct, frozen=True):
    id: str
    config: Config
    status: Standing
    reason: str = ""
    times_ms: tuple[float, ...] = ()
    max_error: float = 0
    resources: Resources | None = None
    is_library: bool = False

    @property
    def median_ms(self) -> float:
        return median(self.times_ms)


class SpaceSize(Struct, frozen=True):
    """How large a row's space is, rivals included."""

    configurations: int
    removed: int
    """Further combinations, which TUNE-WHERE rules out."""


class Row(Struct, frozen=True):
    key: RowKey
    line: int
    arch: str
    candidates: tuple[Candidate, ...] = ()
    selected: Candidate | None = None
    stored: str | None = None
    """The id of the winner that was verified."""
    problem: str | None = None
    seconds: float = 0
    extent: SpaceSize | None = None
    is_searched: bool = False
    """Whether its candidates were chosen by a search, now or for the stored winner."""
    is_interrupted: bool = False
