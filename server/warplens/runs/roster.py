"""The tests of one suite's run that have no verdict yet. Each gets exactly one, whatever becomes of the worlds."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from warplens.runs.offers import Offer
from warplens.runs.results import Test, TestResult, TestVerdict
from warplens.runs.selection import Agenda, Selection
from warplens.runs.suites import Suite
from warplens.structs import replace


class Listener(Protocol):
    def expect(self, tests: int) -> None: ...

    def planned(self, agenda: Agenda) -> None: ...

    def doing(self, what: str) -> None: ...

    def started(self, entry: TestResult) -> None: ...

    def finished(self, result: TestResult) -> None: ...

    def remark(self, text: str) -> None: ...


class Roster:
    def __init__(self, suite: Suite, ranks: int | None, selection: Selection, listener: Listener) -> None:
        self._suite, self._ranks, self._selection, self._listener = suite, ranks, selection, listener
        self.whole = Test(suite.name, suite.name)
        """Stands for the suite where a verdict belongs to none of its tests."""
        self.is_known = False
        self._pending: dict[str, Offer] = {}
        self._asked: set[str] = set()
        """The others run only as fixtures of these, and are reported only if they fail."""
        self._failed: set[str] = set()
        self._tries = Counter[str]()

    @property
    def is_done(self) -> bool:
        return self.is_known and not self._pending

    def fill(self, offers: Sequence[Offer]) -> None:
        """With what the first world found."""
        self._plan([offer for offer in offers if self._wants(offer)])
        by_id, chosen = {offer.test.id: offer for offer in offers}, set(self._asked)
        for name in (queue := list(chosen)):
            fixtures = {*by_id[name].setups, *by_id[name].cleanups} - chosen
            chosen |= fixtures
            queue += fixtures
        self._pending = {name: offer for name, offer in by_id.items() if name in chosen}

    def take(self, offers: Sequence[Offer], refusal: Callable[[Test], TestVerdict | None]) -> list[Test]:
        """Settle the tests that won't run in this world, and return those that will."""
        offered = {offer.test.id: offer for offer in offers}
        for name, first in list(self._pending.items()):
            if name not in offered:
                self._settle(first.test, TestVerdict("failed", "a fresh world did not collect this test again"))
            elif verdict := offered[name].settled or refusal(first.test):
                self._settle(first.test, verdict)
            elif failed := [setup for setup in first.setups if setup in self._failed]:
                self._settle(first.test, TestVerdict("failed", f"CTest: Failed test dependencies: {' '.join(failed)}"))
        return [offer.test for offer in self._pending.values()]

    def start(self, test: Test) -> None:
        if test.id in self._asked:
            self._listener.started(self._result(test, TestVerdict("listed")))

    def finish(self, test: Test, verdict: TestVerdict) -> None:
        """The test stays if its runner's arguments ask for another try."""
        offer = self._pending[test.id]
        self._tries[test.id] += 1
        if verdict.status not in offer.repeated or self._tries[test.id] >= offer.tries:
            self._settle(test, verdict)

    def finish_all(self, verdict: TestVerdict) -> None:
        if not self.is_known:
            self._plan([Offer(self.whole)])
        if not self._pending and verdict.is_failure:
            self.add(self.whole, verdict)
        for offer in list(self._pending.values()):
            self._settle(offer.test, verdict)

    def add(self, test: Test, verdict: TestVerdict) -> None:
        """A failure that nobody expected."""
        self._listener.expect(1)
        self._listener.finished(self._result(test, verdict))

    def _plan(self, offers: Sequence[Offer]) -> None:
        self._pending = {offer.test.id: offer for offer in offers}
        self.is_known, self._asked = True, set(self._pending)
        placed = tuple(self._placed(offer.test) for offer in offers)
        self._listener.planned(Agenda(self._suite.name, self._suite.kind, self._ranks, placed, self._selection))

    def _wants(self, offer: Offer) -> bool:
        if offer.settled and offer.settled.is_failure:
            return self._selection.may_hide(offer.test)
        return self._selection.wants(offer.test) or bool(offer.settled and self._selection.names_part_of(offer.test))

    def _settle(self, test: Test, verdict: TestVerdict) -> None:
        del self._pending[test.id]
        if verdict.is_failure:
            self._failed.add(test.id)
        if test.id in self._asked:
            self._listener.finished(self._result(test, verdict))
        elif verdict.is_failure:
            self.add(test, verdict)

    def _result(self, test: Test, verdict: TestVerdict) -> TestResult:
        return TestResult(self._suite.name, self._suite.kind, self._ranks, self._placed(test), verdict)

    def _placed(self, test: Test) -> Test:
        return test if test.place else replace(test, place=self._suite.place)
