"""What the subcommands that compile share: their arguments, their run, and diagnostics on a terminal."""

import argparse
import json
import shlex
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from warplens.cli.progress import progress_bar
from warplens.commands.context import Context, Json
from warplens.commands.options import read_options
from warplens.lazy import lazy_pattern
from warplens.model import FINDINGS, Code, Diagnostic, Note, Severity
from warplens.project.schema import S
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.analysis.result import Analysis

_R = TypeVar("_R")
_CONTROL = lazy_pattern("[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", action="append", metavar="A", help="a target such as sm_90; repeatable")
    parser.add_argument("--variant", action="append", metavar="NAME", help="only this set of flags; repeatable")
    parser.add_argument("--nvcc", metavar="P", help="the compiler to use")
    parser.add_argument("-I", action="append", metavar="DIR", help="an include folder; repeatable")
    parser.add_argument("-D", action="append", metavar="X", help="a macro, NAME or NAME=VALUE; repeatable")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    parser.set_defaults(passed_on=[])
    parser.epilog = "Words after -- are further flags for nvcc."


def run_command(run: Callable[[S, Context], _R], schema: type[S], given: argparse.Namespace, context: Context) -> _R:
    with progress_bar() as progress:
        return run(read_options({**vars(given), "flags": given.passed_on}, schema), replace(context, progress=progress))


def print_json(report: Json) -> None:
    print(json.dumps(report, indent=1))


def printable(text: str) -> str:
    """Users' text must not move the cursor, nor start a line of its own."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def command_lines(analysis: "Analysis") -> Iterator[str]:
    """For --verbose: each compile, as one would type it."""
    for unit in (each.unit for each in analysis.artifacts.values()):
        words = [unit.nvcc.path, "-ptx", f"-arch={unit.target}", *map(str, unit.flags), str(unit.path)]
        yield f"$ {printable(shlex.join(words))}"


def place(item: Diagnostic | Note, context: Context) -> str:
    return printable(f"{context.shown(item.path)}:{item.span.line}:{item.span.column}")


def note_lines(diagnostic: Diagnostic, context: Context) -> list[str]:
    lines = []
    for note in diagnostic.notes:
        if (note.path, note.span) == (diagnostic.path, diagnostic.span):
            lines.append(f"  {printable(note.message)}")
        elif diagnostic.code == Code.CHECK_FAILED and note.path == diagnostic.path:
            lines.append(f"  {printable(note.message)}, from line {note.span.line}")
        else:
            lines.append(f"  {place(note, context)}: {printable(note.message)}")
    return lines


def _named(diagnostic: Diagnostic) -> str:
    """A finding's code is what ALLOW takes."""
    return f"{diagnostic.code}: " * (diagnostic.code in FINDINGS) + diagnostic.message


def diagnostic_text(diagnostic: Diagnostic, context: Context) -> str:
    is_placed = not diagnostic.code.startswith("nothing-")
    head = f"{place(diagnostic, context)}: " * is_placed + f"{diagnostic.severity}: {printable(_named(diagnostic))}"
    return "\n".join([head, *note_lines(diagnostic, context)])


def annotation(diagnostic: Diagnostic, context: Context) -> str:
    def escaped(text: str, marks: str = "%\r\n") -> str:
        return "".join(f"%{ord(each):02X}" if each in marks else each for each in text)

    level = "notice" if diagnostic.severity is Severity.INFO else diagnostic.severity
    file, span = escaped(context.shown(diagnostic.path), "%\r\n:,"), diagnostic.span
    message = escaped("\n".join([_named(diagnostic), *note_lines(diagnostic, context)]))
    return f"::{level} file={file},line={span.line},col={span.column},title=warplens::{message}"
