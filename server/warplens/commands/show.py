"""`warplens show`."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from warplens.analysis.artifacts import in_parallel
from warplens.analysis.file_options import read_file_options
from warplens.analysis.inputs import Request, load
from warplens.analysis.pipeline import analyse
from warplens.analysis.places import plain_path
from warplens.analysis.result import Analysis, Result
from warplens.checks.mistakes import mistakes
from warplens.code.function import Function
from warplens.code.listing import listing_of
from warplens.commands.check import kernel_hint, result_json, unknown_variants
from warplens.commands.compiling import CompileOptions, Compiling
from warplens.commands.context import Context, Json
from warplens.commands.diagnostics import diagnostic_json, flags_json
from warplens.commands.loops import loop_json
from warplens.ide.absence import why_no_code
from warplens.model import Code, Diagnostic, Severity, Span, UserError
from warplens.project.build import filecheck_suite
from warplens.project.settings import find_settings
from warplens.scopes.summary import LoopSummary, summaries
from warplens.scopes.ties import Atlas
from warplens.source.attach import attach, mistake_error
from warplens.source.items import Item, Role
from warplens.source.text import Unreadable
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job

_ABOUT_THE_CODE = (
    Code.NVCC,
    Code.PTXAS,
    Code.TOOLCHAIN,
    Code.UNREADABLE,
    Code.SETTINGS,
    Code.GUESSED_FLAGS,
    Code.BAD_INSTANCE,
)


class ShownKernel(Struct, frozen=True):
    analysis: Analysis
    result: Result
    code: Function
    atlas: Atlas

    @property
    def loops(self) -> list[LoopSummary]:
        """With those of the functions that it calls."""
        assert self.result.built is not None
        return summaries(self.result.built.functions(self.code.is_sass), self.atlas)

    @property
    def place(self) -> tuple[Path, int]:
        return self.result.place or (self.analysis.path, self.result.line)

    @property
    def file(self) -> Analysis:
        """A header's kernel is shown beside the header's text, and a library's beside what it has of this file."""
        return next((each for each in self.analysis.headers if each.path == self.place[0]), self.analysis)

    def path_of(self, spelled: str) -> Path:
        return self.analysis.path if spelled in self.analysis.own_paths else plain_path(spelled)


class ShowOptions(CompileOptions, frozen=True):
    sass: bool = False
    loops: bool = False
    accesses: bool = True
    """Whether to count them, which takes SASS."""
    listing: bool = field(default=False, name="list")


OPTIONS = ShowOptions


class ShowReport(Struct, frozen=True):
    diagnostics: tuple[Diagnostic, ...]
    kernels: tuple[ShownKernel, ...] = ()
    listed: tuple[tuple[Path, Item], ...] = ()
    """Under --list, in place of `kernels`."""
    headline: None = None

    @property
    def ok(self) -> bool:
        return not any(each.is_error for each in self.diagnostics)


def run(asked: ShowOptions, context: Context) -> ShowReport:
    options = asked.resolve(context)
    if not options.paths:
        raise UserError("name a file to show")
    if asked.listing:
        return _list(options, context)
    if folder := next((path for path in options.paths if path.is_dir()), None):
        raise UserError(f"{context.shown(folder)} is a folder; name a file, or add --list")
    builder, sass = options.builder(context), asked.sass
    targets = options.choices.command_line.arch if options.choices.command_line else ()
    requests = [
        replace(
            options.request(path, context), sass=sass or asked.loops or asked.accesses, targets=targets, own_checks=True
        )
        for path, _ in options.files(context)
    ]
    context.progress(0, len(requests), "compiling")
    analyses = in_parallel(
        lambda request: analyse_to_show(request, builder, Job(context.cancel)), requests, builder.jobs
    )
    kernels = tuple(
        ShownKernel(analysis, result, code, atlas)
        for analysis in analyses
        if analysis.document and (atlas := analysis.regions().atlas)
        for result in analysis.with_code
        if (code := result.sass if sass else (asked.loops and result.sass) or result.ptx)
        and (not options.kernels or any(map(result.answers_to, options.kernels)))
    )
    diagnostics = [each for analysis in analyses for each in about_the_code(analysis)]
    if not any(each.is_error for each in diagnostics):
        problems = [analysis.no_sass for analysis in analyses if sass and analysis.no_sass] or [
            _not_found(name, analyses)
            for name in options.kernels
            if not any(each.result.answers_to(name) for each in kernels)
        ]
        problems = list(unknown_variants(options.variants, analyses)) or problems
        if not kernels and not problems:
            why = (f"; {why_no_code(each, each.results)}" for each in analyses[:1])
            problems = [f"no kernel of this file has code{next(why, '')}"]
        diagnostics += (
            Diagnostic(options.paths[0], Span(1), Severity.ERROR, Code.NOTHING_SHOWN, each) for each in problems
        )
    return ShowReport(tuple(diagnostics), kernels)


def analyse_to_show(request: Request, builder: Builder, job: Job) -> Analysis:
    """With the kernels' code even if host code has errors."""
    analysis = analyse(request, builder, job)
    if not any(each.is_error for each in analysis.diagnostics):
        return analysis
    from warplens.analysis.host_errors import despite_host_errors

    return despite_host_errors(request, analysis, builder, job) or analysis


def _not_found(name: str, analyses: Sequence[Analysis]) -> str:
    for analysis in analyses:
        if meant := [each for each in analysis.results if each.answers_to(name)]:
            return f"no kernel named '{name}' has code; {why_no_code(analysis, meant)}"
    names = [each.name for analysis in analyses for each in analysis.with_code]
    return f"no kernel named '{name}' has code{kernel_hint(name, names)}"


def about_the_code(analysis: Analysis) -> list[Diagnostic]:
    written = read_file_options(analysis.document).diagnostics if analysis.document else []
    notes = analysis.search.notes if analysis.search else ()
    return [each for each in analysis.diagnostics if each.code in _ABOUT_THE_CODE or each in written or each in notes]


def _list(options: Compiling, context: Context) -> ShowReport:
    kernels: list[tuple[Path, Item]] = []
    diagnostics: list[Diagnostic] = []
    files = list(options.files(context))
    for done, (path, is_named) in enumerate(files):
        context.cancel.check()
        context.progress(done, len(files), context.shown(path))
        try:
            document = load(options.request(path, context))
        except Unreadable as problem:
            diagnostics.append(
                Diagnostic(
                    path, Span(1), Severity.ERROR if is_named else Severity.WARNING, Code.UNREADABLE, str(problem)
                )
            )
            continue
        kernels += ((path, item) for item in document.items if item.guess is Role.KERNEL)
        if not filecheck_suite(path, find_settings(path.parent)):
            # Where a macro from a header may make a kernel, only a compile can call a directive misplaced.
            attached = attach(document, lambda item: Role.KERNEL if item.may_hide_a_kernel else item.guess)
            written = read_file_options(document)
            known = written.variants or None  # The settings or the database may name some.
            diagnostics += (*document.warnings, *written.diagnostics, *attached.diagnostics)
            for kernel in (*attached.kernels, *attached.bodies):
                diagnostics += (
                    mistake_error(document, *each) for each in mistakes(kernel, document, list(written.targets), known)
                )
    return ShowReport(tuple(diagnostics), listed=tuple(kernels))


def to_json(report: ShowReport, context: Context) -> Json:
    listed = [
        {"path": context.shown(path), "line": each.name_span.line, "kernel": each.name} for path, each in report.listed
    ]
    return {
        "version": 1,
        "kernels": [*listed, *(shown_json(each, context) for each in report.kernels)],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
    }


def shown_json(shown: ShownKernel, context: Context) -> Json:
    code, listing = shown.code, listing_of(shown.code)
    spelled, (path, line) = {each.path for chain in code.origins for each in chain}, shown.place
    paths = {each: context.shown(shown.path_of(each)) for each in spelled}
    return {
        **result_json(shown.result, path, context),
        "line": line,
        "symbol": code.symbol,
        "flags": flags_json(shown.analysis.build_of(shown.result.variant)),
        "partial": shown.analysis.is_partial,
        "language": "sass" if code.is_sass else "ptx",
        "code": listing.text,
        "map": [[{"path": paths[origin.path], "line": origin.line} for origin in chain] for chain in listing.origins],
        "loops": [
            loop_json(each, lambda path: context.shown(shown.path_of(path)))
            for each in shown.loops
            if each.main.sources
        ],
        **_accesses_json(shown, context),
    }


def _accesses_json(shown: ShownKernel, context: Context) -> Json:
    model = shown.result.built and shown.result.built.accesses()
    if not model or not (run := model.first_run()):
        return {"accesses": None, "launch": None}
    accesses = [
        {
            "path": context.shown(shown.path_of(origin.path)),
            "line": origin.line,
            "space": space.value,
            "kind": kind,
            "actual": actual,
            "ideal": ideal,
        }
        for origin, space, kind, actual, ideal in run.by_line()
    ]
    launch = {"block": list(run.trial.block), "guessed": dict(run.trial.assumed)}
    return {"accesses": accesses, "launch": launch}
