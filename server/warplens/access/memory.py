"""The instructions of SASS that touch global or shared memory, and their addresses."""

import re
from collections.abc import Sequence
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from warplens.access.operands import TRUE, Operand, UnknownForm, is_predicate, source_of, words_of
from warplens.code.instructions import Opcode
from warplens.lazy import lazy_pattern


class MemorySpace(StrEnum):
    GLOBAL = "global"
    SHARED = "shared"

    @property
    def unit(self) -> str:
        return "sector" if self is MemorySpace.GLOBAL else "wavefront"


class Way(Enum):
    """How the memory system serves an instruction."""

    LOAD = auto()
    STORE = auto()
    ATOMIC = auto()
    """Lanes that name one word take turns."""
    SWAP = auto()
    """A compare-and-swap, which takes two passes."""
    COUNT = auto()
    """An atomic increment, whose lanes are added up first."""
    MATRIX = auto()
    COPY = auto()
    """From global to shared memory, through the L1 cache."""
    BYPASS = auto()
    """The same, past it."""


class Term(NamedTuple):
    low: str
    high: str | None = None
    scale: int = 1


class Address(NamedTuple):
    terms: tuple[Term, ...]
    offset: int


class MemoryAccess(NamedTuple):
    way: Way
    space: MemorySpace | None
    """None for a generic address. A copy has the space that it reads."""
    size: int
    """Bytes for each lane."""
    addresses: tuple[Address, ...] | None
    """A copy has its source, then its destination. None for a form that isn't known."""
    lanes: int = 32
    """How many of a warp's lanes give an address."""
    condition: Operand = Operand(TRUE)
    """Where it is false, a lane reads nothing."""

    @property
    def is_copy(self) -> bool:
        return self.way in (Way.COPY, Way.BYPASS)

    def is_in(self, space: MemorySpace) -> bool:
        """Or may be."""
        return self.space in (space, None) or self.is_copy


_KINDS: dict[str, tuple[Way, MemorySpace | None]] = {
    **{"LDG": (Way.LOAD, MemorySpace.GLOBAL), "LDS": (Way.LOAD, MemorySpace.SHARED), "LD": (Way.LOAD, None)},
    **{"STG": (Way.STORE, MemorySpace.GLOBAL), "STS": (Way.STORE, MemorySpace.SHARED), "ST": (Way.STORE, None)},
    **{
        "ATOMG": (Way.ATOMIC, MemorySpace.GLOBAL),
        "ATOMS": (Way.ATOMIC, MemorySpace.SHARED),
        "ATOM": (Way.ATOMIC, None),
    },
    **dict.fromkeys(("RED", "REDG"), (Way.ATOMIC, MemorySpace.GLOBAL)),
    **dict.fromkeys(("LDSM", "STSM"), (Way.MATRIX, MemorySpace.SHARED)),
    "LDGSTS": (Way.COPY, MemorySpace.GLOBAL),
}
_SIZE = lazy_pattern(r"[USF]?(8|16|32|64|128|256)|B?F(16|32)x([248])")
_BRACKETS = lazy_pattern(r"(?:desc\[\w+\])?\[(.*)\]")
_TERM = lazy_pattern(r"(U?R(?:[0-9]+|Z))(?:\.(64|U32|X4|X8|X16))?")


def access_of(opcode: Opcode, operands: Sequence[str]) -> MemoryAccess | None:
    if opcode.op not in _KINDS:
        return None
    (way, space), modifiers, lanes = _KINDS[opcode.op], opcode.modifiers, 32
    stated = next(filter(None, map(_SIZE.fullmatch, modifiers)), None)
    size = (int(stated[1] or int(stated[2]) * int(stated[3])) if stated else 32) // 8
    if way is Way.MATRIX:
        size, lanes = 16, 8 * (int(modifiers[-1]) if modifiers[-1].isdigit() else 1)
    elif "BYPASS" in modifiers and way is Way.COPY:
        way = Way.BYPASS
    elif way is Way.ATOMIC:
        way = Way.COUNT if "POPC" in modifiers else way if {"CAS", "CAST"}.isdisjoint(modifiers) else Way.SWAP
    places = [found[1] for found in map(_BRACKETS.fullmatch, reversed(operands)) if found]
    condition = source_of(operands[-1]) if is_predicate(operands[-1]) else Operand(TRUE)
    try:
        addresses = tuple(_address(each, space is not MemorySpace.SHARED and not at) for at, each in enumerate(places))
    except UnknownForm:
        addresses = ()
    is_known = len(addresses) == 1 + (opcode.op == "LDGSTS")
    return MemoryAccess(way, space, size, addresses if is_known else None, lanes, condition)


def _address(text: str, is_wide: bool) -> Address:
    terms, offset = [], 0
    for part in re.split(r"\+(?![^(]*\))", text):
        if found := _TERM.fullmatch(part):
            register, how = found[1], found[2] or ""
            low, high = words_of(register, 2)
            terms.append(Term(low, high if is_wide and how != "U32" else None, int(how[1:]) if "X" in how else 1))
        elif re.fullmatch("-?0x[0-9a-f]+", part):
            offset += int(part, 16)
        else:
            terms.append(Term(words_of(part, 1)[0]))
    return Address(tuple(terms), offset)
