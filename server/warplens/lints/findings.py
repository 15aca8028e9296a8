"""Run every rule on an analysis, and say each finding once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from warplens.analysis.result import Analysis, BuiltKernel
from warplens.lints import (
    bank_conflict,
    double_math,
    generic_access,
    local_memory,
    serialized_mma,
    slow_division,
    spill_in_loop,
    uncoalesced,
)
from warplens.lints.allowing import allowing, is_allowed
from warplens.lints.rule import Finding
from warplens.lints.sources import SourceLine, Sources
from warplens.model import Code, Diagnostic, Note, Severity
from warplens.project.settings import find_settings

RULES = (
    *(local_memory.RULE, spill_in_loop.RULE, double_math.RULE, slow_division.RULE),
    *(generic_access.RULE, uncoalesced.RULE, bank_conflict.RULE, serialized_mma.RULE),
)


def kernel_findings(kernel: BuiltKernel, sources: Sources | None = None) -> list[Finding]:
    """Those that are neither allowed nor ignored, one for each line and code. Most need the kernel's SASS."""
    sources = sources or Sources(kernel)
    home = [SourceLine(kernel.document, kernel.item.first_line)] if kernel.document and kernel.item else []
    ignored = find_settings(kernel.artifacts.unit.path.parent).ignored_findings
    rules = () if kernel.is_stub else (each for each in RULES if each.code not in ignored)
    found: dict[object, Finding] = {}
    for each in (finding for rule in rules for finding in rule.check(kernel, sources)):
        if not any(is_allowed(each.code, line) for line in (each.line, *sources.chain(each.origins), *home)):
            found.setdefault((each.code, each.line), each)
    return [
        each
        for each in found.values()
        if each.code not in find_settings(each.line.document.path.parent).ignored_findings
    ]


def findings(analysis: Analysis, kernels: Iterable[BuiltKernel], check: Callable[[], None]) -> list[Diagnostic]:
    """Of some of its kernels. `check` is called often, and may raise to stop the work."""
    found: dict[tuple[Path, int, Code], list[tuple[Finding, BuiltKernel]]] = defaultdict(list)
    documents = [each.document for each in (analysis, *analysis.headers) if each.document]
    sources: dict[object, Sources] = {}
    said: list[Diagnostic] = []
    for kernel in kernels:
        check()
        own = sources.get(kernel.variant) or sources.setdefault(kernel.variant, Sources(kernel, documents, check))
        for each in kernel_findings(kernel, own):
            found[each.line.document.path, each.line.number, each.code].append((each, kernel))
        said += _launch_problems(kernel)
    has_builds = len(analysis.artifacts) > 1
    said += (_diagnostic(group[0][0], [kernel for _, kernel in group], has_builds) for group in found.values())
    return sorted(dict.fromkeys(said), key=lambda each: (each.path, each.span.line, each.code))


def _launch_problems(kernel: BuiltKernel) -> Iterator[Diagnostic]:
    lines = [each for each in kernel.kernel.directives if each.spec.name == "LAUNCH"] if kernel.kernel else []
    for line, launch in zip(lines, kernel.source.launches() if lines else (), strict=True):
        if launch.problem and kernel.document:
            yield kernel.document.warning(line.argument_span, Code.BAD_DIRECTIVE, launch.problem)


def _diagnostic(finding: Finding, kernels: list[BuiltKernel], has_builds: bool) -> Diagnostic:
    line, first = finding.line, kernels[0]
    path, span = line.document.path, finding.span or line.span
    notes = [finding.mend]
    is_inside = (
        first.document is line.document and first.item and first.item.first_line <= line.number <= first.item.last_line
    )
    if has_builds or first.name.arguments or not is_inside:
        name = str(first.name) if len(str(first.name)) < 120 else f"{first.name.qualified}<…>"
        notes.append(
            f"in {name}" + f" for {first.variant}" * has_builds + f" and {len(kernels) - 1} more" * (len(kernels) > 1)
        )
    fixes = (*filter(None, [finding.fix]), allowing(finding.code, line))
    return Diagnostic(
        path,
        span,
        Severity.WARNING,
        finding.code,
        finding.message,
        tuple(Note(path, span, each) for each in notes),
        fixes,
    )
