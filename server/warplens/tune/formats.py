"""The format rule: a candidate may not compute in a format narrower than its mode."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from warplens.code.function import Function
from warplens.code.instructions import Instruction, Opcode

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
_ARITHMETIC = ("add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh")
_REDUCING = ("atom.", "red.", "multimem.", "cp.reduce.")
_SMALL_INTEGERS = {"s8", "u8", "s4", "u4", "b1"}
_FAMILIES = {"f16": "f16 or bf16", "tf32": "tf32", "i8": "integers", "mxf4": "e2m1", "mxf4nvf4": "e2m1"}
_LOG2_E, _THIRD = ("0f3FB8AA3B", "0fBFB8AA3B"), ("0f3EAAAAAB", "0fBEAAAAAB")


def arithmetic_formats(functions: Iterable[Function]) -> dict[str, str]:
    """Each format that these functions' PTX computes in, with an instruction that does."""
    found: dict[str, str] = {}
    for function in functions:
        opcodes = dict.fromkeys(each.opcode for each in function.instructions)
        excused = _exact_dot_products(function) if any(each.op in ("dp4a", "dp2a") for each in opcodes) else set()
        if any(each.op == "ex2" for each in opcodes) and any("f64" in each.modifiers for each in opcodes):
            excused |= _steps_of_double_math(function)
        for opcode in dict.fromkeys(each.opcode for each in function.instructions if each not in excused):
            for name in _formats_of(opcode):
                found.setdefault(name, str(opcode))
    return found


def _exact_dot_products(function: Function) -> set[Instruction]:
    """Those that nvcc made of plain integer arithmetic. One that is asked for is assembly, or the intrinsic's."""
    chosen, is_assembly, done = set(), False, 0
    for each in (each for each in function.instructions if each.op in ("dp4a", "dp2a")):
        marks = [line for line in function.lines[done : each.line] if line.endswith(" inline asm")]
        is_assembly, done = "begin" in marks[-1] if marks else is_assembly, each.line
        if each.origins and not is_assembly and "_intrinsics." not in each.origins[0].path.rpartition("/")[2]:
            chosen.add(each)
    return chosen


def _steps_of_double_math(function: Function) -> set[Instruction]:
    """The float steps of CUDA's double tanh, erf, cbrt and rcbrt, which cost their results no accuracy.

    They are inlined with no origin of their own, so they are known by their shape: the first two round x / ln 2 to
    a whole number and raise 2 to it, and the others round a third of the exponent and refine a first guess in double.
    """
    readers: dict[str, list[Instruction]] = defaultdict(list)
    for each in function.instructions:
        for operand in dict.fromkeys(each.operands[0 if each.op in ("st", "red") else 1 :]):
            readers[operand].append(each)

    def after(step: Instruction | None, opcode: str) -> Instruction | None:
        """The one reader of its result."""
        found = readers[step.operands[0]] if step else []
        return found[0] if len(found) == 1 and found[0].opcode.replace(".ftz", "").startswith(opcode) else None

    def is_times(step: Instruction | None, constants: tuple[str, ...]) -> bool:
        return step is not None and step.op == "mul" and step.operands[-1] in constants

    steps: set[Instruction | None] = set()
    roots = 0
    for each in function.instructions:
        if is_times(each, _LOG2_E) and (whole := after(each, "cvt.rni.f32.f32")):
            powers = [power for power in readers[whole.operands[0]] if after(power, "cvt.f64.f32")]
            steps.update(step for power in powers if power.op == "ex2" for step in (each, power))
        elif is_times(each, _THIRD) and after(each, "cvt.rni.s32.f32"):
            steps.add(each)
            roots += 1
        elif each.op == "lg2" and roots:
            guess = after(third := after(each, "mul"), "ex2")
            if is_times(third, _THIRD) and after(guess, "cvt.f64.f32"):
                steps.update((each, third, guess))
                roots -= 1
    return set(filter(None, steps))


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
    return named[:1] if opcode.op in _ARITHMETIC else []


def too_narrow(formats: Mapping[str, str], mode: str) -> str | None:
    """Why code that computes in these formats can't compete in this mode."""
    for name, opcode in sorted(formats.items(), key=lambda each: BITS[each[0]]):
        if mode == "exact":
            if name != "integers":
                return f"computes in {name} ({opcode}), and the mode exact allows only integers"
        elif any(has < needs for has, needs in zip(BITS[name], NARROWEST[mode], strict=True)):
            return f"computes in {name} ({opcode}), which is narrower than {mode}"
    return None
