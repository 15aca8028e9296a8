"""The text report of `warplens check`. Scripts read its ===, OK, FAIL, SKIP and RESULT lines."""

import os
import sys
from typing import TextIO

from warplens.analysis.result import Analysis, Result, Skip, Status
from warplens.cli.compiling import command_lines, diagnostic_text, note_lines, place, printable
from warplens.commands.check import CheckReport
from warplens.commands.context import Context

_COLOURS = {"OK": 32, "FAIL": 31, "SKIP": 33}


def summary_line(report: CheckReport) -> str:
    return f"RESULT: {report.headline} ({sum(report.summary.values())} total)"


def print_report(report: CheckReport, context: Context, verbose: bool) -> None:
    told = set()
    failures = (each for analysis in report.analyses for result in analysis.results for each in result.failures)
    under_results = {(each.path, each.span, each.code) for each in failures}
    for analysis in report.analyses:
        print(f"=== {printable(context.shown(analysis.path))} ===")
        if verbose:
            for line in command_lines(analysis):
                _error(line)
        for each in analysis.diagnostics:
            is_told = (each.path, each.span, each.message) in told
            if (each.path, each.span, each.code) not in under_results and not is_told:
                told.add((each.path, each.span, each.message))
                _error(diagnostic_text(each, context))
        for result in analysis.results:
            _print_result(result, analysis, context)
            if verbose and result.status is not Status.SKIPPED:
                _print_details(result)
    for each in report.problems:
        _error(diagnostic_text(each, context))
    if report.denied:
        _error(f"error: warnings are denied, and this run has {len(report.denied)}")
    print(summary_line(report))


def _error(text: str) -> None:
    sys.stdout.flush()  # So that both streams stay in order in one log.
    print(text, file=sys.stderr)


def _tag(word: str, stream: TextIO) -> str:
    is_coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[1;{_COLOURS[word]}m{word}:\x1b[0m" if is_coloured else f"{word}:"


def _print_result(result: Result, analysis: Analysis, context: Context) -> None:
    name = printable(result.name)
    if result.status is Status.PASSED:
        suite = analysis.build.filecheck if analysis.build else None
        kinds = sorted({"sass" if each.directive.spec.on_sass else "ptx" for each in result.verdicts})
        print(f"{_tag('OK', sys.stdout)} {name} ({suite.output if suite else '+'.join(kinds)}, {result.variant})")
    elif result.status is Status.SKIPPED:
        if result.kernel is None or (result.kernel.checks and result.skip is not Skip.NO_CHECKS):
            target = "" if result.skip in (Skip.EXCLUDED, Skip.NO_VARIANT, Skip.NOT_BUILT) else f", {result.variant}"
            print(f"{_tag('SKIP', sys.stdout)} {name} ({result.reason}{target})")
    else:
        fail = f"{_tag('FAIL', sys.stderr)} {name}:"
        for each in result.failures:
            where = f"  {place(each, context)}" + f" ({result.variant})" * bool(analysis.targets)
            _error("\n".join([f"{fail} {printable(each.message)}", where, *note_lines(each, context)]))
        if result.reason:
            column = result.kernel.item.name_span.column if result.kernel else 1
            where = printable(f"{context.shown(analysis.path)}:{result.line}:{column}")
            _error(f"{fail} {printable(result.reason)}\n  {where} ({result.variant})")


def _print_details(result: Result) -> None:
    for verdict in result.verdicts:
        outcome = "held" if verdict.held else "FAILED"
        detail = verdict.message if verdict.found is None else f"found {verdict.found}"
        check = verdict.directive
        _error(
            printable(f"[{result.name}] {outcome}{f' ({detail})' if detail else ''}: {check.name}: {check.argument}")
        )
    for code in filter(None, (result.ptx, result.sass)):
        _error(
            f"----- generated {'sass' if code.is_sass else 'ptx'} for {printable(result.name)} ({result.variant}) -----"
        )
        _error("\n".join(printable(line) for line in code.lines))
