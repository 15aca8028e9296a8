"""`warplens tune`: its arguments, and its JUnit format."""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from warplens.cli.compiling import add_compile_arguments, diagnostic_text, print_json, run_command
from warplens.cli.tune_text import print_ending, print_row, table_lines
from warplens.commands import tune
from warplens.commands.context import Context
from warplens.model import Code
from warplens.structs import replace
from warplens.tune.shares import share_of

if TYPE_CHECKING:
    from warplens.cli.junit import Case


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs=1, metavar="FILE", help="a file with TUNE lines")
    add("--kernel", action="append", metavar="K", help="tune only this kernel; repeatable")
    add("--plan", action="store_true", help="with no GPU: compile, and show what would be timed and what is rejected")
    add("--device", metavar="NAME", help="with --plan, a device such as h100; else which of this machine's GPUs")
    add("--count", action="store_true", help="with --plan, only count the configurations, with no compile")
    add("--trials", type=int, metavar="N", help="search: try at most this many configurations for each row")
    add("--budget", metavar="60s", help="search: stop after this long in all, in s, m or h")
    add("--sanitize", action="store_true", help="a winner must also pass compute-sanitizer's racecheck")
    add("--include-library", action="store_true", help="let Python rivals compete")
    add("--verify", action="store_true", help="fail if a stored winner is missing, stale, no longer approved or beaten")
    add("--margin", metavar="5%", help="with --verify, how much slower than the best the stored winner may be")
    add("--header", metavar="OUT.h", help="write the file's stored winners as C++ constants")
    add("--timeout", type=float, metavar="SECONDS", help="a launch that takes longer counts as hung")
    add_compile_arguments(parser)
    add("-j", "--jobs", type=int, metavar="N", help="compilers to run at once (default: one a core)")
    add("--verbose", "-v", action="store_true", help="list every candidate")
    add("--format", choices=("text", "json", "junit"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    quiet = partial(tune.run, share=share_of(os.environ))
    printing = partial(quiet, on_row=partial(print_row, verbose=options.verbose))
    report = run_command(printing if options.format == "text" else quiet, tune.OPTIONS, options, context)
    if options.format == "text":
        print_ending(report, context)
    elif options.format == "json":
        print_json(tune.to_json(report, context))
    else:
        from warplens.cli.junit import junit_xml

        print(junit_xml(_cases(report, context)))
    return int(not report.ok)


def _cases(report: tune.TuneReport, context: Context) -> Iterator["Case"]:
    from warplens.cli.junit import Case

    path = context.shown(report.path)
    for row in report.rows:
        case = Case(
            path, row.key.title, "passed", "", "", path, row.line, row.seconds, "\n".join(table_lines(row, True))
        )
        yield replace(case, outcome="failure", message=row.problem) if row.problem else case
    for each in report.diagnostics:
        if each.is_error and each.code != Code.TUNING:
            place, line = context.shown(each.path), each.span.line
            yield Case(path, f"line {line}", "error", each.message, diagnostic_text(each, context), place, line)
