"""`warplens lint`."""

import os
import threading
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from msgspec import Struct

from warplens.analysis.artifacts import in_parallel
from warplens.analysis.inputs import Request
from warplens.analysis.result import Analysis, Result
from warplens.commands.check import CheckOptions, denied, kernel_hint, unknown_variants
from warplens.commands.compiling import Compiling
from warplens.commands.context import Context, Json
from warplens.commands.diagnostics import diagnostic_json
from warplens.commands.show import about_the_code, analyse_to_show
from warplens.lints.findings import findings
from warplens.model import FINDINGS, Code, Diagnostic, Note, Severity, Span, UserError
from warplens.project.files import is_header
from warplens.project.stamps import read_limited
from warplens.source.text import MAX_SOURCE_BYTES
from warplens.structs import replace
from warplens.toolchain.builder import Job

OPTIONS = CheckOptions


class LintedFile(Struct, frozen=True):
    analysis: Analysis
    kernels: tuple[Result, ...]
    diagnostics: tuple[Diagnostic, ...]


class LintReport(Struct, frozen=True):
    files: tuple[LintedFile, ...]
    diagnostics: tuple[Diagnostic, ...]
    """A header's finding stands once, however many files build it."""
    denied: tuple[Diagnostic, ...] = ()

    @property
    def summary(self) -> dict[str, int]:
        kernels = {(each.place, each.name) for file in self.files for each in file.kernels}
        return {"kernels": len(kernels), "findings": sum(each.code in FINDINGS for each in self.diagnostics)}

    @property
    def ok(self) -> bool:
        return not (self.denied or any(each.is_error for each in self.diagnostics))

    @property
    def headline(self) -> str:
        found, kernels = self.summary["findings"], self.summary["kernels"]
        return f"{found} finding{'s' * (found != 1)} in {kernels} kernel{'s' * (kernels != 1)}"


def run(asked: CheckOptions, context: Context) -> LintReport:
    options = asked.resolve(context)
    if not options.paths:
        raise UserError("name a file or a folder to lint")
    builder, job = options.builder(context, one_pass=True), Job(context.cancel)
    targets = options.choices.command_line.arch if options.choices.command_line else ()
    paths = [(path, is_named) for path, is_named in options.files(context) if is_named or _may_have_kernels(path)]
    finished, lock = count(1), threading.Lock()

    def lint(file: tuple[Path, bool]) -> LintedFile:
        request: Request = replace(options.request(file[0], context), sass=True, targets=targets, own_checks=True)
        analysis = analyse_to_show(replace(request, kernels=()), builder, job)
        kernels = tuple(
            each for each in analysis.with_code if not options.kernels or any(map(each.answers_to, options.kernels))
        )
        found = findings(analysis, (each.built for each in kernels if each.built), context.cancel.check)
        with lock:
            context.progress(next(finished), len(paths), context.shown(analysis.path))
        skips = _skips(analysis, Severity.ERROR if asked.fail_on_skip else Severity.WARNING, is_named=file[1])
        return LintedFile(analysis, kernels, (*skips, *found))

    context.progress(0, len(paths), "compiling")
    files = in_parallel(lint, [each for each in paths if each[1] or not is_header(each[0])], builder.jobs + 1)
    built = {os.path.realpath(header.path) for each in files for header in each.analysis.headers}
    headers = [each for each in paths if not each[1] and is_header(each[0]) and os.path.realpath(each[0]) not in built]
    files = [*files, *in_parallel(lint, headers, builder.jobs + 1)]
    said: dict[object, Diagnostic] = {}
    for each in (each for file in files for each in file.diagnostics):
        place = os.path.realpath(each.path), each.span.line
        said.setdefault((place, each.code if each.code in FINDINGS else each.message), each)
    problems = () if any(each.is_error for each in said.values()) else _problems(options, files)
    diagnostics = (
        *said.values(),
        *(Diagnostic(options.paths[0], Span(1), Severity.ERROR, Code.NOTHING_LINTED, each) for each in problems),
    )
    return LintReport(tuple(files), diagnostics, denied(diagnostics, asked.deny, options.paths))


def _may_have_kernels(path: Path) -> bool:
    """Of a folder's files: any source, and a header that spells one out."""
    try:
        return not is_header(path) or b"__global__" in read_limited(path, MAX_SOURCE_BYTES)
    except OSError:
        return os.path.isfile(path)


def _skips(analysis: Analysis, severity: Severity, is_named: bool) -> Iterator[Diagnostic]:
    """What kept some code from being linted. In a folder, one file that doesn't compile is no error of the run's."""

    def skip(why: str, *notes: Note) -> Diagnostic:
        return Diagnostic(analysis.path, Span(1), severity, Code.NOT_LINTED, why, notes)

    about = [each for each in about_the_code(analysis) if each.is_error or each.code is Code.SETTINGS]
    errors = [each for each in about if each.is_error]
    if errors and not is_named:
        yield skip(
            "this file doesn't compile, so findings may be missing",
            Note(errors[0].path, errors[0].span, errors[0].message),
        )
    elif is_named:
        yield from about
    if analysis.no_sass:
        yield skip(f"most findings need SASS: {analysis.no_sass}")
    yield from (
        each
        for each in (analysis.document.warnings if analysis.document else ())
        if "LAUNCH:" in each.message or "ALLOW:" in each.message
    )


def _problems(options: Compiling, files: Sequence[LintedFile]) -> list[str]:
    analyses, linted = [each.analysis for each in files], [each for file in files for each in file.kernels]
    names = [each.name for analysis in analyses for each in analysis.with_code]
    missing = (name for name in options.kernels if not any(each.answers_to(name) for each in linted))
    return (
        list(unknown_variants(options.variants, analyses))
        or [f"no kernel named '{name}' has code{kernel_hint(name, names)}" for name in missing]
        or ["no kernel has code to lint; a template needs a launch or an INSTANCE line"] * (not linted)
    )


def to_json(report: LintReport, context: Context) -> Json:
    return {
        "version": 1,
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "summary": report.summary,
        "ok": report.ok,
    }
