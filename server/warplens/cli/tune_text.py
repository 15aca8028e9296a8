"""The text report of `warplens tune`: a ranked table for each row."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from warplens.cli.compiling import diagnostic_text, printable
from warplens.code.names import Name
from warplens.commands.context import Context
from warplens.commands.tune import TuneReport
from warplens.model import Code
from warplens.tune.results import Candidate, Row, Standing
from warplens.tune.tuner import TuneAction

SHOWN = 10
"""Of each status, on a terminal and without --verbose."""
_BAR_WIDTH = 20


def print_row(row: Row, verbose: bool) -> None:
    lines = [f"=== {row.key.title} on {row.key.device} ({row.arch}) ==="]
    lines += table_lines(row, is_whole=verbose or not sys.stdout.isatty())
    if row.problem:
        lines.append(f"FAIL: {row.problem}")
    elif row.stored:
        lines.append(f"OK: the stored winner {row.stored} holds")
    elif row.selected:
        among = f", the best of {len(row.candidates):,} out of {row.extent.configurations:,}" if row.extent else ""
        kept = "; it is stored, though the search was interrupted" * row.is_interrupted
        lines.append(f"WINNER: {row.selected.id}, {row.selected.median_ms:.4g} ms{among * row.is_searched}{kept}")
    print("\n".join(map(printable, lines)), flush=True)


def table_lines(row: Row, is_whole: bool) -> Iterator[str]:
    of = {status: [each for each in row.candidates if each.status is status] for status in Standing}
    approved = sorted(of[Standing.APPROVED], key=lambda each: (each is not row.selected, each.median_ms))
    tables = {
        "approved": _ranked(approved, row.stored),
        "planned": _aligned(
            [("planned", "regs", "smem"), *((_short(each), *_used(each)) for each in of[Standing.PLANNED])]
        ),
        "rejected": _aligned(
            [("rejected", "reason"), *((_short(each), each.reason) for each in of[Standing.REJECTED])]
        ),
    }
    for name, (heading, *lines) in tables.items():
        if lines:
            yield heading
            yield from lines if is_whole or len(lines) <= SHOWN + 1 else [*lines[:SHOWN], _more(len(lines), name)]
    if row.candidates:
        count = Counter(each.status.value for each in row.candidates)
        yield f"  {len(row.candidates)} candidates: " + ", ".join(f"{count[name]} {name}" for name in sorted(count))
    if (extent := row.extent) and (extent.removed or extent.configurations != len(row.candidates)):
        every = extent.configurations + extent.removed
        removed = f"; TUNE-WHERE removed {extent.removed:,} of {every:,} combinations" * bool(extent.removed)
        yield f"  the space has {extent.configurations:,} configuration(s){removed}"


def _short(candidate: Candidate) -> str:
    """`gemm<BM, BN>[BM=64,BN=32]` needs to name its parameters only once."""
    name, names = Name.parse(candidate.id.partition("[")[0]), dict(candidate.config.texts)
    is_repeated = name.arguments and all(each.strip() in names for each in name.arguments[1:-1].split(","))
    return candidate.id.replace(name.arguments, "", 1) if is_repeated else candidate.id


def _more(count: int, name: str) -> str:
    return f"  ... {count - SHOWN} more {name}; --verbose lists all"


def _used(candidate: Candidate) -> tuple[str, str]:
    return (str(candidate.resources.regs), str(candidate.resources.smem)) if candidate.resources else ("", "")


def _ranked(approved: Sequence[Candidate], stored: str | None) -> list[str]:
    cells: list[tuple[str, ...]] = [("rank", "candidate", "median ms", "vs best", "regs", "smem", "max error", "speed")]
    for rank, each in enumerate(approved, 1):
        # A time of zero has failed the row, and is shown all the same.
        share = min(approved[0].median_ms / each.median_ms, 1) if each.median_ms > 0 else 1
        bar = "#" * round(_BAR_WIDTH * share) + " (stored)" * (each.id == stored)
        ratio = f"{1 / share:.2f}x" if share > 0 else ""
        cells.append(
            (str(rank), _short(each), f"{each.median_ms:#.4g}", ratio, *_used(each), f"{each.max_error:.2g}", bar)
        )
    return _aligned(cells)


def _aligned(cells: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [("  " + "  ".join(map(str.ljust, line, widths))).rstrip() for line in cells]


def print_ending(report: TuneReport, context: Context) -> None:
    sys.stdout.flush()
    for each in report.diagnostics:
        print(diagnostic_text(each, context), file=sys.stderr)
    for note in [*report.notes, *(f"wrote {context.shown(path)}" for path in report.written)]:
        print(printable(f"NOTE: {note}"))
    failed = sum(bool(row.problem) for row in report.rows)
    word = {TuneAction.TUNE: "tuned", TuneAction.PLAN: "planned", TuneAction.VERIFY: "passed"}[report.action]
    errors = sum(each.is_error and each.code != Code.TUNING for each in report.diagnostics)
    print(f"RESULT: {len(report.rows) - failed} row(s) {word}, {failed} failed" + f", {errors} error(s)" * bool(errors))
