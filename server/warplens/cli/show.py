"""`warplens show`: generated code under the source lines that made it."""

import argparse
import sys
from pathlib import Path

from warplens.analysis.result import PARTIAL
from warplens.cli.compiling import add_compile_arguments, diagnostic_text, print_json, printable, run_command
from warplens.code.listing import listing_of
from warplens.commands import show
from warplens.commands.context import Context
from warplens.commands.loops import caption, marked, place_of
from warplens.scopes.summary import described

_SOURCE_WIDTH = 56


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file; with --list, also a folder")
    parser.add_argument("--kernel", action="append", metavar="NAME", help="show only this kernel; repeatable")
    parser.add_argument("--sass", action="store_true", help="show SASS, not PTX")
    parser.add_argument("--loops", action="store_true", help="show a line for each loop, not the code")
    parser.add_argument("--list", action="store_true", help="list the kernels by parsing alone, with no compile")
    add_compile_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(options: argparse.Namespace, context: Context) -> int:
    options.accesses = options.format == "json"
    report = run_command(show.run, show.OPTIONS, options, context)
    if options.format == "json":
        print_json(show.to_json(report, context))
    else:
        for path, item in report.listed:
            print(printable(f"{context.shown(path)}:{item.name_span.line}: {item.name}"))
        builds = ((each.analysis.path, each.analysis.build_of(each.result.variant)) for each in report.kernels)
        for path, origin in dict.fromkeys((path, build.provenance.summary) for path, build in builds if build):
            print(printable(f"{context.shown(path)}: flags from {origin}"), file=sys.stderr)
        for shown in report.kernels:
            _print_heading(shown, context)
            (_print_loops if options.loops else _print_code)(shown)
            print()
        sys.stdout.flush()
        for each in report.diagnostics:
            print(diagnostic_text(each, context), file=sys.stderr)
    return int(not report.ok)


def _print_heading(shown: show.ShownKernel, context: Context) -> None:
    result, code = shown.result, shown.code
    used, main = result.resources, result.variant.main
    resources = f": {used.regs} regs, {used.spills} B spills, {used.stack} B stack, {used.smem} B smem" if used else ""
    how = f"{result.variant}{f', built by {context.shown(main)}' if main else ''}"
    how += ", a stub" * bool(result.built and result.built.is_stub)
    how += f", {PARTIAL}" * shown.analysis.is_partial
    print(printable(f"=== {result.name} ({'sass' if code.is_sass else 'ptx'}, {how}){resources} ==="))


def _print_loops(shown: show.ShownKernel) -> None:
    own, loops = shown.file.own_paths, shown.loops
    for each in loops:
        tie = each.main
        called = next((f", from line {line}" for path, line in reversed(tie.callers) if path in own), "")
        place = place_of(tie, own) + called if tie.origin else "no line"
        text = f"{place}: {described(tie)}" if tie.sources else f"{place}, inside its code: {described(tie)}"
        if tie.sources and not all(other.is_main or other.is_lesser for other in each.others):
            text += "; with a loop over the rest"
        if any(other.is_lesser for other in each.others):
            text += "; with a version that does less"
        if copies := sum(other.is_main for other in each.others):
            text += f"; {copies + 1} copies"
        print(printable("  " * (sum(1 for _ in tie.loop.enclosing) - 1) + text))
    if not loops:
        print("no loops")


def _print_code(shown: show.ShownKernel) -> None:
    document, listing = shown.file.document, listing_of(shown.code)
    own, last = shown.file.own_paths, None
    captions = {at: caption(tie, place_of(tie, own)) for at, _, tie in marked(shown.code, listing, shown.atlas)}
    for index, (line, origins) in enumerate(zip(listing.lines, listing.origins, strict=True)):
        if index in captions:
            print(f"{'':<{_SOURCE_WIDTH}} | // {printable(captions[index])}")
        if not line.strip():
            continue
        origin = next((each for each in reversed(origins) if each.path in own), origins[-1] if origins else None)
        source = ""
        if origin and origin != last:
            if document and origin.path in own and origin.line <= len(document.lines):
                source = f"{origin.line:>4}  {' '.join(document.lines.line(origin.line).split())}"
            else:
                source = f"{origin.line:>4}  in {Path(origin.path).name}"
        last = origin or last
        source = printable(source)
        cut = source if len(source) <= _SOURCE_WIDTH else f"{source[: _SOURCE_WIDTH - 1]}…"
        print(f"{cut:<{_SOURCE_WIDTH}} | {printable(line.expandtabs(4))}")
