"""The versions of a loop. The compiler may take a test out of a loop, and make one loop for each of its outcomes."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import zip_longest

from warplens.code.cfg import BasicBlock, FlowGraph, Loop
from warplens.lazy import cached_property


class Paths:
    """Which loops of a function lie on one path through the code around them."""

    def __init__(self, graph: FlowGraph) -> None:
        self.graph = graph

    def versions(self, loops: Sequence[Loop]) -> list[list[Loop]]:
        """A main loop, its loop over the rest, and the copies that unrolling an outer loop makes are one version."""
        found: list[list[Loop]] = []
        for loop in loops:
            own = next((each for each in reversed(found) if self._are_on_one(each[-1], loop)), None)
            if own:
                own.append(loop)
            else:
                found.append([loop])
        return found

    def _are_on_one(self, one: Loop, other: Loop) -> bool:
        nests = zip_longest(*(reversed(list(each.enclosing)) for each in (one, other)))
        first, second = next((pair for pair in nests if pair[0] is not pair[1]), (None, None))
        if not first or not second:
            return True
        ahead, bits = self._ahead, self._bits
        return bool(ahead[first.header] & bits[second.header] or ahead[second.header] & bits[first.header])

    @cached_property
    def _bits(self) -> dict[BasicBlock, int]:
        return {loop.header: 1 << number for number, loop in enumerate(self.graph.loops)}

    @cached_property
    def _ahead(self) -> dict[BasicBlock, int]:
        """The headers that each block leads to without going round."""
        back = {(latch, loop.header) for loop in self.graph.loops for latch in loop.latches}
        onward: dict[BasicBlock, list[BasicBlock]] = {}
        waiting = list(self._bits)
        for block in waiting:
            if block not in onward:
                onward[block] = [each for each in block.successors if (block, each) not in back]
                waiting += onward[block]
        ahead: dict[BasicBlock, int] = {}
        for block in TopologicalSorter(onward).static_order():
            ahead[block] = self._bits.get(block, 0)
            for each in onward[block]:
                ahead[block] |= ahead[each]
        return ahead
