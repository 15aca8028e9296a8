"""Take the rows of one file from their plans to their winners."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from warplens.model import Code, Progress, Span
from warplens.source.tuning.space import LineError
from warplens.tune.fingerprints import fingerprint, shape_of, source_digest, what_changed
from warplens.tune.measuring import Measuring, Runner
from warplens.tune.planning import RowPlan, entries_of, tolerance_of
from warplens.tune.results import Candidate, Row, RowKey, Standing
from warplens.tune.screening import Screen, Screened, Workshop
from warplens.tune.selection import NoWinner, fails_verification, ranked, select, why_rejected
from warplens.tune.store import Winner, save_winner


class TuneAction(StrEnum):
    TUNE = "tune"
    PLAN = "plan"
    VERIFY = "verify"


@dataclass(frozen=True, slots=True)
class Wishes:
    action: TuneAction = TuneAction.TUNE
    include_library: bool = False
    margin: float = 0.05
    timeout: float | None = None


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
        self._shop, self._wishes, self._store, self._worker = shop, wishes, store, worker
        self._stored = stored if wishes.action is TuneAction.VERIFY else {}
        self._progress, self._done, self._total = progress, 0, 0

    def rows(self, plans: Sequence[RowPlan]) -> Iterator[Row]:
        """Every compile starts now, so later rows compile while earlier ones are measured.

        A row's winner is in the store by the time that the row is yielded. Raises UserError and Cancelled.
        """
        screens = [self._start(plan) for plan in plans]
        self._total = sum(len(each.entries) for each in screens if isinstance(each, Screen))
        for screen in screens:
            started = time.monotonic()
            row = screen if isinstance(screen, Row) else self._row(screen)
            yield replace(row, seconds=time.monotonic() - started)

    def _blank(self, plan: RowPlan) -> Row:
        stored = self._stored.get(plan.key)
        return Row(plan.key, plan.line, str(self._shop.request.targets[0]), stored=stored.id if stored else None)

    def _failed(
        self, plan: RowPlan, problem: str, candidates: Sequence[Candidate] = (), span: Span | None = None
    ) -> Row:
        span = span or plan.instance.spec.kernel.item.name_span
        self._shop.diagnostics.append(self._shop.document.error(span, Code.TUNING, f"{plan.key.title}: {problem}"))
        return replace(self._blank(plan), candidates=tuple(candidates), problem=problem)

    def _start(self, plan: RowPlan) -> Screen | Row:
        stored = self._stored.get(plan.key)
        if self._wishes.action is TuneAction.VERIFY and not stored:
            return self._failed(plan, f"no winner is stored for {plan.key.device}; run `warplens tune` on it")
        try:
            tolerance_of(plan)
            screen = Screen(
                plan, entries_of(plan, self._wishes.include_library or (stored.id if stored else False)), self._shop
            )
            self._shop.compilers.start(list(screen.orders()), self._shop.request)
        except LineError as error:
            self._shop.error(error)
            return replace(self._blank(plan), problem=str(error))
        return screen

    def _row(self, screen: Screen) -> Row:
        plan, stored = screen.row, self._stored.get(screen.row.key)
        if stored and (change := self._staleness(screen, stored)):
            return self._failed(plan, f"the stored winner {stored.id} is stale: {change}; run `warplens tune` again")
        field: list[Screened] = []
        try:
            if not self._worker:
                return self._planned(screen, self._each(screen, field, lambda each: _plannable(screen, each)), field)
            measuring = Measuring(screen, self._worker, self._wishes.timeout)
            candidates = self._each(screen, field, measuring.measure)
        except LineError as error:
            return self._failed(plan, str(error), _unjudged(screen, field, error), error.directive.span)
        try:
            self._progress(self._done, self._total, f"{plan.key.title}: timing the fastest again")
            candidates = measuring.finals(field, candidates, stored.id if stored else None)
            self._warn_of(plan, list(measuring.uncompared))
            if stored and (problem := fails_verification(stored.id, candidates, self._wishes.margin)):
                best = select(candidates, True) if ranked(candidates) else None
                return replace(self._failed(plan, problem, candidates), selected=best)
            best = select(candidates, self._wishes.include_library or bool(stored))
        except LineError as error:
            return self._failed(plan, str(error), _unjudged(screen, field, error), error.directive.span)
        except NoWinner as error:
            return self._failed(plan, str(error), candidates, _common_line(field))
        if self._wishes.action is TuneAction.TUNE:
            self._save(plan, best, next(each for each in field if each.candidate.id == best.id))
        return replace(self._blank(plan), candidates=tuple(candidates), selected=best)

    def _each(self, screen: Screen, field: list[Screened], judge: Callable[[Screened], Candidate]) -> list[Candidate]:
        candidates = []
        for entry in screen.entries:
            self._progress(self._done, self._total, f"{screen.row.key.title}: {entry.id}")
            field.append(screen.screen(entry))
            candidates.append(judge(field[-1]))
            self._done += 1
        return candidates

    def _planned(self, screen: Screen, candidates: list[Candidate], field: list[Screened]) -> Row:
        if any(each.status is Standing.PLANNED for each in candidates):
            return replace(self._blank(screen.row), candidates=tuple(candidates))
        problem = f"no candidate is left to time{why_rejected(candidates)}"
        return self._failed(screen.row, problem, candidates, _common_line(field))

    def _staleness(self, screen: Screen, stored: Winner) -> str | None:
        if not (entry := next((each for each in screen.entries if each.id == stored.id), None)):
            return "it is no longer among the candidates"
        screened = screen.screen(entry)
        return what_changed(stored, screened.call, screened.code) if screened.call else screened.candidate.reason

    def _warn_of(self, plan: RowPlan, uncompared: list[str]) -> None:
        for name in uncompared:
            if given := plan.instance.spec.arguments.get(name):
                message = f"'{name}' was zeroed but not compared, since the reference doesn't take it"
                self._shop.diagnostics.append(
                    self._shop.document.warning(given.directive.span, Code.UNCOMPARED, message)
                )

    def _save(self, plan: RowPlan, best: Candidate, screened: Screened) -> None:
        assert screened.call
        source = source_digest(self._shop.document, plan.instance.spec, best.id)
        marks = fingerprint(screened.call, screened.code, source, self._store.parent)
        arch, shape = str(self._shop.request.targets[0]), shape_of(screened.call)
        save_winner(self._store, Winner(plan.key, best.id, best.config.values, best.median_ms, arch, shape, marks))


def _plannable(screen: Screen, screened: Screened) -> Candidate:
    """Raises LineError if the reference is unusable."""
    if screened.candidate.status is Standing.PLANNED:
        screen.reference_for(screened)
    return screened.candidate


def _unjudged(screen: Screen, field: list[Screened], error: LineError) -> list[Candidate]:
    """Every candidate of a row whose reference has failed."""
    known = {each.candidate.id: each.candidate for each in field if each.candidate.status is Standing.REJECTED}
    return [
        known.get(each.id) or Candidate(each.id, each.config, Standing.REJECTED, str(error)) for each in screen.entries
    ]


def _common_line(field: list[Screened]) -> Span | None:
    """The line that rejected every candidate, if one did."""
    blamed = {each.blamed for each in field}
    return line.span if len(blamed) == 1 and (line := blamed.pop()) else None
