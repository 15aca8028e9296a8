"""What the linker will add to ptxas's figures for relocatable code."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterator

from warplens.code.function import Function
from warplens.code.instructions import read_storage
from warplens.code.occupancy import MAX_STATIC_SHARED
from warplens.code.ptx import Module
from warplens.code.resources import Resources
from warplens.structs import replace

_SIZED, _REGISTER_COUNT = 4, 0x2F
"""A form and a name of the attributes in a cubin's .nv.info."""


def linked_registers(cubin: bytes) -> dict[str, int]:
    """For each function, the most that it or its callees need: ptxas counts even its division routines apart."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    elf = ELFFile(io.BytesIO(cubin))
    symbols, info, graph = map(elf.get_section_by_name, (".symtab", ".nv.info", ".nv.callgraph"))
    if not isinstance(symbols, SymbolTableSection) or not info or not graph:
        return {}
    counts, callers = dict(_register_counts(info.data())), defaultdict(list)
    for caller, callee in struct.iter_unpack("<ii", graph.data()):
        if callee < -1:  # The direct calls end here.
            break
        callers[callee].append(caller)
    most: dict[int, int] = {}
    for needy in sorted(counts, key=counts.__getitem__, reverse=True):
        waiting = [needy]
        while waiting:
            if (each := waiting.pop()) not in most:
                most[each] = counts[needy]
                waiting += callers[each]
    return {symbols.get_symbol(index).name: count for index, count in most.items()}


def _register_counts(info: bytes) -> Iterator[tuple[int, int]]:
    """Each with the index of its function's symbol."""
    offset = 0
    while offset < len(info):
        form, name, size = struct.unpack_from("<BBH", info, offset)
        if (form, name) == (_SIZED, _REGISTER_COUNT):
            yield struct.unpack_from("<II", info, offset + 4)
        offset += 4 + size * (form == _SIZED)


def with_linked_shared(used: Resources, kernel: Function, module: Module) -> Resources:
    """ptxas leaves out each shared variable that another file could see, such as a template's."""
    declared = (module.variables.get(name, "") for name in module.reached_from(kernel))
    shared = [found for each in declared if ".shared" in each and (found := read_storage(each)) and found.length != 0]
    if not shared:
        return used
    least = used.smem + sum(each.size for each in shared)
    # A variable has one address in all kernels that use it, which can leave any gap in one of them.
    is_private = all(each.name.startswith(f"_ZZ{kernel.symbol[2:]}E") for each in shared)
    gaps = sum(each.alignment - 1 for each in shared) if used.smem or len(shared) > 1 else 0
    return replace(used, smem=least, most_smem=least + gaps if is_private else max(least, MAX_STATIC_SHARED))
