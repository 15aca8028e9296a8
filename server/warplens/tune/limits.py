"""Whether a device can make a launch at all."""

from collections.abc import Iterable
from math import prod
from typing import Self

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.occupancy import MAX_THREADS_PER_BLOCK, occupancy
from warplens.code.resources import Resources
from warplens.devices import Device
from warplens.structs import replace

_MOST_BLOCK = (1024, 1024, 64)
_MOST_GRID = (2**31 - 1, 65535, 65535)
_MOST_CLUSTER = 16


class Shape(Struct, frozen=True):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    smem: int = 0
    cluster: tuple[int, ...] = ()


class Bounds(Struct, frozen=True):
    """What a kernel demands of its launch; () for nothing."""

    most_threads: tuple[int, ...] = ()
    exact_threads: tuple[int, ...] = ()
    cluster: tuple[int, ...] = ()
    most_blocks: tuple[int, ...] = ()
    """In a cluster."""
    needs_cluster: bool = False
    counts_clusters: bool = False
    """With `__block_size__`, the kernel fixes its own block, and the grid counts clusters."""
    syncs_grid: bool = False

    @classmethod
    def of(cls, kernel: Function, callees: Iterable[Function] = ()) -> Self:
        most, exact, cluster, rank = map(kernel.extents, ("maxntid", "reqntid", "reqnctapercluster", "maxclusterrank"))
        is_explicit, counts_clusters = (name in kernel.attributes for name in ("explicitcluster", "blocksareclusters"))
        # A cooperative launch puts the address of the grid's barrier into that register.
        syncs_grid = any("%envreg1" in each.symbols for each in (kernel, *callees) if "%envreg1" in each.text)
        return cls(most, exact, cluster, rank, is_explicit, counts_clusters, syncs_grid)


def _three(extents: tuple[int, ...]) -> tuple[int, ...]:
    return (*extents, 1, 1, 1)[:3]


def beyond_device(shape: Shape, device: Device) -> str | None:
    """What can be told with no compile."""
    if (threads := prod(shape.block)) > MAX_THREADS_PER_BLOCK:
        return f"a block of {threads} threads exceeds the device's limit of {MAX_THREADS_PER_BLOCK}"
    for name, extents, limits in (("block", shape.block, _MOST_BLOCK), ("grid", shape.grid, _MOST_GRID)):
        for axis, extent, most in zip("xyz", extents, limits, strict=False):
            if extent > most:
                return f"{name}.{axis} of {extent} exceeds the device's limit of {most}"
    return _cluster(shape, device) or _shared_memory(shape.smem, device)


def _cluster(shape: Shape, device: Device) -> str | None:
    if (blocks := prod(shape.cluster)) > 1 and (device.cc or 0) < 90:
        return f"a cluster of {blocks} blocks needs compute capability 9.0"
    if blocks > _MOST_CLUSTER:
        return f"a cluster of {blocks} blocks exceeds the device's limit of {_MOST_CLUSTER}"
    return None


def beyond_kernel(shape: Shape, bounds: Bounds, used: Resources, device: Device) -> str | None:
    if bounds.counts_clusters and prod(shape.block) == 1:
        shape = replace(shape, block=bounds.exact_threads)
    threads, cluster = prod(shape.block), bounds.cluster or shape.cluster
    if bounds.most_threads and threads > prod(bounds.most_threads):
        return f"a block of {threads} threads exceeds the kernel's launch bound of {prod(bounds.most_threads)}"
    if bounds.exact_threads and _three(shape.block) != _three(bounds.exact_threads):
        return f"the kernel requires a block of {bounds.exact_threads}, not {shape.block}"
    if shape.cluster and _three(shape.cluster) != _three(cluster):
        return f"the kernel requires a cluster of {cluster}, not {shape.cluster}"
    if bounds.needs_cluster and not cluster:
        return "the kernel must be launched in clusters; add 'cluster = …' to TUNE-LAUNCH"
    if bounds.most_blocks and prod(cluster) > prod(bounds.most_blocks):
        return f"a cluster of {prod(cluster)} blocks exceeds the kernel's launch bound of {prod(bounds.most_blocks)}"
    if not bounds.counts_clusters and any(a % b for a, b in zip(_three(shape.grid), cluster, strict=False)):
        return f"a grid of {shape.grid} is no multiple of the cluster, {cluster}"
    if problem := _cluster(replace(shape, cluster=cluster), device) or _shared_memory(used.smem + shape.smem, device):
        return problem
    resident = occupancy(device.cc or 0, used, threads, shape.smem)
    if resident and not resident.blocks:
        usage = f"{threads} threads of {used.regs} registers each"
        return f"a block of {usage} exceeds the device's limit on {resident.limited_by}"
    blocks = prod(shape.grid) * (prod(cluster) if bounds.counts_clusters else 1)
    if bounds.syncs_grid and resident and device.sms and blocks > (most := resident.blocks * device.sms):
        return f"it syncs its grid of {blocks} blocks, and the device holds only {most} of them at once"
    return None


def _shared_memory(size: int, device: Device) -> str | None:
    if device.smem_limit is not None and size > device.smem_limit:
        return f"{size} bytes of shared memory exceed the device's limit of {device.smem_limit}"
    return None
