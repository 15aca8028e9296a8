"""Write Markdown in which names, patterns and messages stay text."""

import re
from collections.abc import Iterable, Sequence

from warplens.code.function import Function
from warplens.lazy import lazy_pattern

_MOST_CHARACTERS = 300
_BRACES = lazy_pattern(r"^\{\s*(?=[a-z.@]|$)|(?<=;)\s*\}$|^\}$")
"""Those of a scope, as inline assembly has them, and not those of a vector operand."""
_INSTRUCTION = lazy_pattern(r"((?:@\S+\s+)?\w[\w.:]*)\s+(\S.*)")


def code(text: str) -> str:
    text = " ".join(_cut(text).split())
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"{ticks}{text}{ticks}"


def fenced(lines: Iterable[str], language: str) -> str:
    text = "\n".join(map(_cut, lines))
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    first, *rest = ([_cell(cell) for cell in row] for row in (head, *rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in (first, [":--"] * len(head), *rest))


def listing(function: Function, indexes: Iterable[int], most: int, sass_language: str) -> str:
    """Some lines of code, with their operands in a column."""
    lines = [_BRACES.sub("", function.lines[index].strip()) for index in indexes]
    lines = [line for line in lines if line and not line.startswith("//")]
    split = [found.groups() if (found := _INSTRUCTION.fullmatch(line)) else ("", line) for line in lines[:most]]
    width = min(24, max((len(head) for head, _ in split), default=0))
    shown = [" ".join(rest.split()) for _, rest in split]
    shown = [
        f"{' '.join(head.split()):{width}} {rest}" if head else rest
        for (head, _), rest in zip(split, shown, strict=True)
    ]
    if len(lines) > most:
        shown.append(f"// and {len(lines) - most} more lines")
    return fenced(shown, sass_language if function.is_sass else "ptx")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _cell(text: str) -> str:
    """VS Code pads no cell, hence the wide blank, and a character with no width so that it isn't trimmed."""
    return text.replace("|", "\\|") + "\u2003\u200b"
