"""Verify and time the candidates of one row as their compiles end, then time the close ones again."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Protocol

from warplens.source.tuning.space import LineError
from warplens.source.tuning.spec import name_of_other
from warplens.structs import replace
from warplens.tune.gpu import Patience
from warplens.tune.planning import tolerance_of
from warplens.tune.results import Candidate, Standing
from warplens.tune.screening import Screen, Screened
from warplens.tune.selection import contenders, ranked
from warplens.tune.worker.messages import Call, Failed, Timed, Trial

SAMPLES = 7
FINAL_ROUNDS = 3
FINAL_SAMPLES = 9
HOPELESS = 1.5
"""A warm-up that takes so many times the best median earns only the fewest samples."""
_LEAST_PATIENCE_SECONDS = 3.0


class Runner(Protocol):
    def run(self, trial: Trial, patience: Patience) -> Timed | Failed: ...

    def racecheck(self, call: Call, files: Mapping[int, str]) -> str | None: ...


class Measuring:
    def __init__(self, screen: Screen, worker: Runner, timeout: float | None) -> None:
        """Like its methods, this raises LineError for a fault that lets no candidate be judged."""
        self._screen, self._worker, self._timeout = screen, worker, timeout
        self._tolerance = tolerance_of(screen.row)
        self._best_ms = inf
        self.uncompared: dict[str, None] = {}
        self.refuted: dict[str, Candidate] = {}
        """By id, those that the GPU has rejected, be it on a later turn."""

    def _patience(self) -> Patience:
        if self._timeout:
            return Patience(self._timeout, self._timeout)
        # Once the kernel's pace is known, a hang needn't cost the full wait, nor a slow kernel be taken for one.
        pace = Patience().candidate if self._best_ms == inf else self._best_ms * 100 / 1000
        return Patience(max(pace, _LEAST_PATIENCE_SECONDS))

    def measure(self, screened: Screened, samples: int = SAMPLES, hopeless: float = HOPELESS) -> Candidate:
        if not screened.call or screened.candidate.status is not Standing.PLANNED:
            return screened.candidate
        reference = self._screen.reference_for(screened)
        reply = self._worker.run(
            Trial(screened.call, reference, *self._tolerance, samples, hopeless * self._best_ms), self._patience()
        )
        if isinstance(reply, Timed):
            self.uncompared |= dict.fromkeys(reply.uncompared)
            timed = replace(
                screened.candidate, status=Standing.APPROVED, times_ms=reply.times_ms, max_error=reply.max_error
            )
            self._best_ms = min(self._best_ms, timed.median_ms)
            return timed
        if reply.is_candidate:
            loser = replace(screened.candidate, status=Standing.REJECTED, reason=reply.reason)
            return self.refuted.setdefault(loser.id, loser)
        named = self._screen.row.instance.spec.reference
        assert named
        raise LineError(named.directive, f"the reference '{name_of_other(named)}' {reply.reason}")

    def finals(self, field: Sequence[Screened], measured: Sequence[Candidate], stored: str | None) -> list[Candidate]:
        """Contenders take turns, so that a drifting clock favours none. Each turn verifies again. Raises NoWinner."""
        screened = {each.candidate.id: each for each in field}
        standing, retimed = list(measured), set[str]()
        while close := contenders(standing, retimed, stored):
            again = {each.id: replace(each, times_ms=()) for each in close}
            for _ in range(FINAL_ROUNDS):
                for name, so_far in again.items():
                    if so_far.status is Standing.APPROVED:
                        turn = self.measure(screened[name], FINAL_SAMPLES, inf)
                        worst = max(turn.max_error, so_far.max_error)
                        again[name] = replace(turn, times_ms=so_far.times_ms + turn.times_ms, max_error=worst)
            standing = [again.get(each.id, each) for each in standing]
            retimed.update(again)
        return standing

    def sanitized(
        self, field: Sequence[Screened], measured: Sequence[Candidate], stored: str | None
    ) -> list[Candidate]:
        """`finals`, until the fastest passes racecheck. The stored winner must pass too. Raises NoWinner."""
        screened, cleared = {each.candidate.id: each for each in field}, set[str]()
        standing = self.finals(field, measured, stored)
        while True:
            order = [each.id for each in ranked(standing)]
            if not (name := next((each for each in order if each in (order[0], stored) and each not in cleared), None)):
                return standing
            call, code = screened[name].call, screened[name].code
            assert call
            if reason := self._worker.racecheck(call, code.module().files if code else {}):
                loser = replace(screened[name].candidate, status=Standing.REJECTED, reason=reason)
                standing = self.finals(field, [loser if each.id == name else each for each in standing], stored)
            else:
                cleared.add(name)
