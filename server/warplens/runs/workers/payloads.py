"""What each rank sends in a collective, and what it must receive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

POISON = -1
"""Fills a buffer that is to be received into. No payload holds it."""
ELEMENT_BYTES = 4
_PERIOD = 65521
"""A prime, so that a piece which lands a power of two away from its place never fits there."""


def values(senders: Sequence[int], start: int, count: int, salt: int) -> Any:
    """The sum of these world ranks' elements from place `start`. One rank's has rank + 1 in its upper 16 bits."""
    places = np.arange(start, start + min(count, _PERIOD), dtype=np.int64) + salt
    period = sum((sender + 1 << 16) + places * (31 * sender * sender + 7919) % _PERIOD for sender in senders)
    return np.resize(np.asarray(period).astype(np.int32), count)


@dataclass(frozen=True)
class Exchange:
    """One operation as one member of a team sees it. `count` is the whole buffer's; `salt` sets each call apart."""

    op: str
    members: Sequence[int]
    position: int
    count: int
    salt: int

    @classmethod
    def of_size(cls, op: str, members: Sequence[int], rank: int, size: int, salt: int) -> Exchange:
        """Of at most `size` bytes, unless that leaves a member no element."""
        parts = 1 if op in ("all_reduce", "broadcast") else len(members)
        return cls(op, members, members.index(rank), max(size // ELEMENT_BYTES // parts, 1) * parts, salt)

    @property
    def root(self) -> int:
        return self.salt % len(self.members)

    @property
    def _part(self) -> int:
        return self.count // len(self.members)

    def sent(self) -> Any:
        count = self._part if self.op == "all_gather" else self.count
        return values([self.members[self.position]], 0, count, self.salt)

    def expected(self) -> Any:
        mine = self.position * self._part
        if self.op == "all_reduce":
            return values(self.members, 0, self.count, self.salt)
        if self.op == "reduce_scatter":
            return values(self.members, mine, self._part, self.salt)
        if self.op == "broadcast":
            return values([self.members[self.root]], 0, self.count, self.salt)
        start = mine if self.op == "alltoall" else 0
        return np.concatenate([values([member], start, self._part, self.salt) for member in self.members])

    def fault(self, received: Any, expected: Any) -> str | None:
        wrong = received != expected
        if not wrong.any():
            return None
        place = int(wrong.argmax())
        return (
            f"{self.count * ELEMENT_BYTES} bytes: {int(wrong.sum())} of {len(expected)} elements wrong; element {place}"
            f" is {self._explain(int(received[place]))}, expected {self._explain(int(expected[place]))}"
        )

    def _explain(self, value: int) -> str:
        sender = (value >> 16) - 1
        if value == POISON:
            return "unwritten"
        return f"{value} (from rank {sender})" if "reduce" not in self.op and sender in self.members else str(value)
