"""One kernel's results as diagnostics: one for each directive, however many targets and instances it fails on."""

from collections.abc import Iterator, Sequence

from warplens.analysis.result import Result, Skip, Status
from warplens.analysis.stubs import only_fails
from warplens.checks.matching import is_positive
from warplens.checks.vacuous import modified_twin, only_a_name, untyped_twin
from warplens.checks.verdict import Verdict
from warplens.model import Code, Diagnostic, Span
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.table import PATTERN_KINDS
from warplens.structs import replace

_MOST = 4
_LEFT_OUT = (Skip.LEFT_OUT, Skip.STUB)


def kernel_diagnostics(document: Document, kernel: Kernel, results: Sequence[Result]) -> Iterator[Diagnostic]:
    raised: dict[tuple[Span, str], list[tuple[Result, Diagnostic]]] = {}
    for result in results:
        for diagnostic in (*result.failures, *_remarks(document, result)):
            raised.setdefault((diagnostic.span, diagnostic.code), []).append((result, diagnostic))
    for group in raised.values():
        yield _merged(group, results)
    if all(result.status in (Status.PASSED, Status.SKIPPED) and result.skip is not Skip.EXCLUDED for result in results):
        evaluated = {verdict.directive for result in results for verdict in result.verdicts}
        left_out = [result for result in results if result.skip in _LEFT_OUT]
        for check in kernel.checks:
            if check not in evaluated and not any(each.fits_build(check.selector) for each in left_out):
                targets = ", ".join(dict.fromkeys(str(result.variant) for result in results))
                yield document.info(
                    check.span, Code.NOT_RUN, f"not run: its selector fits nothing in this run ({targets})"
                )


def _remarks(document: Document, result: Result) -> Iterator[Diagnostic]:
    if result.skip in _LEFT_OUT and result.kernel:
        yield document.info(result.kernel.item.name_span, Code.NOT_RUN, f"its checks were not run: {result.skip}")
    for verdict in result.verdicts:
        if verdict.warning:
            yield document.warning(verdict.directive.span, Code.IN_CALLEE, verdict.warning)
        if (
            verdict.held
            and result.ptx
            and (twin := untyped_twin(verdict.directive, result.ptx, result.variant.ptx_target))
        ):
            yield document.warning(verdict.directive.span, Code.UNTYPED_ACCESS, twin)
        if verdict.held and (idle := _idle(verdict, result)):
            yield document.warning(verdict.directive.span, Code.NEVER_FAILS, idle)
        if verdict.held is None:
            yield document.info(verdict.directive.span, Code.NOT_EVALUATED, verdict.message)
    checks = [verdict.directive for verdict in result.verdicts]
    has_positive = any(check.kind in PATTERN_KINDS and is_positive(check) for check in checks)
    if checks and not has_positive and result.ptx and result.ptx.is_bare_return:
        problem = f"'{result.name}' compiles to a bare ret, so this proves nothing; does it store its result?"
        yield document.warning(checks[0].span, Code.EMPTY_KERNEL, problem)
    elif checks and not has_positive and result.built and only_fails(result.built.ptx, result.built.module):
        problem = (
            f"'{result.name}' does nothing but trap or assert, so this proves nothing; is the target too old for it?"
        )
        yield document.warning(checks[0].span, Code.EMPTY_KERNEL, problem)


def _idle(verdict: Verdict, result: Result) -> str:
    check = verdict.directive
    if check.kind not in PATTERN_KINDS or not (code := result.sass if check.spec.on_sass else result.ptx):
        return ""
    if is_positive(check):
        return only_a_name(check, code, verdict.lines)
    wanted = {line for each in result.verdicts if each.directive.spec.on_sass == code.is_sass for line in each.lines}
    return modified_twin(check, code, wanted)


def _merged(group: list[tuple[Result, Diagnostic]], results: Sequence[Result]) -> Diagnostic:
    first = group[0][1]
    is_plain = len(results) == 1 and not results[0].variant.name and not results[0].variant.virtual
    if is_plain or first.code in (Code.BAD_DIRECTIVE, Code.NO_INSTANCE):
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
    targets: dict[str, dict[str, None]] = {}
    has_instances = any(result.name != results[0].name for result in results)
    for result in failing:
        targets.setdefault(result.name if has_instances else "", {})[str(result.variant)] = None
    return _some([", ".join(filter(None, [name, *each])) for name, each in targets.items()], "; ")


def _some(parts: Sequence[str], separator: str) -> str:
    return separator.join([*parts[:_MOST], f"and {len(parts) - _MOST} more"] if len(parts) > _MOST else parts)
