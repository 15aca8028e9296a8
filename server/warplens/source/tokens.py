"""Cut C++ text into code, comments and preprocessor lines, as the preprocessor would.

This never fails, and takes linear time on any text.
"""

import re
from typing import NamedTuple

from msgspec import Struct

from warplens.lazy import lazy_pattern

_TOKEN = lazy_pattern(
    r"""
      (?P<newline>\n)
    | (?P<splice>\\[ \t]*\n)
    | (?P<line_comment>//(?:[^\n\\]+|\\[ \t]*\n|\\)*+)
    | (?P<block_comment>/\*(?s:.*?)(?:\*/|\Z))
    | (?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\((?s:.*?)(?:\)(?P=delimiter)"|\Z)
    | "(?:[^"\\\n]+|\\(?s:.)?)*+"?
    | '(?:[^'\\\n]+|\\(?s:.)?)*+'?
    | [0-9](?:[\w.]|'\w)*+
    | [\w$]+
    | :: | ->
    | \S
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    text: str
    start: int
    end: int
    opens_line: bool = False
    """No code stands before it on its line."""


class PreprocessorLine(Struct, frozen=True):
    """`#name tokens…`, continuation lines included."""

    name: str
    tokens: tuple[Token, ...]
    start: int
    end: int


class Lexed(Struct, frozen=True):
    code: tuple[Token | PreprocessorLine, ...]
    comments: tuple[Token, ...]


def lex(text: str) -> Lexed:
    code: list[Token | PreprocessorLine] = []
    comments: list[Token] = []
    preprocessor: list[Token] = []
    opens_line = True
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup
        if kind == "newline":
            opens_line = True
            if preprocessor:
                code.append(_preprocessor_line(preprocessor, found.start()))
                preprocessor = []
        elif kind != "splice":
            token = Token(found[0], found.start(), found.end(), opens_line)
            if kind in ("line_comment", "block_comment"):
                comments.append(token)
            else:
                (preprocessor if preprocessor or (opens_line and token.text == "#") else code).append(token)
                opens_line = False
    if preprocessor:
        code.append(_preprocessor_line(preprocessor, len(text)))
    return Lexed(tuple(code), tuple(comments))


def _preprocessor_line(tokens: list[Token], end: int) -> PreprocessorLine:
    name = tokens[1].text if len(tokens) > 1 else ""
    return PreprocessorLine(name, tuple(tokens[2:]), tokens[0].start, end)


def is_name(text: str) -> bool:
    return text.replace("$", "_").isidentifier()


def is_macro_name(text: str) -> bool:
    """Whether a name is spelled as macros are by custom."""
    return text.isupper() and is_name(text)
