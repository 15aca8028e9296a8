"""Inputs in, Analysis out: compile, bind, judge."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from warplens.analysis.artifacts import Artifacts, assemble, disassemble, in_parallel
from warplens.analysis.binding import Binding
from warplens.analysis.bodies import folded
from warplens.analysis.headers import project_headers, without_remarks
from warplens.analysis.includers import Compilation, compile_file
from warplens.analysis.inputs import Inputs, Request, read_inputs
from warplens.analysis.judge import judge_kernel, settle
from warplens.analysis.kernel_diagnostics import kernel_diagnostics
from warplens.analysis.merging import distinct
from warplens.analysis.messages import toolchain_diagnostics
from warplens.analysis.misuse import directive_errors, idle_warnings, uncovered
from warplens.analysis.result import Analysis, Result, Skip, Status
from warplens.analysis.slides import slide_warnings
from warplens.checks.judge import needs_sass
from warplens.model import Code, Diagnostic, Fix, Severity, Span
from warplens.source.attach import Kernel, attach
from warplens.source.document import Document
from warplens.source.text import Unreadable
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.unit import Variant


def failed_file(path: Path, code: Code, message: str, document: Document | None = None) -> Analysis:
    """The analysis of a file that fails as a whole."""
    error = Diagnostic(path, document.lines.whole(1) if document else Span(1), Severity.ERROR, code, message)
    result, diagnostics = Result(path.name, 1, failures=(error,)), (error, *(document.warnings if document else ()))
    return Analysis(path, document.text if document else "", document, (result,), diagnostics)


def analyse(asked: Request | Inputs, builder: Builder, job: Job) -> Analysis:
    """The final analysis. Raises as `stages` does."""
    (analysis,) = stages(asked, builder, job, early=False)
    return analysis


def stages(asked: Request | Inputs, builder: Builder, job: Job, early: bool = True) -> Iterator[Analysis]:
    """An analysis as soon as there is PTX, one after ptxas, and one with SASS if that is wanted.

    Raises UserError for unusable settings or no toolchain, Cancelled, and NotCached if the job allows no compile.
    """
    if isinstance(asked, Inputs):
        inputs = asked
    else:
        try:
            inputs = read_inputs(asked)
        except Unreadable as problem:
            yield failed_file(asked.path, Code.UNREADABLE, str(problem))
            return
    if (suite := inputs.build.filecheck) and not inputs.request.own_checks:
        from warplens.analysis.filecheck import analyse_filecheck

        analysis = analyse_filecheck(inputs, suite, builder, job)
        yield replace(analysis, diagnostics=(*_build_notes(inputs), *analysis.diagnostics))
        return

    compilation = compile_file(inputs, builder, job)
    inputs, artifacts, slow = compilation.inputs, compilation.binding.artifacts, set[str]()
    if not artifacts:
        skipped, document = (
            Result(inputs.document.path.name, 1, status=Status.SKIPPED, skip=Skip.NO_VARIANT),
            inputs.document,
        )
        yield Analysis(document.path, document.text, document, (skipped,), (), variant_names=inputs.variant_names)
        return
    files = [_judge_own(compilation, slow)]
    if not inputs.request.alone and not inputs.includers:
        judged = (_judge_header(inputs, each, artifacts, slow) for each in project_headers(inputs, artifacts))
        files += judged
    files = _with_specializations(files, inputs)

    has_ptx = any(each.has_ptx for each in artifacts.values())
    on_sass = has_ptx and any(needs_sass(each) for file in files for kernel in file.results for each in kernel.checks)
    for step in (assemble, disassemble) if on_sass or (inputs.request.sass and has_ptx) else (assemble,):
        if early and has_ptx:
            yield _analysis(compilation, files, artifacts, is_final=step is disassemble and not on_sass)
        artifacts = _advanced(artifacts, step, builder, job)
        files = [_settled(each, artifacts, slow) for each in files]
    yield _analysis(compilation, files, artifacts, is_final=True)


class _JudgedFile(Struct, frozen=True):
    binding: Binding
    results: Mapping[Kernel, Sequence[Result]]
    diagnostics: tuple[Diagnostic, ...]
    """Those that no later stage changes."""


def _build_notes(inputs: Inputs) -> list[Diagnostic]:
    document, mains = inputs.document, inputs.includers.values() or [inputs]
    notes = dict.fromkeys(note for each in mains for note in each.build.notes)
    said = [Diagnostic(document.path, document.lines.whole(1), how, Code.SETTINGS, text) for how, text in notes]
    if guesses := "; ".join(dict.fromkeys(guess for each in mains for guess in each.build.provenance.guesses)):
        what = "these verdicts stand" if document.has_checks else "this code stands"
        note = document.info(document.lines.whole(1), Code.GUESSED_FLAGS, f"{what} on guessed flags: {guesses}")
        targets = (each.target for each in inputs.build.provenance.additions if each.target)
        said.append(
            replace(note, fixes=tuple(Fix(f"Add ARCH: {each}", Span(1), f"// ARCH: {each}\n") for each in targets))
        )
    return said


def _judge(
    inputs: Inputs, binding: Binding, kernels: Sequence[Kernel], is_complete: bool, slow: set[str]
) -> _JudgedFile:
    results, said = {}, list[Diagnostic]()
    for kernel in kernels:
        errors = directive_errors(inputs, binding, kernel, is_complete)
        said += (*errors.values(), *idle_warnings(binding, [each for each in kernel.checks if each not in errors]))
        said += slide_warnings(binding, kernel)
        results[kernel] = judge_kernel(inputs, binding, kernel, errors, slow)
    return _JudgedFile(binding, results, tuple(said))


def _judge_own(compilation: Compilation, slow: set[str]) -> _JudgedFile:
    inputs, binding = compilation.inputs, compilation.binding
    file = _judge(inputs, binding, binding.judged, compilation.is_complete, slow)
    notes = compilation.search.notes if compilation.search else ()
    written = (*inputs.document.warnings, *inputs.options.diagnostics, *binding.attached.diagnostics)
    return replace(file, diagnostics=(*_build_notes(inputs), *notes, *written, *file.diagnostics))


def _judge_header(
    inputs: Inputs, header: Document, artifacts: Mapping[Variant, Artifacts], slow: set[str]
) -> _JudgedFile:
    """Only what this file builds of it. A check that has no kernel fails the header, and not its includers."""
    header = without_remarks(header)
    binding = Binding(header, artifacts, (), [inputs.document])
    built = [each for each in binding.judged if any(binding.entries(each.item, variant) for variant in artifacts)]
    file = _judge(inputs, binding, built, False, slow)
    lost = (replace(each, severity=Severity.WARNING) for each in (*header.warnings, *binding.attached.diagnostics))
    return replace(file, diagnostics=(*lost, *file.diagnostics))


def _with_specializations(files: Sequence[_JudgedFile], inputs: Inputs) -> list[_JudgedFile]:
    templates = [
        (file.binding.document, each) for file in files for each in file.binding.judged if each.item.is_template
    ]
    further = [each.document for each in inputs.includers.values()]

    def warnings(file: _JudgedFile) -> Iterator[Diagnostic]:
        yield from uncovered(file.binding.document, list(file.results), templates, file.binding.specialized_by)
        for document in further:
            yield from uncovered(document, attach(document).kernels, templates)

    return [replace(each, diagnostics=(*each.diagnostics, *warnings(each))) for each in files]


def _settled(file: _JudgedFile, artifacts: Mapping[Variant, Artifacts], slow: set[str]) -> _JudgedFile:
    results = {
        kernel: [settle(each, artifacts[each.variant], file.binding, slow) for each in own]
        for kernel, own in file.results.items()
    }
    return replace(file, results=results)


def _advanced(
    artifacts: Mapping[Variant, Artifacts],
    step: Callable[[Artifacts, Builder, Job], Artifacts],
    builder: Builder,
    job: Job,
) -> dict[Variant, Artifacts]:
    made = in_parallel(lambda each: step(each, builder, job), artifacts.values(), builder.jobs)
    return dict(zip(artifacts, made, strict=True))


def _analysis(
    compilation: Compilation, files: Sequence[_JudgedFile], artifacts: Mapping[Variant, Artifacts], is_final: bool
) -> Analysis:
    def of(file: _JudgedFile, further: Sequence[Diagnostic] = ()) -> Analysis:
        document = file.binding.document
        results = {kernel: distinct(own) for kernel, own in file.results.items()}
        said = [*file.diagnostics, *further]
        said += (each for kernel, own in results.items() for each in kernel_diagnostics(document, kernel, own))
        # The compiler's first error is the cause of the others, wherever it stands.
        causes = [each for each in further if each.is_error and each.code is Code.NVCC]
        by_place = sorted(said, key=lambda each: (each.path == document.path, each.path, each.span))
        return Analysis(
            path=document.path,
            text=document.text,
            document=document,
            results=folded(results),
            diagnostics=tuple(dict.fromkeys((*causes, *by_place))),
            build=compilation.inputs.build,
            includer_builds={path: each.build for path, each in compilation.inputs.includers.items()},
            kernels=tuple(each for each in results if not each.body),
            artifacts=artifacts,
            is_final=is_final,
            variant_names=compilation.inputs.variant_names,
            own_paths=file.binding.own_paths,
        )

    own = of(files[0], toolchain_diagnostics(compilation.inputs, compilation.binding, artifacts))
    results, headers = (
        (*own.results, *compilation.unbuilt),
        tuple(of(each) for each in files[1:] if each.results or each.diagnostics),
    )
    return replace(own, results=results, headers=headers, search=compilation.search)


def with_sass(analysis: Analysis, builder: Builder, job: Job) -> Analysis:
    """With SASS for every kernel, which hovers show and no verdict waited for. Raises Cancelled."""
    artifacts = _advanced(analysis.artifacts, disassemble, builder, job)
    return analysis if artifacts == analysis.artifacts else _on(analysis, artifacts)


def _on(analysis: Analysis, artifacts: Mapping[Variant, Artifacts]) -> Analysis:
    results = (
        replace(each, built=replace(each.built, artifacts=artifacts[each.variant])) if each.built else each
        for each in analysis.results
    )
    headers = tuple(_on(each, artifacts) for each in analysis.headers)
    return replace(analysis, results=tuple(results), artifacts=artifacts, headers=headers)


def code_alone(request: Request, builder: Builder, job: Job) -> Analysis:
    """For a file that FileCheck judges, from a dump with no line info. Raises as `analyse` does."""
    analysis = analyse(replace(request, own_checks=True, alone=True), builder, job)
    results = (
        replace(each, status=Status.SKIPPED, skip=Skip.FILECHECK, failures=(), verdicts=()) for each in analysis.results
    )
    return replace(analysis, results=tuple(results), diagnostics=())
