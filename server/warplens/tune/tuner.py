"""Take the rows of one file from their plans to their winners."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from importlib import import_module
from pathlib import Path

from msgspec import Struct, field

from warplens.model import Code, Progress, Span
from warplens.process import Cancelled
from warplens.source.tuning.space import LineError
from warplens.structs import replace
from warplens.tune.breakage import broken_alike, sample_of
from warplens.tune.fingerprints import fingerprint, shape_of, source_digest, what_changed
from warplens.tune.measuring import Measuring, Runner
from warplens.tune.planning import Entrant, Lineup, RowPlan, lineup_of, tolerance_of
from warplens.tune.results import Candidate, Row, RowKey, SpaceSize, Standing
from warplens.tune.schedules import Listed, Searching
from warplens.tune.screening import Screen, Screened, Workshop
from warplens.tune.selection import MOST_CONTENDERS, NoWinner, fails_verification, ranked, select, why_rejected
from warplens.tune.store import RunnerUp, Searched, Winner, save_winner

MAX_LISTED = 10_000
MAX_LISTED_IN_ALL = 1_000_000
"""The configurations of one row, and of all rows, that are tried with no search."""


class TuneAction(StrEnum):
    TUNE = "tune"
    PLAN = "plan"
    VERIFY = "verify"


class Wishes(Struct, frozen=True):
    action: TuneAction = TuneAction.TUNE
    include_library: bool = False
    margin: float = 0.05
    timeout: float | None = None
    trials: int | None = None
    deadline: float | None = None
    """By `time.monotonic`, for all rows together."""
    only_counts: bool = False
    sanitize: bool = False

    @property
    def searches(self) -> bool:
        return bool(self.trials or self.deadline)


class _Contest(Struct):
    """One row under way."""

    blank: Row
    lineup: Lineup
    screen: Screen
    sample: list[Entrant]
    schedule: Listed | Searching
    stored: Winner | None
    """The winner to verify."""
    screened: list[Screened] = field(default_factory=list)
    judged: list[Candidate] = field(default_factory=list)
    refuted: Mapping[str, Candidate] = field(default_factory=dict)


class Tuner:
    def __init__(
        self,
        shop: Workshop,
        wishes: Wishes,
        store: Path,
        stored: Mapping[RowKey, Winner],
        worker: Runner | None,
        progress: Progress,
    ) -> None:
        self._shop, self._wishes, self._store, self._stored, self._worker = shop, wishes, store, stored, worker
        self._progress, self._done, self._total = progress, 0, 0

    def rows(self, plans: Sequence[RowPlan]) -> Iterator[Row]:
        """A row's winner is in the store by the time that the row is yielded. Raises UserError and Cancelled."""
        contests = list(map(self._start, plans))
        for number, contest in enumerate(contests):
            if isinstance(contest, Row):
                yield contest
                continue
            started, end = time.monotonic(), self._wishes.deadline
            try:
                contest.schedule.begin(end and started + (end - started) / (len(contests) - number))
                if self._worker and self._wishes.searches:  # Now it loads while the first compiles are awaited.
                    import_module("warplens.tune.surrogate")
                row = self._row(contest)
            except (KeyboardInterrupt, Cancelled):
                yield from self._best_so_far(contest)
                raise
            yield replace(row, seconds=time.monotonic() - started)

    def _failed(
        self, plan: RowPlan, blank: Row, problem: str, candidates: Sequence[Candidate] = (), span: Span | None = None
    ) -> Row:
        span = span or plan.instance.spec.kernel.item.name_span
        self._shop.diagnostics.append(self._shop.document.error(span, Code.TUNING, f"{plan.key.title}: {problem}"))
        return replace(blank, candidates=tuple(candidates), problem=problem)

    def _start(self, plan: RowPlan) -> _Contest | Row:
        wishes = self._wishes
        stored = self._stored.get(plan.key) if wishes.action is TuneAction.VERIFY else None
        blank = Row(plan.key, plan.line, str(self._shop.request.targets[0]), stored=stored.id if stored else None)
        if wishes.action is TuneAction.VERIFY and not stored:
            return self._failed(plan, blank, f"no winner is stored for {plan.key.device}; run `warplens tune` on it")
        try:
            tolerance_of(plan)
            lineup = lineup_of(plan, wishes.include_library or (stored.id if stored else False))
            blank = replace(blank, extent=SpaceSize(len(lineup), lineup.removed))
            return blank if wishes.only_counts else self._contest(plan, blank, lineup, stored)
        except LineError as error:
            self._shop.error(error)
            return replace(blank, problem=str(error))

    def _contest(self, plan: RowPlan, blank: Row, lineup: Lineup, stored: Winner | None) -> _Contest:
        """Raises LineError."""
        wishes, sample = self._wishes, list[Entrant]()
        is_whole = not wishes.searches and not (stored and stored.search)
        if is_whole and (len(lineup) > MAX_LISTED or self._total + len(lineup) > MAX_LISTED_IN_ALL):
            limit = f"{MAX_LISTED:,}" if len(lineup) > MAX_LISTED else f"{MAX_LISTED_IN_ALL:,} for all rows"
            problem = f"the space has {len(lineup):,} configurations, more than the limit of {limit} that are all tried"
            line = (plan.instance.spec.lines("TUNE") or plan.instance.spec.directives)[-1]
            raise LineError(line, f"{problem}; search it with --trials N or --budget 60s, or add a TUNE-WHERE")
        screen = Screen(plan, lineup if is_whole else sample, self._shop)
        sample += sample_of(lineup.teams[0], screen.can_launch)
        screen.start_reference()
        for each in sample if is_whole else sample[:1]:
            screen.start(each)
        schedule: Listed | Searching
        if stored and stored.search:
            kept = [(stored.id, stored.config), *((each.id, each.config) for each in stored.search.runners_up)]
            found = (*filter(None, (lineup.find(*each) for each in kept)), *lineup.libraries)
            schedule = Listed(screen, list({each.id: each for each in found}.values()))
        elif is_whole:
            schedule = Listed(screen, list(lineup))
        else:
            schedule = Searching(screen, lineup, wishes.trials, self._shop.compilers.jobs, self._stored.get(plan.key))
        self._total += schedule.size
        return _Contest(replace(blank, is_searched=not is_whole), lineup, screen, sample, schedule, stored)

    def _row(self, contest: _Contest) -> Row:
        plan, blank, stored, screen = contest.screen.row, contest.blank, contest.stored, contest.screen
        if row := self._broken(contest):
            return row
        if stored and (change := self._staleness(contest, stored)):
            stale = f"the stored winner {stored.id} is stale: {change}; run `warplens tune` again"
            return self._failed(plan, blank, stale)
        candidates = contest.judged
        try:
            if not self._worker:
                return self._planned(contest, self._each(contest, lambda each: _plannable(screen, each)))
            measuring = Measuring(screen, self._worker, self._wishes.timeout)
            contest.refuted = measuring.refuted
            candidates = self._each(contest, measuring.measure)
            sanitizes = self._wishes.sanitize or bool(stored and stored.sanitized)
            self._tell(contest, "timing the fastest again" + ", and checking it for races" * sanitizes)
            finals = measuring.sanitized if sanitizes else measuring.finals
            candidates = finals(contest.screened, candidates, stored.id if stored else None)
            self._warn_of(plan, list(measuring.uncompared))
            if stored and (problem := fails_verification(stored.id, candidates, self._wishes.margin)):
                best = select(candidates, True) if ranked(candidates) else None
                return replace(self._failed(plan, blank, problem, candidates), selected=best)
            best = select(candidates, self._wishes.include_library or bool(stored))
        except LineError as error:
            return self._failed(plan, blank, str(error), _unjudged(contest, error), error.directive.span)
        except NoWinner as error:
            return self._failed(plan, blank, str(error), candidates, _common_line(contest.screened))
        return self._won(contest, candidates, best)

    def _broken(self, contest: _Contest) -> Row | None:
        spared = len(contest.lineup.teams[0].space.points) - len(contest.sample)
        if not spared or not (found := broken_alike(contest.screen, contest.sample, self._shop.document)):
            return None
        self._shop.diagnostics.extend(found[0].errors)
        self._total -= contest.schedule.size
        problem = f"stopped, since {len(found)} configurations from all over the space fail alike"
        problem += f": {found[0].candidate.reason}"
        candidates = [each.candidate for each in found]
        return self._failed(contest.screen.row, contest.blank, problem, candidates, _common_line(found))

    def _each(self, contest: _Contest, judge: Callable[[Screened], Candidate]) -> list[Candidate]:
        best: Candidate | None = None
        self._tell(contest, "compiling")
        for entry in contest.schedule:
            leader = f"best {best.median_ms:.4g} ms, {best.id[best.id.find('[') + 1 :].rstrip(']')}; " if best else ""
            self._tell(contest, entry.id, leader)
            contest.screened.append(contest.screen.screen(entry))
            contest.judged.append(candidate := judge(contest.screened[-1]))
            contest.schedule.record(candidate)
            if candidate.status is Standing.APPROVED and (not best or candidate.median_ms < best.median_ms):
                best = candidate
            self._done += 1
        self._total -= contest.schedule.size - len(contest.judged)
        own = [each for each in contest.screened if each.candidate.id.startswith(contest.screen.row.instance.name)]
        if not any(each.code for each in own):
            self._shop.diagnostics.extend(next((each.errors for each in own if each.errors), ()))
        return contest.schedule.in_order(contest.judged)

    def _tell(self, contest: _Contest, doing: str, leader: str = "") -> None:
        self._progress(self._done, self._total, f"{leader}{contest.screen.row.key.title}: {doing}")

    def _planned(self, contest: _Contest, candidates: list[Candidate]) -> Row:
        if any(each.status is Standing.PLANNED for each in candidates):
            return replace(contest.blank, candidates=tuple(candidates))
        problem = f"no candidate is left to time{why_rejected(candidates)}"
        return self._failed(contest.screen.row, contest.blank, problem, candidates, _common_line(contest.screened))

    def _staleness(self, contest: _Contest, stored: Winner) -> str | None:
        if not (entry := contest.lineup.find(stored.id, stored.config)):
            return "it is no longer among the candidates"
        screened = contest.screen.screen(entry)
        self._shop.diagnostics.extend(screened.errors)
        return what_changed(stored, screened.call, screened.code) if screened.call else screened.candidate.reason

    def _warn_of(self, plan: RowPlan, uncompared: list[str]) -> None:
        for name in uncompared:
            if given := plan.instance.spec.arguments.get(name):
                done = "zeroed" if given.kind == "zeros" else "set"
                message = f"'{name}' was {done} but not compared, since the reference doesn't take it"
                self._shop.diagnostics.append(
                    self._shop.document.warning(given.directive.span, Code.UNCOMPARED, message)
                )

    def _best_so_far(self, contest: _Contest) -> Iterator[Row]:
        """Of an interrupted search. It is approved like any other, and lacks only the second timing."""
        schedule, wishes = contest.schedule, self._wishes
        if isinstance(schedule, Searching) and not schedule.owed and not wishes.sanitize:
            with suppress(NoWinner):
                judged = schedule.in_order([contest.refuted.get(each.id, each) for each in contest.judged])
                yield replace(self._won(contest, judged, select(judged, wishes.include_library)), is_interrupted=True)

    def _won(self, contest: _Contest, candidates: Sequence[Candidate], best: Candidate) -> Row:
        row = replace(contest.blank, candidates=tuple(candidates), selected=best)
        if self._wishes.action is not TuneAction.TUNE:
            return row
        plan, screened = contest.screen.row, next(each for each in contest.screened if each.candidate.id == best.id)
        assert screened.call
        source = source_digest(self._shop.document, plan.instance.spec, best.id)
        marks = fingerprint(screened.call, screened.code, source, self._store.parent)
        winner = Winner(plan.key, best.id, best.config.values, best.median_ms, row.arch, shape_of(screened.call), marks)
        others = (RunnerUp(each.id, each.config.values) for each in ranked(candidates)[1:MOST_CONTENDERS])
        search = Searched(len(candidates), len(contest.lineup), tuple(others)) if row.is_searched else None
        save_winner(self._store, replace(winner, search=search, sanitized=self._wishes.sanitize))
        return row


def _plannable(screen: Screen, screened: Screened) -> Candidate:
    """Raises LineError if the reference is unusable."""
    if screened.candidate.status is Standing.PLANNED:
        screen.reference_for(screened)
    return screened.candidate


def _unjudged(contest: _Contest, error: LineError) -> list[Candidate]:
    """The candidates of a row whose reference has failed: all, or those that a search had come to."""
    met = [each.candidate for each in contest.screened]
    known = {each.id: each for each in met if each.status is Standing.REJECTED}
    every: Sequence[Candidate | Entrant] = list(contest.schedule) if isinstance(contest.schedule, Listed) else met
    return [known.get(each.id) or Candidate(each.id, each.config, Standing.REJECTED, str(error)) for each in every]


def _common_line(screened: list[Screened]) -> Span | None:
    """The line that rejected every candidate, if one did."""
    blamed = {each.blamed for each in screened}
    return line.span if len(blamed) == 1 and (line := blamed.pop()) else None
