"""Read what `ptxas -v` says that each kernel uses."""

import re

from msgspec import Struct

from warplens.lazy import lazy_pattern

_ENTRY = lazy_pattern(r"Compiling entry function '([^']+)'")
_PROPERTIES = lazy_pattern(
    r"Function properties for (\S+)\s+([0-9]+) bytes stack frame, ([0-9]+) bytes spill stores, ([0-9]+) bytes spill l"
)
_USED = lazy_pattern(r"Used ([0-9]+) registers.*")


class Resources(Struct, frozen=True):
    """In bytes, but for `regs` and `barriers`."""

    regs: int
    spills: int
    stack: int
    smem: int
    barriers: int = 0
    spill_loads: int = 0
    most_smem: int | None = None
    """Set where the linker lays out shared memory, and so may need more than `smem`."""


def read_resources(log: str, relocatable: bool) -> dict[str, Resources]:
    """Spills and stack include an entry's callees, except in relocatable code, where those are compiled apart.

    An entry whose block isn't understood is left out, so that no budget holds against a guess.
    """
    _, *blocks = _ENTRY.split(log)
    found = {}
    for symbol, block in zip(blocks[::2], blocks[1::2], strict=True):
        frames = {
            name: (int(stack), int(spills), int(loads))
            for name, stack, spills, loads in _PROPERTIES.findall(block)
            if name == symbol or not relocatable
        }
        if symbol in frames and (used := _USED.search(block)):
            found[symbol] = Resources(
                regs=int(used[1]),
                spills=sum(spills for _, spills, _ in frames.values()),
                stack=max(_field(used[0], "bytes cumulative stack size"), *(each[0] for each in frames.values())),
                smem=_field(used[0], "bytes smem"),
                barriers=_field(used[0], "barriers"),
                spill_loads=sum(loads for _, _, loads in frames.values()),
            )
    return found


def _field(line: str, unit: str) -> int:
    found = re.search(rf"([0-9]+) {unit}", line)
    return int(found[1]) if found else 0
