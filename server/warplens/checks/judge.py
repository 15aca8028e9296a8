"""Hand each check to its evaluator."""

from collections.abc import Callable, Sequence

from warplens.checks.budget import judge_budget
from warplens.checks.equals import judge_equals
from warplens.checks.matching import judge_patterns
from warplens.checks.verdict import Subject, Verdict
from warplens.source.budgets import ACCESSES, COUNTED, SCOPED
from warplens.source.directives import Directive
from warplens.source.table import PATTERN_KINDS, Kind

_EVALUATORS: dict[Kind, Callable[[Directive, Subject], Verdict]] = {
    Kind.BUDGET: judge_budget,
    Kind.EQUALS: judge_equals,
}


def needs_ptxas(check: Directive) -> bool:
    return check.spec.on_sass or check.kind is Kind.BUDGET


def needs_sass(check: Directive) -> bool:
    if check.kind is not Kind.BUDGET:
        return check.spec.on_sass
    return any(name in check.argument for name in (SCOPED if check.selector.scope else (*COUNTED, *ACCESSES)))


def judge(checks: Sequence[Directive], subject: Subject) -> list[Verdict]:
    """A verdict for each of these well-formed checks."""
    verdicts = [_EVALUATORS[check.kind](check, subject) for check in checks if check.kind not in PATTERN_KINDS]
    for on_sass in (False, True):
        patterns = [check for check in checks if check.kind in PATTERN_KINDS and check.spec.on_sass == on_sass]
        verdicts += judge_patterns(patterns, subject)
    return sorted(verdicts, key=lambda verdict: verdict.directive.line)
