"""Code that hovers show and no verdict needs, which is therefore made after the verdicts."""

from dataclasses import replace

from warplens.analysis.pipeline import Request, analyse
from warplens.analysis.result import Analysis, Status
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.steps import Refused


def with_sass(analysis: Analysis, builder: Builder, job: Job) -> Analysis:
    """Raises Cancelled."""
    lacking = {result.target for result in analysis.results if result.ptx and not result.sass}
    try:
        modules = {
            target: builder.disassemble(analysis.units[target], analysis.compiled[target], assembled.cubin, job)
            for target, assembled in analysis.assembled.items()
            if assembled.cubin and target in lacking
        }
    except (Refused, MissingTool) as problem:
        return replace(analysis, no_sass=str(problem))
    results = (
        replace(each, sass=modules[each.target].functions.get(each.ptx.symbol))
        if each.ptx and each.target in modules
        else each
        for each in analysis.results
    )
    return replace(analysis, results=tuple(results), no_sass="") if modules else analysis


def code_alone(request: Request, builder: Builder, job: Job) -> Analysis:
    """For a file that FileCheck judges, from a dump with no line info. Raises as `analyse` does."""
    analysis = analyse(replace(request, own_checks=True), builder, job)
    results = (
        replace(each, status=Status.SKIPPED, reason="judged by FileCheck", failures=(), verdicts=())
        for each in analysis.results
    )
    return replace(analysis, results=tuple(results), diagnostics=())
