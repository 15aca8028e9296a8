"""Read the text of each TUNE-… line. Every function here raises ValueError with the message for the user."""

import keyword
import re

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.directives import Directive
from warplens.source.pairs import split_list
from warplens.source.spelling import Misspelling, closest
from warplens.source.tuning.expressions import Expression, parse_expression

MODES = {
    "fp64": (1e-10, 1e-12),
    "fp32": (1e-4, 1e-6),
    "tf32": (5e-3, 1e-4),
    "fp16": (5e-3, 1e-4),
    "bf16": (3e-2, 1e-3),
    "fp8": (0.25, 1e-2),
    "exact": (0.0, 0.0),
}
"""With the rtol and atol of a line that gives neither."""
BUFFERS = ("output", "random", "inout", "zeros", "scratch")
WRITTEN = ("output", "inout", "zeros")
"""The buffers that are compared with the reference's."""
LAUNCH_KEYS = ("grid", "block", "smem", "cluster")
TENSOR_MAP = "tensor_map"

_NAME = r"[^\W\d]\w*"
_PAIR = lazy_pattern(rf"({_NAME})\s*=(?!=)\s*(.*)")
_PATH = rf"{_NAME}(?:\.{_NAME}(?:\[[0-9]{{1,9}}\])*)*"
"""A parameter, or a member of one: `p.inputs[0].rows`."""
_ARGUMENT = lazy_pattern(rf"({_PATH}(?:\.\*)?)\s*=(?!=)\s*(.*)")
_HOOK = lazy_pattern(rf"(.+\.py)\s*:\s*({_NAME})")
_KERNEL = lazy_pattern(rf"(?:::)?((?:{_NAME}::)*{_NAME})\s*(<.*>)?")
_CALL = lazy_pattern(rf"({_NAME})\s*\((.*)\)")


class PythonName(Struct, frozen=True):
    """`ref.py:matmul`: a Python function, in a file that is named from the kernel's folder."""

    file: str
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.function}"


class KernelName(Struct, frozen=True):
    name: str
    arguments: str


class Sizes(Struct, frozen=True):
    directive: Directive
    names: tuple[str, ...]
    shapes: tuple[tuple[Expression, ...], ...]


class Setting(Struct, frozen=True):
    """`grid = …` of a launch."""

    directive: Directive
    name: str
    expression: Expression


class Tiling(Struct, frozen=True):
    """What a `tensor_map` says."""

    buffer: str
    box: Expression
    swizzle: Expression
    l2: Expression


class Given(Struct, frozen=True):
    """One argument of a TUNE-ARGS line."""

    directive: Directive
    name: str
    kind: str
    """One of BUFFERS, TENSOR_MAP, "null", "made" or "scalar"."""
    amount: Expression | None = None
    """A buffer's length or shape, or a scalar's value."""
    low: Expression | None = None
    high: Expression | None = None
    maker: PythonName | None = None
    type: str = ""
    """Of a buffer's items, where the kernel doesn't tell: a type, or a parameter that stands for one."""
    tiling: Tiling | None = None

    @property
    def root(self) -> str:
        """The parameter that it is, or is a member of."""
        return self.name.partition(".")[0]

    @property
    def expressions(self) -> list[Expression]:
        tiling = (self.tiling.box, self.tiling.swizzle, self.tiling.l2) if self.tiling else ()
        return [each for each in (self.amount, self.low, self.high, *tiling) if each]


class Mode(Struct, frozen=True):
    directive: Directive
    name: str
    rtol: Expression
    atol: Expression


class Condition(Struct, frozen=True):
    """A TUNE-WHERE, or with `mode` a TUNE-APPROVE."""

    directive: Directive
    expression: Expression
    mode: str = ""


def _pairs(parts: list[str], example: str, keys: tuple[str, ...] = ()) -> dict[str, str]:
    """With no `keys`, the names are those of arguments."""
    pairs: dict[str, str] = {}
    for part in parts:
        if not (found := _ARGUMENT.fullmatch(part)):
            raise ValueError(f"'{part}' is no name with a value; write it like '{example}'")
        if keys and found[1] not in keys:
            raise unknown_word(f"unknown name '{found[1]}'", found[1], keys)
        if found[1] in pairs:
            raise ValueError(f"{found[1]} is given twice")
        pairs[found[1]] = found[2]
    return pairs


def unknown_word(problem: str, word: str, choices: tuple[str, ...]) -> ValueError:
    by_lower = {each.lower(): each for each in choices}
    if guess := closest(word.lower(), by_lower, 2 if len(word) > 4 else 1 if len(word) > 2 else 0):
        return Misspelling(problem, word, by_lower[guess])
    return ValueError(f"{problem}; the names are {', '.join(choices[:20]) or 'none'}")


def read_sizes(directive: Directive) -> Sizes:
    left, equals, right = directive.argument.partition("=")
    is_shape = left.strip().startswith("(") and left.strip().endswith(")")
    names = tuple(split_list(left.strip()[1:-1])) if is_shape else (left.strip(),)
    if not equals or not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        raise ValueError("TUNE-SIZE takes a name and its values: 'n = 512, 2048' or '(m, n) = (8, 16), (16, 8)'")
    shapes = []
    for part in split_list(right):
        if _PAIR.fullmatch(part):
            raise ValueError(f"'{part}' needs a TUNE-SIZE line of its own, or write '(m, n) = (8, 16), (16, 8)'")
        values = split_list(part[1:-1]) if is_shape and part.startswith("(") and part.endswith(")") else [part]
        if len(values) != len(names):
            raise ValueError(f"'{part}' has {len(values)} value(s) for the {len(names)} names {', '.join(names)}")
        shapes.append(tuple(map(parse_expression, values)))
    return Sizes(directive, names, tuple(shapes))


def read_launch(directive: Directive) -> list[Setting]:
    pairs = _pairs(split_list(directive.argument), "grid = (8, 8), block = 256", LAUNCH_KEYS)
    return [Setting(directive, name, parse_expression(text)) for name, text in pairs.items()]


def read_arguments(directive: Directive) -> list[Given]:
    pairs = _pairs(split_list(directive.argument), directive.spec.example)
    return [_given(directive, name, text) for name, text in pairs.items()]


def _given(directive: Directive, name: str, text: str) -> Given:
    if name.endswith(".*") and text != "0":
        raise ValueError(f"{name} stands for the members that no line gives, and can only be 0")
    if text in ("null", "nullptr") or name.endswith(".*"):
        return Given(directive, name, "null")
    if hook := _HOOK.fullmatch(text):
        return Given(directive, name, "made", maker=PythonName(hook[1], hook[2]))
    call = _CALL.fullmatch(text)
    kind = call[1] if call else text
    if kind == TENSOR_MAP:
        return Given(directive, name, kind, tiling=_tiling(call[2] if call else ""))
    if kind not in BUFFERS:
        if call and (guess := closest(kind, (*BUFFERS, TENSOR_MAP), 2)):
            raise Misspelling(f"unknown function '{kind}'", kind, guess)
        return Given(directive, name, "scalar", parse_expression(text))
    if not call or not call[2].strip():
        raise ValueError(f"{kind} needs a number of elements, as in {name} = {kind}(n)")
    amount, *rest = split_list(call[2])
    typed = [each for each in rest if re.match(r"type\s*=", each)]
    item, rest = _pairs(typed, "type = float").get("type", ""), [each for each in rest if each not in typed]
    if len(rest) > (2 if kind in ("random", "inout") else 0):
        raise ValueError(f"{text} has too many arguments; a shape is written {kind}((m, n))")
    named = [
        each if _PAIR.fullmatch(each) else f"{key} = {each}" for key, each in zip(("lo", "hi"), rest, strict=False)
    ]
    if len(rest) == 1 and named != rest:
        raise ValueError(f"give both bounds, as in {kind}(n, lo = 0, hi = 1); a shape is written {kind}((m, n))")
    bounds = {key: parse_expression(each) for key, each in _pairs(named, "lo = 0", ("lo", "hi")).items()}
    return Given(directive, name, kind, parse_expression(amount), bounds.get("lo"), bounds.get("hi"), type=item)


def _tiling(text: str) -> Tiling:
    example = "tensor_map(a, box = (64, 64), swizzle = 128)"
    buffer, *rest = split_list(text)
    pairs = _pairs(rest, example, ("box", "swizzle", "l2"))
    if not re.fullmatch(_PATH, buffer) or "box" not in pairs:
        raise ValueError(f"tensor_map takes the name of a buffer and a box, as in {example}")
    return Tiling(buffer, *(parse_expression(pairs.get(key, "0")) for key in ("box", "swizzle", "l2")))


def read_other(directive: Directive) -> PythonName | KernelName:
    """What a TUNE-REFERENCE or TUNE-RIVAL names."""
    if hook := _HOOK.fullmatch(directive.argument):
        return PythonName(hook[1], hook[2])
    if found := _KERNEL.fullmatch(directive.argument):
        return KernelName(found[1], found[2] or "")
    raise ValueError(f"{directive.name} takes one kernel of this file, or one Python function such as ref.py:matmul")


def _mode_name(name: str) -> str:
    if name not in MODES:
        raise ValueError(f"unknown mode '{name}'; the modes are {', '.join(MODES)}")
    return name


def read_mode(directive: Directive) -> Mode:
    name, *rest = split_list(directive.argument)
    defaults = MODES[_mode_name(name)]
    pairs = _pairs(rest, "rtol = 1e-4", ("rtol", "atol"))
    texts = (pairs.get("rtol", "0"), pairs.get("atol", "0")) if pairs else map(repr, defaults)
    return Mode(directive, name, *map(parse_expression, texts))


def read_approval(directive: Directive) -> Condition:
    if not (found := re.fullmatch(r"(\w+)(?:\s+where\b\s*(.*))?", directive.argument)):
        raise ValueError(f"TUNE-APPROVE takes a mode and a condition, such as '{directive.spec.example}'")
    return Condition(directive, parse_expression("true" if found[2] is None else found[2]), _mode_name(found[1]))
