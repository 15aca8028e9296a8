"""Turn TUNE-LAUNCH and TUNE-ARGS lines into what the worker needs, for one configuration at one size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from warplens.source.directives import Directive
from warplens.source.tuning.expressions import Names, Number
from warplens.source.tuning.fit import misfit, not_given, not_taken
from warplens.source.tuning.lines import BUFFERS, Given, PythonName
from warplens.source.tuning.space import LineError
from warplens.source.tuning.spec import TuneSpec
from warplens.source.tuning.types import Element
from warplens.tune.limits import Shape
from warplens.tune.signatures import Slot
from warplens.tune.worker.messages import Argument, PythonFunction

MAX_BUFFER_BYTES = 1 << 40
_WHOLE_BOUND = 100


class Unlaunchable(LineError):
    """A line gives a value that can't be used, for this configuration and size. Others may fare better."""


@dataclass(frozen=True, slots=True)
class Scope:
    """A kernel's TUNE lines, the values that they are read with, and the types that its compile gave."""

    spec: TuneSpec
    names: Names
    slots: Sequence[Slot]


def launch_shape(spec: TuneSpec, names: Names) -> Shape:
    """Raises Unlaunchable."""
    found = {}
    for key, setting in spec.launch.items():
        try:
            found[key] = setting.expression.whole_numbers(names, least=int(key != "smem"))
            if len(found[key]) > (1 if key == "smem" else 3):
                raise ValueError(f"'{setting.expression.text}' has too many dimensions")
        except ValueError as error:
            raise Unlaunchable(setting.directive, f"{key}: {error}") from None
    return Shape(found["grid"], found["block"], found.get("smem", (0,))[0])


def function_of(hook: PythonName, folder: Path, names: Names, spec: TuneSpec) -> PythonFunction:
    words = spec.words
    offered = ((name, value) for name, value in names.items() if name not in words and not isinstance(value, tuple))
    return PythonFunction(str(folder / hook.file), hook.function, str(hook), tuple(offered))


def bind(own: Scope, main: Scope, size: Mapping[str, Number], folder: Path, blamed: Directive) -> tuple[Argument, ...]:
    """`own`'s arguments. Those that its lines don't give are `main`'s: the same numbers, in `own`'s types.

    Raises LineError, on `blamed` if no line is nearer the fault.
    """
    kernel, taken = own.spec.kernel.item.name, [slot.name for slot in own.slots]
    for given in own.spec.arguments.values():
        if given.name not in taken:
            raise LineError(given.directive, not_taken(given.name, kernel, tuple(taken)))
    arguments = []
    for slot in (each for each in own.slots if each.size):
        source = own if slot.name in own.spec.arguments else main
        found = source.spec.arguments.get(slot.name)
        line = found.directive if found and source is own else blamed
        if not found and slot.name not in size:
            raise LineError(line, not_given(slot.name, kernel, slot.type))
        if problem := _misfit(slot, found.kind if found else "scalar"):
            raise LineError(line, problem if source is own else f"in '{kernel}', {problem}")
        try:
            arguments.append(_given(found, slot, source, folder) if found else _scalar(slot, (size[slot.name],)))
        except ValueError as error:
            raise Unlaunchable(line, f"{slot.name}: {error}") from None
    return tuple(arguments)


def _misfit(slot: Slot, kind: str) -> str | None:
    wanted = slot.type
    if wanted.is_array and kind in ("random", "zeros", "scalar", "made"):
        problem = None
    elif wanted.is_array:
        problem = f"'{slot.name}' is an array in the module, so it takes random, zeros, values or a Python function"
    else:
        problem = misfit(slot.name, kind, wanted)
    is_bytes = kind in ("scratch", "zeros") and wanted.text.replace(" const", "") == "void*"
    if (
        not problem
        and not wanted.element
        and kind != "made"
        and not ((wanted.is_pointer and kind == "null") or is_bytes)
    ):
        return f"'{slot.name}' is a {wanted.text}, whose values only you can make; write {slot.name} = args.py:make"
    return problem


def _blank(slot: Slot, kind: str) -> Argument:
    wanted = slot.type
    scalar = wanted.element.scalar if wanted.element else ""
    return Argument(
        slot.name,
        kind,
        scalar,
        by_address=wanted.is_pointer,
        is_const=wanted.is_const,
        symbol=slot.symbol,
        size=slot.size,
    )


def _given(given: Given, slot: Slot, source: Scope, folder: Path) -> Argument:
    argument, names = _blank(slot, given.kind), source.names
    if given.maker:
        return replace(argument, maker=function_of(given.maker, folder, names, source.spec))
    if not given.amount:
        return argument
    if given.kind not in BUFFERS:
        value = given.amount.value(names)
        return _scalar(slot, value if isinstance(value, tuple) else (value,))
    # A length counts the elements of the kernel whose line gives it, be they floats or float4s.
    counted = next((each.type.element for each in source.slots if each.name == slot.name), None) or slot.type.element
    lanes = counted.lanes if counted else 1
    shape = given.amount.whole_numbers(names, least=0) + (lanes,) * (lanes > 1)
    size = prod(shape) * Element(argument.scalar or "u8").bytes
    if size > (most := MAX_BUFFER_BYTES if argument.by_address else slot.size):
        raise ValueError(f"{given.kind}({given.amount.text}) is {size} bytes, and at most {most} fit")
    is_random = given.kind in ("random", "inout")
    return replace(argument, shape=shape, bounds=_bounds(given, argument.scalar, names) if is_random else (0, 0))


def _range(scalar: str) -> range:
    bits = 1 if scalar == "bool" else 8 * Element(scalar).bytes
    return range(-(1 << bits - 1), 1 << bits - 1) if scalar[0] == "i" else range(1 << bits)


def _bounds(given: Given, scalar: str, names: Names) -> tuple[Number, Number]:
    is_whole = Element(scalar).is_whole
    held = _range(scalar) if is_whole else None
    defaults = (max(-_WHOLE_BOUND, held.start), min(_WHOLE_BOUND, held.stop)) if held else (-1, 1)
    low = given.low.number(names) if given.low else defaults[0]
    high = given.high.number(names) if given.high else defaults[1]
    if low > high:
        raise ValueError(f"lo is {low}, which is above hi, {high}")
    if not held:
        return float(low), float(high)
    if low % 1 or high % 1 or not held.start <= low < held.stop or high > held.stop:
        raise ValueError(f"lo and hi must be whole numbers from {held.start} to {held.stop}, not {low} and {high}")
    if high == low + 1:
        raise ValueError(f"every value would be {low}, since random integers stay below hi")
    return int(low), int(high)


def _scalar(slot: Slot, values: Sequence[object]) -> Argument:
    argument = _blank(slot, "scalar")
    count, element = slot.size // Element(argument.scalar).bytes, Element(argument.scalar)
    if len(values) > count or (len(values) < count and not slot.type.is_array):
        raise ValueError(f"a {slot.type.text} takes {count} value(s), not {len(values)}")
    numbers: list[Number] = []
    for value in values:
        if not isinstance(value, int | float):
            raise ValueError(f"{value} is no number")
        if element.is_whole and (value % 1 or int(value) not in _range(argument.scalar)):
            raise ValueError(f"{value} doesn't fit its type, {slot.type.text}")
        numbers.append(int(value) if element.is_whole else float(value))
    return replace(argument, values=tuple(numbers))
