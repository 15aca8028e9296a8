"""Judge the pattern checks of one kernel, on its PTX or on its SASS."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from warplens.checks.nearest import MOST, nearest
from warplens.checks.patterns import MAX_PATTERN_SECONDS, compile_pattern, literal
from warplens.checks.verdict import Evidence, Verdict
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.ptx import Module
from warplens.model import Fix
from warplens.source.directives import Directive
from warplens.source.table import Kind

Match = tuple[int, int]
CHAINED = (Kind.THEN, Kind.NEXT)


def is_positive(check: Directive) -> bool:
    return check.count.least > 0


def judge_patterns(
    checks: Sequence[Directive], function: Function, module: Module, slow: set[str]
) -> Iterator[Verdict]:
    # Every line at which the chain so far can end, so that it holds if any choice of matches does.
    ends: list[int] | None = None
    for check in checks:
        try:
            if check.argument in slow:
                raise TimeoutError
            matches = [_trimmed(match, function) for match in compile_pattern(check.argument).matches(function)]
            if check.kind in CHAINED:
                verdict, matches = _chained(check, matches, ends, function)
            else:
                verdict = _counted(check, matches, function, module)
        except (TimeoutError, MemoryError):
            slow.add(check.argument)
            problem = f"this pattern ran longer than the limit of {MAX_PATTERN_SECONDS:g} s; avoid a repeat in a repeat"
            verdict, matches = Verdict(check, False, problem), []
        if is_positive(check):
            ends = sorted({function.line_at(max(start, end - 1)) for start, end in matches})
        yield verdict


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


def _counted(check: Directive, matches: list[Match], function: Function, module: Module) -> Verdict:
    found, lines = len(matches), _lines(matches, function)
    if check.count.accepts(found):
        return Verdict(check, True, found=found, lines=lines, warning=_callee_warning(check, function, module))
    message = f"pattern found {found} time(s), expected {check.count}: '{check.argument}'"
    if not found:
        return _missed(check, message, function)
    fixes: tuple[Fix, ...] = ()
    if check.kind is Kind.COUNT:
        name = f"{check.spec.name}-{found}{'+' if check.count.most is None else ''}"
        fixes = (Fix(f"Change to {name}", check.name_span, name),)
    return Verdict(check, False, message, found, lines, _shown("found", lines, function), fixes)


def _missed(check: Directive, message: str, function: Function) -> Verdict:
    near = nearest(check.argument, function)
    fixes = tuple(Fix(f"Check for {opcode}", check.argument_span, literal(opcode)) for opcode, _ in near)
    return Verdict(check, False, message, 0, (), tuple(evidence for _, evidence in near), fixes)


def _shown(label: str, lines: Sequence[int], function: Function) -> tuple[Evidence, ...]:
    return tuple(
        Evidence(f"{label}: {' '.join(function.lines[line].split())[:200]}", function.origins[line], (line,))
        for line in lines[:MOST]
    )


def _callee_warning(check: Directive, function: Function, module: Module) -> str:
    if check.count.most != 0:
        return ""
    pattern = compile_pattern(check.argument)
    names = [f"'{callee.name}'" for callee in module.callees(function) if pattern.matches(callee)]
    return f"'{check.argument}' is not in the kernel, but is in {', '.join(names)}, which it calls" if names else ""


def _chained(
    check: Directive, matches: list[Match], ends: list[int] | None, function: Function
) -> tuple[Verdict, list[Match]]:
    if ends is None:
        return Verdict(check, False, f"{check.name} follows no positive check here; their selectors leave none"), []
    if not matches:
        return _missed(check, f"pattern found 0 time(s), expected at least 1: '{check.argument}'", function), []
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
