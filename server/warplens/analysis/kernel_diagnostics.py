"""One kernel's results as diagnostics: one for each directive, however many targets and instances it fails on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from warplens.analysis.result import Result, Skip, Status
from warplens.checks.matching import is_positive
from warplens.checks.vacuous import untyped_twin
from warplens.model import Code, Diagnostic, Span
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.table import PATTERN_KINDS

_MOST = 4


def kernel_diagnostics(document: Document, kernel: Kernel, results: Sequence[Result]) -> Iterator[Diagnostic]:
    raised: dict[tuple[Span, str], list[tuple[Result, Diagnostic]]] = {}
    for result in results:
        for diagnostic in (*result.failures, *_remarks(document, result)):
            raised.setdefault((diagnostic.span, diagnostic.code), []).append((result, diagnostic))
    for group in raised.values():
        yield _merged(group, results)
    if all(result.status in (Status.PASSED, Status.SKIPPED) and result.skip is not Skip.EXCLUDED for result in results):
        evaluated = {verdict.directive for result in results for verdict in result.verdicts}
        left_out = [result.target for result in results if result.skip is Skip.LEFT_OUT]
        for check in kernel.checks:
            if check not in evaluated and not any(map(check.selector.fits_target, left_out)):
                targets = ", ".join(dict.fromkeys(str(result.variant) for result in results))
                yield document.info(
                    check.span, Code.NOT_RUN, f"not run: its selector fits nothing in this run ({targets})"
                )


def _remarks(document: Document, result: Result) -> Iterator[Diagnostic]:
    if result.skip is Skip.LEFT_OUT and result.kernel:
        yield document.info(result.kernel.item.name_span, Code.NOT_RUN, f"its checks were not run: {result.skip}")
    for verdict in result.verdicts:
        if verdict.warning:
            yield document.warning(verdict.directive.span, Code.IN_CALLEE, verdict.warning)
        if verdict.held and result.ptx and (twin := untyped_twin(verdict.directive, result.ptx, result.target)):
            yield document.warning(verdict.directive.span, Code.UNTYPED_ACCESS, twin)
        if verdict.held is None:
            yield document.info(verdict.directive.span, Code.NOT_EVALUATED, verdict.message)
    checks = [verdict.directive for verdict in result.verdicts]
    has_positive = any(check.kind in PATTERN_KINDS and is_positive(check) for check in checks)
    if checks and not has_positive and result.ptx and result.ptx.is_bare_return:
        problem = f"'{result.name}' compiles to a bare ret, so this proves nothing; does it store its result?"
        yield document.warning(checks[0].span, Code.EMPTY_KERNEL, problem)


def _merged(group: list[tuple[Result, Diagnostic]], results: Sequence[Result]) -> Diagnostic:
    first = group[0][1]
    if len(results) == 1 or first.code in (Code.BAD_DIRECTIVE, Code.NO_INSTANCE):
        return first
    by_message: dict[str, list[Result]] = {}
    for result, diagnostic in group:
        by_message.setdefault(diagnostic.message, []).append(result)
    parts = [f"{message} ({_label(failing, results)})" for message, failing in by_message.items()]
    notes = dict.fromkeys(note for _, diagnostic in group for note in diagnostic.notes)
    # A fix that suits one target or instance would break another on which the check holds as it is.
    has_held = any(
        verdict.held and verdict.directive.span == first.span for each in results for verdict in each.verdicts
    )
    fixes = () if has_held else tuple(fix for fix in first.fixes if all(fix in each.fixes for _, each in group))
    return replace(
        first, message=_some(parts, "; "), notes=tuple(notes)[: max(2 * _MOST, len(first.notes))], fixes=fixes
    )


def _label(failing: Sequence[Result], results: Sequence[Result]) -> str:
    """The instances and targets, as far as there are several."""
    targets: dict[str, list[str]] = {}
    has_instances = any(result.name != results[0].name for result in results)
    for result in failing:
        targets.setdefault(result.name if has_instances else "", []).append(str(result.variant))
    return _some([", ".join(filter(None, [name, *each])) for name, each in targets.items()], "; ")


def _some(parts: Sequence[str], separator: str) -> str:
    return separator.join([*parts[:_MOST], f"and {len(parts) - _MOST} more"] if len(parts) > _MOST else parts)
