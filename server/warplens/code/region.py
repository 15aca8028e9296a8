"""A part of a function's code, for checks, budgets and lints to judge."""

from dataclasses import dataclass, replace
from functools import cached_property

from warplens.code.cfg import Loop, falls_through, is_branch
from warplens.code.function import Function
from warplens.code.instructions import Instruction


@dataclass(frozen=True, eq=False)
class Region:
    function: Function
    instructions: tuple[Instruction, ...]
    """In the order of the text, with none of the padding that ends SASS."""
    own_loops: tuple[Loop, ...] = ()
    """The loops that it was asked for as."""
    doubtful: tuple[Instruction, ...] = ()
    """Further instructions that may or may not belong. A verdict stands only if they don't change it."""

    @classmethod
    def whole(cls, function: Function) -> "Region":
        return cls(function, tuple(each for block in function.graph.blocks for each in block.instructions))

    @classmethod
    def of_loop(cls, function: Function, loop: Loop) -> "Region":
        return cls(function, loop.instructions, (loop,))

    @cached_property
    def widest(self) -> "Region":
        """With the doubtful instructions in it."""
        everything = sorted((*self.instructions, *self.doubtful), key=lambda each: each.index)
        return replace(self, instructions=tuple(everything), doubtful=()) if self.doubtful else self

    @cached_property
    def indices(self) -> frozenset[int]:
        return frozenset(each.index for each in self.instructions)

    @cached_property
    def lines(self) -> frozenset[int]:
        """Those of its instructions, with the labels, pragmas and comments that lead up to each."""
        function, lines = self.function, set[int]()
        for each in self.instructions:
            first = function.line_at(function.instructions[each.index - 1].end - 1) + 1 if each.index else each.line
            lines.update(range(min(first, each.line), function.line_at(each.end - 1) + 1))
        return frozenset(lines)

    @property
    def loops(self) -> list[Loop]:
        """Those that it goes round."""
        return [
            loop
            for loop in self.function.loops
            if any(latch.instructions[-1].index in self.indices for latch in loop.latches)
        ]

    @property
    def branches(self) -> list[Instruction]:
        """All but the way round its own loops."""
        own = {each.index for loop in self.own_loops for each in way_round(loop)}
        return [each for each in self.instructions if is_branch(each) and each.index not in own]


def exits(loop: Loop) -> list[Instruction]:
    """The instructions that may leave a loop, from none of its inner ones."""
    inside = set(loop.blocks)
    return [
        block.instructions[-1]
        for block in loop.own_blocks
        if not inside.issuperset(block.successors) or (block.instructions[-1].op in ("EXIT", "ret", "exit", "RET"))
    ]


def way_round(loop: Loop) -> list[Instruction]:
    """What any loop needs: one branch back, and one test for its end if that branch makes none."""
    back = [last for latch in loop.latches if is_branch(last := latch.instructions[-1])]
    last_back = sorted(back, key=lambda each: each.index)[-1:]
    leaving = exits(loop)
    if any(falls_through(each) and each in leaving for each in last_back):
        return last_back
    return [*last_back, *leaving[-1:]]
