"""Run one suite on one number of ranks, in as many worlds as its failures make necessary."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec import Struct

from warplens.devices import Device, find_devices
from warplens.lazy import cached_property
from warplens.model import UserError
from warplens.process import Cancel
from warplens.runs.confirm import LibraryChecks, check_size
from warplens.runs.launchers import is_remote, resolve_launcher
from warplens.runs.offers import Offer, WorldFault, collect, meet
from warplens.runs.requirements import Host, unmet
from warplens.runs.results import Test, TestResult, TestVerdict
from warplens.runs.roster import Listener, Roster
from warplens.runs.runners import Harness
from warplens.runs.selection import Selection
from warplens.runs.suites import Suite
from warplens.runs.verdicts import judge
from warplens.runs.world import LOST_SECONDS, World, WorldSpec, open_world
from warplens.structs import replace


class SuiteRun(Struct, dict=True):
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
        self._roster = Roster(self.suite, self.ranks, self.selection, self.listener)
        self._whole = self._roster.whole
        self._title = TestResult(self.suite.name, "", self.ranks, self._whole, TestVerdict("listed")).title
        self._hosts: list[Host] | str | None = None
        """Or why their GPUs can't be counted."""
        self._libraries = LibraryChecks(self.cancel)
        self._confirmed: list[tuple[Test, bool]] = []
        """Each test that passed, and whether its world was confirmed."""
        self._lost_hosts: set[str] = set()

    def run(self) -> None:
        with self._failing_all():
            refusal = self._refusal(self._whole)
            while not refusal and not self._roster.is_done:
                refusal = self._run_in_one_world()
            if refusal:
                self._refuse_all(refusal)
        self._note_unconfirmed()

    def list_tests(self) -> None:
        with self._failing_all():
            if refusal := self._refusal(self._whole):
                return self._refuse_all(refusal)
            offers = self._offers(self._alone())
            # A file may skip itself, or fail to import, for want of the world that it would be run in.
            if self.ranks and not self._remote and any(offer.settled and _is_file(offer.test) for offer in offers):
                with suppress(UserError):
                    offers = self._offers(replace(self._spec(), listing=True))
            self._take(offers)
            self._roster.finish_all(TestVerdict("listed"))

    @contextmanager
    def _failing_all(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self._roster.finish_all(TestVerdict("failed", str(error)))
        except WorldFault as fault:
            self._roster.finish_all(fault.verdict)

    def _run_in_one_world(self) -> TestVerdict | None:
        """Returns why not, if the hosts that the job was given don't meet the suite's requirements."""
        spec = self._spec()
        self.listener.doing(f"{self._title}: {'waiting for the launcher' if self._remote else 'starting'}")
        has_needs = self.suite.requires or self.suite.rules or self.suite.runner == "ctest"
        with open_world(spec, self.cancel, probe=self._remote and bool(has_needs)) as world:
            self._meet(world)
            if self._remote:
                self._hosts = world.gpu_problem() or world.hosts()
            if refusal := self._refusal(self._whole):
                return refusal
            self.listener.doing(f"{self._title}: collecting")
            plan = self._take(collect(world, self._start_seconds, self.listener.remark))
            held = self._follow(world, plan[:1] if self.ranks and spec.harness.runs_programs else plan)
            self._lost_hosts |= {rank.host for rank in world.ranks if rank.is_lost}
        # Only now, because the check is a launch too and may need the same nodes.
        if held:
            test, verdict, libraries = held
            self._finish(test, verdict, self._libraries.confirm(spec, libraries, self._start_seconds))
        return None

    def _meet(self, world: World) -> None:
        """A launcher or a queue may wait for a lost host for ever."""
        if not self._lost_hosts:
            return meet(world, self._meet_seconds)
        try:
            meet(world, LOST_SECONDS)
        except WorldFault as fault:
            reason = f"after losing {', '.join(sorted(self._lost_hosts))}: {fault.verdict.reason}"
            raise WorldFault(replace(fault.verdict, reason=reason)) from fault

    def _follow(self, world: World, plan: list[Test]) -> tuple[Test, TestVerdict, set[str]] | None:
        """Run the plan until the world is spoilt. Returns a last verdict if its libraries must be checked first."""
        left, held = {test.id: test for test in plan}, None
        if not left:
            return None
        world.order("plan", ids=list(left))
        while left:
            test, verdict = self._next_verdict(world, left)
            del left[test.id]
            answers = [rank.answer for rank in world.ranks if rank.answer]
            all_answered = len(answers) == len(world.ranks)
            libraries = {path for answer in answers for path in answer.get("libraries", ())}
            if libraries and all_answered:
                held = test, verdict, libraries
            else:
                self._finish(test, verdict, check_size(world))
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
            self._roster.start(current(test_id))
            self.listener.doing(f"{self._title}: {current(test_id).name}")

        began = time.monotonic()
        while True:
            world.gather(limit, begin)
            check_size(world)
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
            self._roster.add(self._whole, replace(verdict, reason=f"after the last test: {verdict.reason}"))

    def _finish(self, test: Test, verdict: TestVerdict, is_confirmed: bool) -> None:
        if verdict.status == "passed":
            self._confirmed.append((test, is_confirmed))
        self._roster.finish(test, verdict)

    def _note_unconfirmed(self) -> None:
        """Each program has a world of its own, where pytest's tests share theirs."""
        names = list(dict.fromkeys(test.name for test, is_confirmed in self._confirmed if not is_confirmed))
        if not names or (self.ranks or 1) == 1:
            return
        if self._harness.runs_programs:
            more = f" and {len(names) - 3} more" if names[3:] else ""
            cause = f"{', '.join(names[:3])}{more} loaded no MPI library that could be asked for its size"
        elif not any(is_confirmed for _, is_confirmed in self._confirmed):
            cause = "no MPI or torch.distributed was found running in its tests"
        else:
            return
        self.listener.remark(f"{self._title}: the world is unconfirmed, so each rank may have run alone: {cause}")

    def _take(self, offers: list[Offer]) -> list[Test]:
        if not self._roster.is_known:
            if not offers:
                raise WorldFault(TestVerdict("failed", f"{self.suite.runner} found no tests"))
            self._roster.fill(offers)
        return self._roster.take(offers, self._refusal)

    def _refuse_all(self, verdict: TestVerdict) -> None:
        """Name the tests if that is possible; without the GPU that they need, it may not be."""
        if not self._roster.is_known:
            with suppress(UserError, WorldFault):
                if offers := self._offers(self._alone()):
                    self._roster.fill(offers)
        if not self._roster.is_done:
            self._roster.finish_all(verdict)

    def _refusal(self, test: Test) -> TestVerdict | None:
        """A skip for a requirement that is not met, and a failure for one that can't be judged."""
        rules = [rule for rule in self.suite.rules if test is not self._whole and rule.fits(test.id, test.name)]
        needs = [*self.suite.requires, *test.requires, *(need for rule in rules for need in rule.requires)]
        # A list can't know what a queue will give.
        if not needs or (self._remote and self._hosts is None and self.pretended is None):
            return None
        if self._hosts is None:
            try:
                gpus = find_devices(self._env, self.cancel) if self.pretended is None else tuple(self.pretended)
                self._hosts = [Host(self.ranks or 1, gpus)]
            except UserError as error:
                self._hosts = str(error)
        if isinstance(self._hosts, str):
            return TestVerdict("failed", f"requires {needs[0].text}, but {self._hosts}")
        reason = unmet(needs, self._hosts)
        return TestVerdict("skipped", reason) if reason else None

    def _offers(self, spec: WorldSpec) -> list[Offer]:
        self.listener.doing(f"{self._title}: collecting")
        with open_world(spec, self.cancel) as world:
            meet(world, self._meet_seconds)
            return collect(world, self._start_seconds)

    def _alone(self) -> WorldSpec:
        """One process with no launcher, which is enough to list tests."""
        return WorldSpec(self._harness, self.suite.folder, ranks=self.ranks and 1, listing=True)

    def _spec(self) -> WorldSpec:
        harness, suite = self._harness, self.suite
        env = {**os.environ, **harness.env}
        launcher = resolve_launcher(suite.launcher, env, suite.folder, harness.python.path) if self.ranks else None
        queues = bool(launcher and launcher.has_queue and not self._lost_hosts)
        return WorldSpec(harness, suite.folder, launcher, self.ranks, self._remote, queues, suite.fail_regex)

    @cached_property
    def _harness(self) -> Harness:
        return self.find_harness()

    @property
    def _meet_seconds(self) -> float:
        return max(self.suite.timeout, 30)

    @property
    def _start_seconds(self) -> float:
        return max(self.suite.timeout, self._harness.least_start_seconds)


def _is_file(test: Test) -> bool:
    return test.id.endswith(".py")
