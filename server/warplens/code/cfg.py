"""The control-flow graph of a function's PTX or SASS, and its loops."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct, field

from warplens.code.instructions import AsmStatement, Form, Instruction
from warplens.lazy import cached_property, lazy_pattern

BRANCHES = frozenset(("bra", "brx", "BRA", "BRX", "BRXU", "JMP", "JMX", "JMXU"))
_EXITS = frozenset(("ret", "exit", "trap", "EXIT", "RET", "KILL", "BPT"))
_LABEL = lazy_pattern(r"[\w$%.]+")


class BasicBlock(Struct, eq=False):
    index: int
    instructions: Sequence[Instruction]
    successors: list["BasicBlock"] = field(default_factory=list)
    predecessors: list["BasicBlock"] = field(default_factory=list)
    loop: "Loop | None" = None
    """The innermost one that it lies in."""

    def __repr__(self) -> str:
        return f"BasicBlock({self.index})"


class Loop(Struct, eq=False, dict=True):
    header: BasicBlock
    latches: list[BasicBlock]
    """The blocks that go round again."""
    own_blocks: list[BasicBlock] = field(default_factory=list)
    """Those that lie in no inner loop."""
    parent: "Loop | None" = None
    children: list["Loop"] = field(default_factory=list)

    @cached_property
    def blocks(self) -> tuple[BasicBlock, ...]:
        """With those of inner loops, in the order of the text."""
        nest = [self]
        for loop in nest:
            nest += loop.children
        return tuple(sorted((block for loop in nest for block in loop.own_blocks), key=lambda block: block.index))

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(each for block in self.blocks for each in block.instructions)

    @property
    def enclosing(self) -> Iterator["Loop"]:
        """Itself, then each loop around it."""
        loop: Loop | None = self
        while loop:
            yield loop
            loop = loop.parent


class FlowGraph(Struct, frozen=True, eq=False, dict=True):
    blocks: tuple[BasicBlock, ...]
    """In the order of the text. They hold every instruction but the padding that ends SASS."""
    loops: tuple[Loop, ...]
    """In the order of their headers."""
    targets: Mapping[int, tuple[int, ...]]
    """For the index of each branch, and of each call to a subroutine in the same SASS: the indices that it leads to."""

    @cached_property
    def block_of(self) -> tuple[BasicBlock, ...]:
        """By an instruction's index."""
        return tuple(block for block in self.blocks for _ in block.instructions)


def is_branch(instruction: Instruction) -> bool:
    # ptxas leaves a long loop by a call to a label, which never returns.
    return instruction.op in BRANCHES or (instruction.op == "CALL" and "`(.L" in instruction.operand_text)


def falls_through(instruction: Instruction) -> bool:
    if instruction.guard and instruction.guard != ("PT", False):
        return True
    if instruction.op == "BRA":  # It may take a second predicate, or ask whether the warp has diverged.
        return len(instruction.operands) > 1 or not {"DIV", "CONV"}.isdisjoint(instruction.modifiers)
    return instruction.op not in _EXITS and not is_branch(instruction)


def flow_graph(statements: Sequence[AsmStatement], labels: Mapping[str, int]) -> FlowGraph:
    """`labels` are those of SASS, which stand beside its text: the index of the instruction that follows each."""
    instructions = [each for each in statements if isinstance(each, Instruction)]
    targets = _targets(statements, labels)
    end = len(instructions)
    while end and instructions[end - 1].op == "NOP":
        end -= 1
    if end and instructions[end - 1].op == "BRA" and targets.get(end - 1) == (end - 1,):
        end -= 1
    starts = {0, end, *(index for each in targets.values() for index in each)}
    starts.update(each.index + 1 for each in instructions if each.op in _EXITS or is_branch(each))
    bounds = pairwise(sorted(index for index in starts if index <= end))
    blocks = {start: BasicBlock(number, instructions[start:stop]) for number, (start, stop) in enumerate(bounds)}
    for block in blocks.values():
        last = block.instructions[-1]
        following = [last.index + 1] * falls_through(last) + list(targets[last.index] if is_branch(last) else ())
        block.successors = [blocks[index] for index in dict.fromkeys(following) if index in blocks]
        for successor in block.successors:
            successor.predecessors.append(block)
    called = (index for call, each in targets.items() if not is_branch(instructions[call]) for index in each)
    roots = [blocks[index] for index in (0, *called) if index in blocks]
    return FlowGraph(tuple(blocks.values()), _loops(roots), targets)


def _targets(statements: Sequence[AsmStatement], labels: Mapping[str, int]) -> dict[int, tuple[int, ...]]:
    # Inline assembly uses one label again and again, each time inside braces of its own.
    places: dict[tuple[tuple[int, ...], str], int | AsmStatement] = {((), name): at for name, at in labels.items()}
    count, label = 0, ""
    for each in statements:
        if each.form is Form.LABEL:
            places[each.scope, label := each.text[:-1]] = count
        elif each.text.startswith(".branchtargets"):
            places[each.scope, label] = each
        count += each.form is Form.INSTRUCTION

    def named_in(text: str, scope: tuple[int, ...]) -> Iterator[int | AsmStatement]:
        for name in _LABEL.findall(text):
            seen = (places.get((scope[:depth], name)) for depth in range(len(scope), -1, -1))
            if (place := next((each for each in seen if each is not None), None)) is not None:
                yield place

    targets = {}
    for each in statements:
        if isinstance(each, Instruction) and (each.op in BRANCHES or each.op == "CALL"):
            named = list(named_in(each.operand_text, each.scope))
            named += [
                at for table in named if isinstance(table, AsmStatement) for at in named_in(table.text, table.scope)
            ]
            targets[each.index] = tuple(at for at in named if isinstance(at, int))
    return targets


def _loops(roots: Sequence[BasicBlock]) -> tuple[Loop, ...]:
    """Havlak's method: from the innermost header out, walk back from its latches and merge what is met into it."""
    entered, left = _depth_first(roots)
    merged: dict[BasicBlock, BasicBlock] = {}
    side_entries: dict[BasicBlock, list[BasicBlock]] = {}

    def outermost(block: BasicBlock) -> BasicBlock:
        while block in merged:
            merged[block] = merged.get(merged[block], merged[block])
            block = merged[block]
        return block

    loops = []
    for header in reversed(entered):
        inside = range(entered[header], left[header])
        if not (latches := [each for each in header.predecessors if entered.get(each, -1) in inside]):
            continue
        loops.append(loop := Loop(header, latches, [header]))
        header.loop, waiting = loop, list(latches)
        while waiting:
            block = outermost(waiting.pop())
            if block is header or block not in entered:
                continue
            if entered[block] not in inside:  # A `goto` into the loop.
                side_entries.setdefault(header, []).append(block)
                continue
            merged[block] = header
            waiting += (*block.predecessors, *side_entries.get(block, ()))
            if block.loop:
                block.loop.parent = loop
                loop.children.append(block.loop)
            else:
                block.loop = loop
                loop.own_blocks.append(block)
        loop.own_blocks.sort(key=lambda block: block.index)
        loop.children.sort(key=lambda child: child.header.index)
    return tuple(sorted(loops, key=lambda loop: loop.header.index))


def _depth_first(roots: Sequence[BasicBlock]) -> tuple[dict[BasicBlock, int], dict[BasicBlock, int]]:
    """Each block's number in preorder, and the number after its last descendant's."""
    entered: dict[BasicBlock, int] = {}
    left: dict[BasicBlock, int] = {}
    path: list[tuple[BasicBlock | None, Iterator[BasicBlock]]] = [(None, iter(roots))]
    while path:
        if following := next((each for each in path[-1][1] if each not in entered), None):
            entered[following] = len(entered)
            path.append((following, iter(following.successors)))
        elif block := path.pop()[0]:
            left[block] = len(entered)
    return entered, left
