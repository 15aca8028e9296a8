"""Turn TUNE-LAUNCH and TUNE-ARGS lines into what the worker needs, for one configuration at one size."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from math import prod
from pathlib import Path

from msgspec import Struct

from warplens.source.directives import Directive
from warplens.source.tuning.expressions import Names, Number
from warplens.source.tuning.fit import misfit, namesake, not_given, not_taken
from warplens.source.tuning.lines import BUFFERS, TENSOR_MAP, Given, PythonName, unknown_word
from warplens.source.tuning.space import LineError
from warplens.source.tuning.spec import TuneSpec
from warplens.source.tuning.types import Element, Type, element_of
from warplens.structs import replace
from warplens.tune.layouts import Layout
from warplens.tune.limits import Shape
from warplens.tune.signatures import Slot
from warplens.tune.tensor_maps import MAP_BYTES, check_map, read_map
from warplens.tune.worker.messages import Argument, PythonFunction, Record, RecordField

MAX_BUFFER_BYTES = 1 << 40
_WHOLE_BOUND = 100
_MOST_NAMED = 20
_RANDOM = ("random", "inout")


class Unlaunchable(LineError):
    """A line gives a value that can't be used, for this configuration and size. Others may fare better."""


class Scope(Struct, frozen=True):
    """A kernel's TUNE lines, the values that they are read with, and the types that its compile gave."""

    spec: TuneSpec
    names: Names
    slots: Sequence[Slot]
    lenders: Callable[[], Sequence[Slot]] = tuple
    """The reference's slots, which have the types of buffers that this kernel reaches only through tensor maps."""

    def slot(self, given: Given) -> Slot | None:
        """The one whose items the line counts."""
        found = _named(self.slots, given.name)
        return found or (None if given.type else _named(self.lenders(), given.name, namesake))


def _named(
    slots: Sequence[Slot], name: str, choose: Callable[[str, Collection[str]], str | None] = lambda name, _: name
) -> Slot | None:
    every = list(slots)
    for each in every:
        every += (member for member, _ in each.members)
    by_name = {each.name: each for each in every}
    return by_name.get(choose(name, by_name) or "")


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
    return Shape(found["grid"], found["block"], found.get("smem", (0,))[0], found.get("cluster", ()))


def function_of(hook: PythonName, folder: Path, names: Names, spec: TuneSpec) -> PythonFunction:
    words = spec.words
    offered = ((name, value) for name, value in names.items() if name not in words and not isinstance(value, tuple))
    return PythonFunction(str(folder / hook.file), hook.function, str(hook), tuple(offered))


def bind(own: Scope, main: Scope, size: Mapping[str, Number], folder: Path, blamed: Directive) -> tuple[Argument, ...]:
    """`own`'s arguments. Those that its lines don't give are `main`'s: the same numbers, in `own`'s types.

    Raises LineError, on `blamed` if no line is nearer the fault.
    """
    return _Binder(own, main, size, folder, blamed).arguments()


class _Binder:
    def __init__(self, own: Scope, main: Scope, size: Mapping[str, Number], folder: Path, blamed: Directive) -> None:
        self._own, self._main, self._size, self._folder, self._blamed = own, main, size, folder, blamed
        self._kernel, self._given = own.spec.kernel.item.name, main.spec.arguments | own.spec.arguments
        self._opened = {name[:end] for name in self._given for end, mark in enumerate(name) if mark == "."}
        """The structs that are given by their members."""
        self._missing: list[Slot] = []

    def arguments(self) -> tuple[Argument, ...]:
        for given in self._own.spec.arguments.values():
            self._require_taken(given)
        arguments = [each for slot in self._own.slots if slot.size for each in self._of(slot)]
        if self._missing:  # All at once, since a real struct has dozens of members.
            first, *others = self._missing
            more = f". Nor do {', '.join(each.name for each in others[:_MOST_NAMED])}" * bool(others)
            more += f" and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED)
            more += f"; {first.name.partition('.')[0]}.* = 0 zeroes the members that are left out" * ("." in first.name)
            raise LineError(self._blamed, not_given(first.name, self._kernel, first.type) + more)
        by_name = {each.name: each for each in arguments}
        for each in tuple(arguments):
            if not each.tensor_map:
                continue
            if (name := each.tensor_map.buffer) not in by_name:
                by_name[name] = self._behind_a_map(self._given[name])
                arguments.append(by_name[name])
            try:
                arguments[arguments.index(each)] = check_map(each, by_name[name], self._lanes(self._given[name]))
            except ValueError as error:
                raise Unlaunchable(self._given[each.name].directive, f"{each.name}: {error}") from None
        return tuple(arguments)

    def _require_taken(self, given: Given) -> None:
        slots = {each.name: each for each in self._own.slots}
        if given.root not in slots and given.name not in self._own.spec.mapped:
            raise LineError(given.directive, str(not_taken(given.root, self._kernel, tuple(slots))))
        slot = slots.get(given.root)
        for word in given.name.split(".")[1:]:
            if not slot or not slot.size:
                return
            if not slot.layout or not slot.layout.is_whole:
                raise LineError(given.directive, _only_whole(slot))
            if word == "*":
                return
            members = {each.name.rpartition(".")[2]: each for each, _ in slot.members}
            if not (slot := members.get(word)):
                problem = f"'{given.name}' is no member that holds a value"
                raise LineError(given.directive, str(unknown_word(problem, word, tuple(members))))

    def _of(self, slot: Slot, holder: str = "", offset: int = 0) -> Iterator[Argument]:
        """A struct that is given by its members comes before them."""
        layout, is_helper = slot.layout, self._own.spec is not self._main.spec
        name = slot.name if slot.name in self._given else None
        is_struct = slot.name in self._opened or not (slot.type.is_pointer or slot.type.is_array)
        if not name and layout and layout.is_whole and is_struct:
            yield replace(_blank(slot, "struct"), shape=(layout.size,), holder=holder, offset=offset)
            # Of a union, one member will do.
            chosen = [each for each in layout.members if self._is_given(f"{slot.name}.{each.name}")]
            for each, (member, at) in zip(layout.members, slot.members, strict=True):
                if each in chosen or not any(map(each.overlaps, chosen)):
                    yield from self._of(member, slot.name, at)
            return
        last = slot.name.rpartition(".")[2]
        is_size = last in self._size and (is_helper or not holder)
        if not name and is_helper and not slot.symbol and not (is_size and not holder):
            name = namesake(slot.name, self._main.spec.arguments)
        if not name and not is_size:
            yield from self._left_out(slot, holder, offset)
            return
        yield replace(self._leaf(slot, self._given[name] if name else None), holder=holder, offset=offset)

    def _left_out(self, slot: Slot, holder: str, offset: int) -> Iterator[Argument]:
        """It is zero under a `p.* = 0`. What the kernel can write must have a type, so that it can be compared."""
        wanted = slot.type
        is_zero = any(self._is_given(f"{slot.name[:end]}.*") for end, mark in enumerate(slot.name) if mark == ".")
        if not is_zero or (slot.is_writable and not wanted.element):
            self._missing.append(slot)
        elif wanted.is_pointer:
            yield replace(_blank(slot, "null"), holder=holder, offset=offset)
        elif wanted.element:
            zeros = [0] * (slot.size // Element(wanted.element.scalar).bytes)
            yield replace(_scalar(slot, zeros), holder=holder, offset=offset)

    def _is_given(self, name: str) -> bool:
        known = {*self._given, *self._opened}
        return name in known or (self._own.spec is not self._main.spec and bool(namesake(name, known)))

    def _source(self, given: Given) -> Scope:
        return self._own if given.name in self._own.spec.arguments else self._main

    def _leaf(self, slot: Slot, given: Given | None) -> Argument:
        is_own = not given or self._source(given) is self._own
        line = given.directive if given and is_own else self._blamed
        if given and given.type:
            counted = self._source(given).slot(given)
            if not slot.type.element or (counted and counted.type.element == slot.type.element):
                slot = replace(slot, type=replace(slot.type, element=self._stated(given)), layout=None)
        if problem := _misfit(slot, given.kind if given else "scalar"):
            raise LineError(line, problem if given and is_own else f"in '{self._kernel}', {problem}")
        try:
            if not given:
                return _scalar(slot, (self._size[slot.name.rpartition(".")[2]],))
            # Under the name that it is given by, all who take it get the same numbers.
            return replace(self._valued(slot, given), name=given.name)
        except ValueError as error:
            raise Unlaunchable(line, f"{slot.name}: {error}") from None

    def _stated(self, given: Given) -> Element | None:
        return element_of(str(self._source(given).names.get(given.type, given.type)))

    def _behind_a_map(self, given: Given) -> Argument:
        lent = self._source(given).slot(given)
        if not given.type and not (lent and lent.type.is_pointer and lent.type.element):
            problem = f"no kernel takes '{given.name}', so its type is unknown"
            raise LineError(given.directive, f"{problem}; state it, as in random((m, k), type = __half)")
        kind = lent.type if lent else Type(f"{given.type}*", None, is_pointer=True)
        return replace(self._leaf(Slot(given.name, kind, 8), given), is_passed=False)

    def _lanes(self, given: Given) -> int:
        """A length counts the elements of the kernel whose line gives it, be they floats or float4s."""
        counted = self._source(given).slot(given)
        element = self._stated(given) if given.type else counted and counted.type.element
        return element.lanes if element else counted.layout.size if counted and counted.layout else 1

    def _valued(self, slot: Slot, given: Given) -> Argument:
        argument, source = _blank(slot, given.kind), self._source(given)
        names, layout = source.names, slot.layout if slot.type.is_pointer or slot.is_writable else None
        if given.maker:
            record = None if argument.is_const else _record(layout, given, names)
            return replace(argument, maker=function_of(given.maker, self._folder, names, source.spec), record=record)
        if given.tiling:
            return replace(argument, tensor_map=read_map(given.tiling, names))
        if not given.amount:  # Null, which an empty struct takes too.
            return argument if argument.by_address else replace(argument, kind="struct", shape=(slot.size,))
        if given.kind not in BUFFERS:
            value = given.amount.value(names)
            return _scalar(slot, value if isinstance(value, tuple) else (value,))
        lanes = layout.size if layout else self._lanes(given)
        shape = given.amount.whole_numbers(names, least=0) + (lanes,) * (lanes > 1)
        size = prod(shape) * Element(argument.scalar or "u8").bytes
        if size > (most := MAX_BUFFER_BYTES if argument.by_address else slot.size):
            raise ValueError(f"{given.kind}({given.amount.text}) is {size} bytes, and at most {most} fit")
        record = _record(layout, given, names)
        bounds = _bounds(given, argument.scalar or "u8", names) if given.kind in _RANDOM and not record else (0, 0)
        return replace(argument, shape=shape, bounds=bounds, record=record)


def _only_whole(slot: Slot) -> str:
    problem = f"'{slot.name}' is a {slot.type.text}, whose values only you can make"
    cause = ", since some of its members have no address or are private" * bool(
        slot.layout and not slot.layout.is_whole
    )
    return f"{problem}{cause}; write {slot.name} = args.py:make"


def _misfit(slot: Slot, kind: str) -> str | None:
    wanted, layout = slot.type, slot.layout
    is_data = slot.is_writable and kind in ("output", "inout", "zeros")
    if wanted.is_array and kind not in ("random", "zeros", "scalar", "made") and not is_data:
        return f"'{slot.name}' is an array of fixed length, so it takes random, zeros, values or a Python function"
    if not wanted.is_array and not is_data and (problem := misfit(slot.name, kind, wanted)):
        return problem
    if kind == TENSOR_MAP:
        fits = wanted.is_tensor_map or wanted.is_void_pointer or (not wanted.is_pointer and slot.size == MAP_BYTES)
        return None if fits else f"'{slot.name}' is a {wanted.text}, and a tensor_map needs a CUtensorMap"
    if wanted.element or kind == "made" or (kind in BUFFERS and wanted.is_void_pointer):
        return None
    if kind == "null" and (wanted.is_pointer or (layout and layout.is_empty)):
        return None
    if layout and kind in BUFFERS and (wanted.is_pointer or slot.is_writable):
        members = _leaves(layout)
        if kind not in _RANDOM or (members and not any(each.is_pointer for _, each, _, _ in members)):
            return None
    elif layout and layout.is_whole and layout.members and not wanted.is_array:
        example = f"{slot.name}.{layout.members[0].name} = …"
        return (
            f"'{slot.name}' is a struct; give each of its members, as in {example}, or write {slot.name} = args.py:make"
        )
    return _only_whole(slot)


def _blank(slot: Slot, kind: str) -> Argument:
    wanted = slot.type
    return Argument(
        slot.name,
        kind,
        wanted.element.scalar if wanted.element else "",
        by_address=wanted.is_pointer,
        is_const=wanted.is_const,
        symbol=slot.symbol,
        size=slot.size,
        is_writable=slot.is_writable,
    )


def _leaves(layout: Layout) -> list[tuple[str, Type, int, int]] | None:
    """The path, type, offset and size of each number and pointer in a struct. None if they don't tell all."""
    if not layout.is_whole or any(a.overlaps(b) for a, b in pairwise(layout.members)):
        return None
    found = []
    for each in layout.members:
        if each.type.is_pointer or each.type.element:
            found.append((f".{each.name}", each.type, each.offset, each.size))
        elif inner := each.layout and _leaves(each.layout):
            found += [(f".{each.name}{path}", kind, each.offset + at, size) for path, kind, at, size in inner]
        else:
            return None
    return found


def _record(layout: Layout | None, given: Given, names: Names) -> Record | None:
    """How to make and compare a buffer of structs, member by member. With none, it is so many bytes."""
    fields = []
    for path, kind, offset, size in (layout and _leaves(layout)) or ():
        scalar = kind.element.scalar if kind.element and not kind.is_pointer else "u64"
        bounds, step = _bounds(given, scalar, names) if given.kind in _RANDOM else (0, 0), Element(scalar).bytes
        if layout and (offset % step or layout.size % step):  # A packed struct, which the GPU can't read so.
            return None
        fields.append(RecordField(path, scalar, offset, size // step, bounds))
    return Record(layout.size, tuple(fields)) if layout and fields else None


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
