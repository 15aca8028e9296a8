"""`warplens lint`: its arguments and formats."""

import argparse
import sys
from collections.abc import Iterator

from warplens.cli.compiling import (
    add_compile_arguments,
    annotation,
    command_lines,
    diagnostic_text,
    print_json,
    printable,
    run_command,
)
from warplens.cli.junit import Case, junit_xml
from warplens.cli.sarif import sarif
from warplens.commands import lint
from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder to search for kernels")
    parser.add_argument("--kernel", action="append", metavar="NAME", help="lint only this kernel; repeatable")
    add_compile_arguments(parser)
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="compilers to run at once (default: one a core)")
    parser.add_argument("--verbose", action="store_true", help="also print the flags, and each kernel's name")
    parser.add_argument("--fail-on-skip", action="store_true", help="fail if any code could not be linted")
    parser.add_argument("--deny", action="append", choices=("warnings",), help="fail on any finding or other warning")
    parser.add_argument("--format", choices=("text", "json", "junit", "github", "sarif"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    report = run_command(lint.run, lint.OPTIONS, options, context)
    if options.format == "json":
        print_json(lint.to_json(report, context))
    elif options.format == "sarif":
        print_json(sarif(report.diagnostics, context))
    elif options.format == "junit":
        print(junit_xml(_cases(report, context)))
    else:
        if options.verbose:
            print(*_details(report), sep="\n", file=sys.stderr)
        spelled = annotation if options.format == "github" else diagnostic_text
        print(*(spelled(each, context) for each in report.diagnostics), f"RESULT: {report.headline}", sep="\n")
    return int(not report.ok)


def _details(report: lint.LintReport) -> Iterator[str]:
    for file in report.files:
        yield from command_lines(file.analysis)
        yield from (printable(f"  {each.name} ({each.variant})") for each in file.kernels)


def _cases(report: lint.LintReport, context: Context) -> Iterator[Case]:
    """One for each file, and one for each diagnostic, which fails only if it fails the run."""
    for file in report.files:
        path = context.shown(file.analysis.path)
        if file.kernels and not file.diagnostics:
            yield Case(path, "no findings", "passed", path=path, line=1)
    for each in report.diagnostics:
        path, line = context.shown(each.path), each.span.line
        name, details = f"{each.code} on line {line}", diagnostic_text(each, context)
        if each.is_error or each in report.denied:
            yield Case(path, name, "error" if each.is_error else "failure", each.message, details, path, line)
        else:
            yield Case(path, name, "skipped", each.message, details, path, line)
