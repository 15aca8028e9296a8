"""The arithmetic of SASS. Each function takes, for each operand, one number for all threads or an array of them.

A word is held as 0 … 2³² - 1 in 64 bits. Longer values go as two words, so that a product may wrap and lose nothing.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Value = Any
"""An int, a bool, or an array of either with one for each thread."""

WORD = 0xFFFFFFFF
WARP = 32
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    **{"EQ": operator.eq, "NE": operator.ne, "LT": operator.lt},
    **{"LE": operator.le, "GT": operator.gt, "GE": operator.ge},
}
CONNECTIVES: dict[str, Callable[[Value, Value], Value]] = {
    "AND": operator.and_,
    "OR": operator.or_,
    "XOR": operator.xor,
}


def select(condition: Value, yes: Value, no: Value) -> Value:
    return np.where(condition, yes, no) if isinstance(condition, np.ndarray) else yes if condition else no


def signed(word: Value) -> Value:
    return (word ^ 0x80000000) - 0x80000000


def unsigned(word: Value) -> Value:
    return word


def joined(low: Value, high: Value) -> Value:
    return signed(high) << 32 | low


def halves(wide: Value) -> tuple[Value, Value]:
    return wide & WORD, wide >> 32 & WORD


def least(a: Value, b: Value) -> Value:
    return select(a < b, a, b)


def multiply_add(a: Value, b: Value, low: Value, high: Value, carry: Value) -> tuple[Value, Value, Value]:
    """The two words of the sum, and its carry."""
    product_low, product_high = halves(a * b)
    low = product_low + low + carry
    high = product_high + high + (low >> 32)
    return low & WORD, high & WORD, high > WORD


def shift_left(low: Value, high: Value, count: Value) -> tuple[Value, Value]:
    return halves(joined(low, high) << count)


def shift_right(low: Value, high: Value, count: Value, is_signed: bool) -> tuple[Value, Value]:
    if is_signed:
        return halves(joined(low, high) >> count)
    return select(count > 32, high >> (count & 31), joined(low, high) >> count & WORD), high >> count


def lookup(table: int, a: Value, b: Value, c: Value, ones: Value) -> Value:
    """The function of three inputs whose truth table is given, bit by bit."""

    def of_two(rows: int) -> Value:
        on, off = ((ones ^ ones, c ^ ones, c, ones)[each] for each in (rows >> 2, rows & 3))
        return on if rows >> 2 == rows & 3 else off ^ (b & (on ^ off))

    on, off = of_two(table >> 4), of_two(table & 15)
    return off ^ (a & (on ^ off))


def permute(a: Value, selector: Value, b: Value) -> Value:
    both, result = joined(a, b), 0
    for place in range(4):
        choice = selector >> 4 * place & 15
        byte = both >> 8 * (choice & 7) & 255
        result = result | select(choice > 7, (byte >> 7) * 255, byte) << 8 * place
    return result


def bits_set(word: Value) -> Value:
    return sum(word >> bit & 1 for bit in range(32))


def highest_bit(word: Value) -> Value:
    """-1 for zero."""
    return plain(np.frexp(np.float64(word))[1].astype(np.int64) - 1)


def reversed_bits(word: Value) -> Value:
    return sum((word >> bit & 1) << 31 - bit for bit in range(32))


def extend(word: Value, width: Value, is_signed: bool) -> Value:
    top = 1 << least(width, 32)
    kept = word & top - 1
    return ((kept ^ top >> 1) - (top >> 1)) & WORD if is_signed else kept


def plain(value: Value) -> Value:
    """A result of NumPy's that is one number, as Python's own."""
    return value if np.ndim(value) else value.item()


def as_float(word: Value) -> Value:
    return np.asarray(word).astype(np.uint32).view(np.float32)


def float_bits(number: Value) -> Value:
    return plain(np.asarray(number, np.float32).view(np.uint32).astype(np.int64))


def rounded_up(words: Sequence[Value], is_signed: bool) -> Value:
    """The least float that is no less than an integer, from which a division starts."""
    *lower, top = (*words[:-1], signed(words[-1]) if is_signed else words[-1])
    exact = np.asarray(top, np.longdouble) * 2.0 ** (32 * len(lower)) + sum(lower)
    near = exact.astype(np.float32)
    return float_bits(np.where(near < exact, np.nextafter(near, np.float32("inf")), near))


def truncated(word: Value, low: float, high: float) -> tuple[Value, Value]:
    """A float's whole part, within bounds, as two words."""
    whole = np.clip(np.trunc(np.nan_to_num(as_float(word)).astype(np.float64)), low, high)
    upper = np.floor(whole / 2.0**32)
    return plain((whole - upper * 2.0**32).astype(np.int64)), plain(upper.astype(np.int64) & WORD)


def by_warp(value: Value, like: Value) -> Value:
    """With a row for each warp."""
    return np.broadcast_to(value, like.shape).reshape(-1, WARP)


def ballot(active: Value, predicate: Value) -> Value:
    return np.repeat(by_warp(active & predicate, active) @ (1 << np.arange(WARP)), WARP)


def first_active(active: Value, word: Value) -> Value:
    if not isinstance(word, np.ndarray):
        return word
    lanes = by_warp(active, active).argmax(axis=1, keepdims=True)
    return np.repeat(np.take_along_axis(by_warp(word, active), lanes, axis=1), WARP)


def shuffle(mode: str, active: Value, word: Value, given: Value, limits: Value) -> tuple[Value, Value]:
    """Whether the source lane is in range, and its word. That is None if a lane reads one that isn't active."""
    thread = np.arange(active.size)
    lane, given, segment = thread & 31, given & 31, limits >> 8 & 31
    bound = lane & segment | limits & 31 & ~segment
    source = {"UP": lane - given, "DOWN": lane + given, "BFLY": lane ^ given, "IDX": lane & segment | given & ~segment}
    in_range = source[mode] >= bound if mode == "UP" else source[mode] <= bound
    chosen = thread - lane + np.where(in_range, source[mode], lane)
    return in_range, None if (active & ~active[chosen]).any() else np.broadcast_to(word, active.shape)[chosen]
