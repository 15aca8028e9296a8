"""Inputs in, Analysis out: compile, bind, judge."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from warplens.analysis.artifacts import Artifacts, assemble, compile_variant, disassemble, in_parallel
from warplens.analysis.binding import Binding
from warplens.analysis.bodies import folded
from warplens.analysis.inputs import Inputs, Request, read_inputs
from warplens.analysis.judge import judge_kernel, settle
from warplens.analysis.kernel_diagnostics import kernel_diagnostics
from warplens.analysis.messages import toolchain_diagnostics
from warplens.analysis.misuse import directive_errors, idle_warnings
from warplens.analysis.result import Analysis, Result, Skip, Status
from warplens.checks.judge import needs_sass
from warplens.model import Code, Diagnostic, Severity, Span
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.instances import instantiate
from warplens.source.text import Unreadable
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
    document, build = inputs.document, inputs.build
    said = [Diagnostic(document.path, document.lines.whole(1), how, Code.SETTINGS, text) for how, text in build.notes]
    if build.filecheck and not inputs.request.own_checks:
        from warplens.analysis.filecheck import analyse_filecheck

        analysis = analyse_filecheck(inputs, build.filecheck, builder, job)
        yield replace(analysis, diagnostics=(*said, *analysis.diagnostics))
        return

    source = instantiate(document, inputs.request.parameters)
    made = in_parallel(lambda each: compile_variant(inputs, source, each, builder, job), inputs.variants, builder.jobs)
    artifacts = dict(zip(inputs.variants, made, strict=True))
    binding = Binding(document, artifacts, source.tags)
    said += (*document.warnings, *inputs.options.diagnostics, *binding.attached.diagnostics)
    slow: set[str] = set()
    results: dict[Kernel, list[Result]] = {}
    for kernel in (*binding.attached.kernels, *binding.attached.bodies):
        errors = directive_errors(binding, kernel, list(inputs.options.targets))
        said += (*errors.values(), *idle_warnings(binding, [each for each in kernel.checks if each not in errors]))
        results[kernel] = judge_kernel(inputs, binding, kernel, errors, slow)

    has_ptx = any(each.has_ptx for each in made)
    waits_for_sass = has_ptx and any(map(needs_sass, document.directives))
    for step in (assemble, disassemble) if waits_for_sass or (inputs.request.sass and has_ptx) else (assemble,):
        if early and has_ptx:
            yield _analysis(inputs, binding, artifacts, results, said, step is disassemble and not waits_for_sass)
        artifacts = _advanced(artifacts, step, builder, job)
        results = {
            kernel: [settle(each, artifacts[each.variant], binding, slow) for each in own]
            for kernel, own in results.items()
        }
    yield _analysis(inputs, binding, artifacts, results, said, is_final=True)


def _advanced(
    artifacts: Mapping[Variant, Artifacts],
    step: Callable[[Artifacts, Builder, Job], Artifacts],
    builder: Builder,
    job: Job,
) -> dict[Variant, Artifacts]:
    made = in_parallel(lambda each: step(each, builder, job), artifacts.values(), builder.jobs)
    return dict(zip(artifacts, made, strict=True))


def _analysis(
    inputs: Inputs,
    binding: Binding,
    artifacts: Mapping[Variant, Artifacts],
    results: Mapping[Kernel, Sequence[Result]],
    said: Sequence[Diagnostic],
    is_final: bool,
) -> Analysis:
    document = inputs.document
    diagnostics = [*said, *toolchain_diagnostics(inputs, binding, artifacts)]
    diagnostics += (each for kernel, own in results.items() for each in kernel_diagnostics(document, kernel, own))
    ordered = sorted(dict.fromkeys(diagnostics), key=lambda each: (each.path == document.path, each.path, each.span))
    flat, kernels = folded(results), binding.attached.kernels
    return Analysis(
        document.path, document.text, document, flat, tuple(ordered), inputs.build, kernels, artifacts, is_final
    )


def with_sass(analysis: Analysis, builder: Builder, job: Job) -> Analysis:
    """With SASS for every kernel, which hovers show and no verdict waited for. Raises Cancelled."""
    artifacts = _advanced(analysis.artifacts, disassemble, builder, job)
    if artifacts == analysis.artifacts:
        return analysis
    results = (
        replace(each, built=replace(each.built, artifacts=artifacts[each.variant])) if each.built else each
        for each in analysis.results
    )
    return replace(analysis, results=tuple(results), artifacts=artifacts)


def code_alone(request: Request, builder: Builder, job: Job) -> Analysis:
    """For a file that FileCheck judges, from a dump with no line info. Raises as `analyse` does."""
    analysis = analyse(replace(request, own_checks=True), builder, job)
    results = (
        replace(each, status=Status.SKIPPED, skip=Skip.FILECHECK, failures=(), verdicts=()) for each in analysis.results
    )
    return replace(analysis, results=tuple(results), diagnostics=())
