"""Tests, and what became of them."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warplens.runs.requirements import Requirement

Status = Literal["passed", "failed", "timeout", "skipped", "listed"]
RankStatus = Literal["passed", "failed", "crashed", "skipped", "waiting", "hung"]


class Place(Struct, frozen=True):
    path: Path
    line: int | None = None


class Test(Struct, frozen=True):
    id: str
    name: str
    place: Place | None = None
    labels: tuple[str, ...] = ()
    requires: tuple[Requirement, ...] = ()


class RankResult(Struct, frozen=True):
    rank: int
    status: RankStatus
    reason: str = ""
    place: Place | None = None
    details: str = ""
    output: str = ""


class Timing(Struct, frozen=True):
    """The mean time of one collective call on a team of `members`."""

    bytes: int
    seconds: float
    members: int


class TestVerdict(Struct, frozen=True):
    status: Status
    reason: str = ""
    place: Place | None = None
    details: str = ""
    per_rank: tuple[RankResult, ...] = ()
    seconds: float = 0
    timings: tuple[Timing, ...] = ()

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "timeout")

    @property
    def failed_ranks(self) -> list[int]:
        return [each.rank for each in self.per_rank if each.status in ("failed", "crashed")]


class TestResult(Struct, frozen=True):
    suite: str
    kind: str
    ranks: int | None
    test: Test
    verdict: TestVerdict

    @property
    def place(self) -> Place | None:
        return self.verdict.place or self.test.place

    @property
    def title(self) -> str:
        return f"{self.test.name} ({self.ranks} rank{'s' * (self.ranks > 1)})" if self.ranks else self.test.name


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "rank 2" or "ranks 0, 1, 4-7"."""
    ordered = sorted(ranks)
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"rank{'s' * (len(ordered) > 1)} {', '.join(parts)}"
