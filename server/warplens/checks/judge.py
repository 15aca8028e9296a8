"""Hand each check to its evaluator."""

from collections.abc import Callable, Sequence

from warplens.checks.budget import judge_budget
from warplens.checks.equals import judge_equals
from warplens.checks.matching import judge_patterns
from warplens.checks.verdict import Subject, Verdict
from warplens.source.directives import Directive
from warplens.source.table import PATTERN_KINDS, Kind

_EVALUATORS: dict[Kind, Callable[[Directive, Subject], Verdict]] = {
    Kind.BUDGET: judge_budget,
    Kind.EQUALS: judge_equals,
}


def needs_ptxas(check: Directive) -> bool:
    return check.spec.on_sass or check.kind is Kind.BUDGET


def judge(checks: Sequence[Directive], subject: Subject, no_sass: str = "") -> list[Verdict]:
    """A verdict for each of these well-formed checks. `no_sass` says why the subject has no SASS."""
    verdicts = [_EVALUATORS[check.kind](check, subject) for check in checks if check.kind not in PATTERN_KINDS]
    on_ptx = [check for check in checks if check.kind in PATTERN_KINDS and not check.spec.on_sass]
    verdicts += judge_patterns(on_ptx, subject.function, subject.module, subject.slow_patterns)
    on_sass = [check for check in checks if check.spec.on_sass]
    if subject.sass and (sass := subject.sass.functions.get(subject.function.symbol)) and sass.lines:
        verdicts += judge_patterns(on_sass, sass, subject.sass, subject.slow_patterns)
    else:
        reason = no_sass or "nvdisasm printed no code for this kernel"
        verdicts += (Verdict(check, False, f"this check can't be evaluated: {reason}") for check in on_sass)
    return sorted(verdicts, key=lambda verdict: verdict.directive.line)
