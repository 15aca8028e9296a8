"""Explain an opcode, and sum up which a function has."""

import re
from collections import Counter
from dataclasses import dataclass

from warplens.code.function import Function
from warplens.ide import glossary
from warplens.ide.markdown import code

_INTEGER_TYPE = re.compile(r"\.[su][0-9]+$")
_KINDS = {
    "tensor core": r"mma|wmma|wgmma|tcgen05",
    "local memory": r"(ld|st)\S*\.local",
    "async copy": r"cp\.",
    "shared memory": r"(ld|st)(matrix|\S*\.shared)",
    "parameter": r"(ld|st)\.param",
    "load": r"ld|tex|tld4|suld",
    "store": r"st\.|sust",
    "atomic": r"atom|red\.",
    "warp and barrier": r"shfl|vote|match|redux|m?bar|membar|fence",
    "control": r"bra|brx|call|ret|exit|trap",
    "move and convert": r"mov|cvt|prmt",
    "compare and select": r"set|selp|slct|testp",
    "floating point": r"\S*\.b?f(16|32|64)",
    "integer and logic": r"",
}
_KIND = re.compile("|".join(f"(?P<k{index}>{pattern})" for index, pattern in enumerate(_KINDS.values())))


@dataclass(frozen=True, slots=True)
class Meaning:
    summary: str
    modifiers: tuple[tuple[str, str], ...]
    link: str

    def markdown(self, opcode: str) -> str:
        modifiers = "\n".join(f"- `.{name}`: {text}" for name, text in self.modifiers)
        parts = [f"**{code(opcode)}** {self.summary}", modifiers, f"[NVIDIA's manual]({self.link})"]
        return "\n\n".join(filter(None, parts))


def meaning(opcode: str, is_sass: bool) -> Meaning | None:
    """`opcode` may stop short of its last modifiers, as in a pattern."""
    words = [word.partition("::")[0] for word in opcode.split(".")]
    known = glossary.SASS_MODIFIERS if is_sass else glossary.PTX_MODIFIERS
    modifiers = tuple((word, known[word]) for word in dict.fromkeys(words[1:]) if word in known)
    if is_sass:
        return Meaning(glossary.SASS[words[0]], modifiers, glossary.SASS_MANUAL) if words[0] in glossary.SASS else None
    names = [".".join(words[:count]) for count in range(min(len(words), 4), 0, -1)] + [f"{words[0]}.sync"]
    if not (name := next((each for each in names if each in glossary.PTX), None)):
        return None
    summary, anchor = glossary.PTX[name]
    if name in glossary.INTEGER_TOO and (_INTEGER_TYPE.search(opcode) or words[1:2] in (["wide"], ["lo"], ["hi"])):
        summary, anchor = glossary.ON_INTEGERS.get(name, summary), f"integer-arithmetic-instructions-{name}"
    return Meaning(summary, modifiers, f"{glossary.PTX_MANUAL}#{anchor}")


def opcodes(function: Function) -> Counter[str]:
    return Counter(each.opcode for each in function.instructions)


def mix(function: Function) -> list[tuple[str, int]]:
    """How many PTX instructions there are of each kind, the most frequent first."""
    kinds, names = Counter[str](), list(_KINDS)
    for opcode, count in opcodes(function).items():
        found = _KIND.match(opcode)
        assert found and found.lastgroup
        kinds[names[int(found.lastgroup[1:])]] += count
    return kinds.most_common()
