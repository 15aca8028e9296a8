"""All that an instruction of SASS may write, for one whose results are not computed. Too much is safe."""

import re
from collections.abc import Sequence

from warplens.access.operands import is_predicate, results_of
from warplens.access.semantics import leading_predicates, predicate_bits
from warplens.code.instructions import Opcode
from warplens.lazy import lazy_pattern

_NO_RESULT = frozenset(("BAR", "WARPSYNC", "NANOSLEEP", "BRA", "BRX", "BRXU", "JMP", "JMX", "RET", "CALL", "EXIT"))
_ONE_VALUE = lazy_pattern(
    r"U?(?:F(?:ADD|MUL|FMA|MNMX3?|SEL|SET|RND|SWZADD|2FP?|2IP?)|I2(?:FP?|IP?)|H(?:ADD|MUL|FMA|MNMX|SET)2|MUFU|IDP|"
    r"VABSDIFF4?|MATCH|C?REDUX|MOVM|S2U?R|R2UR|LD[CGSL]?U?|ATOM[GS]?|VIADD|VIMNMX3?|PRMT|BMOV|B2R|SHFL)"
)
_PAIRS = frozenset(("DADD", "DMUL", "DFMA", "FADD2", "FMUL2", "FFMA2", "LEPC"))
_WIDTH = lazy_pattern(r"[FSU]?(64|128|256)|F32x([24])")
_REGISTER = lazy_pattern("U?R[0-9]+")


def clobbered_by(opcode: Opcode, operands: Sequence[str]) -> tuple[str, ...]:
    op = opcode.op
    if op in _NO_RESULT or not operands:
        return ()
    if op.endswith(("SETP", "SETP2", "CHK", "PLOP3")):
        return tuple(slot for each in operands[:2] if is_predicate(each) for slot in results_of(each))
    flags, rest = leading_predicates((*operands, ""))
    has_two = op.startswith(("TEX", "TLD", "TXD")) or "256" in opcode.modifiers
    registers = [each.partition(".")[0] for each in rest[: 1 + has_two]]
    count = 4 if has_two else _words_written(opcode)
    written = [slot for each in registers if _REGISTER.fullmatch(each) for slot in results_of(each, count)]
    if registers[0] in ("PR", "UPR"):
        written += predicate_bits(registers[0], "7f")
    return (*flags, *written, *leading_predicates(rest[1:])[0])


def _words_written(opcode: Opcode) -> int:
    op, modifiers = opcode.op, opcode.modifiers
    if _ONE_VALUE.fullmatch(op):
        # A conversion names the type of its result first.
        named = modifiers[:1] if op == "F2F" else () if op == "I2F" and "F64" not in modifiers else modifiers
        widths = filter(None, map(_WIDTH.fullmatch, named if op != "F2I" else set(named) - {"F64"}))
        return max((int(each[2] or int(each[1]) // 32) for each in widths), default=1)
    if op == "LDSM":
        return int(modifiers[-1]) if modifiers[-1].isdigit() else 1
    if op in ("HMMA", "IMMA", "QMMA", "OMMA", "BMMA"):
        return 2 if (op == "HMMA" and "F32" not in modifiers) or "8816" in modifiers else 4
    if tile := re.search(r"GMMA\.64x([0-9]+)x", opcode):
        return int(tile[1]) // (4 if ".F16" in opcode else 2)
    if repeats := re.search(r"\.x([0-9]+)", opcode):
        return int(repeats[1]) * (4 if "16dp" in opcode else 1)
    return 2 if op in _PAIRS else 8 if "MMA" in op else 4
