"""Which loop of the source each loop of PTX or SASS was made of.

The compiler names lines, and gives all statements of a line one place. A loop is known by the branches that close and
leave it, which stand on the line of its head. A loop of SASS is known by the PTX that its branches were made of.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise

from msgspec import Struct

from warplens.code.cfg import Loop, falls_through, is_branch
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.code.region import exits
from warplens.lazy import lazy_pattern
from warplens.scopes.unrolling import copies_by_ptxas, counts_a_remainder, estimated_factor, kinds_of_work, weights
from warplens.scopes.versions import Paths
from warplens.source.body import SourceLoop, bodies_on
from warplens.source.document import Document
from warplens.structs import replace

Documents = Callable[[str], Document | None]
"""The source of a path that line info names, if it can be read."""

_ENDLESS = lazy_pattern(r"while\s*\(\s*(?:true|1)\s*\)|for\s*\([^;]*;\s*(?:true)?\s*;")
_LOOPS_INSIDE = lazy_pattern(r"\b(?:fmod|remainder|remquo|[lt]gamma|[jy]n|r?norm|memcpy|memset)f?\s*\(")
"""Library functions that have loops and no lines of their own."""
TABLE_OF_SINE = "__cudart_i2opi"


class Tie(Struct, frozen=True):
    loop: Loop
    origin: Origin | None
    """The first line of its source loop, or else the line that made it."""
    callers: tuple[Origin, ...] = ()
    """The calls that this line was inlined through, the innermost first."""
    sources: tuple[SourceLoop, ...] = ()
    """Its source loop: none if a library or the compiler made it, and several if they share a line."""
    unroll: int | None = None
    """How many trips of the source loop one of its own does, where the code shows that."""
    is_main: bool = True
    """It is no loop over the rest, and no part of a lesser version."""
    is_lesser: bool = False
    """It belongs to a version that leaves out part of the body, as for a test that was taken out of the loop."""
    is_rest: bool = False
    """Its PTX is the loop over the rest of another."""
    weight: int = 1
    """Grows with unrolling, among the loops of one version."""
    weight_in_ptx: int = 1
    work: frozenset[object] = frozenset()
    """The kinds of work in its PTX, if other loops were made of the same."""

    @property
    def chain(self) -> tuple[Origin, ...]:
        return (self.origin, *self.callers) if self.origin else ()


class _Place(Struct, frozen=True):
    """A source loop, as it was inlined through some calls."""

    origin: Origin
    callers: tuple[Origin, ...]
    sources: tuple[SourceLoop, ...]


class Atlas:
    """Ties the loops of any function of one analysis, each once."""

    def __init__(self, documents: Documents) -> None:
        self.documents = cache(documents)
        self._ties: dict[Function, Mapping[Loop, Tie]] = {}
        self.loops_around = cache(self._loops_around)

    def ties(self, function: Function) -> Mapping[Loop, Tie]:
        """In the order of the function's loops."""
        if function not in self._ties:
            paths = Paths(function.graph)
            if function.is_sass and any(function.made_from):
                ties = [self._through_ptx(function, each) for each in function.loops]
            else:
                groups = _groups(self._read(function))
                ties = [each for group in groups for each in self._unrolled(function, group, paths)]
            self._ties[function] = {each.loop: each for each in _with_mains(ties, paths)}
        return self._ties[function]

    def _loops_around(self, origin: Origin) -> tuple[SourceLoop, ...]:
        """The outermost first."""
        document = self.documents(origin.path)
        bodies = bodies_on(document, origin.line) if document and not document.is_renumbered else ()
        return tuple(loop for body in bodies for loop in body.loops_on.get(origin.line, ()))

    def _read(self, function: Function) -> list[Tie]:
        ties: dict[Loop, Tie] = {}
        for loop in sorted(function.loops, key=lambda each: sum(1 for _ in each.enclosing)):
            control = _control(loop)
            place = None if _is_borrowed(function, loop) else self._by_head(control) or self._by_body(loop, control)
            outer = [ties[each] for each in loop.enclosing if each is not loop]
            if place and (place := self._told_apart(place, loop, outer)):
                ties[loop] = Tie(loop, place.origin, place.callers, place.sources)
            else:
                own = (each for block in loop.own_blocks for each in block.instructions)
                chain = next((each.origins for each in (*control, *own) if each.origins), ())
                ties[loop] = Tie(loop, chain[0] if chain else None, chain[1:])
        return [ties[loop] for loop in function.loops]

    def _by_head(self, control: Sequence[Instruction]) -> _Place | None:
        """The outermost loop on whose head one of these branches stands."""
        found = []
        for each in (each for each in control if each.origins and falls_through(each)):
            (path, line), callers = each.origins[0], each.origins[1:]
            around = self.loops_around(each.origins[0])
            if heads := tuple(loop for loop in around if line in loop.head.lines):
                depth = sum(len(self.loops_around(caller)) for caller in callers) + around.index(heads[0])
                found.append((depth, _Place(Origin(path, heads[0].line), callers, heads)))
        return min(found, key=lambda each: each[0])[1] if found else None

    def _by_body(self, loop: Loop, control: Sequence[Instruction]) -> _Place | None:
        """For a head that left no branch: the innermost loop that holds all of these."""
        paths = [list(self._path(each.origins)) for each in control if each.origins and falls_through(each)]
        paths = paths or [list(self._path(each.origins)) for each in control if each.origins]
        shared = [place for place in paths[0] if all(place in path for path in paths)] if paths else []
        if not shared:
            return None
        place, depth = shared[-1], len(shared[-1].callers) + 1
        lines = {each.origins[-depth] for each in loop.instructions if len(each.origins) >= depth}
        # A loop that a library or a macro brought in stands wholly on the line of its call.
        is_spread = sum(place.sources[0] in self.loops_around(each) for each in lines) > 1
        return place if is_spread or _ENDLESS.match(self._text(place, head_only=True)) else None

    def _path(self, chain: tuple[Origin, ...]) -> Iterator[_Place]:
        for index in reversed(range(len(chain))):
            for loop in self.loops_around(chain[index]):
                yield _Place(Origin(chain[index].path, loop.line), chain[index + 1 :], (loop,))

    def _told_apart(self, place: _Place, loop: Loop, outer: Sequence[Tie]) -> _Place | None:
        """Sort out the loops that stand on one line. None for one that is only a part of its source loop's body."""
        above = sum((each.origin, each.callers) == (place.origin, place.callers) for each in outer if each.sources)
        sources = place.sources
        if above >= len(sources):
            return None
        is_one_line = sources[-1].body.start.line in sources[-1].head.lines
        if is_one_line and not loop.children and _LOOPS_INSIDE.search(self._text(place, head_only=False)):
            return None
        is_nest = all(a.range.holds(b.range) for a, b in pairwise(sources))
        if len(sources) > 1 and is_nest and above + self._height(loop, place) == len(sources):
            return replace(place, sources=sources[above : above + 1])
        return place

    def _height(self, loop: Loop, place: _Place) -> int:
        """How deep loops of this line nest from here down."""
        below = (each for each in loop.children if self._by_head(_control(each)) == place)
        return 1 + max((self._height(each, place) for each in below), default=0)

    def _text(self, place: _Place, head_only: bool) -> str:
        document, head = self.documents(place.origin.path), place.sources[-1].head
        assert document is not None
        return document.lines.within(head) if head_only else document.lines.line(head.end.line)

    def _unrolled(self, function: Function, group: Sequence[Tie], paths: Paths) -> Iterator[Tie]:
        by_loop = {tie.loop: tie for tie in group}
        for version in paths.versions(list(by_loop)):
            measured = weights(version)
            least, most = min(measured), max(measured)
            lightest = (loop for loop, own in zip(version, measured, strict=True) if own == least < most)
            rests = {loop for loop in lightest if counts_a_remainder(function, loop, most // least)}
            is_compared = rests and not any(each % least for each in measured)
            for loop, own in zip(version, measured, strict=True):
                tie = by_loop[loop]
                unroll = None if not tie.sources else own // least if is_compared else self._estimate(tie)
                work = kinds_of_work(loop) if len(group) > 1 else frozenset()
                yield replace(tie, unroll=unroll, is_rest=loop in rests, weight=own, weight_in_ptx=own, work=work)

    def _estimate(self, tie: Tie) -> int | None:
        assert tie.origin is not None
        source, depth = tie.sources[0], len(tie.callers) + 1

        def is_direct(each: Instruction) -> bool:
            """It lies in no inner loop of the source, which may have been unrolled too."""
            chain = each.origins[: len(each.origins) - depth + 1] if len(each.origins) >= depth else ()
            inner = chain[:-1]
            return (
                bool(chain)
                and self.loops_around(chain[-1])[-1:] == (source,)
                and not any(map(self.loops_around, inner))
            )

        head = self._text(_Place(tie.origin, tie.callers, (source,)), head_only=True)
        return estimated_factor(tie.loop, is_direct, head)

    def _through_ptx(self, function: Function, loop: Loop) -> Tie:
        own = [each for block in loop.own_blocks for each in block.instructions]
        made = Counter(found for each in own if (found := function.ptx_of(each)))
        closing = [found for each in _control(loop) if (found := function.ptx_of(each))]
        # ptxas makes loops of its own out of one instruction, such as an atomic that the GPU lacks.
        branches = [(ptx, each) for ptx, each in closing if is_branch(each) or each.op in ("ret", "exit")]
        around = [(ptx, closed) for ptx, each in branches if (closed := _loop_closed_by(ptx, each))]
        if not around and len(made) > 2:
            around = _loop_of_most(made)
        if not around:
            chain = next((each.origins for _, each in (*closing, *made) if each.origins), ())
            return Tie(loop, chain[0] if chain else None, chain[1:])
        ptx, source = min(around, key=lambda pair: sum(1 for _ in pair[1].enclosing))
        tie, copies = self.ties(ptx)[source], copies_by_ptxas(function, own, source)
        return replace(tie, loop=loop, unroll=tie.unroll and tie.unroll * copies, weight=tie.weight * copies)


def _control(loop: Loop) -> list[Instruction]:
    """The branches that close or leave a loop, and are no inner loop's."""
    back = [latch.instructions[-1] for latch in loop.latches if latch.loop is loop]
    found = list(dict.fromkeys([*filter(is_branch, back), *exits(loop)]))
    return found or [latch.instructions[-1] for latch in loop.latches]


def _loop_closed_by(function: Function, branch: Instruction) -> Loop | None:
    blocks = function.graph.block_of
    block = blocks[branch.index] if branch.index < len(blocks) else None
    if not block or not (loop := block.loop):
        return None
    leaves = any(loop not in (each.loop.enclosing if each.loop else ()) for each in block.successors)
    return loop if block in loop.latches or leaves or not is_branch(branch) else None


def _loop_of_most(made: Counter[tuple[Function, Instruction]]) -> list[tuple[Function, Loop]]:
    """The outermost loop of PTX that gave a good share of these instructions and all of whose own ones came along."""
    shares: Counter[tuple[Function, Loop]] = Counter()
    for ptx, each in made:
        if each.index < len(ptx.graph.block_of) and (loop := ptx.graph.block_of[each.index].loop):
            shares[ptx, loop] += 1
    return [
        (ptx, loop)
        for (ptx, loop), count in shares.most_common(1)
        if 3 * count >= sum(len(block.instructions) for block in loop.own_blocks)
    ]


def _is_borrowed(function: Function, loop: Loop) -> bool:
    """Whether it is written in inline assembly, or reduces the argument of a sine."""
    before = (each for block in loop.header.predecessors if block not in loop.latches for each in block.instructions)
    reads_table = not loop.children and any(
        TABLE_OF_SINE in each.operand_text for each in (*before, *loop.instructions)
    )
    return reads_table or all(latch.instructions[-1].scope for latch in loop.latches)


def _groups(ties: Sequence[Tie]) -> list[list[Tie]]:
    """The loops that were made of one, leaving apart those that lie inside another of their own."""
    groups: dict[object, list[Tie]] = defaultdict(list)
    for tie in ties:
        depth = 0 if tie.sources else sum(1 for _ in tie.loop.enclosing)
        groups[(tie.origin, tie.callers, tie.sources, depth) if tie.origin else tie.loop].append(tie)
    return list(groups.values())


def _with_mains(ties: Sequence[Tie], paths: Paths) -> list[Tie]:
    ranked: list[Tie] = []
    for group in _groups(ties):
        by_loop = {tie.loop: tie for tie in group}
        versions = [[by_loop[each] for each in loops] for loops in paths.versions(list(by_loop))]
        works = [frozenset[object]().union(*(tie.work for tie in version)) for version in versions]
        distinct = set(works)
        for version, work in zip(versions, works, strict=True):
            is_lesser = any(work < other for other in distinct)
            # ptxas may unroll a main loop again, or leave nothing of it.
            most: dict[int, int] = defaultdict(int)
            unrolled = [each for each in version if not each.is_rest] or version
            for tie in unrolled:
                most[tie.weight_in_ptx] = max(most[tie.weight_in_ptx], tie.weight)
            mains = {tie.loop for tie in unrolled if tie.weight == most[tie.weight_in_ptx] and not is_lesser}
            ranked += (replace(tie, is_main=tie.loop in mains, is_lesser=is_lesser) for tie in version)
    return sorted(ranked, key=lambda tie: tie.loop.header.index)
