"""A kernel's SASS, decoded once into steps for the interpreter."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from warplens.access.clobbers import clobbered_by
from warplens.access.flow import Flow
from warplens.access.memory import MemoryAccess, access_of
from warplens.access.operands import DISCARDED, TRUE, Operand, UnknownForm, opposite, results_of, source_of, words_of
from warplens.access.semantics import Operation, operation_of
from warplens.code.cfg import BasicBlock, is_branch
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Opcode, split_operands
from warplens.lazy import cached_property, lazy_pattern

ALWAYS, NEVER = Operand(TRUE), Operand(TRUE, opposite)
_STACK_SLOT = lazy_pattern(r"\[R1(?:\+(0x\w+))?\]")


class Step(NamedTuple):
    guard: Operand
    instruction: Instruction
    operation: Operation
    access: MemoryAccess | None = None
    is_call: bool = False


class Passage(NamedTuple):
    """A basic block, and the way out of it."""

    steps: tuple[Step, ...]
    conditions: tuple[Operand, ...]
    """Threads for which all hold take the jump."""
    jumps: tuple[BasicBlock, ...]
    """Where it may lead. A thread that jumps to none has ended or returned."""
    following: BasicBlock | None
    returns: bool


class SassProgram:
    def __init__(self, sass: Function, ptx: Function) -> None:
        graph, self.sass = sass.graph, sass
        writers = (each.index for each in sass.instructions if each.operand_text.startswith("R1,"))
        # With no array on the stack, and a stack pointer that stays put, only spills reach the stack.
        self._has_slots = max(writers, default=0) < 16 and "__local_depot" not in ptx.text
        self.callees = {
            call: graph.block_of[targets[0]]
            for call, targets in graph.targets.items()
            if targets and not is_branch(sass.instructions[call])
        }
        self.passages = {block: self._passage(block) for block in graph.blocks}
        ends = (each for each in graph.blocks if each.instructions[-1].op in ("EXIT", "RET"))
        self.flow = Flow([*graph.blocks[:1], *self.callees.values()], ends, set(filter(self._asserts, graph.blocks)))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(step for each in self.passages.values() for step in each.steps)

    @cached_property
    def accesses(self) -> dict[int, MemoryAccess]:
        """By the index of the instruction."""
        return {step.instruction.index: step.access for step in self.steps if step.access}

    @cached_property
    def inputs(self) -> frozenset[str]:
        """Every slot that something is computed from."""
        computed = (source.slot for step in self.steps for source in step.operation.sources)
        addresses = (address for each in self.accesses.values() for address in each.addresses or ())
        return frozenset((*computed, *(term.low for address in addresses for term in address.terms)))

    def is_foreign(self, call: Instruction) -> bool:
        """Whether a call leaves this code for some that may touch memory unseen."""
        return call.index not in self.callees and self._called(call) not in ("vprintf", "__assertfail")

    def _called(self, call: Instruction) -> str | None:
        made = self.sass.ptx_of(call)
        return made[1].callee if made else None

    def _asserts(self, block: BasicBlock) -> bool:
        return any(
            each.op == "CALL" and not each.guard and self._called(each) == "__assertfail" for each in block.instructions
        )

    def _passage(self, block: BasicBlock) -> Passage:
        graph, last = self.sass.graph, block.instructions[-1]
        following = graph.blocks[block.index + 1] if block.index + 1 < len(graph.blocks) else None
        is_jump = is_branch(last) or last.op in ("EXIT", "RET", "KILL", "BPT")
        conditions = [_guard(last) if is_jump else NEVER]
        if last.op == "BRA" and "DIV" in last.modifiers:  # To a slower copy of a shuffle, for a warp that has diverged.
            conditions = [NEVER]
        elif last.op == "BRA" and "CONV" not in last.modifiers:
            conditions += map(source_of, last.operands[:-1])
        targets = graph.targets[last.index] if is_branch(last) else ()
        jumps = dict.fromkeys(graph.block_of[at] for at in targets if at < len(graph.block_of))
        if is_branch(last) and not jumps:
            raise UnknownForm
        steps = _without_idle(map(self._step, block.instructions))
        return Passage(tuple(steps), tuple(conditions), tuple(jumps), following, last.op == "RET")

    def _step(self, instruction: Instruction) -> Step:
        guard = _guard(instruction)
        if instruction.op == "CALL" and not is_branch(instruction):
            return Step(guard, instruction, Operation(()), is_call=True)
        return Step(guard, instruction, *_decoded(instruction.opcode, instruction.operand_text, self._has_slots))


def _guard(instruction: Instruction) -> Operand:
    guard = instruction.guard
    return source_of("!" * guard.is_negated + guard.predicate) if guard else ALWAYS


@lru_cache(maxsize=16384)
def _decoded(opcode: Opcode, operand_text: str, has_slots: bool) -> tuple[Operation, MemoryAccess | None]:
    operands = split_operands(operand_text.replace(".reuse", ""))
    try:
        if has_slots and opcode.op in ("LDL", "STL"):
            return _spill(opcode, operands), None
        return operation_of(opcode.op, opcode.modifiers, operands), None
    except UnknownForm:
        return Operation(clobbered_by(opcode, operands)), access_of(opcode, operands)


def _spill(opcode: Opcode, operands: tuple[str, ...]) -> Operation:
    register, place = operands if opcode.op == "LDL" else operands[::-1]
    if not (found := _STACK_SLOT.fullmatch(place)):
        raise UnknownForm
    count = next((int(each) // 32 for each in opcode.modifiers if each.isdigit()), 1)
    slots = tuple(f"stack{int(found[1] or '0', 16) // 4 + each}" for each in range(count))
    results, sources = (
        (results_of(register, count), slots) if opcode.op == "LDL" else (slots, words_of(register, count))
    )
    is_whole = {"U8", "S8", "U16", "S16"}.isdisjoint(opcode.modifiers)
    return Operation(results, tuple(map(Operand, sources)), (lambda *words: words) if is_whole else None)


def _without_idle(steps: Iterator[Step]) -> Iterator[Step]:
    """Most of a kernel computes on loaded data. Such steps are joined, or left out if all they write is unknown."""
    unknown, lost = {DISCARDED}, dict[str, None]()
    step = None
    for step in steps:
        operation = step.operation
        is_computed = operation.compute and unknown.isdisjoint(source.slot for source in operation.sources)
        if step.guard == NEVER:
            continue
        if not (is_computed or step.access or step.is_call):
            fresh = [each for each in operation.results if each not in unknown]
            if step.guard == ALWAYS:
                unknown.update(fresh)
                lost.update(dict.fromkeys(fresh))
            if step.guard == ALWAYS or not fresh:
                continue
            step = step._replace(operation=Operation(operation.results))
        if lost:
            yield Step(ALWAYS, step.instruction, Operation(tuple(lost)))
            lost.clear()
        yield step
        if step.is_call:
            unknown = {DISCARDED}
        elif is_computed:
            unknown -= set(operation.results) - {DISCARDED}
        elif step.guard == ALWAYS:
            unknown.update(operation.results)
    if lost and step:
        yield Step(ALWAYS, step.instruction, Operation(tuple(lost)))
