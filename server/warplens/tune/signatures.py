"""Ask the compiler for the types of a kernel's parameters and of its __constant__ symbols.

A few lines after the end of the file make a variable for each, whose mangled name spells the type with every typedef
resolved. That works for an `extern "C"` kernel too, and changes no kernel's code.
"""

import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.instructions import Storage, read_storage
from warplens.code.names import Name, name_of
from warplens.code.ptx import Module
from warplens.project.files import read_source
from warplens.source.document import Document, read_document
from warplens.source.items import Item
from warplens.source.selectors import split_commas
from warplens.source.text import Unreadable
from warplens.source.tuning.fit import written_parameters
from warplens.source.tuning.types import Element, Type, read_type
from warplens.structs import replace
from warplens.toolchain.unit import Compiled
from warplens.tune.layouts import MOST_WORDS, Layout, layout_templates, possible_members, read_answer

_PROBE = "warplens_type"
_KERNEL, _STRUCTS = "()", "{}"
"""The questions that are not for a symbol."""


class Slot(Struct, frozen=True):
    """A parameter, a member of one, or with `symbol` a variable of the module."""

    name: str
    type: Type
    size: int
    symbol: str = ""
    layout: Layout | None = None
    """Of the struct that it is, or points to."""
    is_writable: bool = False
    """Whether the variable or member lies where the kernel can write it, and holds data rather than an address."""
    is_reached: bool = True
    """Whether the kernel's code names the variable."""

    @property
    def members(self) -> Iterator[tuple["Slot", int]]:
        """With their offsets."""
        is_open = self.is_writable or (self.type.is_pointer and not self.type.is_const)
        for each in self.layout.members if self.layout else ():
            name, is_writable = f"{self.name}.{each.name}", is_open and not (each.type.is_pointer or each.type.is_const)
            yield Slot(name, each.type, each.size, layout=each.layout, is_writable=is_writable), each.offset


class Probe(Struct, frozen=True):
    """What to ask. The right questions depend on the answers, so it takes a few compiles to settle."""

    asks_kernel: bool = True
    """An overloaded one has no type to ask for."""
    symbols: tuple[str, ...] = ()
    structs: tuple[tuple[str, str], ...] = ()
    """Slots whose members are wanted, each with its type as C++ can say it after the file."""
    words: tuple[str, ...] = ()
    """What those members may be called."""

    def questions(self, kernel: str) -> dict[str, str]:
        """The lines of each."""

        def ask(name: str, answer: str) -> str:
            return f"template __device__ char {_PROBE}<{_number(name)}, {answer}>;\n"

        asked = (
            {_KERNEL: f"using wl_kernel = decltype({kernel}); {ask(_KERNEL, 'wl_kernel')}"} if self.asks_kernel else {}
        )
        asked |= {name: ask(name.rpartition("::")[2], f"decltype({name})") for name in self.symbols}
        if self.structs:
            # A variable's arguments may hold no unnamed or private type, and a function's may.
            teller = f"template <long long, class> __device__ void {_PROBE}_of() {{}}\n"
            answers = (
                f"__device__ auto wl_kept{n} = {_PROBE}_of<{_number(name + _STRUCTS)}, wl_inner<{kind}, 2>>;\n"
                for n, (name, kind) in enumerate(self.structs)
            )
            asked[_STRUCTS] = layout_templates(self.words) + teller + "".join(answers)
        return asked

    def text(self, kernel: str) -> str:
        """To follow the file. The first question stands on its fourth line."""
        scope = Name.parse(kernel).scope
        opening = [
            "namespace warplens_probe {",
            *[f"using namespace ::{scope};"] * bool(scope),
            f"template <long long, class warplens_class> __device__ char {_PROBE} = 0;",
        ]
        asked = self.questions(kernel)
        return f"\n\n{' '.join(opening)}\n{''.join(asked.values())}}}\n" if asked else ""

    def blamed(self, kernel: str, lines: Collection[int]) -> set[str]:
        """The questions on these lines of its text, or else all."""
        asked, found, start = self.questions(kernel), set(), 4
        for name, text in asked.items():
            end = start + text.count("\n")
            found |= {name for line in lines if start <= line < end}
            start = end
        return found or set(asked)

    def without(self, refused: Collection[str]) -> "Probe":
        symbols = tuple(each for each in self.symbols if each not in refused)
        kept = replace(self, asks_kernel=self.asks_kernel and _KERNEL not in refused, symbols=symbols)
        return replace(kept, structs=(), words=()) if _STRUCTS in refused else kept


def _number(name: str) -> int:
    return zlib.crc32(name.encode())


def next_probe(
    probe: Probe, slots: Sequence[Slot], given: Collection[str], whole: Collection[str], text: str, compiled: Compiled
) -> Probe:
    """`given` are the names in TUNE-ARGS, and `whole` those of them that Python makes. `text` is the file's."""
    parameters = [each.name for each in slots if not each.symbol]
    plain = dict.fromkeys(each.partition(".")[0] for each in given)
    in_module = {name.plain: name.qualified for name in map(name_of, compiled.module.variables)}
    symbols = {
        each: re.sub(r"^_INTERNAL_\w*::", "", in_module.get(each, each)) for each in plain if each not in parameters
    }
    structs = []
    for each in slots:
        kind = each.type
        is_written = (kind.is_pointer and not kind.is_const) or each.is_writable
        if kind.element or kind.is_void_pointer or kind.is_tensor_map or (each.name in whole and not is_written):
            continue
        if each.symbol:
            structs += [(each.name, f"decltype({symbols[each.name]})")] * bool(each.size)
        elif probe.asks_kernel:
            structs.append((each.name, f"typename wl_parameter<{parameters.index(each.name)}, wl_kernel>::wl_type"))
        else:
            structs.append((each.name, kind.text))
    names = {inner.name for each in slots if each.layout for inner in each.layout.nested()}
    names |= {re.sub(r"(?: const|\*| ?\[\d+\])+$", "", each.type.text) for each in slots if each.name in dict(structs)}
    words = {*probe.words, *possible_members(sorted(names), text, compiled.includes)} if structs else set()
    return Probe(probe.asks_kernel, tuple(symbols.values()), tuple(structs), tuple(sorted(words)[: 2 * MOST_WORDS]))


def slots_of(function: Function, item: Item, document: Document, compiled: Compiled, probe: Probe) -> tuple[Slot, ...]:
    """The parameters in order, then those of the probe's symbols that exist. Raises ValueError."""
    module = compiled.module
    probed = _probed(module)
    asked = probed.get(_number(_KERNEL))
    listed = asked[asked.index("(") :] if asked else function.name.parameters
    types = [read_type(each) for each in split_commas(listed[1:-1]) if each]
    written = _written(function, item, document, compiled)
    storage = function.parameters
    types = types if listed else list(written.values())
    if not len(written) == len(types) == len(storage):
        raise ValueError(f"the names and types of the parameters of '{function.name}' can't be read")
    slots = [_slot(*each) for each in zip(written, types, storage, strict=True)]
    variables = {name_of(symbol).plain: symbol for symbol in module.variables}
    for name in (plain for each in probe.symbols if (plain := each.rpartition("::")[2]) not in written):
        number, symbol = _number(name), variables.get(name, "")
        if symbol and (declared := read_storage(module.variables[symbol])):
            kind = read_type(probed.get(number, "type that can't be read"))
            is_writable = ".global " in module.variables[symbol] and not (kind.is_pointer or kind.is_const)
            is_reached = symbol in module.reached_from(function)
            slots.append(
                replace(_slot(name, kind, declared), symbol=symbol, is_writable=is_writable, is_reached=is_reached)
            )
        # A variable that the compiler dropped as unused will do; a function such as `gamma` will not.
        elif number in probed and not re.search(r"\((?!anonymous)", probed[number]):
            slots.append(Slot(name, read_type(probed[number]), 0, name))
    answers = (read_answer(each.type, probed.get(_number(each.name + _STRUCTS), ""), probe.words) for each in slots)
    return tuple(replace(each, type=kind, layout=layout) for each, (kind, layout) in zip(slots, answers, strict=True))


def _slot(name: str, kind: Type, storage: Storage) -> Slot:
    if not kind.element and not kind.is_pointer and not storage.length and storage.kind != "f":  # An enum.
        kind = replace(kind, element=Element(f"i{storage.bits}"))
    return Slot(name, kind, storage.size)


def _probed(module: Module) -> dict[int, str]:
    names = (name_of(symbol) for symbol in (*module.variables, *module.functions) if _PROBE in symbol)
    parts = (name.arguments[1:-1].partition(", ") for name in names if name.plain.startswith(_PROBE))
    return {int(number.rstrip("l")): text.strip() for number, _, text in parts}


def _written(function: Function, item: Item, document: Document, compiled: Compiled) -> dict[str, Type]:
    """From the signature in the file, else from the header that defines it, else from the preprocessor's output."""
    if (found := written_parameters(item, document)) is not None:
        return found
    place, lines = function.defined_at, range(item.first_line, item.last_line + 1)
    try:
        if item.shape is None and place:
            source = read_document(Path(place.path), read_source(Path(place.path)))
            items = [each for each in source.items if each.first_line <= place.line <= each.last_line]
        else:
            source = read_document(document.path, "\n".join(compiled.expanded.get(line, "") for line in lines))
            items = list(source.items)
    except Unreadable:
        return {}
    named = (written_parameters(each, source) for each in items if each.plain_name == function.name.plain)
    return next(filter(None, named), {})
