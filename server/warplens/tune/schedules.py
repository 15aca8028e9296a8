"""In which order a row's candidates are judged: all as listed, or a search's proposals as their compiles end."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from msgspec import Struct

from warplens.tune.building import Built
from warplens.tune.planning import Entrant, Lineup
from warplens.tune.results import Candidate, Standing
from warplens.tune.screening import Screen
from warplens.tune.search import BATCH, Search
from warplens.tune.store import Winner

SEED = 0


class Listed:
    def __init__(self, screen: Screen, entries: Sequence[Entrant]) -> None:
        """Every compile starts now, so later rows compile while earlier ones are measured."""
        self._entries, self.size = entries, len(entries)
        for each in entries:
            screen.start(each)

    def begin(self, deadline: float | None) -> None:
        pass

    def __iter__(self) -> Iterator[Entrant]:
        return iter(self._entries)

    def record(self, candidate: Candidate) -> None:
        pass

    def in_order(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return list(candidates)


class _Proposal(Struct, frozen=True):
    team: int
    point: int
    entry: Entrant
    compile: Future[Built] | None

    @property
    def is_ready(self) -> bool:
        return not self.compile or self.compile.done()


class Searching:
    """Each kernel of the row has a search of its own, and so many trials."""

    def __init__(self, screen: Screen, lineup: Lineup, trials: int | None, jobs: int, stored: Winner | None) -> None:
        """The `stored` winner is always tried, so that a short search can't replace it by a worse one."""
        self._screen, self._lineup, self._jobs, self._searches = screen, lineup, jobs, []
        for team in lineup.teams:
            point = team.point(stored.id, stored.config) if stored else None
            first = [] if point is None else [point]
            self._searches.append(Search(team.space.axes, team.space.points, trials, SEED, first))
        self.size = sum(min(len(each.space.points), trials or len(lineup)) for each in lineup.teams) + len(
            lineup.libraries
        )
        self.owed = stored.id if stored and lineup.find(stored.id, stored.config) else None
        """The stored winner, until it has been judged."""
        self._waiting: list[_Proposal] = []
        self._places: dict[str, tuple[int, int]] = {}
        self._deadline: float | None = None
        self._judged, self._has_one = 0, False

    def begin(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._propose()

    def _propose(self) -> None:
        # Those that only wait for the GPU keep no core busy.
        ahead = self._jobs + min(self._jobs, sum(each.is_ready for each in self._waiting))
        for number, (team, search) in enumerate(zip(self._lineup.teams, self._searches, strict=True)):
            for point in search.propose(ahead):
                entry = team.entrant(point)
                self._waiting.append(_Proposal(number, point, entry, self._screen.start(entry)))
                self._places[entry.id] = number, point

    def _seconds_left(self) -> float | None:
        """None for no limit. However short its time, a row gets a fair chance of a winner."""
        if self._deadline is None or self.owed or not (self._has_one or self._judged >= BATCH):
            return None
        return max(0, self._deadline - time.monotonic())

    def __iter__(self) -> Iterator[Entrant]:
        yield from self._lineup.libraries
        while self._waiting and (left := self._seconds_left()) != 0:
            if ready := next((each for each in self._waiting if each.is_ready), None):
                self._waiting.remove(ready)
                yield ready.entry
                self._propose()
            else:
                wait([each.compile for each in self._waiting if each.compile], left, FIRST_COMPLETED)

    def record(self, candidate: Candidate) -> None:
        self._judged += 1
        self._has_one |= candidate.status is not Standing.REJECTED
        self.owed = None if candidate.id == self.owed else self.owed
        if place := self._places.get(candidate.id):
            is_timed = candidate.status is Standing.APPROVED and candidate.median_ms > 0
            self._searches[place[0]].record(place[1], candidate.median_ms if is_timed else None)

    def in_order(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """That of the space, and libraries last."""
        return sorted(candidates, key=lambda each: self._places.get(each.id, (len(self._searches), 0)))
