"""Pick the subcommand, and turn its outcome into an exit status."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from warplens import __version__
from warplens.commands.context import Context
from warplens.model import UserError
from warplens.process import Cancelled

# Each is a module of this package with `add_arguments(parser)` and `run(options, context) -> int`.
# Only the one asked for is imported: the language server's imports alone outlast a cached check.
SUBCOMMANDS = {
    "check": "check each kernel's directives against the code that nvcc makes",
    "show": "print a kernel's PTX or SASS beside its source",
    "test": "run the project's test suites, with a verdict for each rank",
    "collectives": "test this machine's MPI, gloo or NCCL",
    "tune": "find the fastest configuration that is proven accurate",
    "serve": "speak the Language Server Protocol on standard input and output",
    "doctor": "say which toolchain, GPUs, launchers and flags were found, and where",
}


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="warplens", description="Check, inspect, test and tune CUDA kernels.")
    parser.add_argument("--version", action="version", version=f"warplens {__version__}")
    choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    parsers = {
        name: choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for name, summary in SUBCOMMANDS.items()
    }
    if not words or words[0] not in parsers:
        return parser.parse_args(words)
    chosen = parsers[words[0]]
    module = import_module(f"warplens.cli.{words[0]}")
    module.add_arguments(chosen)
    # Left to itself, the intermixed parser formats the usage twice, and trips over a % in it.
    chosen.usage = chosen.format_usage().removeprefix("usage: ").replace("%", "%%")
    # A subcommand takes the words after `--` by giving `passed_on` a default.
    cut = words.index("--") if "--" in words and chosen.get_default("passed_on") is not None else len(words)
    return chosen.parse_intermixed_args(words[1:cut], argparse.Namespace(run=module.run, passed_on=words[cut + 1 :]))


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt


def spare_the_collector() -> None:
    """An analysis makes many objects and few cycles. At the default rate, looking for those outgrows the work."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Or the interpreter's exit takes a tenth of a cached check.


def main(words: Sequence[str] | None = None) -> int:
    spare_the_collector()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = _parse(list(sys.argv[1:] if words is None else words))
    signal.signal(signal.SIGTERM, _interrupt)
    context = None
    try:
        context = Context(Path.cwd())
        status: int = options.run(options, context)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        print(f"warplens: {error}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, Cancelled):
        print("warplens: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        if context:
            context.cancel.cancel()
