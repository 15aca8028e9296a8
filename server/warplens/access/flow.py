"""The order in which a block's threads run the basic blocks, and what lies between a branch and their reunion."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf

from warplens.code.cfg import BasicBlock, Loop
from warplens.lazy import cached_property

Turn = tuple[float, ...]


class Flow:
    def __init__(self, roots: Sequence[BasicBlock], ends: Iterable[BasicBlock], traps: set[BasicBlock]) -> None:
        """`roots` start the kernel and its subroutines, `ends` may leave them, and `traps` never go on."""
        self._ends, self._traps = [each for each in ends if each not in traps], traps
        self._rank = {block: -number for number, block in enumerate(_postorder(roots, lambda each: each.successors))}
        self.turns: dict[BasicBlock, Turn] = {
            block: (*(self._rank[each.header] for each in _nest(block)), rank) for block, rank in self._rank.items()
        }
        """Threads reunite if the least goes first: a loop's blocks are together, and each follows those before it."""
        self._skipped: dict[tuple[BasicBlock, Loop | None], tuple[list[BasicBlock], BasicBlock | None]] = {}

    def next_trip(self, loop: Loop) -> Turn:
        return (*self.turns[loop.header][:-1], inf)

    def is_trap(self, block: BasicBlock) -> bool:
        return block in self._traps

    def reached(self, start: BasicBlock) -> Iterator[BasicBlock]:
        return _postorder((start,), lambda each: each.successors)

    def skipped(self, start: BasicBlock, loop: Loop | None = None) -> tuple[list[BasicBlock], BasicBlock | None]:
        """The blocks that may run after one, and the first that must, outside the loop if one is given."""
        if (start, loop) not in self._skipped:
            reunion = self._reunions.get(start)
            while loop and reunion and loop in _nest(reunion):
                reunion = self._reunions.get(reunion)

            def following(block: BasicBlock) -> list[BasicBlock]:
                return [each for each in block.successors if each is not reunion and each not in self._traps]

            self._skipped[start, loop] = list(_postorder(following(start), following)), reunion
        return self._skipped[start, loop]

    @cached_property
    def _reunions(self) -> dict[BasicBlock, BasicBlock | None]:
        """The immediate post-dominators, by the method of Cooper, Harvey and Kennedy. None is the end."""
        ends = set(self._ends)
        order = list(
            _postorder(self._ends, lambda block: (each for each in block.predecessors if each not in self._traps))
        )
        number = {block: at for at, block in enumerate(order)}
        end = len(order)
        found = {end: end}

        def common(a: int, b: int) -> int:
            while a != b:
                a, b = (found[a], b) if a < b else (a, found[b])
            return a

        is_changing = True
        while is_changing:
            is_changing = False
            for at in reversed(range(end)):
                after = (number.get(each, -1) for each in order[at].successors)
                first, *others = [end] * (order[at] in ends) + [each for each in after if each in found]
                for other in others:
                    first = common(first, other)
                is_changing |= found.get(at) != first
                found[at] = first
        return {block: order[found[at]] if found[at] < end else None for at, block in enumerate(order)}


def _nest(block: BasicBlock) -> list[Loop]:
    return list(block.loop.enclosing)[::-1] if block.loop else []


def _postorder(
    roots: Iterable[BasicBlock], following: Callable[[BasicBlock], Iterable[BasicBlock]]
) -> Iterator[BasicBlock]:
    met: set[BasicBlock] = set()
    path: list[tuple[BasicBlock | None, Iterator[BasicBlock]]] = [(None, iter(roots))]
    while path:
        if block := next((each for each in path[-1][1] if each not in met), None):
            met.add(block)
            path.append((block, iter(following(block))))
        elif block := path.pop()[0]:
            yield block
