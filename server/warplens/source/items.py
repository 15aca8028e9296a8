"""The definitions of a file: each one's name, place, and what it appears to be."""

from enum import Enum, auto

from msgspec import Struct

from warplens.code.names import Name
from warplens.lazy import lazy_pattern
from warplens.model import Span
from warplens.source.macros import Macros
from warplens.source.outline import ItemKind, Piece, outermost
from warplens.source.signature import Signature, read_signature
from warplens.source.text import Lines
from warplens.source.tokens import is_macro_name, is_name

_SOUNDS_LIKE_A_KERNEL = lazy_pattern("GLOBAL|KERNEL(?:_ATTRIBUTES)?$")


class Role(Enum):
    """What an item means for a directive above it."""

    KERNEL = auto()
    """It takes the directive."""
    FUNCTION = auto()
    """It stands between the directive and any kernel, which is an error."""
    DECLARATION = auto()
    """The directive passes over it."""
    INSTANTIATION = auto()
    """It asks for code of a template that stands elsewhere, which a directive above it can only be meant for."""


class Item(Struct, frozen=True, eq=False):
    name: str
    """Qualified by its namespaces. A macro that stands alone is named as it is written."""
    name_span: Span
    start: int
    end: int
    first_line: int
    last_line: int
    shape: ItemKind | None
    """None for a `KERNEL:` line."""
    guess: Role
    """From parsing alone. The compiler has the last word."""
    signature: Signature | None = None
    complete: bool = True
    may_hide_a_kernel: bool = False
    """It is or begins with a macro that this file doesn't define."""

    @property
    def plain_name(self) -> str:
        return Name.parse(self.name.partition("(")[0]).plain

    @property
    def is_template(self) -> bool:
        return bool(self.signature and self.signature.template)


def read_item(piece: Piece, lines: Lines, macros: Macros) -> Item:
    words = [token.text for token in piece.head]
    has_global = not macros.with_global.isdisjoint(words)
    token, signature, may_hide = piece.head[0], None, False
    if piece.shape is ItemKind.CLASS:
        keyword = max((index for index, word in enumerate(words) if word in ("struct", "class", "union")), default=-1)
        token = next((each for each in piece.head[keyword + 1 :] if is_name(each.text)), token)
        name, guess = token.text, Role.FUNCTION
    elif piece.shape is ItemKind.MACRO:
        name = _macro_call(words)
        may_hide = "(" in words and is_macro_name(words[0]) and words[0] not in macros.defined
        has_body = not macros.with_body.isdisjoint(words)
        guess = Role.DECLARATION if not has_body else Role.KERNEL if has_global else Role.FUNCTION
    else:
        signature = read_signature(piece.head)
        name, token = signature.name, signature.name_token
        before = [each.text for each in piece.head if each.start <= token.start]
        outer = [word for _, word in outermost(before if len(before) == 1 else before[:-1])]
        unknown = [word for word in outer if len(word) > 1 and is_macro_name(word) and word not in macros.defined]
        if "__device__" in outer or "__host__" in outer or not ("void" in outer or outer[-1] in unknown):
            unknown = []
        may_hide = bool(unknown) and piece.shape is ItemKind.FUNCTION
        is_kernel = has_global or any(_SOUNDS_LIKE_A_KERNEL.search(word) for word in unknown)
        guess = Role.DECLARATION if piece.shape is ItemKind.PROTOTYPE else Role.KERNEL if is_kernel else Role.FUNCTION
        if is_macro_name(name) and (token is piece.head[0] or name in macros.defined):
            name = _macro_call(words[len(before) - 1 :])
    return Item(
        name="::".join([*piece.scope, name]),
        name_span=lines.span(token.start, token.end),
        start=piece.start,
        end=piece.end,
        first_line=lines.number(piece.start),
        last_line=lines.number(piece.end - 1),
        shape=piece.shape,
        guess=guess,
        signature=signature,
        complete=piece.complete,
        may_hide_a_kernel=may_hide,
    )


def _macro_call(words: list[str]) -> str:
    """`MAKE(add, …)`: enough to tell it from its neighbours."""
    if words[1:2] != ["("] or len(words) < 4:
        return words[0]
    return f"{words[0]}({words[2]}{'' if words[3] == ')' else ', …'})"
