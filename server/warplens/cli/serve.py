"""`warplens serve`."""

import argparse

from warplens.commands.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="the default; accepted because editors pass it")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


def run(options: argparse.Namespace, context: Context) -> int:
    from warplens.lsp.server import serve

    serve(context.folder)
