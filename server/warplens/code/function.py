"""One function's PTX or SASS, line by line, with the source that made each line."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from warplens.code.names import Name, name_of

SYMBOL = re.compile(r"[A-Za-z_$%][\w$]*")
_STATEMENT = re.compile(
    r"""
      //[^\n]* | /\*(?s:.*?)(?:\*/|\Z)
    | (?P<label>[\w$%.]+:(?!:))
    | (?P<body>[^\s{};/](?:[^;/"]+|"[^"\n]*"|//[^\n]*|/\*(?s:.*?)\*/|[/"])*+;?)
    """,
    re.VERBOSE,
)
_MANGLED_PREFIX = re.compile(r"_ZZ?[0-9]*\Z")
_PARAMETER_SUFFIX = re.compile(r"_param_[0-9]+")
_COMMENT = re.compile(r"//[^\n]*|/\*(?s:.*?)\*/")
_OPCODE = re.compile(r"(?:@!?[\w%$]+\s+)?((?:[\w.]|::)+)")


class Origin(NamedTuple):
    """A line of a source file."""

    path: str
    line: int


class Form(Enum):
    INSTRUCTION = auto()
    LABEL = auto()
    DECLARATION = auto()


@dataclass(frozen=True, slots=True)
class Statement:
    form: Form
    text: str
    """On one line, with single blanks and no comments."""
    start: int
    end: int
    line: int
    """An index into the function's lines."""

    @property
    def opcode(self) -> str:
        """With its modifiers and without its predicate: `ld.global.f32`."""
        found = _OPCODE.match(self.text)
        return found[1] if found else self.text


@dataclass(frozen=True, eq=False)
class Function:
    symbol: str
    is_entry: bool
    lines: tuple[str, ...]
    """The text that patterns are matched against."""
    origins: tuple[tuple[Origin, ...], ...]
    """For each line: where it was written, then each call that it was inlined through. Empty if unknown."""
    body: int = 0
    """The index of the first line after the signature."""
    defined_at: Origin | None = None
    is_sass: bool = False

    @property
    def name(self) -> Name:
        return name_of(self.symbol)

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def starts(self) -> list[int]:
        """Each line's offset in the text, and then the text's end."""
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """Those of the body. Inline assembly can put several on a line, and a call spreads over many."""
        statements = []
        for found in _STATEMENT.finditer(self.text, self.starts[self.body]):
            if found.lastgroup:
                text = " ".join(_COMMENT.sub(" ", found[0]).split())
                form = Form.LABEL if found["label"] else Form.DECLARATION if text[0] == "." else Form.INSTRUCTION
                statements.append(Statement(form, text, found.start(), found.end(), self.line_at(found.start())))
        return tuple(statements)

    @cached_property
    def instructions(self) -> tuple[Statement, ...]:
        return tuple(statement for statement in self.statements if statement.form is Form.INSTRUCTION)

    @property
    def is_bare_return(self) -> bool:
        is_short = len(self.lines) - self.body < 64  # Which spares reading the instructions of most kernels.
        return is_short and [each.opcode for each in self.instructions] == ["ret"]

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """Each word of the body that could name something, once, in order."""
        return tuple(dict.fromkeys(SYMBOL.findall(_COMMENT.sub(" ", self.text[self.starts[self.body] :]))))

    def is_own_name(self, start: int, end: int) -> bool:
        """Whether a stretch of the text lies wholly inside the function's name, or a name derived from it."""
        starts, ends = self._own_names
        index = bisect_right(starts, start) - 1
        return index >= 0 and end <= ends[index] and start < ends[index]

    @cached_property
    def _own_names(self) -> tuple[list[int], list[int]]:
        # Searched for as plain text: a regular expression for each of thousands of kernels would take seconds.
        is_mangled = self.symbol.startswith("_Z")
        stem, text = self.symbol[2:] if is_mangled else self.symbol, self.text
        starts, ends = [], []
        start = text.find(stem)
        while start >= 0:
            end = start + len(stem)
            before = _MANGLED_PREFIX.search(text, max(0, start - 8), start)
            after = _PARAMETER_SUFFIX.match(text, end)
            # A kernel may be called `add`, so a plain name counts only where no opcode can stand.
            if (
                before
                or after
                or (text[start - 1 : start] in (" ", "$", "(") and text[end : end + 1] in ("(", "$", ")"))
            ):
                starts.append(before.start() if before else start)
                ends.append(after.end() if after else end)
            start = text.find(stem, end)
        return starts, ends
