"""A directive under the pointer: what it means, and what it matched or came nearest to."""

import re
from collections.abc import Iterator

from warplens.analysis.result import Result
from warplens.checks.matching import CHAINED
from warplens.checks.verdict import Verdict
from warplens.ide.cursor import unchanged_line
from warplens.ide.linemap import line_map
from warplens.ide.markdown import code, counted, fenced, listing
from warplens.ide.opcodes import meaning
from warplens.ide.tuning import tune_hover
from warplens.ide.view import Snapshot, View
from warplens.lazy import lazy_pattern
from warplens.source.budgets import HELP
from warplens.source.directives import Directive
from warplens.source.table import PATTERN_KINDS, Kind

_OPCODE = lazy_pattern(r"\\[a-zA-Z]|((?:\w|\\?\.|::)+)")
_MOST_BLOCKS = 4
_MOST_LINES = 12


def directive_hover(view: View, directive: Directive, column: int, sass_language: str) -> Iterator[str]:
    index = column - directive.argument_span.column
    opcode = _opcode_at(directive.argument, index) if directive.kind in PATTERN_KINDS else ""
    known = meaning(opcode, directive.spec.on_sass)
    explanation = known.markdown(opcode) if known else f"**{directive.spec.name}** {directive.spec.help}"
    word = next((each[0] for each in re.finditer(r"\w+", directive.argument) if each.start() <= index < each.end()), "")
    if directive.kind is Kind.BUDGET and word in HELP:
        explanation = f"**{word}** {HELP[word]}"
    if scope := directive.selector.scope:
        explanation += f"\n\n**[{scope}]** {scope.help}"
    if directive.mistake:
        yield from (f"✗ {code(directive.mistake.message)}", explanation)
    elif directive.kind is Kind.TUNE:
        yield from (explanation, *tune_hover(view, directive, index))
    elif view.latest and (verdicts := list(_verdicts(view, view.latest, directive, sass_language))):
        yield from (*view.stale_notice(view.latest), *verdicts, "---", explanation)
    else:
        yield explanation


def _opcode_at(pattern: str, index: int) -> str:
    found = next((each for each in _OPCODE.finditer(pattern) if each.start() <= index < each.end()), None)
    return found[1].replace("\\", "").strip(".") if found and found[1] else ""


def _verdicts(view: View, latest: Snapshot, directive: Directive, sass_language: str) -> Iterator[str]:
    groups: dict[object, list[tuple[Result, Verdict]]] = {}
    for result, verdict in latest.verdicts.get(unchanged_line(view, latest, directive.line) or 0, ()):
        function = result.sass if directive.spec.on_sass else result.ptx
        matched = tuple(function.lines[index] for index in verdict.lines) if function else ()
        nearest = tuple(each.message for each in verdict.evidence)
        groups.setdefault((result.name, verdict.held, verdict.message, matched, nearest), []).append((result, verdict))
    ordered = sorted(groups.values(), key=lambda group: bool(group[0][1].held))
    for group in ordered[:_MOST_BLOCKS]:
        result, verdict = group[0]
        label = f"{code(result.name)} · {', '.join(each.variant.label for each, _ in group)}"
        yield f"{_outcome(verdict)} · {label}"
        yield from _evidence(view, latest, result, verdict, sass_language)
    if len(ordered) > _MOST_BLOCKS:
        yield f"And {len(ordered) - _MOST_BLOCKS} more."


def _outcome(verdict: Verdict) -> str:
    mark = {True: "✓ **Holds**", False: "✗ **Fails**", None: "**Not evaluated**"}[verdict.held]
    return mark if verdict.found is None else f"{mark}, {counted(verdict.found, 'match', 'matches')}"


def _evidence(view: View, latest: Snapshot, result: Result, verdict: Verdict, sass_language: str) -> Iterator[str]:
    function = result.sass if verdict.directive.spec.on_sass else result.ptx
    # The heading has said all that a wrong count's message would.
    is_miscounted = verdict.found == 0 or (verdict.found and verdict.directive.kind not in CHAINED)
    if remark := verdict.warning or ("" if is_miscounted else verdict.message):
        yield fenced(remark.split("\n"), "text") if "\n" in remark else code(remark)
    if function and verdict.lines:
        yield listing(function, verdict.lines, _MOST_LINES, sass_language)
        return
    lines, own = line_map(latest.lines, view.lines), str(view.path)
    for each in verdict.evidence[:_MOST_LINES]:
        source = next((origin.line for origin in each.origins if origin.path == own), None)
        yield code(each.message) + (f" from line {lines.near_new(source)}" if source else "")
        if function and each.lines:
            yield listing(function, each.lines, 3, sass_language)
