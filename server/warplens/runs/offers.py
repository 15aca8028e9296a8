"""Have a world's ranks find their tests, and make sure that they agree."""

from collections.abc import Callable

from msgspec import Struct

from warplens.model import UserError
from warplens.runs.places import find_place
from warplens.runs.requirements import parse_requirement
from warplens.runs.results import RankResult, Test, TestVerdict, name_ranks
from warplens.runs.verdicts import judge, place_of
from warplens.runs.workers.mailbox import Message
from warplens.runs.world import World
from warplens.structs import replace


class WorldFault(Exception):
    """No test of this world can be run or believed."""

    def __init__(self, verdict: TestVerdict) -> None:
        self.verdict = verdict


class Offer(Struct, frozen=True):
    test: Test
    settled: TestVerdict | None = None
    """The verdict of one that will not run, such as a file that can't be imported."""
    setups: tuple[str, ...] = ()
    """The ids of the tests that must run first, and not fail."""
    cleanups: tuple[str, ...] = ()
    tries: int = 1
    repeated: tuple[str, ...] = ()
    """The statuses after which it is tried again."""


def meet(world: World, seconds: float) -> None:
    try:
        world.meet(seconds)
    except UserError as error:
        said = [line.strip() for line in world.launcher_output.splitlines() if any(map(str.isalpha, line))]
        reason = str(error)
        if said and reason not in said:
            reason = f"{error}: {said[-1] if 'Traceback' in said[0] else said[0]}"[:1000]
        raise WorldFault(TestVerdict("failed", reason, details=world.launcher_output)) from error


def collect(world: World, seconds: float, on_remark: Callable[[str], None] = lambda text: None) -> list[Offer]:
    world.start()
    world.gather(lambda _: seconds)
    offered = [{test["id"]: test for test in rank.answer["tests"]} if rank.answer else None for rank in world.ranks]
    statuses = [tests and {key: test.get("status") for key, test in tests.items()} for tests in offered]
    if (first := offered[0]) is not None and all(each == statuses[0] for each in statuses):
        for remark in (world.ranks[0].answer or {})["remarks"]:
            on_remark(remark)
        return [_offer(world, test) for test in first.values()]
    for rank, tests in zip(world.ranks, offered, strict=True):
        # Only what sets a rank apart from the others is its fault.
        odd = [
            test
            for key, test in (tests or {}).items()
            if "status" in test and any((each or {}).get(key) != test["status"] for each in statuses)
        ]
        if rank.answer and odd:
            rank.answer = {**odd[0], "path": None}
    verdict = judge(world, Test("", ""), seconds)
    if verdict.status in ("passed", "skipped"):
        raise WorldFault(TestVerdict("failed", _difference([set(tests or ()) for tests in offered])))
    raise WorldFault(replace(verdict, reason=f"while collecting tests: {verdict.reason}"))


def _difference(found: list[set[str]]) -> str:
    odd = sorted(set.union(*found) - set.intersection(*found))
    shown = [f"{key} only on {name_ranks(n for n, keys in enumerate(found) if key in keys)}" for key in odd[:3]]
    return f"ranks collected different tests: {'; '.join(shown)}" + (f"; and {len(odd) - 3} more" if odd[3:] else "")


def _offer(world: World, offered: Message) -> Offer:
    folder = world.spec.folder
    requires = tuple(filter(None, map(parse_requirement, offered.get("requires", ()))))
    test = Test(offered["id"], offered["name"], place_of(offered, folder), tuple(offered.get("labels", ())), requires)
    if offered.get("status") != "failed":
        settled = TestVerdict("skipped", offered["reason"]) if "status" in offered else None
        setups, cleanups, repeated = (tuple(offered.get(key, ())) for key in ("setups", "cleanups", "repeated"))
        return Offer(test, settled, setups, cleanups, offered.get("tries", 1), repeated)
    reason, details = offered["reason"], offered["details"]
    place = find_place(details, folder, test.place.path if test.place else None)
    ranks = tuple(RankResult(rank.number, "failed", reason, place, details, rank.output) for rank in world.ranks)
    return Offer(test, TestVerdict("failed", reason, place, per_rank=ranks))
