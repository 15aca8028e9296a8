"""Pick the subcommand, and turn its outcome into an exit status."""

import argparse
import atexit
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from warplens import __version__
from warplens.commands.context import Context
from warplens.model import UserError
from warplens.process import Cancelled

_COMPILING = ("check", "lint", "show", "pin")


def parse(words: list[str], subcommands: Mapping[str, str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="warplens", description="Check, inspect, test and tune CUDA kernels.")
    parser.add_argument("--version", action="version", version=f"warplens {__version__}")
    choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    is_named = bool(words) and words[0] in subcommands
    parsers = {
        name: choices.add_parser(name, help=subcommands[name], description=subcommands[name], allow_abbrev=False)
        for name in (words[:1] if is_named else subcommands)
    }
    if not is_named:
        return parser.parse_args(words)
    chosen = parsers[words[0]]
    if words[0] in _COMPILING and "--no-cache" not in words:
        from warplens.toolchain.foresight import Foresight

        atexit.register(Foresight(Path.cwd()).remember)
    module = import_module(f"warplens.cli.{words[0]}")
    module.add_arguments(chosen)
    # Left to itself, the intermixed parser formats the usage twice, and trips over a % in it.
    chosen.usage = chosen.format_usage().removeprefix("usage: ").replace("%", "%%")
    # A subcommand takes the words after `--` by giving `passed_on` a default.
    cut = words.index("--") if "--" in words and chosen.get_default("passed_on") is not None else len(words)
    return chosen.parse_intermixed_args(words[1:cut], argparse.Namespace(run=module.run, passed_on=words[cut + 1 :]))


def run(options: argparse.Namespace) -> int:
    context = Context(Path.cwd())
    try:
        status: int = options.run(options, context)
        return status
    except UserError as error:
        print(f"warplens: {error}", file=sys.stderr)
        return 2
    except Cancelled:
        raise KeyboardInterrupt from None
    finally:
        context.cancel.cancel()
