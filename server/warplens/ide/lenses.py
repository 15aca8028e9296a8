"""The line above each kernel, and the count at the end of each check."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from warplens.analysis.result import PARTIAL, Analysis, Result, Skip, Status
from warplens.checks.verdict import Verdict
from warplens.code.resources import Resources
from warplens.code.targets import Target
from warplens.ide.absence import why_no_code
from warplens.ide.linemap import line_map
from warplens.ide.markdown import counted
from warplens.ide.view import Snapshot, View
from warplens.source.text import readable
from warplens.structs import replace

MARKS = {Status.FAILED: "✗", Status.PENDING: "…", Status.PASSED: "✓", Status.SKIPPED: "○"}
"""The gravest first."""
_USES: dict[str, Callable[[Resources], int]] = {
    "regs": lambda used: used.regs,
    "B spills": lambda used: used.spills,
    "B stack": lambda used: used.stack,
    "B smem": lambda used: used.smem,
}


class Lens(Struct, frozen=True):
    line: int
    title: str
    kernel: str
    target: Target | None = None
    """None for the lens that tunes the kernel."""
    variant: str | None = None


class Hint(Struct, frozen=True):
    line: int
    label: str


def verdict_lenses(snapshot: Snapshot, previous: Snapshot | None) -> Iterator[Lens]:
    """One for each kernel and target, placed in the analysis's own text. Targets that read the same share one."""
    for kernel, results in snapshot.results.items():
        groups: dict[tuple[str, str], list[Result]] = {}
        for variant in snapshot.analysis.artifacts:
            if own := [each for each in results if each.variant == variant]:
                statuses, changed = {each.status for each in own}, changes(own, snapshot, previous)
                mark = next(mark for status, mark in MARKS.items() if status in statuses)
                parts = [tally(own, snapshot.analysis), *_resources(own)]
                parts += [f"since last save: {changed}"] * bool(changed)
                parts += [PARTIAL] * snapshot.analysis.is_partial
                parts += [f"built by {variant.main.name}"] if variant.main else []
                shown = next((each for each in own if each.status is Status.FAILED), own[0])
                groups.setdefault((mark, " · ".join(parts)), []).append(shown)
        for (mark, text), group in groups.items():
            title = f"{mark} {', '.join(str(each.variant) for each in group)}: {readable(text)}"
            yield Lens(kernel.item.first_line, title, group[0].name, group[0].target, group[0].variant.name)


def placed(view: View, snapshot: Snapshot, lenses: Sequence[Lens]) -> Sequence[Lens]:
    """In the text as it is now. A tick is only for the code that is on the screen."""
    if not view.is_stale(snapshot):
        return lenses
    lines, why = line_map(snapshot.lines, view.lines), "rechecking" if view.is_rechecking else "stale"
    return [
        replace(each, line=line, title=f"({why}) {each.title.removeprefix('✓ ')}" if each.target else each.title)
        for each in lenses
        if (line := lines.to_new(each.line))
    ]


def tally(results: Sequence[Result], analysis: Analysis) -> str:
    """How many checks passed and failed, over these instances of one kernel."""
    failed = [each for each in results if each.status is Status.FAILED]
    if failed and not any(each.failures for each in failed):
        return f"failed, {failed[0].reason.removesuffix(f' for {failed[0].variant}')}"
    if failed:
        passed = sum(verdict.held is True for each in results for verdict in each.verdicts)
        return f"{sum(len(each.failures) or 1 for each in failed)} failed" + f", {passed} passed" * bool(passed)
    if any(each.status is Status.PENDING for each in results):
        return "pending"
    if passed := sum(len(each.verdicts) for each in results):
        return f"{passed} passed"
    if results[0].skip is Skip.NO_CHECKS and not results[0].ptx:
        return f"no code: {why_no_code(analysis, results)}"
    is_stub = results[0].skip is Skip.NO_CHECKS and all(each.built and each.built.is_stub for each in results)
    return results[0].reason + ", a stub" * is_stub


def _resources(results: Sequence[Result]) -> Iterator[str]:
    if used := [each.resources for each in results if each.resources]:
        for name, read in _USES.items():
            least, most = min(map(read, used)), max(map(read, used))
            if most:
                yield f"{most} {name}" if least == most else f"{least}–{most} {name}"
            elif name == "B spills":
                yield "no spills"


def changes(results: Sequence[Result], snapshot: Snapshot, previous: Snapshot | None) -> str:
    """Of several instances, the largest change of each kind."""
    found = [change for each in results if (change := snapshot.change_of(each, previous))]
    if not found:
        return ""
    pairs = [(each.old, each.new) for each in found if each.old and each.new]
    used = [(old.resources, new.resources) for old, new in pairs if old.resources and new.resources]
    code = [(old.ptx, new.ptx) for old, new in pairs if old.ptx and new.ptx]
    deltas = {name: [read(new) - read(old) for old, new in used] for name, read in _USES.items()}
    deltas["instructions"] = [len(new.instructions) - len(old.instructions) for old, new in code]
    largest = {name: max(each, key=abs, default=0) for name, each in deltas.items()}
    parts = [
        f"{delta:+} {name.removesuffix('s') if abs(delta) == 1 else name}" for name, delta in largest.items() if delta
    ]
    return ", ".join(parts) or found[0].remark or "other code of the same size"


def hints(view: View, first: int, last: int) -> Iterator[Hint]:
    """For the checks from one line to another."""
    if not (latest := view.latest):
        return
    lines, stale = line_map(latest.lines, view.lines), " (stale)" * view.is_stale(latest)
    start, end = lines.near_old(first), lines.near_old(last)
    for old in sorted(each for each in latest.verdicts if start <= each <= end):
        line = lines.to_new(old)
        if line and first <= line <= last and view.lines.line(line) == latest.lines.line(old):
            yield from (Hint(line, label + stale) for label in _label(latest.verdicts[old]))


def _label(verdicts: Sequence[tuple[Result, Verdict]]) -> Iterator[str]:
    counts = [verdict.found for _, verdict in verdicts if verdict.found is not None]
    by_target = {result.variant: verdict.found for result, verdict in verdicts}
    if len(set(counts)) == 1:
        yield counted(counts[0], "match", "matches")
    elif counts and len(by_target) == len(counts) <= 4:
        yield ", ".join(f"{target}: {count}" for target, count in by_target.items())
    elif counts:
        yield f"{min(counts)}–{max(counts)} matches"
    elif all(verdict.held for _, verdict in verdicts):
        # "regs: 10; spills: 0", with a range where instances or targets differ.
        measured = zip(*(verdict.message.split("; ") for _, verdict in verdicts), strict=False)
        yield ", ".join(map(_range, measured)) or "holds"


def _range(texts: Sequence[str]) -> str:
    values = sorted({text.partition(": ")[2].partition(" ")[0] for text in texts}, key=lambda each: (len(each), each))
    name = texts[0].partition(": ")[0]
    return texts[0] if len(set(texts)) == 1 else f"{name}: {'–'.join(dict.fromkeys([values[0], values[-1]]))}"
