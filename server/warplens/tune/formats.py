"""The format rule: a candidate may not add or multiply in a format narrower than its mode."""

from collections.abc import Iterable, Mapping

from warplens.code.function import Function
from warplens.code.instructions import Opcode

BITS = {
    "f64": (52, 11),
    "f32": (23, 8),
    "tf32": (10, 8),
    "f16": (10, 5),
    "bf16": (7, 8),
    "e4m3": (3, 4),
    "e5m2": (2, 5),
    "e3m2": (2, 3),
    "e2m3": (3, 2),
    "e2m1": (1, 2),
    # A tcgen05.mma names only a family; a descriptor picks the format at run time.
    "f16 or bf16": (7, 5),
    "8 to 4 bits": (1, 2),
    "integers": (0, 0),
}
"""Of mantissa and exponent."""
NARROWEST = {"fp64": (52, 11), "fp32": (23, 8), "tf32": (10, 8), "fp16": (10, 5), "bf16": (7, 8), "fp8": (2, 4)}

_MATRIX = ("mma.", "wmma.mma.", "wgmma.mma", "tcgen05.mma", "dp4a.", "dp2a.")
_REDUCING = ("atom.", "red.", "multimem.", "cp.reduce.")
_SMALL_INTEGERS = {"s8", "u8", "s4", "u4", "b1"}
_FAMILIES = {"f16": "f16 or bf16", "tf32": "tf32", "i8": "integers", "mxf4": "e2m1", "mxf4nvf4": "e2m1"}


def arithmetic_formats(functions: Iterable[Function]) -> dict[str, str]:
    """Each format that these functions' PTX adds or multiplies in, with an instruction that does."""
    found: dict[str, str] = {}
    for function in functions:
        for opcode in dict.fromkeys(each.opcode for each in function.instructions):
            for name in _formats_of(opcode):
                found.setdefault(name, str(opcode))
    return found


def _formats_of(opcode: Opcode) -> list[str]:
    parts = opcode.modifiers
    named = [name for part in parts if (name := part.removesuffix("x2").removesuffix("x4")) in BITS]
    if opcode.startswith("tcgen05.mma"):
        kinds = (part.removeprefix("kind::") for part in parts if part.startswith("kind::"))
        return [_FAMILIES.get(kind, "8 to 4 bits") for kind in kinds]
    if opcode.startswith("wmma.mma.") and len(named) == 2:
        return ["f16"]  # With halves, it names only the accumulators' types.
    if opcode.startswith(_MATRIX):
        is_quantised = opcode.startswith("dp") or not _SMALL_INTEGERS.isdisjoint(parts)
        return named + ["integers"] * is_quantised
    if opcode.startswith(_REDUCING):
        return named if "add" in parts else []
    # The second type of a mixed-precision add or fma is that of an operand which is converted first.
    return named[:1] if opcode.op in ("add", "sub", "mul", "fma", "mad") else []


def too_narrow(formats: Mapping[str, str], mode: str) -> str | None:
    """Why code that computes in these formats can't compete in this mode."""
    for name, opcode in sorted(formats.items(), key=lambda each: BITS[each[0]]):
        if mode == "exact":
            if name != "integers":
                return f"computes in {name} ({opcode}), and the mode exact allows only integers"
        elif any(has < needs for has, needs in zip(BITS[name], NARROWEST[mode], strict=True)):
            return f"computes in {name} ({opcode}), which is narrower than {mode}"
    return None
