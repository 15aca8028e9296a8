"""What is known of each thread's registers."""

from collections.abc import Iterable, Mapping

import numpy as np

from warplens.access.alu import Value
from warplens.access.operands import DISCARDED, Operand

Mask = Value
"""An array that says of each thread whether it takes part."""
_PRESERVED = frozenset(("PT", "R1"))


class Registers:
    def __init__(self, given: Mapping[str, Value], alive: Mask) -> None:
        self._values = dict(given)
        self._holes: dict[str, Mask] = {}
        """For a slot that has a value, the threads for which it is not known."""
        self.alive = alive
        """Those that haven't ended. Passing this very array spares a merge with the others' values."""

    def read(self, source: Operand, active: Mask) -> Value:
        """None unless it is known for all the active threads."""
        slot, change = source
        if (value := self._values.get(slot)) is None:
            return None
        if slot in self._holes and (self._holes[slot] & active).any():
            return None
        return change(value) if change else value

    def write(self, slot: str, value: Value, active: Mask) -> None:
        if value is None or slot == DISCARDED:
            self.forget((slot,), active)
        elif active is self.alive:
            self._values[slot] = value
            self._holes.pop(slot, None)
        elif (old := self._values.get(slot)) is None:
            self._values[slot], self._holes[slot] = value, ~active
        else:
            is_same = type(old) in (int, bool) and type(value) is type(old) and old == value
            self._values[slot] = value if is_same else np.where(active, value, old)
            if slot in self._holes:
                self._holes[slot] = self._holes[slot] & ~active

    def forget(self, slots: Iterable[str], active: Mask) -> None:
        for slot in self._values.keys() & slots:
            if active is self.alive:
                del self._values[slot]
            else:
                self._holes[slot] = self._holes.get(slot, False) | active

    def forget_volatile(self, active: Mask) -> None:
        """Those that a function of another file may change."""
        self.forget([each for each in self._values if each[0] in "RUP" and each not in _PRESERVED], active)
