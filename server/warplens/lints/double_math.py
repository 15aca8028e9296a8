"""A statement of floats that a literal or a call makes compute in double."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from warplens.analysis.result import BuiltKernel
from warplens.code.dataflow import definitions, is_fixed, registers_in
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.lazy import lazy_pattern
from warplens.lints.rule import Finding, Rule, ptx_functions
from warplens.lints.sources import SourceLine, Sources
from warplens.lints.variables import variables_of
from warplens.model import Code, Fix
from warplens.source.constants import Constants
from warplens.source.text import Position
from warplens.source.tokens import Token, is_macro_name, is_name

_LITERAL = lazy_pattern(r"(?<![\w.])(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)(?![\w.])")
_CONSTANT = lazy_pattern(r"M_(?:[12]_)?[A-Z0-9_]+|DBL_\w+|CUDART_\w+(?<!_F)")
_CAST = lazy_pattern(r"(?:(?<!\w)(?:float|[A-Z]\w*|\w+_t|real)|>)\s*\(\s*-?$|\(\s*\w+\s*\)\s*\(?-?$")
# These take doubles if any argument is an integer.
_FUNCTIONS = lazy_pattern(r"pow|r?sqrt|cbrt|exp2?|log(?:2|10)?|sin|cos|tanh?|atan2|fmod|hypot|fmax|fmin")
_NARROW = frozenset(("f32", "f16", "bf16", "s32", "u32", "s16", "u16"))
_MOVES = frozenset(("mov", "ld", "st", "cvt", "selp"))


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    for ptx in (each for each in ptx_functions(kernel) if ".f64" in each.text):
        statements: dict[tuple[SourceLine, tuple[Origin, ...]], list[Instruction]] = defaultdict(list)
        for each in (each for each in ptx.instructions if "f64" in each.opcode.types or each.op == "call"):
            # An overload such as pow(float, int) is inlined from CUDA's headers.
            for at, line in [(at, line) for at, origin in enumerate(each.origins) if (line := sources.line(origin))][
                :1
            ]:
                first = sources.line(each.origins[at]._replace(line=line.statement_lines[0])) or line
                statements[first, each.origins[at + 1 :]].append(each)
        for (line, _), code in statements.items():
            if not _names_a_double(line) and (finding := _finding(ptx, line, code, sources)):
                yield finding


def _names_a_double(line: SourceLine) -> bool:
    variables = variables_of(line.body)
    return any(
        word == "double" or (word in variables and "double" in variables[word].declaration) for word in line.words
    )


def _finding(ptx: Function, line: SourceLine, code: Sequence[Instruction], sources: Sources) -> Finding | None:
    arithmetic = [each for each in code if each.op not in _MOVES]
    made = [definitions(ptx).get(name, []) for each in code for name in registers_in(each.operand_text)]
    is_widened = any(_converts(each, 1) for group in made for each in group)
    is_narrowed = any(_converts(each, 0) or each.op == "setp" for each in code)
    if not (arithmetic and is_widened and is_narrowed) or _takes_a_double(ptx, code, sources):
        return None
    lines, literals, names = line.document.lines, _literals(line), _constants(line)
    calls = [
        each
        for each, after in zip(line.tokens, line.words[1:], strict=False)
        if after == "(" and _FUNCTIONS.fullmatch(each.text)
    ]
    if not (culprits := literals or names or calls):
        return None
    first, count = culprits[0], sum("f64" in each.opcode.types for each in code)
    span, cost = lines.span(first.start, first.end), f"{count} instructions, which most GPUs run at 1/64 of the speed"
    if literals or names:
        message = f"'{first.text}' is a double, so this float code computes in double: {cost}"
        is_generic = line.body is not None and any(each.text in ("typename", "class") for each in line.body.head)
        mend = f"write (float){first.text}" if not literals else f"write {first.text}f"
        mend = "cast it to the template's own type" if is_generic else mend
        fix = _suffixed(line, literals) if literals and not names and not is_generic else None
    else:
        message = f"'{first.text}' of an integer computes in double: {cost}"
        mend, fix = f"call {first.text}f, or pass it floats", None
    return Finding(RULE.code, SourceLine(line.document, span.line), arithmetic[0].origins, message, mend, span, fix)


def _converts(instruction: Instruction, narrow_side: int) -> bool:
    """Whether it converts between a double and a narrower number: 0 for its result, 1 for its source."""
    types = instruction.opcode.types
    return (
        instruction.op == "cvt"
        and len(types) == 2
        and types[1 - narrow_side] == "f64"
        and types[narrow_side] in _NARROW
    )


def _takes_a_double(ptx: Function, code: Sequence[Instruction], sources: Sources) -> bool:
    """Whether the statement reads a value that was a double before it."""
    places = {each.origins for each in code}
    for each in (each for each in code if each.op not in ("ld", "st", "call", "mov") and not _converts(each, 1)):
        for name in (name for operand in each.operands[1:] for name in registers_in(operand)):
            for made in (made for made in definitions(ptx).get(name, []) if "64" in made.opcode):
                is_read = made.op == "ld" and "retval" not in made.operand_text and ".v2" not in made.opcode
                is_own = made.origins in places or not sources.chain(made.origins)
                if is_read or not (is_own or _converts(made, 1) or is_fixed(ptx, name)):
                    return True
    return False


def _literals(line: SourceLine) -> list[Token]:
    """Those that no cast narrows at once."""
    start, text = line.tokens[0].start, [" "] * (line.tokens[-1].end - line.tokens[0].start)
    for token in (each for each in line.tokens if each.text[-1] not in "\"'"):
        text[token.start - start : token.end - start] = token.text
    code = "".join(text)
    found = (each for each in _LITERAL.finditer(code) if not _is_cast(code, each))
    return [Token(each[0], start + each.start(), start + each.end()) for each in found]


def _is_cast(code: str, literal: re.Match[str]) -> bool:
    cast = _CAST.search(code, max(0, literal.start() - 40), literal.start())
    return cast is not None and ("(" not in cast[0].rpartition(")")[2] or code[literal.end() :].lstrip()[:1] == ")")


def _constants(line: SourceLine) -> list[Token]:
    """The macros that stand for a double."""
    constants = Constants(line.document, Position(line.number, 1))

    def is_double(name: str) -> bool:
        text = (constants.definition(name) or "") if is_macro_name(name) else ""
        return bool(_CONSTANT.fullmatch(name) or (_LITERAL.search(text) and "float" not in text))

    return [each for each in line.tokens if is_name(each.text) and is_double(each.text)]


def _suffixed(line: SourceLine, literals: Sequence[Token]) -> Fix | None:
    lines, start, end = line.document.lines, literals[0].start, literals[-1].end
    if lines.number(start) != lines.number(end) or any(
        not (float(each.text) == 0 or 1e-37 < float(each.text) < 1e38) for each in literals
    ):
        return None
    cuts = [start, *(each.end for each in literals)]
    text = "".join(f"{line.document.text[a:b]}f" for a, b in pairwise(cuts))
    return Fix(f"Change to {', '.join(f'{each.text}f' for each in literals)}", lines.span(start, end), text)


RULE = Rule(
    Code.DOUBLE_MATH,
    check,
    says="Float code computes in double, and this literal or call did it.",
    why="`0.1` and `M_PI` are doubles, and so is all that they touch. Most GPUs run doubles at 1/64 of the speed of "
    "floats, the data-centre ones at half, and each conversion is slow on all.",
    example="\n__global__ void scale(float* p) { p[threadIdx.x] = p[threadIdx.x] * 0.1 + 1.0f; }",
    mended="\n__global__ void scale(float* p) { p[threadIdx.x] = p[threadIdx.x] * 0.1f + 1.0f; }",
    mend="Give the literal an `f`, or call the function for floats. The editor has a quick fix for literals.",
    silent="A statement that names `double`, or reads or keeps one; and a literal that the compiler narrows by itself.",
)
