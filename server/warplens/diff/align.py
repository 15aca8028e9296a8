"""Line up two versions of a kernel's code so that renumbered registers and labels don't show."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct
from rapidfuzz.distance import LCSseq, Levenshtein

from warplens.code.canonical import CanonicalLine
from warplens.code.instructions import Origin
from warplens.lazy import lazy_pattern

_NUMBERED = lazy_pattern(r"<(\S+) [0-9]+>")
_PTX_WORD = lazy_pattern(r"(?<![\w.:$%])[A-Za-z_$%][\w$]*")
_SASS_NAME = lazy_pattern(r"\b(?:U?[RP]|B)[0-9]+\b|\.L_\w+|(?<![\w$])(?:_Z|\$)[\w$]+")
_FIRST_OPERANDS = lazy_pattern(r"(?:@\S+ +)?([\w.:]+)\s+(\{[^}]*\}|[^,]*(?:, U?P[0-9]\b|(?<=PT), R[0-9]+)?)")
_WRITES_NOTHING = lazy_pattern(
    r"(?:bra|brx|call|bar(?!\S*\.red)|nanosleep|BRA|BRX|BSYNC|BREAK|CALL|RET|WARPSYNC|BAR)\b"
)
_LARGEST_TABLE = 1 << 30
"""In bits. Beyond it, an alignment that needs less memory and is slightly worse is used."""

_Pair = tuple[int | None, int | None]


class DiffLine(Struct, frozen=True):
    mark: str
    """` `, `-` or `+`."""
    text: str
    """A removed line has the new side's names, as far as there are any."""
    origins: tuple[Origin, ...]


class _Shaped(Struct, frozen=True):
    line: CanonicalLine
    shape: str
    """With no names."""
    names: tuple[re.Match[str], ...]
    written: range
    """Which of the names it writes."""


def aligned(old: Sequence[CanonicalLine], new: Sequence[CanonicalLine], is_sass: bool) -> list[DiffLine]:
    a, b = ([_shaped(line, is_sass) for line in side] for side in (old, new))
    shapes = [each.shape for each in a], [each.shape for each in b]
    values = _values(a), _values(b)
    # Unrolled code repeats its shapes, so lines are first tied by where their operands come from.
    tried = [_pairs([values, shapes]), _pairs([shapes])]
    if is_sass:
        tried = [_with_moves(each, *values) for each in tried] + tried
    results = [list(_lines(pairs, a, b)) for pairs in tried]
    return min(results, key=lambda lines: sum(line.mark != " " for line in lines) or len(a) + len(b) + 1)


def _shaped(line: CanonicalLine, is_sass: bool) -> _Shaped:
    if is_sass:
        names = tuple(_SASS_NAME.finditer(line.text))
        shape = _SASS_NAME.sub(lambda name: name[0].rstrip("0123456789")[:2], line.text).replace(".reuse", "")
        shape = re.sub(r"^(@\S+ )?IMAD\.MOV\.U32 (\w+), RZ, RZ,", r"\1MOV \2,", shape)
    else:
        kept = set(_PTX_WORD.findall(_NUMBERED.sub(" ", line.key)))
        names = tuple(each for each in _PTX_WORD.finditer(line.text) if each[0] not in kept)
        shape = _NUMBERED.sub(r"<\1>", line.key)
    written = range(0)
    if (first := _FIRST_OPERANDS.match(line.text)) and "[" not in first[2] and not _WRITES_NOTHING.match(first[1]):
        written = range(*(sum(name.start() < edge for name in names) for edge in first.span(2)))
    return _Shaped(line, shape, names, written)


def _values(lines: Sequence[_Shaped]) -> list[Hashable]:
    """Each line's shape, with the shapes of the lines that wrote its operands, and of those that wrote theirs."""
    made: dict[str, tuple[str, int]] = {}
    values: list[Hashable] = []
    for each in lines:
        read = [made.get(name[0], ("", 0)) for index, name in enumerate(each.names) if index not in each.written]
        values.append((each.shape, *read))
        near = each.shape, hash(tuple(shape for shape, _ in read))
        made.update((each.names[index][0], near) for index in each.written)
    return values


def _pairs(
    keys: Sequence[tuple[Sequence[Hashable], Sequence[Hashable]]], old: range | None = None, new: range | None = None
) -> list[_Pair]:
    """A longest common subsequence by the first keys; what lies between its runs is aligned by the next."""
    if old is None or new is None:
        old, new = range(len(keys[0][0])), range(len(keys[0][1]))
    if not keys or not old or not new:
        return [*((at, None) for at in old), *((None, at) for at in new)]
    numbers: dict[Hashable, int] = {}
    a, b = (
        [numbers.setdefault(side[at], len(numbers)) for at in part]
        for side, part in zip(keys[0], (old, new), strict=True)
    )
    pairs: list[_Pair] = []
    i = j = 0
    for run in (LCSseq if len(a) * len(b) < _LARGEST_TABLE else Levenshtein).editops(a, b).as_matching_blocks():
        pairs += _pairs(keys[1:], old[i : run.a], new[j : run.b])
        i, j = run.a + run.size, run.b + run.size
        pairs += zip(old[run.a : i], new[run.b : j], strict=True)
    return pairs


def _with_moves(pairs: list[_Pair], old: Sequence[Hashable], new: Sequence[Hashable]) -> list[_Pair]:
    """ptxas schedules anew around any change. An instruction that only moved is paired where it now stands."""
    removed = defaultdict[Hashable, deque[int]](deque)
    for i, j in pairs:
        if i is not None and j is None:
            removed[old[i]].append(i)
    moved = {j: removed[new[j]].popleft() for i, j in pairs if i is None and j is not None and removed[new[j]]}
    gone = set(moved.values())
    return [(i if j is None else moved.get(j, i), j) for i, j in pairs if j is not None or i not in gone]


def _lines(pairs: list[_Pair], old: Sequence[_Shaped], new: Sequence[_Shaped]) -> Iterator[DiffLine]:
    """Two paired lines differ too if an operand comes from elsewhere. That shows once for each value."""
    sources = _sources(old), _sources(new)
    partner = {i: j for i, j in pairs if i is not None and j is not None}
    paired_new = set(partner.values())
    shown: set[tuple[object, object]] = set()
    spelled: dict[object, str] = {}
    for i, j in partner.items():
        for index, (source, name) in enumerate(zip(sources[0][i], new[j].names, strict=False)):
            if index in old[i].written or isinstance(source, str):
                spelled.setdefault((i, index) if index in old[i].written else source, name[0])

    def translated(i: int) -> DiffLine:
        text = old[i].line.text
        for index, name in reversed([*enumerate(old[i].names)]):
            text = text[: name.start()] + spelled.get(sources[0][i][index], name[0]) + text[name.end() :]
        return DiffLine("-", text, old[i].line.origins)

    def is_rewired(a: tuple[int, int] | str, b: tuple[int, int] | str, name: str) -> bool:
        if isinstance(a, str):
            return spelled[a] != name
        if isinstance(b, str):
            return a[0] in partner
        return (partner.get(a[0]), a[1]) != b and (a[0] in partner or b[0] in paired_new)

    added: list[DiffLine] = []
    for at, to in pairs:
        line = None if to is None else DiffLine("+", new[to].line.text, new[to].line.origins)
        if at is not None and to is not None and line:
            uses = zip(sources[0][at], sources[1][to], new[to].names, strict=False)
            rewired = {(a, b) for a, b, name in uses if is_rewired(a, b, name[0])} - shown
            if not rewired or translated(at).text == line.text:
                yield from added
                yield DiffLine(" ", line.text, line.origins)
                added = []
                continue
            shown |= rewired
        if at is not None:
            yield translated(at)
        added += filter(None, [line])
    yield from added


def _sources(lines: Sequence[_Shaped]) -> list[list[tuple[int, int] | str]]:
    """For each name of each line, the line that last wrote it and its place there; else the name itself."""
    last: dict[str, tuple[int, int]] = {}
    found = []
    for at, each in enumerate(lines):
        names = [name[0] for name in each.names]
        found.append([(at, i) if i in each.written else last.get(name, name) for i, name in enumerate(names)])
        for index in each.written:
            last[names[index]] = at, index
    return found


def hunks(lines: Sequence[DiffLine], context: int = 3) -> Iterator[Sequence[DiffLine]]:
    changed = [at for at, line in enumerate(lines) if line.mark != " "]
    start = 0
    for index, at in enumerate(changed):
        if index + 1 == len(changed) or changed[index + 1] - at > 2 * context + 1:
            yield lines[max(0, changed[start] - context) : at + context + 1]
            start = index + 1
