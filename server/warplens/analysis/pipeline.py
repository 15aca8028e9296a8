"""Source text and settings in, Analysis out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from warplens.analysis.binding import Binding
from warplens.analysis.findings import findings
from warplens.analysis.judging import Judging, Stage
from warplens.analysis.making import Made, Making
from warplens.analysis.messages import compiler_diagnostics, once, ptxas_diagnostics, ptxas_messages
from warplens.analysis.places import Places
from warplens.analysis.preamble import Preamble, read_preamble
from warplens.analysis.result import Analysis, Result, Status
from warplens.analysis.review import Review
from warplens.code.targets import DEFAULT_TARGET, Target
from warplens.model import Diagnostic, Severity, Span
from warplens.project.build import Build, Choices, build_for
from warplens.project.files import read_source
from warplens.source.document import Document, read_document
from warplens.source.text import Unreadable, decode, encode
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import find_nvcc


@dataclass(frozen=True, slots=True)
class Request:
    path: Path
    """Absolute. The file need not exist if `text` is given."""
    text: str | None = None
    """An editor's; None reads the file."""
    choices: Choices = field(default_factory=Choices)
    kernels: tuple[str, ...] = ()
    """Judge only the kernels of these names."""
    sass: bool = False
    """Disassemble even if no check needs it."""
    targets: tuple[Target, ...] = ()
    """These beat even the file's ARCH lines."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """Values of TUNE parameters."""
    own_checks: bool = False
    """Analyse kernel by kernel even a file that FileCheck would judge."""


def load(request: Request) -> Document:
    """Parse, with no compile. Raises Unreadable."""
    return read_document(
        request.path, read_source(request.path) if request.text is None else decode(encode(request.text))
    )


def failed_file(path: Path, code: str, message: str, document: Document | None = None) -> Analysis:
    """The analysis of a file that fails as a whole."""
    error = Diagnostic(path, document.lines.whole(1) if document else Span(1), Severity.ERROR, code, message)
    result = Result(path.name, 1, DEFAULT_TARGET, Status.FAILED, failures=(error,))
    return Analysis(
        path, document.text if document else "", document, (result,), (error, *(document.warnings if document else ()))
    )


def analyse(request: Request, builder: Builder, job: Job) -> Analysis:
    """The final analysis. Raises as `stages` does."""
    (analysis,) = stages(request, builder, job, early=False)
    return analysis


def stages(request: Request, builder: Builder, job: Job, early: bool = True) -> Iterator[Analysis]:
    """An analysis as soon as there is PTX, one after ptxas, and one with SASS if that is wanted.

    Raises UserError for unusable settings or no toolchain, Cancelled, and NotCached if the job allows no compile.
    """
    try:
        document = load(request)
    except Unreadable as problem:
        yield failed_file(request.path, "unreadable", str(problem))
        return
    build = build_for(request.path, request.choices)
    nvcc = find_nvcc(build.nvcc, build.nvcc_origin)
    notes = tuple(
        Diagnostic(request.path, document.lines.whole(1), severity, "settings", text) for severity, text in build.notes
    )
    if build.filecheck and not request.own_checks:
        from warplens.analysis.filecheck import analyse_filecheck

        analysis = analyse_filecheck(document, build, build.filecheck, nvcc, builder, job)
        yield replace(analysis, diagnostics=notes + analysis.diagnostics)
        return

    preamble = read_preamble(document)
    making = Making(document, build, nvcc, preamble.flags, request.parameters, builder, job)
    making.compile(request.targets or preamble.targets or build.targets)
    report = _Report(document, build, preamble, making, request.kernels, notes)
    has_ptx = any(made.has_ptx for made in making.made.values())
    needs_sass = has_ptx and any(directive.spec.on_sass for directive in document.directives)
    if early and has_ptx:
        yield report.analysis(assembled=False, disassembled=False, is_final=False)
    making.assemble()
    if needs_sass or (request.sass and has_ptx):
        if early:
            yield report.analysis(assembled=True, disassembled=False, is_final=not needs_sass)
        making.disassemble()
    yield report.analysis(assembled=True, disassembled=True, is_final=True)


class _Report:
    """Holds what the stages of one analysis have in common."""

    def __init__(
        self,
        document: Document,
        build: Build,
        preamble: Preamble,
        making: Making,
        wanted: tuple[str, ...],
        notes: tuple[Diagnostic, ...],
    ) -> None:
        self.document, self.build, self.preamble, self.made = document, build, preamble, making.made
        self.compiled = {target: made.compiled for target, made in self.made.items() if made.compiled}
        self.places = Places(document)
        self.binding = Binding(document, self.compiled, making.tags)
        review = Review(self.places, self.binding, self.made, making.tags, list(preamble.targets))
        self.judging = Judging(self.places, self.binding, review, self.made, wanted, preamble.fault)
        self.errors = {kernel: review.errors(kernel) for kernel in self.binding.attached.kernels}
        self.from_compiler = {
            target: list(compiler_diagnostics(each, self.places)) for target, each in self.compiled.items()
        }
        self.constant = [*notes, *document.warnings, *preamble.diagnostics, *self.binding.attached.diagnostics]
        for kernel, errors in self.errors.items():
            self.constant += (
                *errors.values(),
                *review.warnings([each for each in kernel.checks if each not in errors]),
            )

    def analysis(self, assembled: bool, disassembled: bool, is_final: bool) -> Analysis:
        from_tools = {
            target: [*self.from_compiler.get(target, ()), *self._later(target, made)]
            for target, made in self.made.items()
        }
        rejected = (
            target
            for target, found in from_tools.items()
            if any(each.code == "ptxas" and each.is_error for each in found)
        )
        stage = Stage(assembled, disassembled, frozenset(rejected))
        results: list[Result] = []
        diagnostics = [*self.constant, *once(from_tools, list(self.made))]
        for kernel, errors in self.errors.items():
            own = self.judging.results(kernel, errors, stage)
            results += own
            diagnostics += findings(self.document, kernel, own)
        ordered = sorted(
            dict.fromkeys(diagnostics), key=lambda each: (each.path == self.document.path, each.path, each.span)
        )
        return Analysis(
            path=self.document.path,
            text=self.document.text,
            document=self.document,
            results=tuple(results),
            diagnostics=tuple(ordered),
            build=self.build,
            kernels=self.binding.attached.kernels,
            targets=tuple(self.made),
            units={target: made.unit for target, made in self.made.items()},
            compiled=self.compiled,
            assembled={target: made.assembled for target, made in self.made.items() if made.assembled},
            is_final=is_final,
            no_sass=next((made.no_sass for made in self.made.values() if made.no_sass), ""),
        )

    def _later(self, target: Target, made: Made) -> Iterator[Diagnostic]:
        if made.refusal:
            is_target = "architecture" in made.refusal
            span = self.preamble.targets.get(target) if is_target else None
            origin = f" (from {self.build.targets_origin})" if is_target and not span else ""
            yield self.document.error(span or self.document.lines.whole(1), "toolchain", made.refusal + origin)
        if made.compiled and made.assembled and (messages := ptxas_messages(made.assembled)):
            names = {
                entry.symbol: kernel.item.name_span
                for kernel in self.binding.attached.kernels
                for entry in self.binding.entries(kernel.item, target)
            }
            yield from ptxas_diagnostics(messages, made.compiled, self.places, names, made.toolkit_headers)
