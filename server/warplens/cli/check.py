"""`warplens check`: its arguments, and its JUnit and GitHub formats."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from warplens.analysis.result import Status
from warplens.cli.check_text import print_report, summary_line
from warplens.cli.compiling import (
    add_compile_arguments,
    annotation,
    diagnostic_text,
    print_json,
    run_command,
)
from warplens.commands import check
from warplens.commands.context import Context
from warplens.model import Code
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.cli.junit import Case


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder to search for files with checks")
    parser.add_argument("--kernel", action="append", metavar="NAME", help="check only this kernel; repeatable")
    add_compile_arguments(parser)
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="compilers to run at once (default: one a core)")
    parser.add_argument("--verbose", action="store_true", help="also print the flags, each check's count, and the PTX")
    parser.add_argument("--fail-on-skip", action="store_true", help="fail if any check was not run")
    parser.add_argument("--deny", action="append", choices=("warnings",), help="fail on any warning")
    parser.add_argument("--format", choices=("text", "json", "junit", "github"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    report = run_command(check.run, check.OPTIONS, options, context)
    if options.format == "json":
        print_json(check.to_json(report, context))
    elif options.format == "junit":
        from warplens.cli.junit import junit_xml

        print(junit_xml(_cases(report, context)))
    elif options.format == "github":
        print(*(annotation(each, context) for each in report.diagnostics), summary_line(report), sep="\n")
    else:
        print_report(report, context, options.verbose)
    return int(not report.ok)


def _cases(report: check.CheckReport, context: Context) -> Iterator["Case"]:
    from warplens.cli.junit import Case

    reported = set()
    for analysis in report.analyses:
        path = context.shown(analysis.path)
        for result in analysis.results:
            case = Case(path, f"{result.name} ({result.variant})", "passed", path=path, line=result.line)
            if result.status is Status.SKIPPED:
                case = replace(case, outcome="skipped", message=result.reason)
            elif result.status is not Status.PASSED:
                causes = result.failures or [
                    each for each in analysis.diagnostics if each.is_error and each.code != Code.CHECK_FAILED
                ]
                reported |= {(each.path, each.span) for each in causes}
                details = "\n".join(diagnostic_text(each, context) for each in causes[:20])
                case = replace(case, outcome="failure", message=result.reason or causes[0].message, details=details)
            yield case
    # An error that no kernel answers for, such as a check with no kernel, must not leave the report green.
    for each in report.diagnostics:
        if (each.is_error or each in report.denied) and (each.path, each.span) not in reported:
            path = context.shown(each.path)
            yield Case(
                path,
                f"line {each.span.line}",
                "error",
                each.message,
                diagnostic_text(each, context),
                path,
                each.span.line,
            )
