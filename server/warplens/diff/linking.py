"""Relocatable code, whose kernels may use the functions and variables of other files."""

from collections.abc import Iterator, Sequence

from warplens.code.function import SYMBOL
from warplens.code.ptx import TAG_PREFIX
from warplens.diff.changes import Change, Difference
from warplens.diff.kernel import SideKernel
from warplens.diff.ptx_form import is_named
from warplens.structs import replace

_VISIBLE = (".visible", ".weak", ".common")


def exports(like: SideKernel) -> Iterator[SideKernel]:
    """What a file offers to others, each as if it were a kernel."""
    if module := like.module:
        for name, each in module.functions.items():
            if not each.is_entry and each.lines[0].startswith(_VISIBLE):
                yield replace(like, symbol=name, place=each.defined_at or like.place, kind="function")
        named = (
            name for name, text in module.variables.items() if text.startswith(_VISIBLE) and TAG_PREFIX not in name
        )
        yield from (replace(like, symbol=name, kind="variable") for name in named)
    elif like.machine:
        for name, symbol in like.machine.cubin.symbols.items():
            if symbol.section and not symbol.is_entry and is_named(name) and symbol.size:
                yield replace(like, symbol=name, kind="function" if symbol.is_function else "variable")


def changed_exports(changes: Sequence[Change]) -> list[Change]:
    return [each for each in linked(changes, whole=True) if each.kernel.kind != "kernel" and each.difference]


def linked(changes: Sequence[Change], whole: bool = False) -> list[Change]:
    """With each kernel changed that uses what changed. An export stays only if it changed, and no kernel shows it."""
    changes, changed = list(changes), set[tuple[str, object]]()
    if all(each.kernel.kind == "kernel" for each in changes):
        return changes
    while True:
        exported = (each.kernel for each in changes if each.difference and each.kernel.kind != "kernel")
        if not (fresh := {(each.symbol, each.target) for each in exported} - changed):
            break
        changed |= fresh
        for index, each in enumerate(changes):
            if each.old and each.new and not each.difference and not fresh.isdisjoint(_uses(each.new)):
                changes[index] = replace(each, difference=Difference.LINKED)
    kernels = [each for each in changes if each.kernel.kind == "kernel"]
    used = {name for each in kernels if each.difference for name in _uses(each.kernel)}
    return [
        each
        for each in changes
        if whole
        or each.kernel.kind == "kernel"
        or (each.difference and (each.kernel.symbol, each.kernel.target) not in used)
    ]


def _uses(kernel: SideKernel) -> set[tuple[str, object]]:
    if kernel.ptx and kernel.module:
        texts = [kernel.ptx.text, *(each.text for each in kernel.module.callees(kernel.ptx))]
        texts += (kernel.module.variables.get(name, "") for name in kernel.module.reached_from(kernel.ptx))
    else:
        texts = [line.text for line in kernel.ptx_lines or (kernel.sass_form.lines if kernel.sass_form else ())]
    return {(word, kernel.target) for word in SYMBOL.findall("\n".join(texts)) if word != kernel.symbol}
