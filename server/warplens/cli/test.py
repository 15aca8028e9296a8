"""`warplens test`."""

import argparse

from warplens.cli.run_output import add_shared_arguments, run_and_report
from warplens.commands import test
from warplens.commands.context import Context
from warplens.project.suite_tables import KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="SUITE|PATH", help="suites of warplens.toml, or paths of tests")
    parser.add_argument("--kind", choices=KINDS, help="only suites of this kind")
    parser.add_argument("-k", metavar="TEXT", help="only tests with this text in their name or id")
    parser.add_argument("--id", action="append", help="only the test with exactly this id or name; repeatable")
    parser.add_argument("--label", action="append", metavar="L", help="only tests with this CTest label or pytest mark")
    parser.add_argument("--device", metavar="NAME[:COUNT]", help="with --list, pretend to have these GPUs")
    add_shared_arguments(parser)


def run(options: argparse.Namespace, context: Context) -> int:
    return run_and_report(test, options, context)
