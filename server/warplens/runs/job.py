"""Run one suite on one number of ranks, in as many worlds as its failures make necessary."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from warplens.devices import Device, find_devices
from warplens.model import UserError
from warplens.process import Cancel
from warplens.runs.launchers import is_remote, resolve_launcher
from warplens.runs.offers import Offer, WorldFault, collect
from warplens.runs.python import ISOLATED
from warplens.runs.requirements import Host, unmet
from warplens.runs.results import Test, TestResult, TestVerdict
from warplens.runs.runners import Harness
from warplens.runs.selection import Agenda, Selection
from warplens.runs.suites import Suite
from warplens.runs.verdicts import judge, wrong_world
from warplens.runs.world import World, WorldSpec, open_world


class Listener(Protocol):
    def expect(self, tests: int) -> None: ...

    def planned(self, agenda: Agenda) -> None: ...

    def doing(self, what: str) -> None: ...

    def started(self, entry: TestResult) -> None: ...

    def finished(self, result: TestResult) -> None: ...


@dataclass
class SuiteRun:
    suite: Suite
    ranks: int | None
    find_harness: Callable[[], Harness]
    """Raises UserError if the runner is missing, which matters only if the requirements are met."""
    selection: Selection
    listener: Listener
    cancel: Cancel
    pretended: Sequence[Device] | None = None

    def __post_init__(self) -> None:
        self._env = {**os.environ, **self.suite.expanded_env(os.environ)}
        self._remote = self.ranks is not None and is_remote(self.suite.launcher, self._env)
        self._whole = Test(self.suite.name, self.suite.name)
        self._title = TestResult(self.suite.name, "", self.ranks, self._whole, TestVerdict("listed")).title
        self._pending: dict[str, Test] | None = None
        self._job_hosts: list[Host] | None = None
        self._sound_libraries: set[str] = set()

    def run(self) -> None:
        try:
            if not self._remote and (reason := self._unmet(self._whole)):
                return self._skip_all(reason)
            while self._pending is None or self._pending:
                if reason := self._run_in_one_world():
                    return self._skip_all(reason)
        except UserError as error:
            self._end_all(TestVerdict("failed", str(error)))
        except WorldFault as fault:
            self._end_all(fault.verdict)

    def list_tests(self) -> None:
        try:
            if reason := self._unmet(self._whole):
                return self._skip_all(reason)
            offers = self._offers(self._alone())
            # A file may skip itself, or fail to import, for want of the world that it would be run in.
            if self.ranks and not self._remote and any(offer.settled and _is_file(offer.test) for offer in offers):
                with suppress(UserError):
                    offers = self._offers(replace(self._spec(), listing=True))
            self._take(offers)
            self._end_all(TestVerdict("listed"))
        except UserError as error:
            self._end_all(TestVerdict("failed", str(error)))
        except WorldFault as fault:
            self._end_all(fault.verdict)

    def _run_in_one_world(self) -> str | None:
        """Returns why not, if the hosts that the job was given don't meet the suite's requirements."""
        spec = self._spec()
        self.listener.doing(f"{self._title}: {'waiting for the launcher' if self._remote else 'starting'}")
        has_needs = self.suite.requires or self.suite.rules or self.suite.runner == "ctest"
        with open_world(spec, self.cancel, probe=self._remote and bool(has_needs)) as world:
            self._meet(world)
            self._job_hosts = world.hosts() if self._remote else None
            if reason := self._unmet(self._whole):
                return reason
            self.listener.doing(f"{self._title}: collecting")
            plan = self._take(collect(world, self._start_seconds))
            held = self._follow(world, plan[:1] if self.ranks and spec.harness.runs_programs else plan)
        # Only now, because the check is a launch too and may need the same nodes.
        if held:
            self._check_libraries(held[2])
            self._finish(*held[:2])
        return None

    def _follow(self, world: World, plan: list[Test]) -> tuple[Test, TestVerdict, set[str]] | None:
        """Run the plan until the world is spoilt. Returns a last verdict if its MPI libraries must be checked first."""
        left, held = {test.id: test for test in plan}, None
        if not left:
            return None
        world.order("plan", ids=list(left))
        while left:
            test, verdict = self._next_verdict(world, left)
            del left[test.id]
            answers = [rank.answer for rank in world.ranks if rank.answer]
            all_answered = len(answers) == len(world.ranks)
            libraries = {path for answer in answers for path in answer.get("libraries", ())} - self._sound_libraries
            if libraries and all_answered:
                held = test, verdict, libraries
            else:
                self._finish(test, verdict)
            # After a failure, messages may be left in flight for the next test to receive.
            if not all_answered or (verdict.is_failure and (len(world.ranks) > 1 or answers[0].get("last"))):
                return held
            world.order("go")
        self._await_exit(world)
        return held

    def _next_verdict(self, world: World, left: dict[str, Test]) -> tuple[Test, TestVerdict]:
        def current(test_id: str | None) -> Test:
            return left.get(test_id or "") or next(iter(left.values()))

        def limit(test_id: str | None) -> float:
            test = current(test_id)
            own = [rule.timeout for rule in self.suite.rules if rule.timeout and rule.fits(test.id, test.name)]
            seconds = own[-1] if own else self.suite.timeout
            return seconds if test_id else max(seconds, self._start_seconds)

        def begin(test_id: str) -> None:
            self.listener.started(self._result(current(test_id), TestVerdict("listed")))
            self.listener.doing(f"{self._title}: {current(test_id).name}")

        began = time.monotonic()
        while True:
            world.gather(limit, begin)
            if reason := wrong_world(world):
                raise WorldFault(TestVerdict("failed", reason))
            test = current(world.current)
            verdict = judge(world, test, limit(world.current))
            if verdict.is_failure or not all(rank.answer and rank.answer.get("early") for rank in world.ranks):
                return test, replace(verdict, seconds=time.monotonic() - began)
            world.order("go", same_test=True)

    def _await_exit(self, world: World) -> None:
        """A crash or hang in MPI_Finalize, or a plugin's last word, belongs to no test but is no pass."""
        world.gather(lambda _: self._start_seconds, last=True)
        for rank in world.ranks:
            if rank.exit and rank.exit["status"] == 0:
                rank.answer = rank.exit | {"status": "passed"}
        verdict = judge(world, self._whole, self._start_seconds)
        if verdict.is_failure:
            self.listener.expect(1)
            self._finish(self._whole, replace(verdict, reason=f"after the last test: {verdict.reason}"))

    def _check_libraries(self, libraries: set[str]) -> None:
        """Start each in a world like the program's, which can't be asked for its size."""
        for library in sorted(libraries):
            harness = replace(self._harness, command=(*ISOLATED, "mpi_world"), options={"library": library})
            with open_world(replace(self._spec(), harness=harness, fail_regex=None), self.cancel) as world:
                self._meet(world)
                collect(world, self._start_seconds)
                world.order("plan", ids=[library])
                world.gather(lambda _: self._start_seconds)
                verdict = judge(world, self._whole, self._start_seconds)
                if verdict.is_failure:
                    raise WorldFault(
                        replace(verdict, reason=f"can't check the world's size in {library}: {verdict.reason}")
                    )
                if reason := wrong_world(world):
                    raise WorldFault(TestVerdict("failed", f"{reason} The library is {library}"))
            self._sound_libraries.add(library)

    def _take(self, offers: list[Offer]) -> list[Test]:
        """Settle the offered tests that won't run, and return those that are still to."""
        if self._pending is None:
            if not offers:
                raise WorldFault(TestVerdict("failed", f"{self.suite.runner} found no tests"))
            self._pending = self._plan(offer.test for offer in offers if self._wants(offer))
        offered = {offer.test.id: offer for offer in offers}
        for test in list(self._pending.values()):
            if test.id not in offered:
                self._finish(test, TestVerdict("failed", "a fresh world did not collect this test again"))
            elif settled := offered[test.id].settled:
                self._finish(test, settled)
            elif reason := self._unmet(test):
                self._finish(test, TestVerdict("skipped", reason))
        return list(self._pending.values())

    def _plan(self, tests: Iterable[Test]) -> dict[str, Test]:
        by_id = {test.id: test for test in tests}
        placed = tuple(map(self._placed, by_id.values()))
        self.listener.planned(Agenda(self.suite.name, self.suite.kind, self.ranks, placed, self.selection))
        return by_id

    def _wants(self, offer: Offer) -> bool:
        is_broken = offer.settled is not None and offer.settled.is_failure
        return self.selection.may_hide(offer.test) if is_broken else self.selection.wants(offer.test)

    def _skip_all(self, reason: str) -> None:
        """Name the tests if that is possible; without the GPU that they need, it may not be."""
        if self._pending is None:
            try:
                offers = self._offers(self._alone())
            except (UserError, WorldFault):
                offers = []
            if offers:
                self._pending = self._plan(offer.test for offer in offers if self._wants(offer))
        self._end_all(TestVerdict("skipped", reason))

    def _end_all(self, verdict: TestVerdict) -> None:
        if self._pending is None:
            self._pending = self._plan([self._whole])
        for test in list(self._pending.values()):
            self._finish(test, verdict)

    def _finish(self, test: Test, verdict: TestVerdict) -> None:
        if self._pending and self._pending.get(test.id) is test:
            del self._pending[test.id]
        self.listener.finished(self._result(test, verdict))

    def _result(self, test: Test, verdict: TestVerdict) -> TestResult:
        return TestResult(self.suite.name, self.suite.kind, self.ranks, self._placed(test), verdict)

    def _placed(self, test: Test) -> Test:
        return test if test.place else replace(test, place=self.suite.place)

    def _unmet(self, test: Test) -> str | None:
        rules = [rule for rule in self.suite.rules if test is not self._whole and rule.fits(test.id, test.name)]
        needs = [*self.suite.requires, *test.requires, *(need for rule in rules for need in rule.requires)]
        # A list can't know what a queue will give.
        if not needs or (self._remote and self._job_hosts is None and self.pretended is None):
            return None
        return unmet(needs, self._job_hosts or [Host(self.ranks or 1, self._gpus_here)])

    def _offers(self, spec: WorldSpec) -> list[Offer]:
        self.listener.doing(f"{self._title}: collecting")
        with open_world(spec, self.cancel) as world:
            self._meet(world)
            return collect(world, self._start_seconds)

    def _meet(self, world: World) -> None:
        try:
            world.meet(max(self.suite.timeout, 30))
        except UserError as error:
            said = [line.strip() for line in world.launcher_output.splitlines() if any(map(str.isalpha, line))]
            reason = f"{error}: {said[-1] if 'Traceback' in said[0] else said[0]}"[:1000] if said else str(error)
            raise WorldFault(TestVerdict("failed", reason, details=world.launcher_output)) from error

    def _alone(self) -> WorldSpec:
        """One process with no launcher, which is enough to list tests."""
        return WorldSpec(self._harness, self.suite.folder, ranks=self.ranks and 1, listing=True)

    def _spec(self) -> WorldSpec:
        harness, suite = self._harness, self.suite
        env = {**os.environ, **harness.env}
        launcher = resolve_launcher(suite.launcher, env, suite.folder, harness.python.path) if self.ranks else None
        return WorldSpec(harness, suite.folder, launcher, self.ranks, self._remote, suite.fail_regex)

    @cached_property
    def _harness(self) -> Harness:
        return self.find_harness()

    @cached_property
    def _gpus_here(self) -> tuple[Device, ...]:
        return find_devices(self._env, self.cancel) if self.pretended is None else tuple(self.pretended)

    @property
    def _start_seconds(self) -> float:
        return max(self.suite.timeout, self._harness.least_start_seconds)


def _is_file(test: Test) -> bool:
    return test.id.endswith(".py")
