"""Gather the results of `test` and `collectives`, and spell them as JSON."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct, field

from warplens.commands.context import Context, Json, counted
from warplens.commands.diagnostics import diagnostic_json
from warplens.model import Code, Diagnostic, Note, Severity, Span
from warplens.runs.collectives import bandwidths
from warplens.runs.results import Place, RankResult, TestResult, Timing
from warplens.runs.selection import Agenda


def _ignore(news: object) -> None:
    pass


class RunHooks(Struct, frozen=True):
    """For a caller that doesn't wait for the whole report."""

    finished: Callable[[TestResult], None] = _ignore
    planned: Callable[[Agenda], None] = _ignore
    started: Callable[[TestResult], None] = _ignore


NO_HOOKS = RunHooks()


class RunReport(Struct):
    """Listens to jobs, and passes their progress on."""

    context: Context
    hooks: RunHooks = NO_HOOKS
    listing: bool = False
    fail_on_skip: bool = False
    results: list[TestResult] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    unknown_ids: list[str] = field(default_factory=list)
    _expected: int = 0
    _failures: int = 0

    def expect(self, tests: int) -> None:
        self._expected += tests

    def planned(self, agenda: Agenda) -> None:
        self.expect(len(agenda.tests))
        self.hooks.planned(agenda)

    def started(self, entry: TestResult) -> None:
        self.hooks.started(entry)

    def doing(self, what: str) -> None:
        so_far = f" ({self._failures} failed so far)" if self._failures else ""
        self.context.progress(len(self.results), self._expected, what + so_far)

    def finished(self, result: TestResult) -> None:
        self.results.append(result)
        self._failures += result.verdict.is_failure
        self.hooks.finished(result)
        self.doing(f"{result.title}: {result.verdict.status}")

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def summary(self) -> dict[str, int]:
        count = Counter[str](
            "failed" if result.verdict.is_failure else result.verdict.status for result in self.results
        )
        return {key: count[key] for key in ("passed", "failed", "skipped", *["listed"] * self.listing)}

    def problem(self) -> str | None:
        """Why the run fails though no test did."""
        count = self.summary()
        if not self.results:
            return "nothing ran: no test fits the selection"
        if self.unknown_ids:
            return f"no test that was selected has the id or name {', '.join(map(repr, self.unknown_ids))}"
        if count["skipped"] == len(self.results) and not self.listing:
            return "nothing ran: every test was skipped"
        if count["skipped"] and self.fail_on_skip:
            return f"{count['skipped']} test(s) were skipped, and --fail-on-skip is set"
        return None

    @property
    def ok(self) -> bool:
        return not self._failures and self.problem() is None

    def notes(self) -> list[str]:
        return [*self.remarks, *filter(None, [self.problem()])]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(filter(None, map(failure_of, self.results)))

    @property
    def headline(self) -> str | None:
        return None if self.listing else "; ".join([counted(self.summary()), *self.notes()])


def to_json(report: RunReport, context: Context) -> Json:
    return {
        "version": 1,
        "tests": [result_json(result, context) for result in report.results],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "notes": report.notes(),
        "ok": report.ok,
        "summary": report.summary(),
    }


def result_json(result: TestResult, context: Context) -> Json:
    def placed(place: Place | None) -> Json:
        return {"path": place and context.shown(place.path), "line": place and place.line}

    def of_rank(rank: RankResult) -> Json:
        said = {"details": rank.details, "output": rank.output}
        return {"rank": rank.rank, "status": rank.status, "reason": rank.reason, **placed(rank.place), **said}

    verdict = result.verdict
    return {
        "suite": result.suite,
        "kind": result.kind,
        "id": result.test.id,
        "name": result.test.name,
        "ranks": result.ranks,
        "status": verdict.status,
        "failed_ranks": verdict.failed_ranks,
        "reason": verdict.reason,
        **placed(result.place),
        "seconds": round(verdict.seconds, 4),
        "labels": list(result.test.labels),
        "details": verdict.details,
        "per_rank": [of_rank(rank) for rank in verdict.per_rank],
        "measurements": [_measurement(result, timing) for timing in verdict.timings],
    }


def bandwidths_of(result: TestResult, timing: Timing) -> tuple[float, float]:
    return bandwidths(result.test.name.partition("[")[0], timing)


def _measurement(result: TestResult, timing: Timing) -> Json:
    algorithm, bus = bandwidths_of(result, timing)
    return {"bytes": timing.bytes, "seconds": timing.seconds, "algbw": algorithm, "busbw": bus}


def failure_of(result: TestResult) -> Diagnostic | None:
    if not result.verdict.is_failure or result.place is None:
        return None
    notes = tuple(
        Note(rank.place.path, Span(rank.place.line or 1), f"rank {rank.rank} stood here")
        for rank in result.verdict.per_rank
        if rank.place and rank.status in ("waiting", "hung")
    )
    message = f"{result.title}: {result.verdict.reason}"
    return Diagnostic(result.place.path, Span(result.place.line or 1), Severity.ERROR, Code.TEST_FAILED, message, notes)
