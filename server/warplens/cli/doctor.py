"""`warplens doctor`."""

import argparse
from itertools import groupby

from warplens.cli.compiling import add_compile_arguments, print_json, printable, run_command
from warplens.commands import doctor
from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="?", metavar="FILE", help="also say where this file's flags and targets come from"
    )
    add_compile_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    report = run_command(doctor.run, doctor.OPTIONS, options, context)
    if options.format == "json":
        print_json(doctor.to_json(report, context))
    else:
        for section, members in groupby(report.facts, lambda each: each.section):
            print(section)
            for each in members:
                origin = f"  (from {each.origin})" if each.origin else ""
                print(printable(f"  {each.name:<16} {'PROBLEM: ' * each.is_fatal}{each.value}{origin}"))
    return 0 if report.ok else 2
