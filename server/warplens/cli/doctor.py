"""`warplens doctor`."""

import argparse
import json
from itertools import groupby

from warplens.cli.compiling import add_compile_arguments, by_name, printable
from warplens.commands import doctor
from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="?", metavar="FILE", help="also say where this file's flags and targets come from"
    )
    add_compile_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    findings = doctor.run(by_name(options), context)
    if options.format == "json":
        print(json.dumps(doctor.to_json(findings), indent=1))
    else:
        for section, members in groupby(findings, lambda each: each.section):
            print(section)
            for each in members:
                origin = f"  (from {each.origin})" if each.origin else ""
                print(printable(f"  {each.name:<16} {'PROBLEM: ' * each.is_fatal}{each.value}{origin}"))
    return 2 if any(each.is_fatal for each in findings) else 0
