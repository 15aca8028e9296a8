"""Read one function's signature with tree-sitter, once it is rid of what that grammar stumbles on."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct
from tree_sitter import Node

from warplens.source.outline import ATTRIBUTES, outermost
from warplens.source.syntax import captured, parse, text_of
from warplens.source.tokens import Token, is_macro_name, is_name

_PREFIX = "void "


class Signature(Struct, frozen=True):
    name: str
    """As written: maybe qualified, with no template arguments."""
    name_token: Token
    template: str
    """`template <…>`, or "" for a function that is none, as an explicit specialization is."""
    declarator: str
    """`name(parameters)`."""
    is_specialization: bool = False

    def parameters(self) -> tuple["Parameter", ...]:
        found = map(_parameter, captured("signature", _parse(self.declarator)).get("parameter", []))
        return tuple(parameter for parameter in found if parameter.declaration != "void")


class Parameter(Struct, frozen=True):
    name: str | None
    declaration: str
    """With no default value."""


def read_signature(head: Sequence[Token]) -> Signature:
    words = [token.text for token in head]
    outer = list(outermost(words))
    first, last = _declarator(words, outer)
    template, start = "", words.index("template") if "template" in words[:first] else first
    is_specialization = words[start : start + 3] == ["template", "<", ">"]
    if start < first and not is_specialization:
        template = _spelled(head[start : next((index for index, _ in outer if index > start + 1), first)])
    tokens = head[first:last]
    declarator = _spelled(tokens)
    name = _name(declarator) or tokens[0].text
    plain = name.rpartition("::")[2]
    name_token = next((token for token in tokens if token.text == plain), tokens[0])
    return Signature(name, name_token, template, declarator, is_specialization)


def _declarator(words: list[str], outer: list[tuple[int, str]]) -> tuple[int, int]:
    """The range of `name<arguments>(parameters)` among the return type, attributes and macros around it."""
    if outer[-1][1] == "<":  # A `<` that compares never closes: read on from the return type.
        start = max((index for index, word in enumerate(words[1:], 1) if word == "__global__"), default=0)
        outer = [(start + index, word) for index, word in outermost(words[start:])]
    found: list[tuple[int, int]] = []
    first = 0
    for place, (index, word) in enumerate(outer):
        before = outer[place - 1][1] if place else ""
        if word in ("->", "requires", ":") and found and not is_macro_name(words[found[-1][0]]):
            break
        if is_name(word) and before != "::":
            first = index
        elif word == "(" and words[first] not in ATTRIBUTES and not _is_cuda_word(words[first]):
            found.append((first, outer[place + 1][0] if place + 1 < len(outer) else len(words)))
    named = [each for each in found if not is_macro_name(words[each[0]])]
    return (named or found or [(first, len(words))])[-1]


def _is_cuda_word(word: str) -> bool:
    return word.startswith("__") and word.endswith("__")


def _spelled(tokens: Sequence[Token]) -> str:
    """The tokens on one line, without the comments and preprocessor lines between them."""
    gaps = (" " * (token.start > before.end) + token.text for before, token in pairwise(tokens))
    return tokens[0].text + "".join(gaps) if tokens else ""


def _parse(declarator: str) -> Node:
    return parse(f"{_PREFIX}{declarator} {{}}")


@lru_cache(maxsize=8192)
def _name(declarator: str) -> str | None:
    node: Node | None = _parse(declarator).children[0]
    for _ in range(2):
        node = node and node.child_by_field_name("declarator")
    scopes: list[str] = []
    while node and node.type in ("qualified_identifier", "template_function"):
        if scope := node.child_by_field_name("scope"):
            scopes.append(text_of(scope))
        node = node.child_by_field_name("name")
    return "::".join([*scopes, text_of(node)]) if node and node.type == "identifier" else None


def _parameter(node: Node) -> Parameter:
    declaration = text_of(node)
    if default := node.child_by_field_name("default_value"):
        declaration = declaration.removesuffix(text_of(default)).rstrip().removesuffix("=").rstrip()
    # A macro among the qualifiers is taken for the name or the type, and the name is then the last one written.
    inner: Node | None = node.child_by_field_name("declarator")
    while inner and inner.type != "identifier":
        inner = inner.child_by_field_name("declarator") or next(reversed(inner.named_children), None)
    name = text_of(inner) if inner else None
    if node.next_sibling and node.next_sibling.is_error:
        declaration += f" {text_of(node.next_sibling)}"
        name = declaration.split()[-1].lstrip("*&")
    return Parameter(name, declaration)
