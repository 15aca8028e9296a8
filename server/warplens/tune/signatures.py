"""Ask the compiler for the types of a kernel's parameters and of its __constant__ symbols.

A few lines after the end of the file make a variable for each, whose mangled name spells the type with every typedef
resolved. That works for an `extern "C"` kernel too, and changes no kernel's code.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
from warplens.toolchain.unit import Compiled

_PROBE = "warplens_type"


@dataclass(frozen=True, slots=True)
class Slot:
    """A parameter, or with `symbol` a variable of the module."""

    name: str
    type: Type
    size: int
    symbol: str = ""


def probe_text(kernel: str | None, symbols: Sequence[str]) -> str:
    """Each question carries a number made from the plain name that it asks for; the kernel's is 0."""
    scope = Name.parse(kernel or "").scope
    asked = {_number(name.rpartition("::")[2]): name for name in symbols} | ({0: kernel} if kernel else {})
    parts = [
        "namespace warplens_probe {",
        *[f"using namespace ::{scope};"] * bool(scope),
        f"template <long long, class warplens_class> __device__ char {_PROBE} = 0;",
        *(f"template __device__ char {_PROBE}<{number}, decltype({name})>;" for number, name in asked.items()),
        "}",
    ]
    return "\n\n" + " ".join(parts) + "\n" if asked else ""


def _number(name: str) -> int:
    return 1 + zlib.crc32(name.encode())


def qualified_symbols(module: Module, names: Sequence[str]) -> list[str]:
    """The module's variables of these plain names, as C++ spells them."""
    found = (name for name in map(name_of, module.variables) if name.plain in names)
    return [re.sub(r"^_INTERNAL_\w*::", "", name.qualified) for name in found]


def slots_of(
    function: Function, item: Item, document: Document, compiled: Compiled, symbols: Sequence[str]
) -> tuple[Slot, ...]:
    """The parameters in order, then those of `symbols` that exist. Raises ValueError."""
    probed = _probed(compiled.module)
    listed = probed[0][probed[0].index("(") :] if 0 in probed else function.name.parameters
    types = [read_type(each) for each in split_commas(listed[1:-1]) if each]
    written = _written(function, item, document, compiled)
    storage = function.parameters
    types = types if listed else list(written.values())
    if not len(written) == len(types) == len(storage):
        raise ValueError(f"the names and types of the parameters of '{function.name}' can't be read")
    slots = [_slot(*each) for each in zip(written, types, storage, strict=True)]
    variables = {name_of(symbol).plain: symbol for symbol in compiled.module.variables}
    for name in (each for each in symbols if each not in written):
        number = _number(name)
        declared = read_storage(compiled.module.variables[variables[name]]) if name in variables else None
        if declared:
            kind = read_type(probed.get(number, "type that can't be read"))
            slots.append(replace(_slot(name, kind, declared), symbol=variables[name]))
        # A variable that the compiler dropped as unused will do; a function such as `gamma` will not.
        elif number in probed and not re.search(r"\((?!anonymous)", probed[number]):
            slots.append(Slot(name, read_type(probed[number]), 0, name))
    return tuple(slots)


def _slot(name: str, kind: Type, storage: Storage) -> Slot:
    if not kind.element and not kind.is_pointer and not storage.length and storage.kind != "f":  # An enum.
        kind = replace(kind, element=Element(f"i{storage.bits}"))
    return Slot(name, kind, storage.size)


def _probed(module: Module) -> dict[int, str]:
    names = (name_of(symbol) for symbol in module.variables if _PROBE in symbol)
    parts = (name.arguments[1:-1].partition(", ") for name in names if name.plain == _PROBE)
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
