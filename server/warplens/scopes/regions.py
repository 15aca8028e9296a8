"""The code that a scope covers."""

from collections.abc import Callable, Sequence

from warplens.code.cfg import Loop
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.region import Region
from warplens.scopes.owners import UNKNOWN, Owners, owners_of
from warplens.scopes.ties import Atlas, Tie
from warplens.source.body import SourceLoop, bodies_on
from warplens.source.document import Document
from warplens.source.scopes import Extent
from warplens.source.selectors import CheckScope


class NoRegion(Exception):
    """A scope has no code, or none that can be tied to it. The message says which."""


class Regions:
    """Finds the code of the scopes in one document. `is_own` says whether a path of the line info is that document."""

    def __init__(self, document: Document, is_own: Callable[[str], bool], atlas: Atlas) -> None:
        self.document, self.is_own, self.atlas = document, is_own, atlas
        self._owners: dict[Function, list[Owners]] = {}
        self._ties: dict[Function, dict[SourceLoop, list[Tie]]] = {}
        self._lines: dict[Function, frozenset[int]] = {}

    def of(self, extent: Extent, functions: Sequence[Function], every_copy: bool = False) -> list[Region]:
        """What a check must hold on, each by itself. `functions` are a kernel and those that it calls.

        Of the loops that were made of one, only the most unrolled count, unless `every_copy`. Raises NoRegion.
        """
        if extent.scope is CheckScope.HERE:
            return self._of_statement(extent.lines, functions)
        if extent.loop is None:
            return [self._of_kernel(functions[0], every_copy)]
        tied = [(each, tie) for each in functions for tie in self.ties_to(extent.loop, each)]
        if any(len(tie.sources) > 1 for _, tie in tied):
            raise NoRegion(
                f"[loop] can't be tied to code with certainty: line {extent.loop.line} has several loops, which the "
                "compiler doesn't tell apart; give each a line of its own"
            )
        if not tied:
            raise NoRegion(self._why_no_loop(extent.loop, functions))
        return [Region.of_loop(function, tie.loop) for function, tie in tied if every_copy or tie.is_main]

    def ties_to(self, loop: SourceLoop, function: Function) -> list[Tie]:
        if not self.has_code(loop.range.lines, [function]):
            return []
        if function not in self._ties:
            self._ties[function] = {}
            for tie in self.atlas.ties(function).values():
                for source in tie.sources if tie.origin and self.is_own(tie.origin.path) else ():
                    self._ties[function].setdefault(source, []).append(tie)
        return self._ties[function].get(loop, [])

    def has_code(self, lines: range, functions: Sequence[Function]) -> bool:
        return any(not self._lines_in(function).isdisjoint(lines) for function in functions)

    def is_in_doubt(self, loop: SourceLoop, functions: Sequence[Function]) -> bool:
        """Whether a loop that is tied to none stands on the head of this one."""
        return any(
            not tie.sources and tie.origin and self.is_own(tie.origin.path) and tie.origin.line in loop.head.lines
            for function in functions
            for tie in self.atlas.ties(function).values()
        )

    def _lines_in(self, function: Function) -> frozenset[int]:
        if function not in self._lines:
            origins = {each for chain in set(function.origins) for each in chain}
            self._lines[function] = frozenset(each.line for each in origins if self.is_own(each.path))
        return self._lines[function]

    def _why_no_loop(self, loop: SourceLoop, functions: Sequence[Function]) -> str:
        if not self.has_code(loop.range.lines, functions):
            return f"the loop of line {loop.line} made no code"
        if self.is_in_doubt(loop, functions):
            return (
                f"[loop] can't be tied to code with certainty: the loop of line {loop.line} was unrolled, or can't be "
                "told from one inside a call on that line; give its body a line of its own"
            )
        in_ptx = {place[0] for each in functions for place in each.made_from if place}
        who = "ptxas" if any(self.ties_to(loop, each) for each in in_ptx) else "the compiler"
        return f"{who} unrolled the loop of line {loop.line}, and no loop is left; judge its code with [here]"

    def _of_kernel(self, function: Function, every_copy: bool) -> Region:
        ties = self.atlas.ties(function).values()
        outer = [tie.loop for tie in ties if not tie.loop.parent and (every_copy or tie.is_main)]
        if not outer:
            raise NoRegion("[loop] has no code: the kernel has no loop, or each was unrolled")
        inside = sorted((each for loop in outer for each in loop.instructions), key=lambda each: each.index)
        loops: list[Loop] = list(outer)
        for loop in loops:
            loops += loop.children
        return Region(function, tuple(inside), tuple(loops))

    def _of_statement(self, lines: range, functions: Sequence[Function]) -> list[Region]:
        regions = []
        for function in (each for each in functions if self.has_code(lines, [each])):
            sure, doubtful = [], []
            for each in Region.whole(function).instructions:
                owners = self._owners_of(function, each)
                inside = [any(line in lines for line in chain) for chain in owners]
                if all(inside):
                    sure.append(each)
                elif any(inside) or UNKNOWN in owners:
                    doubtful.append(each)
            if sure:
                regions.append(Region(function, tuple(sure), doubtful=tuple(doubtful)))
        if not regions:
            raise NoRegion(
                f"the statement of line {lines[0]} made no code: it is left out, unused, or merged into another"
            )
        return regions

    def _owners_of(self, function: Function, instruction: Instruction) -> Owners:
        if function.is_sass:
            if not (found := function.ptx_of(instruction)):
                return frozenset([tuple(each.line for each in instruction.origins if self.is_own(each.path))])
            function, instruction = found
        if function not in self._owners:
            loops = {
                loop
                for body in {body for line in self._lines_in(function) for body in bodies_on(self.document, line)}
                for loop in body.loops
            }
            copied = [each.range.lines for each in loops if [tie.unroll for tie in self.ties_to(each, function)] != [1]]
            heads = frozenset(line for each in loops for line in each.head.lines)
            self._owners[function] = owners_of(function, self.is_own, copied, heads)
        return self._owners[function][instruction.index]
