"""`ALLOW:` lines: what each silences, and how to add one."""

from collections import defaultdict
from functools import lru_cache

from warplens.lints.sources import SourceLine
from warplens.model import Code, Fix, Span
from warplens.source.body import body_at
from warplens.source.directives import Directive, allowed_codes
from warplens.source.document import Document
from warplens.source.table import Kind
from warplens.source.text import Position


def is_allowed(code: Code, line: SourceLine) -> bool:
    return any(line.number in each for each in _allowed(line.document).get(code, ()))


def allowing(code: Code, line: SourceLine) -> Fix:
    first = line.statement_lines[0]
    while first > 1 and line.document.lines.line(first - 1).lstrip().startswith("#pragma"):
        first -= 1
    text = line.document.lines.line(line.statement_lines[0])
    indent = text[: len(text) - len(text.lstrip())]
    return Fix(f"Allow {code} here", Span(first), f"{indent}// ALLOW: {code}\n")


@lru_cache(maxsize=32)
def _allowed(document: Document) -> dict[str, list[range]]:
    found = defaultdict(list)
    for directive in document.of_kind(Kind.ALLOW):
        for code in allowed_codes(directive.argument):
            found[code].append(_covered(document, directive))
    return found


def _covered(document: Document, directive: Directive) -> range:
    """The statement on its line or after it, or outside all functions the next definition."""
    line, position = SourceLine(document, directive.line), Position(directive.line, directive.span.column)
    if line.tokens_on(range(line.number, line.number + 1)):
        return line.statement_lines
    if body := body_at(document, position):
        statement = body.statement_after(position)
        return statement.range.lines if statement else range(line.number + 1, line.number + 2)
    item = next((each for each in document.items if each.last_line >= line.number), None)
    return range(max(item.first_line, line.number), item.last_line + 1) if item else range(0)
