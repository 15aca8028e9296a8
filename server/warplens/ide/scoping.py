"""Give a check that stands in a loop, and speaks of its whole kernel, a scope."""

from collections.abc import Iterator

from warplens.model import Fix, Span
from warplens.source.body import body_at
from warplens.source.budgets import SCOPED, parse_budget
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.scopes import extent_of, line_above
from warplens.source.selectors import CheckScope
from warplens.source.table import PATTERN_KINDS, Kind
from warplens.source.text import Position
from warplens.structs import replace

FOR_LOOP, FOR_STATEMENT = "Check only this loop", "Check only this statement"


def scopings(document: Document, check: Directive) -> Iterator[list[Fix]]:
    """The edits of each way to do so."""
    at = Position(check.line, check.span.column)
    if not _takes_a_scope(check) or not (body := body_at(document, at)):
        return
    lines, around = document.lines, body.loops_around(at)
    if _can_stand(document, check, CheckScope.LOOP):
        yield [Fix(FOR_LOOP, check.span, _scoped(document, check, CheckScope.LOOP))]
    elif not around:
        return
    elif check.kind not in (Kind.THEN, Kind.NEXT) and (above := line_above(document, around[-1])):
        head, own = lines.line(around[-1].line), lines.line(check.line)
        moved = f"{head[: len(head) - len(head.lstrip())]}// {_scoped(document, check, CheckScope.LOOP)}\n"
        code = own[: check.span.column - 1].rstrip(" \t<").rstrip("/").rstrip()
        removed = Span(check.line, len(code) + 1, len(own) + 1 + (not code))
        yield [Fix(FOR_LOOP, Span(above), moved), Fix(FOR_LOOP, removed, "")]
    if _can_stand(document, check, CheckScope.HERE):
        yield [Fix(FOR_STATEMENT, check.span, _scoped(document, check, CheckScope.HERE))]


def _takes_a_scope(check: Directive) -> bool:
    if check.mistake or check.selector.scope:
        return False
    try:
        is_counted = check.kind is Kind.BUDGET and all(each.name in SCOPED for each in parse_budget(check.argument))
    except ValueError:
        return False
    return is_counted or check.kind in PATTERN_KINDS


def _can_stand(document: Document, check: Directive, scope: CheckScope) -> bool:
    try:
        extent_of(document, replace(check, selector=replace(check.selector, scope=scope)))
    except ValueError:
        return False
    return True


def _scoped(document: Document, check: Directive, scope: CheckScope) -> str:
    rest = document.lines.line(check.line)[check.name_span.end - 1 : check.span.end - 1]
    return f"{check.name}[{scope}, {rest[1:]}" if rest.startswith("[") else f"{check.name}[{scope}]{rest}"
