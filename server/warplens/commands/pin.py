"""`warplens pin`."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from warplens.analysis.artifacts import in_parallel
from warplens.analysis.pipeline import analyse
from warplens.analysis.result import Analysis
from warplens.commands.compiling import CompileOptions
from warplens.commands.context import Context, Json
from warplens.commands.diagnostics import diagnostic_json
from warplens.commands.show import about_the_code
from warplens.encoding import to_bytes
from warplens.ide.pinning import pin_kernel
from warplens.ide.view import Snapshot
from warplens.model import Code, Diagnostic, Fix, Severity, Span, UserError
from warplens.source.text import Unreadable, decode
from warplens.structs import replace
from warplens.toolchain.builder import Job


class PinOptions(CompileOptions, frozen=True):
    write: bool = False


OPTIONS = PinOptions


class Pin(Struct, frozen=True):
    path: Path
    kernel: str
    insertions: tuple[Fix, ...]
    """Each goes above a line of the text as it was."""


class PinReport(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]
    pins: tuple[Pin, ...]
    is_written: bool
    headline: None = None

    @property
    def ok(self) -> bool:
        return not any(each.is_error for each in self.diagnostics)


def run(asked: PinOptions, context: Context) -> PinReport:
    options = asked.resolve(context)
    if folder := next((path for path in options.paths if path.is_dir()), None):
        raise UserError(f"{context.shown(folder)} is a folder; name a file")
    builder = options.builder(context)
    requests = [replace(options.request(path, context), sass=True, kernels=()) for path, _ in options.files(context)]
    context.progress(0, len(requests), "compiling")
    analyses = in_parallel(lambda request: analyse(request, builder, Job(context.cancel)), requests, builder.jobs)
    diagnostics = [each for analysis in analyses for each in about_the_code(analysis)]
    if any(each.is_error for each in diagnostics):
        return PinReport(tuple(diagnostics), (), False)

    results = [each for analysis in analyses for each in analysis.results if each.ptx]
    problems = [
        f"no kernel named '{name}' has code; a template needs an INSTANCE line"
        for name in options.kernels
        if not any(each.answers_to(name) for each in results)
    ]
    problems += (
        f"FileCheck judges {context.shown(each.path)}, and would not run the checks of a pin"
        for each in analyses
        if each.build and each.build.filecheck
    )
    pins = [pin for analysis in analyses for pin in _pins(analysis, options.kernels)]
    if not pins and not problems:
        problems = ["no kernel of this file has code; a template needs an INSTANCE line"]
    if problems:
        errors = (Diagnostic(options.paths[0], Span(1), Severity.ERROR, Code.NOTHING_SHOWN, each) for each in problems)
        return PinReport((*diagnostics, *errors), (), False)
    for analysis in analyses if asked.write else ():
        if fixes := [fix for pin in pins if pin.path == analysis.path for fix in pin.insertions]:
            _write(analysis, fixes, context)
    return PinReport(tuple(diagnostics), tuple(pins), asked.write)


def _pins(analysis: Analysis, names: Sequence[str]) -> list[Pin]:
    """A pin is judged on all of a kernel's instances, whichever is named."""
    snapshot = Snapshot(analysis)
    return [
        Pin(analysis.path, kernel.item.name, tuple(pin_kernel(snapshot, kernel)))
        for kernel in analysis.kernels
        if any(each.ptx and (not names or any(map(each.answers_to, names))) for each in snapshot.results[kernel])
    ]


def _write(analysis: Analysis, fixes: Sequence[Fix], context: Context) -> None:
    """Every byte that was there stays, and the file is replaced in one step."""
    path = analysis.path.resolve()
    data = path.read_bytes()
    try:
        is_same = decode(data) == analysis.text
    except Unreadable:
        is_same = False
    if not is_same:
        raise UserError(f"{context.shown(analysis.path)} changed while it was compiled, so nothing was written to it")
    if not os.access(path, os.W_OK):
        raise UserError(f"{context.shown(analysis.path)} is read-only, so nothing was written to it")
    mark = b"\xef\xbb\xbf" * data.startswith(b"\xef\xbb\xbf")
    lines = data.removeprefix(mark).splitlines(keepends=True)
    ending = lines[0][len(lines[0].rstrip(b"\r\n")) :] or b"\n"
    for fix in sorted(fixes, key=lambda each: -each.span.line):
        lines.insert(fix.span.line - 1, to_bytes(fix.text).replace(b"\n", ending))
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".warplens-") as folder:
        (new := Path(folder, "new")).write_bytes(mark + b"".join(lines))
        shutil.copymode(path, new)
        new.replace(path)


def to_json(report: PinReport, context: Context) -> Json:
    return {
        "version": 1,
        "written": report.is_written,
        "kernels": [
            {
                "path": context.shown(pin.path),
                "kernel": pin.kernel,
                "insertions": [{"line": each.span.line, "text": each.text} for each in pin.insertions],
            }
            for pin in report.pins
        ],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
    }
