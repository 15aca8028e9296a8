"""A translation unit as it stands around one of its files, so that an edit of that file needs no header read again."""

import re
from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

from msgspec import Struct

from warplens.code.ptx import TAG_PREFIX
from warplens.encoding import to_bytes
from warplens.lazy import lazy_pattern
from warplens.source.slicing.entities import Entity
from warplens.source.slicing.index import Index
from warplens.source.slicing.slice import reached
from warplens.source.tokens import PreprocessorLine, lex

_INCLUDES = ("include", "include_next", "import")
_INCLUDE_LINE = lazy_pattern(r"#[ \t]*(?:include|import)")
_LONGEST_INCLUDE = 1000
_STEP = lazy_pattern(rb'\n# ([0-9]+) "([^\n]*)" ([12])[ 34]*(?=\n)')
_MACRO = lazy_pattern(rb"\n#(?:define|undef) [^\n]*+")
_TAG = TAG_PREFIX.encode()
_GAP = lazy_pattern(rb"\n#pragma warplens_include ([0-9]+)")


class EditedFile:
    """A text as the compiler gets it, with its includes found."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.includes: list[tuple[PreprocessorLine, int]] = []
        """Each with the number of its last line."""
        self.opening: list[str] = []
        """All that bears on what it includes: the preprocessor's lines up to the last that does."""
        last = max((found.end() for found in _INCLUDE_LINE.finditer(text)), default=0)
        number, counted, seen = 1, 0, []
        for each in lex(text[: last and last + _LONGEST_INCLUDE]).code:
            if isinstance(each, PreprocessorLine) and each.start < last:
                number, counted = number + text.count("\n", counted, each.end), each.end
                if each.name == "line" and each.tokens and each.tokens[0].text.isdecimal():
                    number = int(each.tokens[0].text) - 1
                    continue
                seen.append(text[each.start : each.end])
                if each.name in _INCLUDES:
                    self.includes.append((each, number))
                    self.opening += seen
                    seen.clear()


class IndexedUnit:
    """Safe to share between threads. Raises ValueError and TimeoutError for a text they can't read."""

    def __init__(
        self, output: bytes, file: EditedFile, is_own: Callable[[bytes], bool] | None, pause: Callable[[], None]
    ) -> None:
        """`output` is the preprocessor's, with -dD. `is_own` knows the file's quoted path, unless that is main."""
        numbers = {line + 1: number for number, (_, line) in enumerate(file.includes)}
        start, included, end = _find(output, is_own)
        own = [each for each in included if each[2] in numbers]
        if is_own is None:  # What the command line includes comes first.
            start = max((each[1] for each in included if each[2] not in numbers), default=0)
        cuts = [0, start, *(offset for each in own for offset in each[:2]), end, len(output)]
        if cuts != sorted(cuts) or (is_own and own != included):
            raise ValueError("the file's includes are not where its text has them")
        parts = [output[first:last] for first, last in pairwise(cuts)]
        macros = (b"".join(_MACRO.findall(part)) + b"\n" for part in parts[:-1:2])
        self._macros = dict(zip([-1, *(numbers[each[2]] for each in own)], macros, strict=True))
        parts = [_MACRO.sub(b"\n", part) for part in parts]
        self.index = Index(b"".join(parts), pause=pause)
        ends = list(accumulate(map(len, parts), initial=1))[1:]
        self._anchors = dict(zip(self._macros, ends[1::2], strict=True))
        """By the number of an include, where the file's own text behind it ends."""
        for each in (*self.index.entities, *self.index.fixed):
            # A namespace stays known even if this file was the first to open it.
            each.is_replaced = bool(bisect(ends, each.declaration.start) % 2) and not each.is_placeholder

    @property
    def size(self) -> int:
        """About how many bytes it keeps."""
        return 2 * len(self.index.text) + sum(map(len, self._macros.values())) + 1000 * len(self.index.entities)

    def alone(self, file: EditedFile, place: Callable[[int], bytes]) -> bytes:
        """The file for the preprocessor, each include replaced by the macros that it gave. `place` makes a #line."""
        parts, done = [self._macros[-1], place(1)], 0
        for number, (include, line) in enumerate(file.includes):
            parts.append(to_bytes(file.text[done : include.start]))
            if number in self._macros:
                parts += self._macros[number], b"#pragma warplens_include %d\n" % number, place(line)
            else:
                parts.append(b"\n" * file.text.count("\n", include.start, include.end))
            done = include.end
        return b"".join([*parts, to_bytes(file.text[done:])])

    def slice(self, output: bytes, requests: bytes) -> "Slice":
        """What the tags in the preprocessed `alone` reach, and those in `requests`, which follow the whole unit."""
        index, last = Index(b"%b\n%b\n" % (output, requests), self.index), len(output)
        gaps = [(0, -1), *((each.start(), int(each[1])) for each in _GAP.finditer(index.text))]
        for each in (*index.entities, *index.fixed):
            start = each.declaration.start
            number = gaps[bisect(gaps, start, key=lambda gap: gap[0]) - 1][1]
            each.anchor = self._anchors[number] if start <= last else len(self.index.text)
        tags = [each for each in index.entities if any(name.startswith(_TAG) for name in each.declaration.names)]
        fixed = (each for each in (*self.index.fixed, *index.fixed) if not each.is_replaced)
        kept = {*fixed, *reached(index, tags)}
        own = [each for each in kept if each.index is index]
        if any(_GAP.search(part) for each in own for part in each.parts if isinstance(part, bytes)):
            raise ValueError("a declaration has an include within it")
        return Slice(kept, min((each.anchor for each in own if each.anchor is not None), default=0))


class Slice(Struct, frozen=True):
    kept: set[Entity]
    cut: int
    """Where in the whole unit the first of the edited file's declarations stands."""

    def head(self, cut: int) -> set[Entity]:
        return {each for each in self.kept if not each.index.before and each.declaration.start < cut}


def _find(output: bytes, is_own: Callable[[bytes], bool] | None) -> tuple[int, list[tuple[int, int, int]], int]:
    """Where the file starts; where each of its includes starts and ends, with the line behind it; where it ends."""
    steps = _STEP.finditer(output)
    entered = next((each for each in steps if each[3] == b"1" and is_own(each[2])), None) if is_own else None
    if is_own and not entered:
        raise ValueError("the file is not included")
    *included, (end, _, _) = _within(steps, len(output))
    if is_own and any(each[3] == b"1" and is_own(each[2]) for each in steps):
        raise ValueError("the file is included twice")
    return entered.end() if entered else 0, included, end


def _within(steps: Iterator[re.Match[bytes]], end: int) -> Iterator[tuple[int, int, int]]:
    depth = start = 0
    for step in steps:
        depth += 1 if step[3] == b"1" else -1
        if depth < 0:
            end = step.start()
            break
        if step[3] == b"1" and depth == 1:
            start = step.start()
        elif not depth:
            yield start, step.start(), int(step[1])
    yield end, end, 0
