"""The sectors or wavefronts of each warp's request, by the rules that Nsight Compute counts by on an H100.

Addresses come with a row for each warp, and -1 for a lane that takes no part.
"""

from typing import NamedTuple

import numpy as np

from warplens.access.alu import WARP, Value
from warplens.access.memory import Way

SECTOR, LINE, BANK = 32, 128, 4


class Costs(NamedTuple):
    """Each has one number for each warp."""

    actual: Value
    ideal: Value
    own: Value
    """What their layout alone costs: with no turns on one word, and no wait for the other side of a copy."""


def sectors(way: Way, size: int, addresses: Value, other_side: Value = None) -> Costs:
    actual = own = _firsts(addresses // SECTOR)[1].sum(axis=1)
    if way is Way.BYPASS:
        actual = _moves(addresses, other_side, SECTOR)
    return Costs(actual, np.minimum(actual, _needed(addresses, size, SECTOR)), own)


def wavefronts(way: Way, size: int, addresses: Value, other_side: Value = None) -> Costs:
    width = max(size, BANK)
    lanes, warps = LINE // width, len(addresses)
    own = passes = _passes(addresses, width, lanes, is_shared=True)
    if way in (Way.ATOMIC, Way.SWAP, Way.COPY):
        passes = _passes(addresses, width, lanes, is_shared=False)
    if way is Way.LOAD and width > BANK:
        own = passes = _merged(addresses, width, passes)
    elif way is Way.COPY:
        passes = np.maximum(passes, _passes(other_side, width, lanes, is_shared=False))
    elif way is Way.BYPASS:
        passes = np.where(
            other_side.max(axis=1) < 0, own.reshape(warps, -1).sum(axis=1), _moves(other_side, addresses, LINE)
        )
    actual, rounds = passes.reshape(warps, -1).sum(axis=1), 1 + (way is Way.SWAP)
    ideal = np.minimum(actual, _needed(addresses, size, LINE))
    return Costs(actual * rounds, ideal * rounds, own.reshape(warps, -1).sum(axis=1) * rounds)


def _needed(addresses: Value, size: int, unit: int) -> Value:
    return -(-(addresses >= 0).sum(axis=1) * size // unit)


def _firsts(rows: Value) -> tuple[Value, Value]:
    """The rows in order, and where each of their values first stands."""
    rows = np.sort(rows, axis=1)
    is_first = rows >= 0
    is_first[:, 1:] &= rows[:, 1:] != rows[:, :-1]
    return rows, is_first


def _passes(addresses: Value, width: int, lanes: int, is_shared: bool) -> Value:
    """For each group of so many lanes, the most that one bank serves. Lanes may share a word, or else take turns."""
    words, banks = (addresses // width).reshape(-1, lanes), LINE // width
    words, counts = _firsts(words) if is_shared else (words, words >= 0)
    places = words % banks + np.arange(len(words))[:, None] * banks
    return np.bincount(places[counts], minlength=len(words) * banks).reshape(-1, banks).max(axis=1)


def _merged(addresses: Value, width: int, passes: Value) -> Value:
    """Two groups of a wide load go as one if lanes read in pairs, and no bank then serves two words."""
    lane = np.arange(WARP)
    partners = (addresses[:, lane ^ distance] for distance in (1, 2))
    first, second = (((addresses == each) | (addresses < 0) | (each < 0)).all(axis=1) for each in partners)
    together = _passes(addresses, width, 2 * LINE // width, is_shared=True).reshape(len(addresses), -1)
    return np.where((first | second)[:, None] & (together == 1), 1, passes.reshape(len(addresses), -1, 2).sum(axis=2))


def _moves(source: Value, destination: Value, unit: int) -> Value:
    """Past the L1 cache, lanes go together only if they keep their order within a unit of both memories."""
    keys = (source // unit % (1 << 36) << 24) + (source ^ destination) % (1 << 24)
    return _firsts(np.where(source < 0, -1, keys))[1].sum(axis=1)
