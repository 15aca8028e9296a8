"""Operands of SASS as slots: the names under which the interpreter keeps registers, constants and immediates."""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from warplens.access.alu import WORD, Value
from warplens.lazy import lazy_pattern

ZERO, TRUE, UNKNOWN = "#0", "PT", "?"
DISCARDED = "_"
_REGISTER = lazy_pattern(r"(U?R)([0-9]+)")
_PREDICATE = lazy_pattern(r"!?U?P(?:[0-9]|T)")
_CONSTANT = lazy_pattern(r"c\[(0x\w+)\] ?\[(0x\w+|U?RZ)\]")
_INTEGER = lazy_pattern(r"-?0x[0-9a-f]+")
_DECIMAL = lazy_pattern(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?|INF)")
_SYMBOL = lazy_pattern(r"(32@lo|32@hi|`)\(([\w$]+)\)")


class UnknownForm(Exception):
    """An instruction has a form that the interpreter doesn't know."""


class Operand(NamedTuple):
    slot: str
    change: Callable[[Value], Value] | None = None


def negated(word: Value) -> Value:
    """As the adder takes it: inverted, plus one, which carries for zero."""
    return (1 << 32) - word


def inverted(word: Value) -> Value:
    return word ^ WORD


def opposite(predicate: Value) -> Value:
    return predicate ^ True


def immediate(value: int) -> str:
    return f"#{value & WORD}"


def constant(bank: int, offset: int) -> str:
    return f"c{bank}:{offset}"


def is_predicate(operand: str) -> bool:
    return _PREDICATE.fullmatch(operand) is not None


def is_register(operand: str) -> bool:
    return _REGISTER.fullmatch(operand) is not None or operand in ("RZ", "URZ")


def constant_place(operand: str) -> tuple[int, int] | None:
    found = _CONSTANT.fullmatch(operand)
    return (int(found[1], 16), 0 if found[2].endswith("Z") else int(found[2], 16)) if found else None


@lru_cache(maxsize=8192)
def words_of(operand: str, count: int) -> tuple[str, ...]:
    """The slots of a value that is so many words long, the lowest first."""
    if found := _REGISTER.fullmatch(operand):
        return tuple(f"{found[1]}{int(found[2]) + each}" for each in range(count))
    if operand in ("RZ", "URZ", "SRZ"):
        return (ZERO,) * count
    if place := constant_place(operand):
        return tuple(constant(place[0], place[1] + 4 * each) for each in range(count))
    if _INTEGER.fullmatch(operand):
        return tuple(immediate(int(operand, 16) >> 32 * each) for each in range(count))
    if count == 1 and _DECIMAL.fullmatch(operand):
        return (immediate(*struct.unpack("I", struct.pack("f", float(operand)))),)
    if count == 1 and (operand.startswith("SR_") or _SYMBOL.fullmatch(operand)):
        return (operand,)
    if operand.startswith("c["):
        return (UNKNOWN,) * count
    raise UnknownForm


@lru_cache(maxsize=8192)
def source_of(operand: str) -> Operand:
    """Of a word or a predicate."""
    if is_predicate(operand):
        name = operand.removeprefix("!").replace("UPT", TRUE)
        return Operand(name, opposite if operand[0] == "!" else None)
    if operand.endswith(".SIGN"):
        return Operand(words_of(operand.removesuffix(".SIGN"), 1)[0], lambda word: word > WORD >> 1)
    if operand[0] in "-~" and operand[1].isalpha() and operand[1] != "I":
        return Operand(words_of(operand[1:], 1)[0], negated if operand[0] == "-" else inverted)
    return Operand(words_of(operand, 1)[0])


def pair_of(operand: str) -> tuple[Operand, Operand]:
    """Of 64 bits. The low word of a negated one may hold a carry."""
    if operand[0] in "-~" and operand[1].isalpha():
        low, high = words_of(operand[1:], 2)
        return Operand(low, negated if operand[0] == "-" else inverted), Operand(high, inverted)
    low, high = words_of(operand, 2)
    return Operand(low), Operand(high)


def results_of(operand: str, count: int = 1) -> tuple[str, ...]:
    if is_predicate(operand):
        return (DISCARDED if operand.endswith("T") else operand,)
    if not is_register(operand):
        raise UnknownForm
    return (DISCARDED,) * count if operand.endswith("Z") else words_of(operand, count)
