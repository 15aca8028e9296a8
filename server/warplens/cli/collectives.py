"""`warplens collectives`."""

import argparse

from warplens.cli.run_output import add_shared_arguments, run_and_report
from warplens.commands import collectives
from warplens.commands.collectives import DEFAULT_BYTES, DEFAULT_TIMEOUT
from warplens.commands.context import Context
from warplens.runs.collectives import BACKENDS, OPS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, help="the default is each that is installed")
    parser.add_argument("--op", action="append", choices=OPS, metavar="NAME", help=f"{', '.join(OPS)}; repeatable")
    parser.add_argument("--bytes", metavar="FIRST:LAST", help=f"message sizes, doubling (default {DEFAULT_BYTES})")
    parser.add_argument("--share-gpu", action="store_true", help="put NCCL ranks on one GPU; timings then mean nothing")
    parser.add_argument("--timeout", type=float, metavar="S", help=f"seconds for one size (default {DEFAULT_TIMEOUT})")
    add_shared_arguments(parser)


def run(options: argparse.Namespace, context: Context) -> int:
    return run_and_report(collectives, options, context)
