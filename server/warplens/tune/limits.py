"""Whether a device can make a launch at all."""

from dataclasses import dataclass
from math import prod

from warplens.code.occupancy import MAX_THREADS_PER_BLOCK, occupancy
from warplens.code.resources import Resources
from warplens.devices import Device

_MOST_BLOCK = (1024, 1024, 64)
_MOST_GRID = (2**31 - 1, 65535, 65535)


@dataclass(frozen=True, slots=True)
class Shape:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    smem: int = 0


@dataclass(frozen=True, slots=True)
class Bounds:
    """What a kernel's attributes demand of its launch; () for nothing."""

    most_threads: tuple[int, ...] = ()
    exact_threads: tuple[int, ...] = ()
    cluster: tuple[int, ...] = ()


def _three(extents: tuple[int, ...]) -> tuple[int, ...]:
    return (*extents, 1, 1)[:3]


def beyond_device(shape: Shape, device: Device) -> str | None:
    """What can be told with no compile."""
    if (threads := prod(shape.block)) > MAX_THREADS_PER_BLOCK:
        return f"a block of {threads} threads exceeds the device's limit of {MAX_THREADS_PER_BLOCK}"
    for name, extents, limits in (("block", shape.block, _MOST_BLOCK), ("grid", shape.grid, _MOST_GRID)):
        for axis, extent, most in zip("xyz", extents, limits, strict=False):
            if extent > most:
                return f"{name}.{axis} of {extent} exceeds the device's limit of {most}"
    return _shared_memory(shape.smem, device)


def beyond_kernel(shape: Shape, bounds: Bounds, used: Resources, device: Device) -> str | None:
    threads = prod(shape.block)
    if bounds.most_threads and threads > prod(bounds.most_threads):
        return f"a block of {threads} threads exceeds the kernel's launch bound of {prod(bounds.most_threads)}"
    if bounds.exact_threads and _three(shape.block) != _three(bounds.exact_threads):
        return f"the kernel requires a block of {bounds.exact_threads}, not {shape.block}"
    if bounds.cluster and any(a % b for a, b in zip(_three(shape.grid), _three(bounds.cluster), strict=True)):
        return f"a grid of {shape.grid} is no multiple of the kernel's cluster, {bounds.cluster}"
    if problem := _shared_memory(used.smem + shape.smem, device):
        return problem
    resident = occupancy(device.cc or 0, used, threads, shape.smem)
    if resident and not resident.blocks:
        usage = f"{threads} threads of {used.regs} registers each"
        return f"a block of {usage} exceeds the device's limit on {resident.limited_by}"
    return None


def _shared_memory(size: int, device: Device) -> str | None:
    if device.smem_limit is not None and size > device.smem_limit:
        return f"{size} bytes of shared memory exceed the device's limit of {device.smem_limit}"
    return None
