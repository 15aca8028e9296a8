"""`warplens pin`: checks from today's code, printed or written into the file."""

import argparse
import sys

from warplens.cli.compiling import add_compile_arguments, diagnostic_text, print_json, printable, run_command
from warplens.commands import pin
from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE")
    parser.add_argument("--kernel", action="append", metavar="NAME", help="pin only this kernel; repeatable")
    parser.add_argument("--write", action="store_true", help="insert the checks into the file")
    add_compile_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    report = run_command(pin.run, pin.OPTIONS, options, context)
    if options.format == "json":
        print_json(pin.to_json(report, context))
        return int(not report.ok)
    for each in report.pins:
        path = context.shown(each.path)
        if not each.insertions:
            print(printable(f"{path}: {each.kernel}: nothing to add"))
        elif report.is_written:
            count = sum(fix.text.count("\n") for fix in each.insertions)
            print(printable(f"{path}: {each.kernel}: wrote {count} check{'s' * (count > 1)}"))
        else:
            for fix in each.insertions:
                print(printable(f"{path}:{fix.span.line}: {each.kernel}"))
                print("\n".join(printable(line.strip()) for line in fix.text.splitlines()))
    sys.stdout.flush()
    for diagnostic in report.diagnostics:
        print(diagnostic_text(diagnostic, context), file=sys.stderr)
    return int(not report.ok)
