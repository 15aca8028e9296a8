"""`warplens diff`: its arguments."""

import argparse

from warplens.cli.compiling import add_compile_arguments, print_json, run_command
from warplens.cli.diff_text import print_annotations, print_markdown, print_report
from warplens.commands import diff
from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "old", nargs="?", metavar="OLD", help="a git revision (default: HEAD), a range such as main..., or a built file"
    )
    add("new", nargs="?", metavar="NEW", help="another revision (default: the working tree), or another built file")
    add("--path", action="append", dest="paths", metavar="P", help="only this file or folder; repeatable")
    add("--kernel", action="append", metavar="K", help="only this kernel; repeatable")
    add("--code", choices=("ptx", "sass"), help="also print the instructions that differ")
    add("--fail-on", choices=("change", "regression"), help="exit 1 if a kernel has one")
    add_compile_arguments(parser)
    add("-j", "--jobs", type=int, metavar="N", help="compilers to run at once (default: one a core)")
    add("--format", choices=("text", "json", "markdown", "github"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    report = run_command(diff.run, diff.OPTIONS, options, context)
    if options.format == "json":
        print_json(diff.to_json(report, context))
    else:
        {"text": print_report, "markdown": print_markdown, "github": print_annotations}[options.format](report, context)
    return int(not report.ok)
