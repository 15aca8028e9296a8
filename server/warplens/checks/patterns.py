"""Users' patterns: Python's regular expressions, with loose blanks and a time limit."""

import itertools
import re
import time
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from math import prod
from typing import Any

from msgspec import Struct

from warplens.code.function import Function
from warplens.lazy import lazy_pattern

MAX_PATTERN_SECONDS = 2.0
"""Of the processor time of the thread that matches."""
MAX_REPEATS = 100_000

_PART = lazy_pattern(r"\\N\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[0-9]*,?[0-9]*\}| +|.", re.DOTALL)
_BRACES = lazy_pattern(r"\{([0-9]+)|\{,")
_BLANK = r"[ \t]"


class Pattern(Struct, frozen=True):
    _find: Callable[[str], Iterable[Any]]

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Raises TimeoutError."""
        return [found.span() for found in self._find(text)]

    def matches(self, function: Function) -> list[tuple[int, int]]:
        # A kernel called fast_div must not fail `CHECK-NOT: div` through its name alone.
        return [span for span in self.spans(function.text) if not function.is_own_name(*span)]


@lru_cache(maxsize=8192)
def compile_pattern(text: str) -> Pattern:
    """Raises ValueError with the message for the user."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        problem = error.msg if isinstance(error, re.error) else "it is too large or too deeply nested"
        raise ValueError(
            f"invalid pattern: {problem}; put a backslash before a ( [ + or * that is meant as text"
        ) from None
    parts = _PART.findall(text)
    if _repeats(parts) > MAX_REPEATS:
        raise ValueError(f"this pattern repeats a part more than the limit of {MAX_REPEATS} times")
    loose = "".join(map(_loosen, ["", *parts], parts, [*parts[1:], ""]))
    # With nothing to backtrack over there is no need of a timeout, nor of the time it takes to import one.
    if not any(part in ("*", "+", "?", "(") or _BRACES.match(part) for part in parts) and text.count(" ") < 8:
        with warnings.catch_warnings(action="ignore"):
            return Pattern(re.compile(loose, re.MULTILINE).finditer)

    import regex

    try:
        compiled = regex.compile(loose, regex.MULTILINE | regex.VERSION0)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"invalid pattern: {error}") from None
    return Pattern(partial(_find_in_time, compiled))


def _find_in_time(compiled: Any, text: str) -> list[Any]:
    """The regex library's clock counts every thread, so its timeout is believed only if ours agrees.

    A quick match keeps the interpreter's lock, and a slow one lets other threads run. If those used up its time, it
    starts again with the lock kept, which stops them.
    """
    enough = 1.1 * MAX_PATTERN_SECONDS
    attempts = itertools.chain(
        [(0.02, False), (enough, True)], ((enough * 2**more, False) for more in itertools.count())
    )
    while True:
        (seconds, concurrent), began = next(attempts), time.thread_time()
        try:
            return list(compiled.finditer(text, timeout=seconds, concurrent=concurrent))
        except TimeoutError:
            if time.thread_time() - began > MAX_PATTERN_SECONDS:
                raise


def _loosen(before: str, part: str, after: str) -> str:
    if part.strip(" ") in ("", "\\"):
        if after in ("*", "+") or _BRACES.match(after):
            return _BLANK
        run = f"{_BLANK}*" if before in (",", "\\,") else f"{_BLANK}+"
        return f"(?:{run})" if after == "?" else run
    if part.startswith("{") and not _BRACES.match(part):
        return f"\\{part}"  # The regex library would read `{e}` as a request for a fuzzy match.
    if part.startswith("[") and " " in part and " -" not in part:
        return part.replace("\\ ", " ").replace(" ", " \\t")
    return part


def _repeats(parts: list[str]) -> int:
    """An upper bound on how far counted repeats unroll."""
    counts = [
        (before == ")", int(found[1]) or 1)
        for before, part in zip(["", *parts], parts, strict=False)
        if (found := _BRACES.match(part)) and found[1]
    ]
    of_groups = prod(count for is_group, count in counts if is_group)
    return of_groups * max((count for is_group, count in counts if not is_group), default=1)


def literal(opcode: str) -> str:
    """An opcode as users write it in a pattern: its dots match themselves well enough."""
    return re.escape(opcode).replace("\\.", ".")
