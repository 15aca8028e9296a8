"""The one reader of PTX and SASS statements: guards, opcodes, operands, labels and declarations."""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from warplens.code.opcodes import PTX_TYPES
from warplens.lazy import cached_property, lazy_pattern

COMMENT = lazy_pattern(r"//[^\n]*|/\*(?s:.*?)\*/")
_STATEMENT = lazy_pattern(
    r"""
      //[^\n]* | /\*(?s:.*?)(?:\*/|\Z)
    | (?P<brace>[{}])
    | (?P<label>[\w$%.]++\ ?:(?!:))
    | (?P<body>[^\s{};/](?:[^;/"]+|"[^"\n]*"|//[^\n]*|/\*(?s:.*?)\*/|[/"])*+;?)
    """,
    re.VERBOSE,
)
# Inline assembly may break an opcode before any of its dots.
_INSTRUCTION = lazy_pattern(r"(?:@ ?(!?) ?([\w%$]+) )?((?:\w|::| ?\.)*+) ?(.*?) ?;?")
_OPERAND_MARK = lazy_pattern(r"[,()\[\]{}]")
_NUMBER = lazy_pattern(r"-?(?:0[xXfFdD][0-9a-fA-F]+|[0-9][0-9.]*(?:e[+-]?[0-9]+)?)U?")
_STORAGE = lazy_pattern(r"\.([bsuf])(8|16|32|64|128)\s[^,()=]*?([\w$]+)(?:\[([0-9]*)\])?\s*(?:[,)=;]|\Z)")
_ALIGNMENT = lazy_pattern(r"\.align ([0-9]+)\s+\.[bsuf][0-9]")
_SPACES = frozenset(("global", "shared", "local", "const", "param"))


class Origin(NamedTuple):
    """A line of a source file."""

    path: str
    line: int


class Opcode(str):
    """An operation with its modifiers: `ld.global.f32`, `LDG.E.128`."""

    @cached_property
    def op(self) -> str:
        return self.partition(".")[0]

    @cached_property
    def modifiers(self) -> tuple[str, ...]:
        return tuple(self.split(".")[1:])

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The operation and each modifier, less what follows `::`."""
        return tuple(word.partition("::")[0] for word in self.split("."))

    @cached_property
    def types(self) -> tuple[str, ...]:
        """Those that PTX names, the destination's first."""
        return tuple(word for word in self.modifiers if word in PTX_TYPES)

    @cached_property
    def space(self) -> str:
        """The first state space that PTX names. A load or store with none is generic."""
        return next((word for word in self.words[1:] if word in _SPACES), "")


opcode_of = lru_cache(maxsize=4096)(Opcode)


class Guard(NamedTuple):
    predicate: str
    is_negated: bool


class Form(Enum):
    INSTRUCTION = auto()
    LABEL = auto()
    DECLARATION = auto()


class AsmStatement(Struct, frozen=True, eq=False):
    form: Form
    text: str
    """On one line, with single blanks and no comments."""
    start: int
    end: int
    line: int
    """An index into the function's lines."""
    scope: tuple[int, ...]
    """The offset of each `{` that it lies in, the outermost first. What it declares is seen only inside them."""


class Instruction(AsmStatement, frozen=True, eq=False):
    index: int
    """Its place among the function's instructions."""
    guard: Guard | None
    opcode: Opcode
    operand_text: str
    origins: tuple[Origin, ...]
    """Where it was written, then each call that it was inlined through."""

    @property
    def op(self) -> str:
        return self.opcode.op

    @property
    def modifiers(self) -> tuple[str, ...]:
        return self.opcode.modifiers

    @property
    def operands(self) -> tuple[str, ...]:
        return split_operands(self.operand_text)

    @property
    def callee(self) -> str | None:
        """The symbol or the register that a `call` of PTX names."""
        return next((each for each in self.operands if each[0] != "("), None) if self.op == "call" else None


def read_statements(
    text: str, start: int, line_at: Callable[[int], int], origins: tuple[tuple[Origin, ...], ...]
) -> Iterator[AsmStatement]:
    """Inline assembly can put several on a line, and a call spreads over many."""
    scope: tuple[int, ...] = ()
    count = 0
    for found in _STATEMENT.finditer(text, start):
        if found.lastgroup == "brace":
            scope = (*scope, found.start()) if found[0] == "{" else scope[:-1]
        elif found.lastgroup:
            words, line = COMMENT.sub(" ", found[0]).split(), line_at(found.start())
            place = (*found.span(), line, scope)
            if found["label"]:
                yield AsmStatement(Form.LABEL, "".join(words), *place)
            elif words[0][0] == ".":
                yield AsmStatement(Form.DECLARATION, " ".join(words), *place)
            elif parts := _INSTRUCTION.fullmatch(" ".join(words)):
                guard = Guard(parts[2], bool(parts[1])) if parts[2] else None
                opcode = opcode_of(parts[3].replace(" ", ""))
                yield Instruction(Form.INSTRUCTION, parts[0], *place, count, guard, opcode, parts[4], origins[line])
                count += 1


@lru_cache(maxsize=4096)
def split_operands(text: str) -> tuple[str, ...]:
    """At the commas that no bracket holds."""
    operands, depth, start = [], 0, 0
    for mark in _OPERAND_MARK.finditer(text):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "," and not depth:
            operands.append(text[start : mark.start()].strip())
            start = mark.end()
    return (*operands, text[start:].strip()) if text else ()


def is_constant(operand: str) -> bool:
    return _NUMBER.fullmatch(operand) is not None


class Storage(NamedTuple):
    """A parameter or a variable, as PTX declares it."""

    name: str
    kind: str
    """`b`, `s`, `u` or `f`."""
    bits: int
    length: int | None
    """None for a scalar, and 0 for an array of no stated length."""
    alignment: int

    @property
    def size(self) -> int:
        return self.bits // 8 * (self.length or 1)


def read_storage(declaration: str) -> Storage | None:
    if not (found := _STORAGE.search(declaration)):
        return None
    stated, bits = _ALIGNMENT.search(declaration, 0, found.end()), int(found[2])
    length = None if found[4] is None else int(found[4] or 0)
    return Storage(found[3], found[1], bits, length, int(stated[1]) if stated else bits // 8)
