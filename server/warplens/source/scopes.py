"""What a `[loop]` or a `[here]` covers, and the device function or lambda that a check stands in."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.body import Body, SourceLoop, Statement, body_at
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.selectors import CheckScope
from warplens.source.text import Position, Range
from warplens.source.tokens import Token, is_macro_name

_MAKES_NO_CODE = frozenset(("{", "}", ";", "else", "do"))
_HINT = lazy_pattern(r"\s*(?:#\s*pragma\b.*|_Pragma\(.*\)|[A-Z_]*(?:UNROLL|PRAGMA|LOOP)[A-Z_]*)\s*")


class Extent(Struct, frozen=True):
    """The source that a scoped check is about."""

    scope: CheckScope
    lines: range
    """Empty for all the loops of a kernel."""
    loop: SourceLoop | None = None


class DeviceBody(Struct, frozen=True):
    name: str
    """`dot`, or `lambda in damp`."""
    braces: Range
    lines: range
    """Those that its own code stands on."""


@lru_cache(maxsize=4096)
def extent_of(document: Document, check: Directive) -> Extent:
    """Raises ValueError with the message for the user."""
    scope, at = check.selector.scope, Position(check.line, check.span.column)
    assert scope is not None
    if not (body := body_at(document, at)):
        offset = document.lines.offset(at)
        if scope is CheckScope.HERE or any(item.start < offset < item.end and item.shape for item in document.items):
            raise ValueError(f"[{scope}] stands in no function's body; move it above a {scope.subject}, or remove it")
        return Extent(scope, range(0))
    if document.is_renumbered:
        raise ValueError(f"[{scope}] can't be tied to code in a file with #line, which renumbers its lines")
    statement = _statement(body, at)
    if scope is CheckScope.LOOP:
        return _loop(body, statement, at)
    if statement is None:
        raise ValueError("[here] stands above no statement; move it above one, or after one on its line")
    if not statement.is_sound:
        raise ValueError("[here] can't be tied to code with certainty: where this statement ends could not be parsed")
    if line := _shared_line(document, statement.range):
        raise ValueError(
            f"[here] can't be tied to code with certainty: the compiler doesn't tell the statements of line {line} "
            "apart; give this one lines of its own"
        )
    return Extent(scope, statement.range.lines)


def _statement(body: Body, at: Position) -> Statement | None:
    """The one below a comment that has its own line, else the one before it."""
    tokens = _tokens(body.document, Position(at.line, 1), at)
    if not tokens:
        return body.statement_after(at)
    end = body.document.lines.position(tokens[-1].end)
    starting = [each for each in body.statements if each.range.start.line == at.line]
    ending = [each for each in body.statements if each.range.end == end]
    blocks = [each for each in ending if tokens[-1].text == "}"]
    opened = [each for each in starting if each.range.end > end]
    found = [each for each in starting if each in ending] or opened or blocks or ending[::-1]
    return found[0] if found else None


def _loop(body: Body, statement: Statement | None, at: Position) -> Extent:
    found = [
        loop
        for loop in body.loops
        if statement and loop.range.end == statement.range.end and statement.range.start <= loop.range.start
        # Only a label or an attribute may stand between.
        if statement.range.start == loop.range.start or _before(body.document, loop.range.start) in (":", "]")
    ]
    if not found:
        around = body.loops_around(at)
        where = f"the loop of line {around[-1].line}" if around else "a loop"
        raise ValueError(f"[loop] stands above no loop; move it above {where}, or above the kernel for all its loops")
    if not found[0].is_sound:
        raise ValueError("[loop] can't be tied to code with certainty: where this loop ends could not be parsed")
    return Extent(CheckScope.LOOP, found[0].range.lines, found[0])


def line_above(document: Document, loop: SourceLoop) -> int | None:
    """The line that a check on this loop is put above: its own, or that of its pragmas."""
    line = loop.line
    if not _is_hint(_tokens(document, Position(line, 1), loop.range.start)):
        return None
    while line > 1 and _HINT.fullmatch(document.lines.line(line - 1)):
        line -= 1
    for each in dict.fromkeys((line, loop.line)):
        body = body_at(document, at := Position(each, 1))
        if body and (statement := body.statement_after(at)) and statement.range == loop.range:
            return each
    return None


def _is_hint(tokens: Sequence[Token]) -> bool:
    """Nothing, or a `_Pragma`, or a macro that may stand for one."""
    words = [each.text for each in tokens]
    return not words or (len(words) == 1 and is_macro_name(words[0])) or (words[0], len(words)) == ("_Pragma", 4)


def _shared_line(document: Document, stretch: Range) -> int | None:
    """A line that it shares with other code."""
    first, last = stretch.start.line, stretch.end.line
    leading = _tokens(document, Position(first, 1), stretch.start)
    before = [each.text for each in leading]
    is_label = before[-1:] == [":"] and (len(before) == 2 or (before[0] == "case" and ";" not in before))
    if not (_MAKES_NO_CODE.issuperset(before) or is_label or _is_hint(leading)):
        return first
    after = _tokens(document, stretch.end, document.lines.position(document.lines.end(last)))
    return None if all(each.text in _MAKES_NO_CODE or each.text == "break" for each in after) else last


def _tokens(document: Document, start: Position, end: Position) -> list[Token]:
    code = document.lexed.code
    first, last = (bisect_left(code, document.lines.offset(at), key=lambda each: each.start) for at in (start, end))
    return [each for each in code[first:last] if isinstance(each, Token)]


def _before(document: Document, at: Position) -> str:
    tokens = _tokens(document, Position(max(1, at.line - 4), 1), at)
    return tokens[-1].text if tokens else ""


def device_body_at(document: Document, at: Position) -> DeviceBody | None:
    """The innermost function or lambda around a place, if that may run on the device."""
    if not (body := body_at(document, at)):
        return None
    words = [token.text for token in body.head]
    before = words[: words.index("(")] if "(" in words and "template" not in words else words
    is_device = "__device__" in words or "constexpr" in before or any(len(w) > 2 and is_macro_name(w) for w in before)
    around = [each for each in body.lambdas if each.body.has(*at)]
    if not is_device and not any(each.may_be_device for each in around):
        return None
    stretch = around[-1].body if around else body.range
    inner = _tokens(document, stretch.start, stretch.end)[1:-1]
    lines = [document.lines.number(each.start) for each in inner[:1] + inner[-1:]] or [0, -1]
    return DeviceBody("lambda in " * bool(around) + body.name, stretch, range(lines[0], lines[-1] + 1))
