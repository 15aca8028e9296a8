"""A diff's report on a terminal, in Markdown, and as GitHub's annotations."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.cli.compiling import annotation, diagnostic_text, printable
from warplens.commands.context import Context
from warplens.commands.diff import DiffReport
from warplens.model import Code, Diagnostic, Severity, Span
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.diff.changes import Change

MAX_MARKDOWN = 60_000
"""In characters. GitHub refuses a comment of more than 65,536."""
_FIGURES = ("regs", "spills", "stack", "smem", "occupancy", "instructions")
_WIDEST_NAME = 60
_COLOURS = {"-": 31, "+": 32, "@": 36, "!": 33}


def _notable(report: DiffReport) -> list["Change"]:
    return [each for each in report.changes if each.status.value != "same"]


def _name(change: "Change") -> str:
    kernel = change.kernel
    return f"{kernel.kind} " * (kernel.kind != "kernel") + str(kernel.name)


def _target(change: "Change") -> str:
    return f"{change.kernel.variant} on {change.kernel.target}" if change.kernel.variant else str(change.kernel.target)


def _place(change: "Change", context: Context) -> str:
    kernel = change.kernel
    shown = context.shown(Path(kernel.place.path))
    return shown if kernel.place.line == 1 and not kernel.built else f"{shown}:{kernel.place.line}"


def _cell(change: "Change", figure: str, arrow: str) -> str:
    values = [getattr(each.figures, figure) for each in (change.old, change.new) if each]
    return arrow.join(
        "?" if each is None else f"{each}{'%' * (figure == 'occupancy')}" for each in dict.fromkeys(values)
    )


def _remarks(change: "Change") -> list[str]:
    said = [each.told_in(change.kernel.place.path) for each in change.regressions]
    said += [f"was {change.old_name}"] if change.old_name else []
    return said + [change.remark] * bool(change.remark)


def _code(change: "Change", is_sass: bool) -> Iterator[str]:
    from warplens.diff.align import hunks

    language, lines = change.listing(is_sass)
    for hunk in hunks(lines):
        marked = sorted((each for each in hunk if each.mark != " " and each.origins), key=lambda each: each.mark)
        origin = marked[0].origins[-1] if marked else None
        yield f"@@ {language}" + (f" of {os.path.basename(origin.path)}:{origin.line}" if origin else "") + " @@"
        yield from (printable(f"{each.mark} {each.text}") for each in hunk)


def print_report(report: DiffReport, context: Context) -> None:
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def paint(line: str, mark: str) -> str:
        return f"\x1b[{_COLOURS[mark]}m{line}\x1b[0m" if is_coloured and mark in _COLOURS else line

    print(printable(f"=== {report.titles[0]} -> {report.titles[1]} ==="))
    changes = _notable(report)
    rows: list[tuple[str, ...]] = [("status", "kernel", "target", *_FIGURES, "where")]
    for each in changes:
        name = _name(each) if len(_name(each)) <= _WIDEST_NAME else f"{_name(each)[: _WIDEST_NAME - 1]}…"
        figures = (_cell(each, figure, " -> ") for figure in _FIGURES)
        rows.append(tuple(map(printable, (each.status.value, name, _target(each), *figures, _place(each, context)))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for change, row in zip([None, *changes] if changes else (), rows, strict=False):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
        for index, remark in enumerate(_remarks(change) if change else ()):
            is_bad = change and index < len(change.regressions)
            print(paint(f"  regression: {printable(remark)}", "!") if is_bad else f"  {printable(remark)}")
    for each in changes if report.options.code else ():
        if each.difference:
            print("\n" + printable(f"=== {_name(each)} ({_target(each)}) ==="))
            for line in _code(each, report.options.code == "sass"):
                print(paint(line, line[0]))
    sys.stdout.flush()
    for diagnostic in report.diagnostics:
        print(diagnostic_text(diagnostic, context), file=sys.stderr)
    print(f"RESULT: {report.headline}")


def print_markdown(report: DiffReport, context: Context) -> None:
    changes = _notable(report)
    blocks = [f"### Kernels from {_literal(report.titles[0])} to {_literal(report.titles[1])}\n"]
    blocks.append(f"{report.headline[0].upper()}{report.headline[1:]}.\n")
    blocks += (f"{_fenced(diagnostic_text(each, context).split(chr(10)), '')}\n" for each in report.diagnostics)
    if changes:
        blocks.append(
            f"| kernel | target | status | {' | '.join(_FIGURES)} | |\n" + "| --- " * (len(_FIGURES) + 4) + "|"
        )
    for each in changes:
        kernel = f"{_literal(_name(each)[:200])}<br>{_literal(_place(each, context))}"
        remarks = [_plain(remark) for remark in _remarks(each)]
        remarks[: len(each.regressions)] = (f"⚠️ {remark}" for remark in remarks[: len(each.regressions)])
        figures = (_cell(each, figure, " → ") for figure in _FIGURES)
        blocks.append(
            f"| {' | '.join([kernel, _plain(_target(each)), each.status.value, *figures, '<br>'.join(remarks)])} |"
        )
    for each in (each for each in changes if report.options.code and each.difference):
        code = _fenced(list(_code(each, report.options.code == "sass")), "diff")
        title = f"{_literal(_name(each)[:200])} on {_plain(_target(each))}"
        blocks.append(f"\n<details><summary>{title}</summary>\n\n{code}\n\n</details>")
    room, left_out = MAX_MARKDOWN, 0
    for block in blocks:
        if len(block) < room:
            room -= len(block) + 1
            print(block)
        else:
            left_out += 1
    if left_out:
        print(f"\n{left_out} more rows or listings are left out for length; `warplens diff` prints them all.")


def _plain(text: str) -> str:
    """Users' text is neither Markdown nor HTML, and mentions nobody."""
    return re.sub(r"[\\`*_\[\]<>&|~$#@!]", lambda found: f"&#{ord(found[0])};", printable(text))


def _literal(text: str) -> str:
    return f"<code>{_plain(text)}</code>"


def _fenced(lines: Sequence[str], language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([fence + language, *lines, fence])


def print_annotations(report: DiffReport, context: Context) -> None:
    """GitHub takes paths from the repository's root, and shows only the first ten of each kind."""
    context = replace(context, folder=report.root or context.folder)
    for diagnostic in report.diagnostics:
        print(annotation(diagnostic, context))
    for each in _notable(report):
        title, here = f"{_name(each)} ({_target(each)})", each.kernel.place
        for regression in each.regressions:
            path, line = regression.place or here
            level = Severity.ERROR if report.options.fail_on else Severity.WARNING
            print(
                annotation(
                    Diagnostic(Path(path), Span(line), level, Code.CHANGED, f"{title} {regression.what}"), context
                )
            )
        moved = [f"{name} {cell}" for name in _FIGURES if "→" in (cell := _cell(each, name, " → "))]
        said = "; ".join(filter(None, [", ".join(moved), each.remark]))
        level = Severity.ERROR if report.options.fail_on == "change" else Severity.INFO
        message = f"{title} was {each.status.value}" + f": {said}" * bool(said)
        print(annotation(Diagnostic(Path(here.path), Span(here.line), level, Code.CHANGED, message), context))
    print(f"RESULT: {report.headline}")
