"""Which instructions of PTX write each register."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from warplens.code.function import Function
from warplens.code.instructions import Instruction, is_constant
from warplens.lazy import lazy_pattern

_REGISTER = lazy_pattern(r"%[a-z]+[0-9]+|%SPL?")


def registers_in(operand: str) -> list[str]:
    return _REGISTER.findall(operand)


@lru_cache(maxsize=16)
def definitions(function: Function) -> dict[str, list[Instruction]]:
    found = defaultdict(list)
    for each in function.instructions:
        if each.operand_text.startswith(("%", "{")) and each.op not in ("bra", "brx", "call", "bar"):
            for register in registers_in(each.operands[0]):
                found[register].append(each)
    return dict(found)


def backward_slice(function: Function, instruction: Instruction) -> Iterator[Instruction]:
    """It, and all that its operands and guard are made by, the nearest first."""
    waiting, met = [instruction], set[str]()
    for each in waiting:
        yield each
        for name in registers_in(" ".join((*each.operands[1:], each.guard.predicate if each.guard else ""))):
            if name not in met:
                met.add(name)
                waiting += definitions(function).get(name, ())


def is_fixed(function: Function, operand: str, depth: int = 8) -> bool:
    """Whether it is a number or a variable's address, maybe with a number added."""
    if is_constant(operand) or not operand.startswith("%"):
        return True
    made = definitions(function).get(operand, [])
    if len(made) != 1 or made[0].op not in ("mov", "cvt", "cvta", "add", "or") or not depth:
        return False
    return all(is_fixed(function, each, depth - 1) for each in made[0].operands[1:])


def bases(function: Function, operand: str) -> set[str]:
    """The variables that an address may lie in: their names, or their offsets in the stack."""
    found, met = set(), [operand]
    for name in met:
        for made in definitions(function).get(name, ()):
            if made.op == "add" and made.operands[1].startswith("%SP"):
                found.add(made.operands[2])
            elif made.op in ("add", "mov", "cvta", "selp"):
                found.update(each for each in made.operands[1:] if each[0] != "%" and not is_constant(each))
                met += (each for each in made.operands[1:] if each[0] == "%" and each not in met)
    return found


def address_of(access: Instruction) -> str:
    return next(each for each in access.operands if each[0] == "[").strip("[]").partition("+")[0]
