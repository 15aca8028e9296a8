"""Judge one step from what each rank said, or did not."""

import re
from collections.abc import Sequence
from pathlib import Path

from warplens.lazy import lazy_pattern
from warplens.runs.places import find_place, without_harness
from warplens.runs.results import Place, RankResult, RankStatus, Test, TestVerdict, Timing, name_ranks
from warplens.runs.workers.mailbox import Message
from warplens.runs.workers.program import ending
from warplens.runs.world import Rank, World
from warplens.structs import replace

# What gloo, NCCL and MPI raise in a rank whose peer has died. Such a rank only waited.
_LOST_PEER = lazy_pattern(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|remote process exited|ncclRemoteError|MPI_ERR_PROC_FAILED"
)
_OPEN_MPI_ABORT = lazy_pattern(r"(?:MPI_ABORT|SHMEM_ABORT) was invoked on rank (\d+)")
_INIT_FAILED = lazy_pattern(r"MPI_Init\w*\(argc.{0,200} failed|error occurred in MPI_Init")
_TROUBLE = lazy_pattern(r"error|assert|fail|fatal", re.IGNORECASE)
_ABORTED = "called MPI_Abort"
_BLAMED = ("failed", "crashed")


def judge(world: World, test: Test, limit: float) -> TestVerdict:
    """A step passes only if every rank says so."""
    ranks = _blame([_rank_result(world, rank, test) for rank in world.ranks])
    by_status: dict[RankStatus, list[RankResult]] = {}
    for rank in ranks:
        by_status.setdefault(rank.status, []).append(rank)
    verdict = TestVerdict("failed", per_rank=tuple(ranks))
    if world.launcher_status is not None:
        verdict = replace(verdict, details=world.launcher_output)
    if culprits := [rank for rank in ranks if rank.status in _BLAMED]:
        culprits.sort(key=lambda rank: not world.ranks[rank.rank].is_lost)
        return replace(verdict, reason=_reasons(world, culprits), place=culprits[0].place)
    if (skipped := by_status.get("skipped")) and len(skipped) < len(ranks):
        reason = f"skipped on {name_ranks(rank.rank for rank in skipped)} only: {skipped[0].reason}"
        return replace(verdict, reason=reason, place=skipped[0].place)
    if skipped:
        return replace(verdict, status="skipped", reason=skipped[0].reason or "no reason was given")
    if hung := by_status.get("hung"):
        reason = hung[0].reason or f"no result within {limit:g} s"
        if len(ranks) > 1:
            reason += f" from {name_ranks(rank.rank for rank in hung)}"
        return replace(verdict, status="timeout", reason=reason, place=hung[0].place)
    if "waiting" in by_status:
        who = "the launcher" if world.spec.launcher else "the test's monitor"
        return replace(verdict, reason=f"{who} {ending(world.launcher_status or 0)} before every rank had reported")
    return replace(verdict, status="passed", timings=_timings([rank.answer or {} for rank in world.ranks]))


def place_of(message: Message, folder: Path) -> Place | None:
    return Place(folder / message["path"], message.get("line")) if message.get("path") else None


def _rank_result(world: World, rank: Rank, test: Test) -> RankResult:
    answer, own = rank.answer or {}, test.place.path if test.place else None
    status, reason = _status(world, rank)
    details = answer.get("details", "") if rank.answer else without_harness(rank.stacks.lstrip())
    place = place_of(answer, world.spec.folder)
    if own and rank.line and not place:
        place = Place(own, rank.line)
    if status not in ("passed", "skipped") and not place:
        folder = world.spec.harness.folder or world.spec.folder
        place = find_place(details, folder, own) or find_place(rank.output, folder, own)
    if (
        status in _BLAMED
        and reason.startswith("exited with")
        and "status 0" not in reason
        and (said := _last_words(rank.output))
    ):
        reason += f": {said}"
    return RankResult(rank.number, status, reason, place, details, rank.output)


def _status(world: World, rank: Rank) -> tuple[RankStatus, str]:
    said = rank.answer or rank.exit or rank.alarm or {}
    if "aborted" in said or _aborted(world, rank):
        return "crashed", _ABORTED
    if rank.is_lost:
        return "crashed", f"its host {rank.host} stopped answering"
    if rank.answer is None and rank.exit:
        status = rank.exit["status"]
        return "crashed", ending(status) + " without reporting" * (status == 0)
    if not said:
        return "hung" if world.launcher_status is None else "waiting", ""
    status, reason = said.get("status", "passed"), said.get("reason", "")
    if "matched" in said and status in ("passed", "skipped"):
        return "failed", f"its output matches fail-regex: {said['matched']}"
    return "hung" if status == "timeout" else status, reason


def _aborted(world: World, rank: Rank) -> bool:
    """Whether this rank is why the launcher ended them all."""
    named = _OPEN_MPI_ABORT.findall(world.launcher_output + rank.output)
    return world.launcher_status is not None and (str(rank.number) in named or "called MPI_Abort(" in rank.output)


def _blame(ranks: list[RankResult]) -> list[RankResult]:
    """Tell the ranks that failed from those that only waited for them."""

    was_aborted = any(rank.reason == _ABORTED for rank in ranks)

    def lost_peer(rank: RankResult) -> bool:
        # A process that died, as NCCL's watchdog makes it, has only its output to say why.
        died = rank.status == "crashed" or rank.reason.startswith("exited with")
        if died and was_aborted:
            return rank.reason != _ABORTED
        return rank.status in _BLAMED and bool(_LOST_PEER.search(rank.output if died else rank.reason))

    if not any(rank.status in (*_BLAMED, "skipped") and not lost_peer(rank) for rank in ranks):
        return ranks
    waited = {rank.rank for rank in ranks if rank.status == "hung" or lost_peer(rank)}
    return [replace(rank, status="waiting", reason="") if rank.rank in waited else rank for rank in ranks]


def _reasons(world: World, culprits: list[RankResult]) -> str:
    first = culprits[0]
    alike = [rank.rank for rank in culprits if rank.reason == first.reason]
    others = [rank.rank for rank in culprits if rank.reason != first.reason]
    if world.spec.ranks is None:
        return first.reason
    also = f" (also failed: {name_ranks(others)})" if others else ""
    hint = "; is the launcher of another MPI than the library?" if _INIT_FAILED.search(first.output) else ""
    return f"{name_ranks(alike)}: {first.reason}{also}{hint}"


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines()[-50:] if line.strip()]
    return next(filter(_TROUBLE.search, reversed(lines)), lines[-1] if lines else "")[:500]


def _timings(answers: Sequence[Message]) -> tuple[Timing, ...]:
    """The mean over rank 0's team, as nccl-tests reports the mean over ranks."""
    timings = []
    for step, first in enumerate(answers[0].get("timings", ())):
        seconds = [answers[rank]["timings"][step]["seconds"] for rank in first["team"]]
        timings.append(Timing(first["bytes"], sum(seconds) / len(seconds), len(seconds)))
    return tuple(timings)
