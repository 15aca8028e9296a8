"""`warplens check`."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, starmap
from pathlib import Path
from typing import Literal

from msgspec import Struct

from warplens.analysis.artifacts import in_parallel
from warplens.analysis.headers import CheckedHeaders
from warplens.analysis.inputs import Request, read_inputs
from warplens.analysis.merging import reported
from warplens.analysis.pipeline import analyse, failed_file
from warplens.analysis.result import Analysis, Result, Skip, Status
from warplens.code.names import Name
from warplens.commands.bad_settings import T, contained
from warplens.commands.compiling import CompileOptions, Compiling
from warplens.commands.context import Context, Json, counted
from warplens.commands.diagnostics import diagnostic_json
from warplens.encoding import to_bytes
from warplens.model import Code, Diagnostic, Note, Severity, Span, UserError
from warplens.project.build import filecheck_suite
from warplens.project.files import is_header
from warplens.project.settings import find_settings
from warplens.project.stamps import read_limited
from warplens.project.suite_tables import suite_tables
from warplens.source.attach import attach
from warplens.source.document import Document, may_hold_a_directive, read_document
from warplens.source.items import Role
from warplens.source.text import MAX_SOURCE_BYTES, Unreadable, decode
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job, NotCached

_MOST_NAMES = 40


class CheckOptions(CompileOptions, frozen=True):
    fail_on_skip: bool = False
    deny: tuple[Literal["warnings"], ...] = ()


OPTIONS = CheckOptions


class CheckReport(Struct, frozen=True):
    analyses: tuple[Analysis, ...]
    problems: tuple[Diagnostic, ...]
    """Errors of the run as a whole."""
    denied: tuple[Diagnostic, ...] = ()
    """The warnings that fail it."""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """A header's message stands once, however many files include it."""
        seen: dict[object, Diagnostic] = {}
        for each in [*(each for analysis in self.analyses for each in analysis.diagnostics), *self.problems]:
            if (key := (each.path, each.span, each.message)) not in seen or (each.is_error and not seen[key].is_error):
                seen[key] = each
        return list(seen.values())

    @property
    def summary(self) -> dict[str, int]:
        found = [result.status for analysis in self.analyses for result in analysis.results]
        return {status.value: found.count(status) for status in (Status.PASSED, Status.FAILED, Status.SKIPPED)}

    @property
    def ok(self) -> bool:
        return not (self.summary["failed"] or self.denied or any(each.is_error for each in self.diagnostics))

    @property
    def headline(self) -> str:
        return counted(self.summary)


def run(asked: CheckOptions, context: Context) -> CheckReport:
    options = asked.resolve(context)
    if not options.paths:
        raise UserError("name a file or a folder to check")

    def guarded(path: Path, work: Callable[[], T]) -> T | Analysis:
        return contained(work, path, context.keeps_going and path not in options.paths)

    headers = CheckedHeaders(context.folder, context.texts)
    read = (
        (path, partial(_read, options.request(path, context), named, headers)) for path, named in options.files(context)
    )
    files = list(filter(None, starmap(guarded, read)))
    builder, job = options.builder(context, one_pass=True), Job(context.cancel)
    real_paths = set(map(os.path.realpath, options.paths))
    finished, lock = count(1), threading.Lock()

    def check(file: Document | Analysis, job: Job = job) -> Analysis:
        if isinstance(file, Document):
            request, is_named = options.request(file.path, context), os.path.realpath(file.path) in real_paths
            file = guarded(file.path, partial(_check, request, file, is_named, headers, builder, job))
        with lock:
            context.progress(next(finished), len(files), context.shown(file.path))
        return file

    context.progress(0, len(files), "compiling")
    each_file: list[Analysis] = []
    with suppress(NotCached):  # With no compiler to wait for, threads would only get in each other's way.
        for file in files if len(files) > 1 and not options.no_cache else ():
            each_file.append(check(file, replace(job, cached_only=True)))
    rest = files[len(each_file) :]
    builder.expect({each.path: each.text for each in rest if isinstance(each, Document)})
    # More threads than compilers, so that one file is read and judged while the next compile.
    each_file += in_parallel(check, rest, 2 * builder.jobs)
    analyses = tuple(_skips_failed(each) if asked.fail_on_skip else each for each in reported(each_file))
    report = CheckReport(analyses, tuple(_problems(options, analyses, context)))
    return replace(report, denied=denied(report.diagnostics, asked.deny, options.paths))


def _read(request: Request, is_named: bool, headers: CheckedHeaders) -> Document | Analysis | None:
    """The analysis of a file that can't be read, and None for one of a folder that answers for no check."""
    path, data, document = request.path, b"", None
    is_wanted = is_named or filecheck_suite(path, find_settings(path.parent))
    try:
        data = read_limited(path, MAX_SOURCE_BYTES) if request.text is None else to_bytes(request.text)
        if is_wanted or len(data) > MAX_SOURCE_BYTES or may_hold_a_directive(data):
            document = read_document(path, decode(data))
            if is_wanted or document.has_checks:
                return document
        if not is_header(path) and b"include" in data and any(headers.of(path)):
            return read_document(path, decode(data))
        if document and document.warnings:  # Its only checks are written so that they don't run.
            return Analysis(path, document.text, document, (), document.warnings)
    except OSError as error:
        if is_wanted or os.path.isfile(path):  # It may hold checks, so it must be reported. A broken link holds none.
            return failed_file(path, Code.UNREADABLE, f"this file can't be read: {error.strerror}")
    except Unreadable as problem:
        if is_wanted or b"CHECK" in data.replace(b"\0", b"") or (len(data) > MAX_SOURCE_BYTES and path.suffix == ".cu"):
            return failed_file(path, Code.UNREADABLE, str(problem))
    return None


def _check(
    request: Request, document: Document, is_named: bool, headers: CheckedHeaders, builder: Builder, job: Job
) -> Analysis:
    settings = find_settings(request.path.parent)
    suite_tables(settings)  # They are of no use here, but a mistake in the settings should show at the first chance.
    if filecheck_suite(request.path, settings):
        if request.kernels or request.variants:
            why = Skip.EXCLUDED if request.kernels else Skip.NO_VARIANT
            skipped = Result(request.path.name, 1, status=Status.SKIPPED, skip=why)
            return Analysis(request.path, document.text, document, (skipped,), ())
        return analyse(read_inputs(request, document), builder, job)
    if request.kernels and not any(
        _may_define(each, request.kernels) for each in chain([document], headers.of(document.path))
    ):
        return replace(_all_excluded(document), headers=tuple(map(_all_excluded, headers.of(document.path))))
    analysis = analyse(read_inputs(request, document), builder, job)
    if document.has_checks:
        return analysis
    if not is_named:
        return _for_its_headers(analysis)
    if analysis.has_checks or (not analysis.is_compiled and any(headers.of(document.path))):
        return analysis
    message = "this file has no checks; write one above a kernel, such as '// CHECK: ld.global'"
    return failed_file(request.path, Code.NO_CHECKS, message, document)


def _for_its_headers(analysis: Analysis) -> Analysis:
    """Of a file that has no checks, and that a folder's search took only since its headers have some."""
    errors = [each for each in analysis.diagnostics if each.is_error]
    if not errors or any(each.has_ptx for each in analysis.artifacts.values()):
        said = analysis.diagnostics if analysis.has_checks else ()
        results = tuple(each for each in analysis.results if each.is_checked)
        return replace(
            analysis,
            results=results,
            diagnostics=tuple(each for each in said if each.is_error or each.code is Code.SETTINGS),
        )
    skipped = Result(analysis.path.name, 1, status=Status.SKIPPED, skip=Skip.NOT_BUILT)
    notes = (Note(errors[0].path, errors[0].span, errors[0].message),)
    warning = Diagnostic(analysis.path, Span(1), Severity.WARNING, Code.NOT_RUN, str(skipped.skip), notes)
    return replace(analysis, results=(skipped,), diagnostics=(warning,))


def denied(diagnostics: Sequence[Diagnostic], asked: Sequence[str], paths: Sequence[Path]) -> tuple[Diagnostic, ...]:
    """The warnings that fail the run, by `--deny` or by the settings of a path that was named."""
    is_denied = asked or any(find_settings(each if os.path.isdir(each) else each.parent).deny for each in paths)
    warnings = (each for each in diagnostics if each.severity is Severity.WARNING)
    return tuple(each for each in warnings if is_denied or find_settings(each.path.parent).deny)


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
        if result.skip in (Skip.EXCLUDED, Skip.NO_VARIANT) and (result.kernel is None or result.kernel.checks):
            span = result.kernel.item.name_span if result.kernel else Span(1)
            diagnostics.append(
                Diagnostic(analysis.path, span, Severity.ERROR, Code.NOT_RUN, f"its checks were not run: {result.skip}")
            )
    return replace(analysis, diagnostics=tuple(dict.fromkeys(diagnostics)))


def _problems(options: Compiling, analyses: tuple[Analysis, ...], context: Context) -> Iterator[Diagnostic]:
    def problem(path: Path, message: str) -> Diagnostic:
        return Diagnostic(path, Span(1), Severity.ERROR, Code.NOTHING_CHECKED, message)

    checked = [
        each.path for each in analyses if each.results or each.artifacts or (each.document and each.document.has_checks)
    ]
    found = [*map(os.path.realpath, checked), *map(str, checked)]
    empty = [
        path
        for path in options.paths
        if os.path.isdir(path)
        and not any(file.startswith((f"{path}/", f"{os.path.realpath(path)}/")) for file in found)
    ]
    yield from (problem(path, f"no file in the folder {context.shown(path)} has a check") for path in empty)
    results = [result for analysis in analyses for result in analysis.results]
    unknown = [name for name in options.kernels if not any(result.answers_to(name) for result in results)]
    names = [result.name for result in results if result.kernel]
    yield from (
        problem(options.paths[0], f"no kernel named '{name}' was found{kernel_hint(name, names)}") for name in unknown
    )
    lacking = list(unknown_variants(options.variants, analyses))
    yield from (problem(options.paths[0], each) for each in lacking)
    has_errors = (
        empty or unknown or lacking or any(each.is_error for analysis in analyses for each in analysis.diagnostics)
    )
    if not has_errors and all(result.status is Status.SKIPPED for result in results):
        reasons = "; ".join(dict.fromkeys(result.reason for result in results if result.skip is not Skip.NO_CHECKS))
        yield problem(options.paths[0], f"no check was evaluated: {reasons or 'the kernels named have none'}")


def unknown_variants(wanted: Sequence[str], analyses: Sequence[Analysis]) -> Iterator[str]:
    known = dict.fromkeys(name for each in analyses for name in each.variant_names)
    hint = f"there {'are' if len(known) > 1 else 'is'} {', '.join(known) or 'none'}"
    return (f"no variant is named '{name}'; {hint}" for name in wanted if name not in known)


def kernel_hint(wanted: str, names: Sequence[str]) -> str:
    """The instances if only the arguments are wrong, and else the kernels' plain names, the nearest first."""
    from difflib import get_close_matches

    asked, known = Name.parse(wanted), [Name.parse(each) for each in names]
    instances = [str(each) for each in known if each.answers_to(asked.qualified)]
    plain = list(dict.fromkeys(each.qualified for each in known))
    listed = list(dict.fromkeys(instances or (*get_close_matches(asked.qualified, plain), *plain)))
    more = f", and {len(listed) - _MOST_NAMES} more" if len(listed) > _MOST_NAMES else ""
    return f"; there {'are' if len(listed) > 1 else 'is'} {', '.join(listed[:_MOST_NAMES])}{more}" if listed else ""


def to_json(report: CheckReport, context: Context) -> Json:
    return {
        "version": 1,
        "results": [result_json(result, each.path, context) for each in report.analyses for result in each.results],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "summary": report.summary,
        "ok": report.ok,
    }


def result_json(result: Result, path: Path, context: Context) -> Json:
    used, variant = result.resources, result.variant
    return {
        "path": context.shown(path),
        "line": result.line,
        "kernel": result.name,
        "arch": str(result.target),
        "ptx_arch": str(variant.ptx_target),
        "variant": None if variant.is_sole else variant.name,
        "includer": context.shown(variant.main) if variant.main else None,
        "status": result.status.value,
        "reason": result.reason or (result.failures[0].message if result.failures else None),
        "resources": used and {"regs": used.regs, "spills": used.spills, "stack": used.stack, "smem": used.smem},
    }
