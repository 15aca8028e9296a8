"""Judge the pattern checks of one kernel, on its PTX or on its SASS."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from warplens.checks.nearest import MOST, nearest
from warplens.checks.patterns import MAX_PATTERN_SECONDS, compile_pattern, literal
from warplens.checks.verdict import Evidence, Subject, Verdict, in_doubt
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.ptx import Module
from warplens.code.region import Region
from warplens.model import Fix
from warplens.scopes.regions import NoRegion
from warplens.source.directives import Directive
from warplens.source.table import Kind
from warplens.structs import replace

Match = tuple[int, int]
CHAINED = (Kind.THEN, Kind.NEXT)


def is_positive(check: Directive) -> bool:
    return check.count.least > 0


def judge_patterns(checks: Sequence[Directive], subject: Subject) -> Iterator[Verdict]:
    """These are all on PTX, or all on SASS."""
    # Every line at which the chain so far can end, so that it holds if any choice of matches does.
    ends: dict[Function, list[int]] | None = None
    for check in checks:
        matched: dict[Function, list[Match]] = {}
        try:
            if check.argument in subject.slow_patterns:
                raise TimeoutError
            verdict, matched = _judged(check, subject, ends)
        except NoRegion as reason:
            verdict = Verdict(check, False, f"this check can't be evaluated: {reason}")
        except (TimeoutError, MemoryError):
            subject.slow_patterns.add(check.argument)
            problem = f"this pattern ran longer than the limit of {MAX_PATTERN_SECONDS:g} s; avoid a repeat in a repeat"
            verdict = Verdict(check, False, problem)
        if is_positive(check):
            ends = {
                function: sorted({function.line_at(max(start, end - 1)) for start, end in matches})
                for function, matches in matched.items()
            }
        yield verdict


def _judged(
    check: Directive, subject: Subject, ends: Mapping[Function, list[int]] | None
) -> tuple[Verdict, dict[Function, list[Match]]]:
    """The first verdict that fails on a part of the check's scope, else the first."""
    kernel, module = subject.code(check.spec.on_sass)
    found = cache(lambda each: [_trimmed(match, each) for match in compile_pattern(check.argument).matches(each)])

    def on(function: Function, region: Region | None) -> tuple[Verdict, list[Match]]:
        matches = [each for each in found(function) if not region or _lies_in(each, region)]
        if check.kind in CHAINED:
            return _chained(check, matches, None if ends is None else ends.get(function, []), function, region)
        return _counted(check, matches, function, module, region), matches

    if not check.selector.scope:
        verdict, matches = on(kernel, None)
        return verdict, {kernel: matches}
    verdicts, matched = [], defaultdict[Function, list[Match]](list)
    regions = subject.regions(check, check.spec.on_sass)
    for region in regions:
        verdict, matches = on(region.function, region)
        widest, more = on(region.function, region.widest) if region.doubtful else (verdict, matches)
        if widest.held != verdict.held or len(matches) < check.count.least < len(more):
            reason = in_doubt(f"'{check.argument}' is found between {len(matches)} and {len(more)} times")
            evidence = _shown("maybe", _lines(sorted(set(more) - set(matches)), region.function), region.function)
            verdict = Verdict(check, False, f"this check can't be evaluated: {reason}", evidence=evidence)
        if region.function is not kernel:  # Lines are read as the kernel's own.
            verdict = replace(verdict, lines=(), evidence=tuple(replace(each, lines=()) for each in verdict.evidence))
        verdicts.append(verdict)
        matched[region.function] += matches
    first = next((each for each in verdicts if not each.held), max(verdicts, key=lambda each: bool(each.warning)))
    if first.held is False and any(each.held for each in verdicts):
        failing = sum(each.held is False for each in verdicts)
        note = f"this fails on {failing} of the {len(verdicts)} copies that the compiler made, and holds on the others"
        first = replace(first, evidence=(*first.evidence, Evidence(note)))
    # A fix that suits one copy of a loop may break another.
    return replace(first, fixes=tuple(fix for fix in first.fixes if all(fix in v.fixes for v in verdicts))), matched


def _lies_in(match: Match, region: Region) -> bool:
    return all(region.function.line_at(at) in region.lines for at in (match[0], max(match[0], match[1] - 1)))


def _where(check: Directive) -> str:
    return f" in the {check.selector.scope.subject}" if check.selector.scope else ""


def _trimmed(match: Match, function: Function) -> Match:
    """A `\\s*` at either end must not move a match to a neighbouring line."""
    start, end = match
    text = function.text[start:end]
    if not (core := text.strip()):
        return match
    start += len(text) - len(text.lstrip())
    return start, start + len(core)


def _lines(matches: Sequence[Match], function: Function) -> tuple[int, ...]:
    return tuple(dict.fromkeys(function.line_at(start) for start, _ in matches))


def _counted(
    check: Directive, matches: list[Match], function: Function, module: Module, region: Region | None
) -> Verdict:
    found, lines = len(matches), _lines(matches, function)
    if check.count.accepts(found):
        return Verdict(check, True, found=found, lines=lines, warning=_callee_warning(check, function, module, region))
    message = f"pattern found {found} time(s){_where(check)}, expected {check.count}: '{check.argument}'"
    if not found:
        return _missed(check, message, function, region)
    fixes: tuple[Fix, ...] = ()
    if check.kind is Kind.COUNT:
        name = f"{check.spec.name}-{found}{'+' if check.count.most is None else ''}"
        fixes = (Fix(f"Change to {name}", check.name_span, name),)
    return Verdict(check, False, message, found, lines, _shown("found", lines, function), fixes)


def _missed(check: Directive, message: str, function: Function, region: Region | None) -> Verdict:
    near = nearest(check.argument, function, (region or function).instructions)
    fixes = tuple(Fix(f"Check for {opcode}", check.argument_span, literal(opcode)) for opcode, _ in near)
    return Verdict(check, False, message, 0, (), tuple(evidence for _, evidence in near), fixes)


def _shown(label: str, lines: Sequence[int], function: Function) -> tuple[Evidence, ...]:
    return tuple(
        Evidence(f"{label}: {' '.join(function.lines[line].split())[:200]}", function.origins[line], (line,))
        for line in lines[:MOST]
    )


def _callee_warning(check: Directive, function: Function, module: Module, region: Region | None) -> str:
    if check.count.most != 0:
        return ""
    pattern = compile_pattern(check.argument)
    if region:
        names = dict.fromkeys(f"'{name}'" for name, text in region.callees(module) if pattern.spans(text))
    else:
        names = dict.fromkeys(f"'{callee.name}'" for callee in module.callees(function) if pattern.matches(callee))
    where = _where(check) or " in the kernel"
    return f"'{check.argument}' is not{where}, but is in {', '.join(names)}, which it calls" if names else ""


def _chained(
    check: Directive, matches: list[Match], ends: list[int] | None, function: Function, region: Region | None
) -> tuple[Verdict, list[Match]]:
    if ends is None:
        return Verdict(check, False, f"{check.name} follows no positive check here; their selectors leave none"), []
    if not matches:
        message = f"pattern found 0 time(s){_where(check)}, expected at least 1: '{check.argument}'"
        return _missed(check, message, function, region), []
    if not ends:
        return Verdict(check, None, "not evaluated, since the check that it follows failed"), []
    if check.kind is Kind.THEN:
        fitting = [match for match in matches if function.line_at(match[0]) > ends[0]]
        message = f"pattern found {len(matches)} time(s), but not after the check above: '{check.argument}'"
        evidence = _shown("the check above", ends[:1], function) + _shown("found", _lines(matches, function), function)
    else:
        following = _following(ends, function)
        fitting = _on(following, matches, function)
        message = f"pattern is not the next instruction after the check above: '{check.argument}'"
        evidence = _shown("next is", [instruction.line for instruction in following], function)
    verdict = Verdict(check, True, found=len(fitting), lines=_lines(fitting, function))
    return (verdict if fitting else replace(verdict, held=False, message=message, evidence=evidence)), fitting


def _following(lines: Sequence[int], function: Function) -> list[Instruction]:
    instructions = function.instructions
    indexes = dict.fromkeys(bisect_right(instructions, line, key=lambda each: each.line) for line in lines)
    return [instructions[index] for index in indexes if index < len(instructions)]


def _on(instructions: Sequence[Instruction], matches: Sequence[Match], function: Function) -> list[Match]:
    """The matches that begin on one of these instructions, or before it on its line, and reach into it."""
    fitting = []
    for start, end in matches:
        index = bisect_right(instructions, start, key=lambda each: each.end)
        if (
            index < len(instructions)
            and function.starts[instructions[index].line] <= start
            and end > instructions[index].start
        ):
            fitting.append((start, end))
    return fitting
