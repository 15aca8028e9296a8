"""The bodies of a file's functions, and the statements, loops and lambdas in each.

Braces bound a body, and tree-sitter parses it when it is first asked about. So half-typed code spoils one body at most.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec import Struct
from tree_sitter import Node

from warplens.lazy import cached_property
from warplens.source.document import Document
from warplens.source.items import Item
from warplens.source.outline import MAX_SIGNATURE_TOKENS, ItemKind, opens_body
from warplens.source.plain import Plain, first_branches, plain
from warplens.source.signature import read_signature
from warplens.source.syntax import captured, parse
from warplens.source.text import Position, Range
from warplens.source.tokens import PreprocessorLine, Token, is_macro_name, lex

_PREFIX = "void f()"


class Statement(Struct, frozen=True):
    range: Range
    is_sound: bool
    """It parsed with no error, so its bounds can be trusted."""


class SourceLoop(Struct, frozen=True):
    range: Range
    head: Range
    """`for (…)`, `while (…)`, or a macro that stands for one. In a `do` loop it comes last."""
    body: Range
    is_sound: bool

    @property
    def line(self) -> int:
        return self.range.start.line


class Lambda(Struct, frozen=True):
    range: Range
    body: Range
    may_be_device: bool
    """It is marked `__device__`, or with a macro that may say so."""


class Body:
    """A function's braces and what is between them. Everything in it is listed in order, outer before inner."""

    def __init__(self, document: Document, item: Item, head: Sequence[Token], start: int, end: int) -> None:
        self.document, self.item, self.head = document, item, head
        self.start, self.end = start, end
        self.range = document.lines.range(start, end)

    @cached_property
    def name(self) -> str:
        if self.item.shape is not ItemKind.CLASS:
            return self.item.name
        words = [token.text for token in self.head]
        is_call = "operator" in words and words[words.index("operator") + 1 :][:1] == ["("]
        return f"{self.item.name}::{'operator()' if is_call else read_signature(self.head).name}"

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(Statement(self.range_of(node), _is_sound(node)) for node in self._nodes.get("statement", []))

    @cached_property
    def loops(self) -> tuple[SourceLoop, ...]:
        macro_loops = self._parsed[1].macro_loops
        made = [
            node
            for node in self._nodes.get("statement", [])
            if node.start_byte - len(_PREFIX) in macro_loops and node.type == "if_statement"
        ]
        nodes = sorted([*self._nodes.get("loop", []), *made], key=lambda node: node.start_byte)
        return tuple(loop for node in nodes if (loop := self._loop(node)))

    @cached_property
    def lambdas(self) -> tuple[Lambda, ...]:
        found = []
        for node in self._nodes.get("lambda", []):
            body = node.child_by_field_name("body") or node
            before = self.document.text[self.offset(node.start_byte) : self.offset(body.start_byte)]
            words = [each.text for each in lex(before.partition("(")[0]).code if isinstance(each, Token)]
            marks = words[words.index("]") + 1 :] if "]" in words else words
            may_be_device = "__device__" in marks or any(map(is_macro_name, marks))
            found.append(Lambda(self.range_of(node), self.range_of(body), may_be_device))
        return tuple(found)

    def statement_after(self, position: Position) -> Statement | None:
        """The statement that starts next, unless a block ends before it does."""
        index = bisect_left(self.statements, position, key=lambda each: each.range.start)
        if index == len(self.statements):
            return None
        lines, found = self.document.lines, self.statements[index]
        between = self._parsed[1].text[
            lines.offset(position) - self.start : lines.offset(found.range.start) - self.start
        ]
        return None if between.strip() else found

    def statement_at(self, position: Position) -> Statement | None:
        """The innermost one."""
        index = bisect_right(self.statements, position, key=lambda each: each.range.start)
        return next((each for each in reversed(self.statements[:index]) if each.range.has(*position)), None)

    def loops_around(self, position: Position) -> list[SourceLoop]:
        return [loop for loop in self.loops_on.get(position.line, ()) if loop.range.has(*position)]

    @cached_property
    def loops_on(self) -> Mapping[int, Sequence[SourceLoop]]:
        """Those that have a part on each line."""
        found: dict[int, list[SourceLoop]] = {}
        for loop in self.loops:
            for line in loop.range.lines:
                found.setdefault(line, []).append(loop)
        return found

    @property
    def root(self) -> Node:
        return self._parsed[0]

    def offset(self, byte: int) -> int:
        """Where a byte of the tree stands in the document."""
        return self.start + max(0, byte - len(_PREFIX))

    def range_of(self, node: Node) -> Range:
        return self.document.lines.range(self.offset(node.start_byte), self.offset(node.end_byte))

    @cached_property
    def _parsed(self) -> tuple[Node, Plain]:
        """With every branch of `#if` where they parse one after another, else with the first."""
        code = _code_between(self.document, self.start, self.end)
        choices = [[each for each in code if isinstance(each, Token)], first_branches(code)]
        parsed = []
        for tokens in choices[: 1 + (len(choices[1]) < len(choices[0]))]:
            text = plain(tokens, self.start, self.end, self.document.macros.with_loop)
            parsed.append((parse(_PREFIX + text.text), text))
            if not parsed[-1][0].has_error:
                return parsed[-1]
        is_balanced = parsed[0][1].text.count("{") == parsed[0][1].text.count("}")
        return parsed[0 if is_balanced else -1]

    @cached_property
    def _nodes(self) -> dict[str, list[Node]]:
        return captured("body", self.root)

    def _loop(self, node: Node) -> SourceLoop | None:
        body = node.child_by_field_name("consequence" if node.type == "if_statement" else "body")
        if body is None:
            return None
        start, end = (
            (body.end_byte, node.end_byte) if node.type == "do_statement" else (node.start_byte, body.start_byte)
        )
        start, end = self.offset(start), self.offset(end)
        tokens = [each for each in _code_between(self.document, start, end) if isinstance(each, Token)]
        last = next((each for each in reversed(tokens) if each.text == ")"), None)
        if last is None:
            return None
        head = self.document.lines.range(tokens[0].start, last.end)
        return SourceLoop(self.range_of(node), head, self.range_of(body), _is_sound(node))


def _is_sound(node: Node) -> bool:
    """An error well inside a pair of braces moves no bound."""
    if not node.has_error:
        return True
    text = node.text or b""
    return not node.is_error and text.endswith(b"}") and text.count(b"{") == text.count(b"}")


@lru_cache(maxsize=32)
def bodies_of(document: Document) -> tuple[Body, ...]:
    """Those of kernels, functions and methods, in order. None is parsed yet."""
    items = (item for item in document.items if item.shape in (ItemKind.FUNCTION, ItemKind.CLASS))
    return tuple(body for item in items for body in _bodies(document, item))


def body_at(document: Document, position: Position) -> Body | None:
    bodies = bodies_of(document)
    index = bisect_right(bodies, position, key=lambda body: body.range.start) - 1
    return bodies[index] if index >= 0 and bodies[index].range.has(*position) else None


def statement_lines(document: Document, line: int) -> range:
    """Those of the statement that a line is part of. Of one that holds others, those of its head."""
    start = Position(line, document.lines.whole(line).column)
    body = body_at(document, start)
    if not body or not (statement := body.statement_at(start)) or not statement.is_sound:
        return range(line, line + 1)
    first, last = statement.range.start.line, statement.range.end.line
    index = bisect_right(body.statements, statement.range.start, key=lambda each: each.range.start)
    if inner := next((each.range.start for each in body.statements[index : index + 1]), None):
        last = min(last, inner.line - (inner.column == document.lines.whole(inner.line).column))
    return range(first, last + 1) if line <= last else range(line, line + 1)


def bodies_on(document: Document, line: int, last: int | None = None) -> Sequence[Body]:
    """Those that have a part on this line, or on any up to `last`."""
    bodies = bodies_of(document)
    first = bisect_left(bodies, line, key=lambda body: body.range.end.line)
    return bodies[first : bisect_right(bodies, last or line, key=lambda body: body.range.start.line)]


def body_of(document: Document, item: Item) -> Body | None:
    """A function's own."""
    bodies = bodies_of(document)
    index = bisect_left(bodies, item.start, key=lambda body: body.start)
    return bodies[index] if index < len(bodies) and bodies[index].item is item else None


def _bodies(document: Document, item: Item) -> Iterator[Body]:
    code = _code_between(document, item.start, item.end)
    head: list[Token] = []
    depth = parentheses = start = 0
    for token in first_branches(code):
        text = token.text
        if depth:
            depth += (text == "{") - (text == "}")
            if not depth:
                yield Body(document, item, head, start, token.end)
                head = []
            continue
        parentheses += (text == "(") - (text == ")")
        if text == "{" and parentheses <= 0 and head and len(head) < MAX_SIGNATURE_TOKENS:
            words = [each.text for each in head]
            if opens_body(words) or (words[-1] == ")" and "[" in words):
                if item.shape is ItemKind.FUNCTION:
                    yield Body(document, item, head, token.start, item.end)
                    return
                depth, start = 1, token.start
                continue
            if "(" not in words or not {"struct", "class", "union"}.isdisjoint(words):
                head = []
                continue
        is_label = text == ":" and head and head[-1].text in ("public", "private", "protected")
        if text == ";" or is_label or (text == "}" and all(each.text != "{" for each in head[-64:])):
            head = []
        else:
            head.append(token)


def _code_between(document: Document, start: int, end: int) -> Sequence[Token | PreprocessorLine]:
    code = document.lexed.code
    return code[
        bisect_left(code, start, key=lambda each: each.start) : bisect_left(code, end, key=lambda each: each.start)
    ]
