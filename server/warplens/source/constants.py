"""What a name or an expression in a body stands for, where the file leaves no doubt."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache

from tree_sitter import Node

from warplens.lazy import lazy_pattern
from warplens.source.body import Body, body_at
from warplens.source.document import Document
from warplens.source.syntax import captured, parse, text_of
from warplens.source.text import Position
from warplens.source.tokens import Token

_MOST_STEPS = 400
_INTEGER = lazy_pattern(r"(0x[0-9a-f]+|0b[01]+|[0-9]+)[ulz]*")
_WHOLE = lazy_pattern(r"(?:(?:const|unsigned|signed|long|short|int|auto|uint|std::|size_t|u?int(?:16|32|64)_t)\s*)+")
_SIZES = {
    **dict.fromkeys(("char", "bool", "int8_t", "uint8_t"), 1),
    **dict.fromkeys(("short", "half", "__half", "__nv_bfloat16", "int16_t", "uint16_t"), 2),
    **dict.fromkeys(("int", "unsigned", "unsigned int", "uint", "float", "half2", "int32_t", "uint32_t"), 4),
    **dict.fromkeys(("double", "float2", "int2", "size_t", "long", "long long", "int64_t", "uint64_t"), 8),
    **dict.fromkeys(("float4", "int4", "uint4", "double2"), 16),
}
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod},
    **{"<<": operator.lshift, ">>": operator.rshift, "&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
}


class Constants:
    """The names that can be seen from one place: variables that never change, constants of the file, and macros.

    `given` has the text for names that the caller knows better: the build's `-D`s, or template arguments.
    """

    def __init__(self, document: Document, at: Position, given: Mapping[str, str] | None = None) -> None:
        self._document, self._given = document, given or {}
        self._body, self._offset = body_at(document, at), document.lines.offset(at)
        self._steps = 0

    def definition(self, name: str) -> str | None:
        """The text that a name was given: `256`, or `dim3(32, 8)` for `dim3 block(32, 8)`."""
        if name in self._given:
            return self._given[name]
        macros, constants = _of_file(self._document)
        if name in macros:
            return macros[name]
        if body := self._body:
            seen = [each for each in _locals(body).get(name, []) if each[0] <= self._offset < each[1]]
            if seen:
                return seen[-1][2]
            if any(
                token.text == name and after.text in ",)>="
                for token, after in zip(body.head, body.head[1:], strict=False)
            ):
                return None  # A parameter.
        return constants.get(name)

    def value(self, expression: str) -> int | None:
        self._steps = 0
        return self._value(_expression(expression))

    def extents(self, expression: str) -> tuple[str, str, str] | None:
        """The text of x, y and z of a `dim3`, or of a number that stands for one. None for a name of unknown type."""
        for _ in range(8):
            node = _expression(expression)
            if node is None:
                return None
            if node.type == "identifier":
                if (found := self.definition(text_of(node))) is None:
                    return None
                expression = found
            elif (
                re.match(r"(?:dim3|make_uint3)?\s*[({]", expression)
                and node.type != "parenthesized_expression"
                and (parts := _arguments(node)) is not None
            ):
                x, y, z, *_rest = *map(text_of, parts), "1", "1", "1"
                return x, y, z
            else:
                return expression, "1", "1"
        return None

    def dimensions(self, expression: str) -> tuple[int, int, int] | None:
        """The values of `extents`, if all three are known."""
        x, y, z = map(self.value, self.extents(expression) or ("", "", ""))
        return None if x is None or y is None or z is None else (x, y, z)

    def _value(self, node: Node | None) -> int | None:
        self._steps += 1
        if node is None or self._steps > _MOST_STEPS:
            return None
        text, part = text_of(node), node.child_by_field_name
        match node.type:
            case "number_literal" if found := _INTEGER.fullmatch(text.lower().replace("'", "")):
                is_octal = re.fullmatch("0[0-7]+", found[1])
                return int(found[1], 8 if is_octal else 10 if found[1].isdigit() else 0) if len(text) < 70 else None
            case "identifier":
                return self._value(_expression(self.definition(text) or ""))
            case "parenthesized_expression":
                return self._value(node.named_children[0])
            case "cast_expression" if _WHOLE.fullmatch(text_of(part("type"))):
                return self._value(part("value"))
            case "sizeof_expression":
                return _SIZES.get(text.removeprefix("sizeof").strip(" ()"))
            case "field_expression" if text_of(part("field")) in ("x", "y", "z"):
                extents = self.extents(text_of(part("argument")))
                return self._value(_expression(extents["xyz".index(text_of(part("field")))])) if extents else None
            case "conditional_expression" if (condition := self._value(part("condition"))) is not None:
                return self._value(part("consequence" if condition else "alternative"))
            case "binary_expression" if (sign := text_of(part("operator"))) in _OPERATORS:
                left, right = self._value(part("left")), self._value(part("right"))
                if left is None or right is None or (sign in "/%" and not right) or (sign == "<<" and right > 63):
                    return None
                # Below zero, the result would depend on the operands' types.
                return result if 0 <= (result := int(_OPERATORS[sign](left, right))) < 1 << 64 else None
        return None


def _expression(text: str) -> Node | None:
    root = parse(f"auto v = {text};")
    declarator = None if root.has_error else root.children[0].child_by_field_name("declarator")
    return declarator and declarator.child_by_field_name("value")


def _arguments(node: Node) -> list[Node] | None:
    inner = node.child_by_field_name("arguments") or node.child_by_field_name("value") or node
    return inner.named_children if inner.type in ("argument_list", "initializer_list") else None


@lru_cache(maxsize=32)
def _of_file(document: Document) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """The macros, and the constants outside all functions. One that is defined in two ways has None."""
    macros: dict[str, str | None] = {}
    for line in document.preprocessor_lines():
        if line.name == "define" and len(line.tokens) > 1 and line.tokens[1].start > line.tokens[0].end:
            _note(macros, line.tokens[0].text, _spelled(line.tokens[1:]))
    constants: dict[str, str | None] = {}
    items = [(item.start, item.end) for item in reversed(document.items)]
    words: list[Token] = []
    for token in document.lexed.code:
        while items and items[-1][1] <= token.start:
            items.pop()
        if not isinstance(token, Token) or (items and items[-1][0] <= token.start):
            continue
        if token.text == ";" and any(each.text in ("const", "constexpr") for each in words):
            for node in parse(_spelled(words) + ";").named_children:
                for name, text in _declared(node):
                    _note(constants, name, text)
        if token.text in (";", "{", "}"):
            words = []
        else:
            words.append(token)
    return macros, constants


def _note(known: dict[str, str | None], name: str, text: str | None) -> None:
    known[name] = text if known.get(name, text) == text else None


def _spelled(tokens: list[Token] | tuple[Token, ...]) -> str:
    ends = [tokens[0].start, *(token.end for token in tokens)]
    return "".join(" " * (token.start > end) + token.text for token, end in zip(tokens, ends, strict=False))


@lru_cache(maxsize=256)
def _locals(body: Body) -> dict[str, list[tuple[int, int, str | None]]]:
    """For each name, from where to where each of its declarations is seen, and the text that it stands for."""
    nodes = captured("names", body.root)
    changes: dict[str, list[Node]] = defaultdict(list)
    for node in nodes.get("changed", []):
        changes[text_of(node).partition(".")[0].strip()].append(node)
    found: dict[str, list[tuple[int, int, str | None]]] = defaultdict(list)
    for node in nodes.get("declaration", []):
        is_variable = node.type == "declaration"
        scope = node.parent if is_variable else node
        while scope and scope.type not in ("for_range_loop", "lambda_expression") and not is_variable:
            scope = scope.parent
        if scope is None:
            continue
        for name, text in _declared(node):
            changed = [each for each in changes[name] if node.end_byte <= each.start_byte < scope.end_byte]
            if changed and text:
                text = _with_members(text, changed, scope)
            start = changed[-1].end_byte if changed and text else node.start_byte
            found[name] += [
                (body.offset(node.start_byte), body.offset(scope.end_byte), None),
                (body.offset(start), body.offset(scope.end_byte), text if is_variable else None),
            ]
    return found


def _declared(node: Node) -> list[tuple[str, str | None]]:
    kind = text_of(node.child_by_field_name("type"))
    found: list[tuple[str, str | None]] = []
    for declarator in node.children_by_field_name("declarator"):
        name = declarator.child_by_field_name("declarator") or declarator
        # `dim3 block(A, B)` reads as a function's declaration too.
        value = declarator.child_by_field_name("value") or declarator.child_by_field_name("parameters")
        text = " ".join(text_of(value).split())
        is_list = value is not None and value.type.endswith("_list")
        if name.type != "identifier":
            found.append((text_of(name).strip("*& "), None))
        elif kind == "dim3":
            found.append((text_of(name), f"dim3({text[1:-1]})" if is_list or not value else text))
        else:
            found.append(
                (text_of(name), (text[1:-1] if is_list else text) if value and _WHOLE.fullmatch(kind) else None)
            )
    return found


def _with_members(text: str, changed: list[Node], scope: Node) -> str | None:
    """`dim3 block; block.x = 32;` is `dim3(32, 1, 1)`, if nothing can come between."""
    node = _expression(text)
    if not text.startswith("dim3(") or node is None:
        return None
    extents = [*map(text_of, _arguments(node) or []), "1", "1", "1"][:3]
    for each in changed:
        member, assignment = text_of(each.child_by_field_name("field")), each.parent
        statement = assignment and assignment.parent
        is_plain = assignment is not None and text_of(assignment.child_by_field_name("operator")) == "="
        if member not in ("x", "y", "z") or not (assignment and is_plain and statement and statement.parent == scope):
            return None
        extents["xyz".index(member)] = text_of(assignment.child_by_field_name("right"))
    return f"dim3({', '.join(extents)})"
