"""Run one block: all threads at once, apart where they diverge, and past whatever depends on data."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct, field

from warplens.access.alu import WARP, Value, joined
from warplens.access.flow import Turn
from warplens.access.memory import Address, MemoryAccess, MemorySpace
from warplens.access.operands import Operand
from warplens.access.program import ALWAYS, SassProgram, Step
from warplens.access.registers import Mask, Registers
from warplens.access.tally import Doubt, Tally
from warplens.code.cfg import BasicBlock, Loop

SHARED_WINDOW, LOCAL_WINDOW = 0x7F01, 0x7F02
"""The upper words of generic addresses."""
_SHARED_BITS = 0xFFFFFF
_DEEPEST_CALL = 16


class Trace(Struct):
    tallies: dict[tuple[int, MemorySpace], Tally] = field(default_factory=lambda: defaultdict(Tally))
    """By the index of the instruction."""
    is_misaligned: bool = False
    """A GPU would fault, so this is no launch that the kernel is meant for."""
    has_foreign_call: bool = False


def run_block(program: SassProgram, given: Mapping[str, Value], threads: Mask, patience: int) -> Trace:
    """A loop is left once it has taken `patience` steps and two trips. All end after four times as many steps."""
    machine = _Machine(program, Registers(given, threads), patience)
    with np.errstate(all="ignore"):
        machine.run(program.sass.graph.blocks[0], threads, 0)
    return machine.trace


class _Machine:
    def __init__(self, program: SassProgram, registers: Registers, patience: int) -> None:
        self.program, self.flow, self.registers = program, program.flow, registers
        self.patience, self.steps, self.trace = patience, 0, Trace()
        self.doubt = Doubt.DATA

    def run(self, entry: BasicBlock, active: Mask, depth: int) -> Mask:
        """Gives the threads that return."""
        waiting: dict[Turn, tuple[BasicBlock, Mask]] = {self.flow.turns[entry]: (entry, active)}
        trips: dict[Loop, tuple[int, int]] = {}
        returned = np.zeros_like(active)
        while waiting:
            block, active = waiting.pop(turn := min(waiting))
            loop = block.loop if block.loop and block.loop.header is block else None
            count, start = trips[loop] if loop in trips and turn != self.flow.turns[block] else (0, self.steps)
            if loop:
                trips[loop] = count + 1, start
            if count > 1 and (self.steps - start > self.patience or self.steps > 4 * self.patience):
                self.doubt = Doubt.LIMIT
                ways = [self._skip(block, active, loop)]
            else:
                ways = self._pass(block, self._whole(active), depth)
            for target, threads in ways:
                if target is None and (self.program.passages[block].returns or depth):
                    returned |= threads
                elif target is None or self.flow.is_trap(target):
                    self.registers.alive = self.registers.alive & ~threads
                else:
                    is_back = (
                        target.loop
                        and target.loop.header is target
                        and self.flow.turns[target] <= self.flow.turns[block]
                    )
                    turn_of = self.flow.next_trip(target.loop) if target.loop and is_back else self.flow.turns[target]
                    waiting[turn_of] = target, waiting[turn_of][1] | threads if turn_of in waiting else threads
        return returned

    def _whole(self, active: Mask) -> Mask:
        alive = self.registers.alive
        return alive if active is alive or active.tobytes() == alive.tobytes() else active

    def _where(self, conditions: Iterable[Operand], active: Mask) -> Mask:
        """The threads for which all hold; False if there are none, and None if that isn't known."""
        for each in conditions:
            if (holds := self.registers.read(each, active)) is None:
                return None
            if isinstance(holds, np.ndarray):
                holds = holds & active
                active = active if holds.tobytes() == active.tobytes() else holds
                holds = holds.any()
            if not holds:
                return False
        return active

    def _pass(self, block: BasicBlock, active: Mask, depth: int) -> list[tuple[BasicBlock | None, Mask]]:
        """Run a basic block, and tell which threads go where."""
        passage = self.program.passages[block]
        self.steps += len(passage.steps) + 1
        for step in passage.steps:
            threads = active if step.guard is ALWAYS else self._where((step.guard,), active)
            if threads is None:
                self._may_run((step,), active)
            elif threads is False:
                continue
            elif step.is_call:
                self._call(step, threads, depth)
            else:
                self._execute(step, threads)
        jumping = self._where(passage.conditions, active)
        if jumping is False:
            return [(passage.following, active)]
        if jumping is None or len(passage.jumps) > 1:
            return [self._skip(block, active, None)]
        jump = (passage.jumps[0] if passage.jumps else None, jumping)
        return [jump] if jumping is active else [jump, (passage.following, active & ~jumping)]

    def _execute(self, step: Step, active: Mask) -> None:
        registers, (results, sources, compute, spans_warp) = self.registers, step.operation
        if step.access:
            self._count(step.instruction.index, step.access, active)
        if compute:
            values = [active] if spans_warp else []
            for source in sources:
                if (value := registers.read(source, active)) is None:
                    break
                values.append(value)
            else:
                for slot, value in zip(results, compute(*values), strict=False):
                    registers.write(slot, value, active)
                return
        registers.forget(results, active)

    def _call(self, step: Step, active: Mask, depth: int) -> None:
        callee = self.program.callees.get(step.instruction.index)
        if callee and depth < _DEEPEST_CALL and self.steps < 4 * self.patience:
            self.run(callee, active, depth + 1)
        else:
            self._may_run((step,), active)

    def _skip(self, block: BasicBlock, active: Mask, loop: Loop | None) -> tuple[BasicBlock | None, Mask]:
        """Go on where the threads must meet again, whichever way they take from here."""
        between, reunion = self.flow.skipped(block, loop)
        self._may_run((step for each in between for step in self.program.passages[each].steps), active)
        return reunion, active

    def _may_run(self, steps: Iterable[Step], active: Mask) -> None:
        written, called, waiting = set[str](), set[BasicBlock](), list(steps)
        for step in waiting:
            written.update(step.operation.results)
            if step.access:
                self._doubt(step.instruction.index, step.access)
            elif step.is_call and not (callee := self.program.callees.get(step.instruction.index)):
                self.trace.has_foreign_call |= self.program.is_foreign(step.instruction)
                self.registers.forget_volatile(active)
            elif step.is_call and callee and callee not in called:
                called.add(callee)
                waiting += (each for block in self.flow.reached(callee) for each in self.program.passages[block].steps)
        self.steps += len(waiting) // 8
        self.registers.forget(written, active)

    def _doubt(self, index: int, access: MemoryAccess) -> None:
        for space in filter(access.is_in, MemorySpace):
            tally = self.trace.tallies[index, space]
            tally.doubt = tally.doubt or self.doubt

    def _count(self, index: int, access: MemoryAccess, active: Mask) -> None:
        if access.lanes < WARP:
            active = active & (np.arange(active.size) % WARP < access.lanes)
        places = [self._address(each, active) for each in access.addresses or ()]
        reading = self._where((access.condition,), active)
        if not places or reading is None or any(each is None for each in places):
            self._doubt(index, access)
            return
        self.steps += 4
        if access.is_copy:  # The low bits say how much of it is filled with zeros.
            source = np.where(reading, places[0] & -access.size, -1)
            destination = np.where(active, places[1] & _SHARED_BITS & -access.size, -1)
            self.trace.tallies[index, MemorySpace.GLOBAL].add(
                MemorySpace.GLOBAL, access.way, access.size, source, destination
            )
            self.trace.tallies[index, MemorySpace.SHARED].add(
                MemorySpace.SHARED, access.way, access.size, destination, source
            )
            return
        address, spaces = places[0], {access.space or MemorySpace.GLOBAL: reading}
        if not access.space:
            is_shared, is_local = address >> 32 == SHARED_WINDOW, address >> 32 == LOCAL_WINDOW
            spaces = {
                MemorySpace.SHARED: reading & is_shared,
                MemorySpace.GLOBAL: reading & np.logical_not(is_shared | is_local),
            }
        for space, threads in spaces.items():
            if np.any(threads):
                addresses = np.where(
                    threads, address & (_SHARED_BITS if space is MemorySpace.SHARED else (1 << 48) - 1), -1
                )
                self.trace.is_misaligned |= bool((addresses % access.size * threads).any())
                self.trace.tallies[index, space].add(space, access.way, access.size, addresses)

    def _address(self, address: Address, active: Mask) -> Value:
        total: Value = address.offset
        for term in address.terms:
            low = self.registers.read(Operand(term.low), active)
            high = self.registers.read(Operand(term.high), active) if term.high else 0
            if low is None or high is None:
                return None
            total = total + (joined(low, high & 0xFFFF) if term.high else low * term.scale)
        return total
