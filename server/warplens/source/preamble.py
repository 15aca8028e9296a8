"""Where a file can be split after an `#include`: what comes before is slow to compile, and rarely changes."""

import hashlib
from functools import lru_cache

from msgspec import Struct

from warplens.encoding import to_bytes
from warplens.lazy import lazy_pattern
from warplens.source.tokens import PreprocessorLine, lex

_INCLUDES = ("include", "include_next", "import")
_INCLUDE_LINE = lazy_pattern(r"#[ \t]*(?:include|import)")
_LOOK_ON = 2000
"""Characters past the last `#include`, for the `#endif` that may follow it."""
# What would mean something else, or nothing, in a file that is included from the preamble.
_BOUND_TO_ITS_FILE = lazy_pattern(r"include_next|GCC[\s\\]+(?:system_header|dependency)")
_PLACELESS = (*_INCLUDES, "define", "undef", "if", "ifdef", "ifndef", "elif", "else", "endif")
_ASKS_FOR_ITS_PLACE = lazy_pattern(r"__(?:LINE|FILE|FILE_NAME)__")


class Preamble(Struct, frozen=True):
    """Whole lines at the start of a text, ending outside any brace and comment."""

    end: int
    open_conditionals: int
    """Such as an include guard. Each is in its first branch."""
    includes: tuple[int, ...] = ()
    """The lines on which its `#include`s end."""
    digest: bytes | None = b""
    """Of its directives, if it is nothing else, and so means the same in any file and on any lines."""


def find_preambles(text: str) -> list[Preamble]:
    """All that the text has, from the shortest, which is empty."""
    last = max((found.end() for found in _INCLUDE_LINE.finditer(text)), default=0)
    is_bound = "include_next" in text or "GCC" in text
    least = max((found.end() for found in _BOUND_TO_ITS_FILE.finditer(text)), default=0) if is_bound else 0
    return [each for each in _preambles(text[: last and last + _LOOK_ON]) if each.end >= least]


@lru_cache(maxsize=32)
def _preambles(text: str) -> list[Preamble]:
    found, includes, digest = [Preamble(0, 0)], list[int](), hashlib.sha256()
    in_first_branch: list[bool] = []
    braces, is_between_declarations, follows_include, is_placeless = 0, True, False, True
    for token in lex(text).code:
        if not isinstance(token, PreprocessorLine):
            braces += (token.text == "{") - (token.text == "}")
            is_between_declarations, follows_include, is_placeless = token.text in (";", "}"), False, False
            continue
        name, written = token.name, text[token.start : token.end]
        if name == "line" or name.isdigit() or token.end == len(text):
            break
        if name.startswith("if"):
            in_first_branch.append(True)
        elif name.startswith("el") and in_first_branch:
            in_first_branch[-1] = False
        elif name == "endif" and in_first_branch:
            in_first_branch.pop()
        if name in _INCLUDES:
            includes.append(text.count("\n", 0, token.end) + 1)
            follows_include = True
        is_placeless &= (name in _PLACELESS or written == "#pragma once") and not _ASKS_FOR_ITS_PLACE.search(written)
        # A comment after the last token is no part of it.
        digest.update(to_bytes(text[token.start : token.tokens[-1].end if token.tokens else token.end]) + b"\n")
        is_better = len(includes) > len(found[-1].includes) or len(in_first_branch) < found[-1].open_conditionals
        if follows_include and is_better and not braces and is_between_declarations and all(in_first_branch):
            shared = digest.digest() if is_placeless else None
            found.append(Preamble(token.end + 1, len(in_first_branch), tuple(includes), shared))
    return found
