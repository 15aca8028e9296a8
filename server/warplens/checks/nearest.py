"""The instructions that come closest to a pattern that found too little."""

import re
from collections import defaultdict
from collections.abc import Iterable

from warplens.checks.verdict import Evidence
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.lazy import lazy_pattern
from warplens.source.spelling import distance

MOST = 3
_FAMILIES = [
    {"fma", "mad", "mul", "add", "sub", "ffma", "fmul", "fadd", "hfma2", "hmul2", "hadd2"},
    {"div", "rcp", "mul", "mufu"},
    {"sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh", "rcp"},
    {"ld", "ldu", "ldmatrix", "cp", "tex", "ldg", "lds", "ldsm", "ldgsts"},
    {"st", "stmatrix", "stg", "sts"},
    {"atom", "red", "atomg", "atoms", "redg"},
    {"bar", "barrier", "mbarrier", "membar", "fence"},
    {"mma", "wmma", "wgmma", "tcgen05", "fma", "hmma", "hgmma", "ffma"},
    {"min", "max", "selp", "setp"},
]
_FLOAT = lazy_pattern(r"[bt]?f(?:16|32|64)(?:x2)?")
_INTEGER = lazy_pattern(r"[su](?:16|32|64)")
_ROUTINE = ("ld.param", "cvta", "mov", "ret", "NOP", "BRA", "EXIT", "MOV")


def nearest(pattern: str, function: Function, among: Iterable[Instruction]) -> list[tuple[str, Evidence]]:
    """Opcodes, best first, each with the remark that shows it."""
    by_opcode: dict[str, list[Instruction]] = defaultdict(list)
    for instruction in among:
        by_opcode[instruction.opcode].append(instruction)
    words = re.sub(r"\\[a-zA-Z]", " ", pattern).replace("\\", "").lower()
    wanted = re.findall(r"[a-z0-9_]+", words)[:12]
    scores = {opcode: _score(wanted, opcode.lower().split(".")) for opcode in by_opcode}
    best = max(scores.values(), default=0)
    if best > 0:
        ranked = sorted((each for each in scores if scores[each] >= best * 0.6), key=lambda each: -scores[each])
    else:
        ranked = sorted(by_opcode, key=lambda each: (each.startswith(_ROUTINE), -len(by_opcode[each])))
    # Where the pattern spells out operands, they may be what differs.
    shows_operands = bool(re.search(r" |\\[st]", pattern))
    return [(opcode, _evidence(by_opcode[opcode], function, shows_operands)) for opcode in ranked[:MOST]]


def _score(wanted: list[str], parts: list[str]) -> float:
    if not wanted:
        return 0
    root = parts[0]
    if root == wanted[0]:
        score = 6.0
    elif len(root) > 2 and abs(len(root) - len(wanted[0])) < 2 and distance(root, wanted[0]) == 1:
        score = 3
    else:
        score = 3 * any(root in family and wanted[0] in family for family in _FAMILIES)
    for word in wanted:
        if word in parts[1:]:
            score += 3 if word in ("global", "shared", "local") else 2
        elif any(word[1:] == part[1:] or word.startswith(part) or part.startswith(word) for part in parts[1:] if part):
            score += 1
    # Address arithmetic is no near miss of floating-point arithmetic.
    is_aside = any(map(_FLOAT.fullmatch, wanted)) and any(map(_INTEGER.fullmatch, parts)) and root not in ("ld", "st")
    is_aside = is_aside and not any(map(_FLOAT.fullmatch, parts))
    return score / 3 if is_aside or ("param" in parts and "param" not in wanted) else score


def _evidence(instructions: list[Instruction], function: Function, shows_operands: bool) -> Evidence:
    first = instructions[0]
    times = f" x{len(instructions)}" if len(instructions) > 1 else ""
    shown = first.text[:200] if shows_operands else first.opcode
    return Evidence(f"nearest: {shown}{times}", function.origins[first.line], tuple(each.line for each in instructions))
