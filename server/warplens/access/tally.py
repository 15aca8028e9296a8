"""Add up what each instruction's requests cost."""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from warplens.access import cost
from warplens.access.alu import WARP, Value
from warplens.access.memory import MemorySpace, Way


class Doubt(StrEnum):
    """Why an instruction has no count."""

    DATA = "depends on data"
    LIMIT = "takes more work to count than the limit allows"


class WarpRequest(NamedTuple):
    """One warp's, with what its own addresses cost."""

    addresses: tuple[int | None, ...]
    size: int
    actual: int
    ideal: int


class Tally(Struct):
    """Of the requests whose addresses are known. With a doubt there may be more."""

    actual: int = 0
    ideal: int = 0
    own: int = 0
    """As in Costs."""
    worst: WarpRequest | None = None
    doubt: Doubt | None = None

    def add(self, space: MemorySpace, way: Way, size: int, addresses: Value, other_side: Value = None) -> None:
        """An address is -1 for a thread that takes no part."""
        # A loop makes one pattern again and again, a whole number of lines further on.
        shift = int(addresses.max()) & -cost.LINE if other_side is None else 0
        pattern = np.where(addresses < 0, -1, addresses - shift + (1 << 50)).tobytes()
        actual, ideal, own, worst = _priced(
            space, way, size, pattern, None if other_side is None else other_side.tobytes()
        )
        self.actual += actual
        self.ideal += ideal
        self.own += own
        if actual and (not self.worst or _rank(worst) > _rank(self.worst)):
            self.worst = worst


def _rank(request: WarpRequest) -> tuple[int, int]:
    return request.actual - request.ideal, request.actual


@lru_cache(maxsize=1024)
def _priced(
    space: MemorySpace, way: Way, size: int, pattern: bytes, other: bytes | None
) -> tuple[int, int, int, WarpRequest]:
    addresses, other_side = (each and np.frombuffer(each, np.int64).reshape(-1, WARP) for each in (pattern, other))
    actual, ideal, own = (cost.sectors if space is MemorySpace.GLOBAL else cost.wavefronts)(
        way, size, addresses, other_side
    )
    warp = ((own - ideal) * 1024 + own).argmax()
    lanes = tuple(None if each < 0 else each for each in np.asarray(addresses)[warp].tolist())
    worst = WarpRequest(lanes, size, int(own[warp]), int(min(own[warp], ideal[warp])))
    return int(actual.sum()), int(ideal.sum()), int(own.sum()), worst
