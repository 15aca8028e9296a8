"""A kernel's occupancy, for the blocks that it is launched with."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from warplens.access.launch import KernelLaunch, LaunchSource
from warplens.analysis.result import BuiltKernel
from warplens.code.occupancy import occupancy
from warplens.source.document import Document
from warplens.structs import replace

_USUAL_BLOCK = 256
_MOST_LAUNCHES = 3


class LaunchOccupancy(Struct, frozen=True):
    figure: str
    """Such as `50% at 128 threads`."""
    block: str
    """Where the block's size is from."""
    limited_by: str | None


def occupancies(kernel: BuiltKernel, callers: Callable[[], tuple[Document, ...]]) -> list[LaunchOccupancy]:
    """One for each launch. Empty before ptxas has run, and on a target whose limits we don't know."""
    launches = kernel.source.launches()
    if not kernel.callers and launches[0].source in (LaunchSource.BOUNDS, LaunchSource.NONE):
        launches = replace(kernel.source, callers=callers()).launches()
    known = [each for each in launches if None not in each.block]
    return [found for each in known or launches if (found := _of(kernel, each))]


def occupancy_cell(found: Sequence[LaunchOccupancy]) -> str:
    figures = list(dict.fromkeys(each.figure for each in found))
    return "; ".join(figures[:_MOST_LAUNCHES]) + "; …" * (len(figures) > _MOST_LAUNCHES) or "–"


def occupancy_note(found: Sequence[LaunchOccupancy]) -> str:
    blocks = " or ".join(dict.fromkeys(each.block for each in found))
    limits = " or ".join(dict.fromkeys(each.limited_by for each in found if each.limited_by))
    return f" Occupancy is for {blocks}{f', and is limited by {limits}' * bool(limits)}." * bool(found)


def _of(kernel: BuiltKernel, launch: KernelLaunch) -> LaunchOccupancy | None:
    used, threads, smem = kernel.resources, launch.threads or _USUAL_BLOCK, launch.smem or 0
    if not used or not (found := occupancy(kernel.target.cc, used, threads, smem)):
        return None
    if None not in launch.block:
        block = f"the block of {launch.source}"
    elif launch.threads:
        block = f"the largest block of {LaunchSource.BOUNDS}"
    else:
        block = "a guessed block (a `LAUNCH:` line states it)"
    lacks_smem = not smem and kernel.module.uses_dynamic_shared(kernel.ptx)
    figure = f"{float(found.percent):.0f}% {'at' if launch.threads else 'if'} {threads} threads"
    figure = "≤ " * (lacks_smem or _may_grow_when_linked(kernel)) + figure + f" + {smem} B" * bool(smem)
    return LaunchOccupancy(figure, block, found.limited_by if found.percent < 100 else None)


def _may_grow_when_linked(kernel: BuiltKernel) -> bool:
    assembled, used = kernel.artifacts.assembled, kernel.resources
    if not (assembled and assembled.relocatable and used):
        return False
    return used.most_smem not in (None, used.smem) or any(each.callee for each in kernel.ptx.instructions)
