"""`warplens check`."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, starmap
from pathlib import Path

from warplens.analysis.artifacts import in_parallel
from warplens.analysis.inputs import Request, read_inputs
from warplens.analysis.pipeline import analyse, failed_file
from warplens.analysis.result import Analysis, Result, Skip, Status
from warplens.code.names import Name
from warplens.commands.bad_settings import T, contained
from warplens.commands.compiling import CompileOptions, Compiling
from warplens.commands.context import Context, Json, counted
from warplens.commands.diagnostics import diagnostic_json
from warplens.encoding import to_bytes
from warplens.model import Code, Diagnostic, Severity, Span, UserError
from warplens.project.build import filecheck_suite
from warplens.project.settings import find_settings
from warplens.project.stamps import read_limited
from warplens.project.suite_tables import suite_tables
from warplens.source.attach import attach
from warplens.source.document import Document, read_document
from warplens.source.items import Role
from warplens.source.text import MAX_SOURCE_BYTES, Unreadable, decode
from warplens.toolchain.builder import Builder, Job

_MAY_HOLD_A_DIRECTIVE = re.compile(rb"//[/ \t<]*[A-Z]{2}")


class CheckOptions(CompileOptions, frozen=True):
    fail_on_skip: bool = False


OPTIONS = CheckOptions


@dataclass(frozen=True, slots=True)
class CheckReport:
    analyses: tuple[Analysis, ...]
    problems: tuple[Diagnostic, ...]
    """Errors of the run as a whole."""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A header's message stands once, however many files include it."""
        seen: dict[object, Diagnostic] = {}
        for each in [*(each for analysis in self.analyses for each in analysis.diagnostics), *self.problems]:
            seen.setdefault((each.path, each.span, each.message), each)
        return list(seen.values())

    @property
    def summary(self) -> dict[str, int]:
        found = [result.status for analysis in self.analyses for result in analysis.results]
        return {status.value: found.count(status) for status in (Status.PASSED, Status.FAILED, Status.SKIPPED)}

    @property
    def ok(self) -> bool:
        return not self.summary["failed"] and not any(each.is_error for each in self.diagnostics)

    @property
    def headline(self) -> str:
        return counted(self.summary)


def run(asked: CheckOptions, context: Context) -> CheckReport:
    options = asked.resolve(context)
    if not options.paths:
        raise UserError("name a file or a folder to check")

    def guarded(path: Path, work: Callable[[], T]) -> T | Analysis:
        return contained(work, path, context.keeps_going and path not in options.paths)

    read = ((path, partial(_read, options.request(path, context), named)) for path, named in options.files(context))
    files = list(filter(None, starmap(guarded, read)))
    builder, job = options.builder(context), Job(context.cancel)
    finished, lock = count(1), threading.Lock()

    def check(file: Document | Analysis) -> Analysis:
        request = options.request(file.path, context)
        analysis = (
            file if isinstance(file, Analysis) else guarded(file.path, partial(_check, request, file, builder, job))
        )
        with lock:
            context.progress(next(finished), len(files), context.shown(file.path))
        return _skips_failed(analysis) if asked.fail_on_skip else analysis

    context.progress(0, len(files), "compiling")
    # More threads than compilers, so that one file is read and judged while the next compile.
    analyses = tuple(in_parallel(check, files, builder.jobs + 1))
    return CheckReport(analyses, tuple(_problems(options, analyses, context)))


def _read(request: Request, is_named: bool) -> Document | Analysis | None:
    """The analysis of a file that can't be read, and None for one of a folder that has no checks."""
    path, data = request.path, b""
    is_wanted = is_named or filecheck_suite(path, find_settings(path.parent))
    try:
        data = read_limited(path, MAX_SOURCE_BYTES) if request.text is None else to_bytes(request.text)
        if is_wanted or len(data) > MAX_SOURCE_BYTES or _MAY_HOLD_A_DIRECTIVE.search(data.replace(b"\0", b"")):
            document = read_document(path, decode(data))
            return document if is_wanted or document.has_checks else None
    except OSError as error:
        if is_wanted or os.path.isfile(path):  # It may hold checks, so it must be reported. A broken link holds none.
            return failed_file(path, Code.UNREADABLE, f"this file can't be read: {error.strerror}")
    except Unreadable as problem:
        if is_wanted or b"CHECK" in data.replace(b"\0", b"") or (len(data) > MAX_SOURCE_BYTES and path.suffix == ".cu"):
            return failed_file(path, Code.UNREADABLE, str(problem))
    return None


def _check(request: Request, document: Document, builder: Builder, job: Job) -> Analysis:
    settings = find_settings(request.path.parent)
    suite_tables(settings)  # They are of no use here, but a mistake in the settings should show at the first chance.
    if filecheck_suite(request.path, settings):
        if request.kernels:
            skipped = Result(request.path.name, 1, status=Status.SKIPPED, skip=Skip.EXCLUDED)
            return Analysis(request.path, document.text, document, (skipped,), ())
    elif not document.has_checks:
        message = "this file has no checks; write one above a kernel, such as '// CHECK: ld.global'"
        return failed_file(request.path, Code.NO_CHECKS, message, document)
    elif request.kernels and not _may_define(document, request.kernels):
        return _all_excluded(document)
    return analyse(read_inputs(request, document), builder, job)


def _may_define(document: Document, wanted: tuple[str, ...]) -> bool:
    """If not, the file needn't even compile."""
    names = {Name.parse(each).plain.strip() for each in wanted}
    is_open = any(name.startswith("_Z") for name in names) or bool(attach(document).bodies)
    return is_open or any(
        item.plain_name in names
        or item.name.endswith(")")
        or (item.guess is not Role.FUNCTION and item.plain_name.isupper())
        for item in document.items
    )


def _all_excluded(document: Document) -> Analysis:
    results = tuple(
        Result(each.item.name, each.item.name_span.line, status=Status.SKIPPED, skip=Skip.EXCLUDED, kernel=each)
        for each in attach(document).kernels
    )
    return Analysis(document.path, document.text, document, results, ())


def _skips_failed(analysis: Analysis) -> Analysis:
    diagnostics = [
        replace(each, severity=Severity.ERROR) if each.code is Code.NOT_RUN else each for each in analysis.diagnostics
    ]
    for result in analysis.results:
        if result.skip is Skip.EXCLUDED and (result.kernel is None or result.kernel.checks):
            span = result.kernel.item.name_span if result.kernel else Span(1)
            diagnostics.append(
                Diagnostic(analysis.path, span, Severity.ERROR, Code.NOT_RUN, f"its checks were not run: {result.skip}")
            )
    return replace(analysis, diagnostics=tuple(dict.fromkeys(diagnostics)))


def _problems(options: Compiling, analyses: tuple[Analysis, ...], context: Context) -> Iterator[Diagnostic]:
    def problem(path: Path, message: str) -> Diagnostic:
        return Diagnostic(path, Span(1), Severity.ERROR, Code.NOTHING_CHECKED, message)

    found = [os.path.realpath(each.path) for each in analyses] + [str(each.path) for each in analyses]
    empty = [
        path
        for path in options.paths
        if os.path.isdir(path)
        and not any(file.startswith((f"{path}/", f"{os.path.realpath(path)}/")) for file in found)
    ]
    yield from (problem(path, f"no file in the folder {context.shown(path)} has a check") for path in empty)
    results = [result for analysis in analyses for result in analysis.results]
    unknown = [name for name in options.kernels if not any(result.answers_to(name) for result in results)]
    yield from (problem(options.paths[0], f"no kernel named '{name}' was found") for name in unknown)
    has_errors = empty or unknown or any(each.is_error for analysis in analyses for each in analysis.diagnostics)
    if not has_errors and all(result.status is Status.SKIPPED for result in results):
        reasons = "; ".join(dict.fromkeys(result.reason for result in results if result.skip is not Skip.NO_CHECKS))
        yield problem(options.paths[0], f"no check was evaluated: {reasons or 'the kernels named have none'}")


def to_json(report: CheckReport, context: Context) -> Json:
    return {
        "version": 1,
        "results": [result_json(result, each.path, context) for each in report.analyses for result in each.results],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "summary": report.summary,
    }


def result_json(result: Result, path: Path, context: Context) -> Json:
    used = result.resources
    return {
        "path": context.shown(path),
        "line": result.line,
        "kernel": result.name,
        "arch": str(result.target),
        "status": result.status.value,
        "reason": result.reason or (result.failures[0].message if result.failures else None),
        "resources": used and {"regs": used.regs, "spills": used.spills, "stack": used.stack, "smem": used.smem},
    }
