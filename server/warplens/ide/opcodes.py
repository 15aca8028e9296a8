"""Explain an opcode, and sum up which a function has."""

from collections import Counter

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.instructions import Opcode, opcode_of
from warplens.ide import glossary
from warplens.ide.markdown import code

_KINDS = {
    "tensor core": "mma wmma wgmma tcgen05",
    "async copy": "cp",
    "shared memory": "ldmatrix stmatrix",
    "load": "ld ldu tex tld4 suld",
    "store": "st sust",
    "atomic": "atom red",
    "warp and barrier": "shfl vote match redux bar barrier mbarrier membar fence",
    "control": "bra brx call ret exit trap",
    "move and convert": "mov movmatrix cvt cvta prmt",
    "compare and select": "set setp selp slct testp",
}
_KIND_OF_OP = {op: kind for kind, ops in _KINDS.items() for op in ops.split()}
_KIND_OF_SPACE = {"local": "local memory", "shared": "shared memory", "param": "parameter"}


class Meaning(Struct, frozen=True):
    summary: str
    modifiers: tuple[tuple[str, str], ...]
    link: str

    def markdown(self, opcode: str) -> str:
        modifiers = "\n".join(f"- `.{name}`: {text}" for name, text in self.modifiers)
        parts = [f"**{code(opcode)}** {self.summary}", modifiers, f"[NVIDIA's manual]({self.link})"]
        return "\n\n".join(filter(None, parts))


def meaning(opcode: str, is_sass: bool) -> Meaning | None:
    """`opcode` may stop short of its last modifiers, as in a pattern."""
    words = opcode_of(opcode).words
    known = glossary.SASS_MODIFIERS if is_sass else glossary.PTX_MODIFIERS
    modifiers = tuple((word, known[word]) for word in dict.fromkeys(words[1:]) if word in known)
    if is_sass:
        return Meaning(glossary.SASS[words[0]], modifiers, glossary.SASS_MANUAL) if words[0] in glossary.SASS else None
    names = [".".join(words[:count]) for count in range(min(len(words), 4), 0, -1)] + [f"{words[0]}.sync"]
    if not (name := next((each for each in names if each in glossary.PTX), None)):
        return None
    summary, anchor = glossary.PTX[name]
    is_integer = any(each[0] in "su" for each in opcode_of(opcode).types) or not {"wide", "lo", "hi"}.isdisjoint(words)
    if name in glossary.INTEGER_TOO and is_integer:
        summary, anchor = glossary.ON_INTEGERS.get(name, summary), f"integer-arithmetic-instructions-{name}"
    return Meaning(summary, modifiers, f"{glossary.PTX_MANUAL}#{anchor}")


def opcodes(function: Function) -> Counter[str]:
    return Counter(each.opcode for each in function.instructions)


def mix(function: Function) -> list[tuple[str, int]]:
    """How many PTX instructions there are of each kind, the most frequent first."""
    return Counter(_kind(each.opcode) for each in function.instructions).most_common()


def _kind(opcode: Opcode) -> str:
    if opcode.op in ("ld", "st") and opcode.space in _KIND_OF_SPACE:
        return _KIND_OF_SPACE[opcode.space]
    is_float = any(each.startswith(("f", "bf")) for each in opcode.types)
    return _KIND_OF_OP.get(opcode.op, "floating point" if is_float else "integer and logic")
