"""The arguments that say how to compile, and diagnostics on a terminal."""

import argparse
import json
import re

from warplens.commands.context import Context, Json
from warplens.model import Code, Diagnostic, Note

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def add_compile_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arch", action="append", metavar="A", help="a target such as sm_90; repeatable")
    parser.add_argument("--nvcc", metavar="P", help="the compiler to use")
    parser.add_argument("-I", action="append", metavar="DIR", help="an include folder; repeatable")
    parser.add_argument("-D", action="append", metavar="X", help="a macro, NAME or NAME=VALUE; repeatable")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
    parser.set_defaults(passed_on=[])
    parser.epilog = "Words after -- are further flags for nvcc."


def by_name(options: argparse.Namespace) -> dict[str, object]:
    return {**vars(options), "flags": options.passed_on}


def print_json(report: Json) -> None:
    print(json.dumps(report, indent=1))


def printable(text: str) -> str:
    """Users' text must not move the cursor, nor start a line of its own."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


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


def diagnostic_text(diagnostic: Diagnostic, context: Context) -> str:
    is_placed = not diagnostic.code.startswith("nothing-")
    head = f"{place(diagnostic, context)}: " * is_placed + f"{diagnostic.severity}: {printable(diagnostic.message)}"
    return "\n".join([head, *note_lines(diagnostic, context)])
