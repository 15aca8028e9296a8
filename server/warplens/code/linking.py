"""What the linker will add to ptxas's figures for relocatable code."""

from dataclasses import replace

from warplens.code.function import Function
from warplens.code.instructions import read_storage
from warplens.code.occupancy import MAX_STATIC_SHARED
from warplens.code.ptx import Module
from warplens.code.resources import Resources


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
