"""Lay out any compiler's PTX, or a person's, as nvcc does, which is how our reader takes it."""

import re
from collections.abc import Iterator

from warplens.lazy import lazy_pattern

_COMMENT = lazy_pattern(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*(?s:.*?)\*/')
_PIECE = lazy_pattern(
    r"""\s*(?:
      (?P<line>\.(?:version|target|address_size|file|loc)\b[^\n]*)
    | (?P<section>\.section\b[^{]*\{[^}]*\})
    | (?P<brace>[{}])
    | (?P<label>[\w$%]++\s*:(?!:))
    | (?P<header>(?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b(?:\.pragma\s*"[^"]*"\s*;|[^{;])*+(?=\{))
    | (?P<statement>(?:[^;"]++|"(?:[^"\\]|\\.)*")*+;)
    )""",
    re.VERBOSE,
)


class BadPtx(Exception):
    """The message says what is wrong with it."""


def in_nvccs_layout(ptx: str) -> str:
    """One statement a line, and no comments. Raises BadPtx."""
    return "\n".join(_lines(_COMMENT.sub(lambda found: found[1] or " ", ptx).rstrip())) + "\n"


def _lines(text: str) -> Iterator[str]:
    depth = at = 0
    while at < len(text):
        if not (piece := _PIECE.match(text, at)) or (depth := depth - (piece["brace"] == "}")) < 0:
            raise BadPtx(f"is not whole PTX: it can't be read from '{' '.join(text[at : at + 80].split())[:40]}' on")
        at, words = piece.end(), " ".join(piece[0].split())
        if piece["header"]:
            name, bracket, attributes = words.rpartition(")") if "(" in words else (words, "", "")
            yield re.sub(r"\.func\(", ".func (", name + bracket)
            yield from (each.strip() for each in re.findall(r"\.\w+[^.]*", attributes))
        elif piece["section"]:
            yield piece[0].strip()
        elif words.startswith(".file"):
            yield f"\t{piece[0].strip()}"
        else:
            yield "\t" * bool(depth and not piece["label"]) + words
        depth += piece["brace"] == "{"
    if depth:
        raise BadPtx("is not whole PTX: it ends within a function")
