"""The variables that a function declares, and the subscripts of a statement."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from tree_sitter import Node

from warplens.lints.sources import SourceLine
from warplens.model import Span
from warplens.source.body import Body
from warplens.source.signature import read_signature
from warplens.source.syntax import captured, text_of


class LocalVariable(NamedTuple):
    declaration: str
    """Its type and qualifiers, as written."""
    is_array: bool = False

    @property
    def is_on_the_stack(self) -> bool:
        return self.is_array and not re.search(r"__shared__|static|extern", self.declaration)


class Subscript(Struct, frozen=True):
    array: str
    is_member: bool
    index: str
    span: Span


@lru_cache(maxsize=64)
def variables_of(body: Body | None) -> dict[str, LocalVariable]:
    """With its parameters. Of two with one name, the later."""
    if body is None:
        return {}
    parameters = read_signature(body.head).parameters()
    found = {each.name: LocalVariable(each.declaration) for each in parameters if each.name}
    text = body.document.text
    for node in captured("names", body.root).get("declaration", []):
        declarators, start = node.children_by_field_name("declarator"), body.offset(node.start_byte)
        # The parser is shown blanks in place of CUDA's qualifiers.
        start = max(text.rfind(each, body.start, start) for each in ";{}\n")
        for each in declarators:
            nest = list(_nested(each, "declarator"))
            is_array = len(nest) > 1 and nest[-2].type == "array_declarator"
            found[text_of(nest[-1])] = LocalVariable(text[start : body.offset(declarators[0].start_byte)], is_array)
    return found


def subscripts(line: SourceLine) -> Iterator[Subscript]:
    """Those of its statement whose index is no plain number."""
    if not (body := line.body):
        return
    waiting = [body.root]
    while waiting:
        node = waiting.pop()
        lines = body.range_of(node).lines
        if lines[0] > line.statement_lines[-1] or lines[-1] < line.statement_lines[0]:
            continue
        waiting += reversed(node.named_children)
        index = " ".join(text_of(node.child_by_field_name("indices"))[1:-1].split())
        if node.type == "subscript_expression" and not index.isdigit():
            array = next(each for each in _nested(node, "argument") if each.type != "subscript_expression")
            span = body.document.lines.span(body.offset(node.start_byte), body.offset(node.end_byte))
            yield Subscript(text_of(array), array.type == "field_expression", index, span)


def _nested(node: Node | None, field: str) -> Iterator[Node]:
    while node:
        yield node
        node = node.child_by_field_name(field)
