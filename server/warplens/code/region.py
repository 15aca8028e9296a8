"""A part of a function's code, for checks, budgets and lints to judge."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec import Struct

from warplens.code.cfg import Loop, falls_through, is_branch
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.names import name_of
from warplens.code.ptx import Module
from warplens.lazy import cached_property
from warplens.structs import replace


class Region(Struct, frozen=True, eq=False, dict=True):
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

    def callees(self, module: Module) -> Iterator[tuple[str, str]]:
        """The name and the instructions of each function that it calls, also through others."""
        function = self.function
        calls = [each for each in self.instructions if each.op in ("call", "CALL") and not is_branch(each)]
        starts = sorted((at, name) for name, at in function.labels.items() if name.startswith("$"))
        # Unless code is relocatable, ptxas puts a copy of each callee after the kernel's own SASS.
        bounds = pairwise([*starts, (len(function.instructions), "")])
        inside = {name: function.instructions[at:end] for (at, name), (end, _) in bounds}
        met = set()
        for call in calls:
            symbol = call.callee or call.operand_text.rpartition("(")[2].rstrip(")")
            if symbol in met:
                continue
            met.add(symbol)
            if symbol in inside:
                calls += (each for each in inside[symbol] if each.op == "CALL" and not is_branch(each))
                yield str(name_of(symbol.rpartition("$")[2])), "\n".join(each.text for each in inside[symbol])
            elif callee := module.functions.get(symbol):
                for each in (callee, *module.callees(callee)):
                    yield str(each.name), "\n".join(line.text for line in each.instructions)

    @property
    def reloads(self) -> list[Instruction]:
        return [each for each in self.instructions if each.op == "LDL" and is_spill(self.function, each)]

    @property
    def branches(self) -> list[Instruction]:
        """All but the way round its own loops."""
        own = {each.index for loop in self.own_loops for each in way_round(loop)}
        return [each for each in self.instructions if is_branch(each) and each.index not in own]


def is_spill(sass: Function, instruction: Instruction) -> bool:
    """Whether it is a local load or store that ptxas added. That moves a spilled register, if ptxas spilled any."""
    if instruction.op not in ("LDL", "STL"):
        return False
    made = sass.ptx_of(instruction)
    return not (made and made[1].op == instruction.op[:2].lower() and made[1].opcode.space in ("local", ""))


def spilled_bytes(spills: Iterable[Instruction]) -> int:
    return sum(next((int(word) for word in each.modifiers if word.isdigit()), 32) for each in spills) // 8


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
