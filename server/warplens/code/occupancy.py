"""How many of a multiprocessor's warps a kernel can keep resident, with no GPU at hand."""

from fractions import Fraction

from msgspec import Struct

from warplens.code.resources import Resources

WARP = 32
MAX_THREADS_PER_BLOCK = 1024
MAX_STATIC_SHARED = 48 << 10
_PARTITIONS = 4
_REGISTERS = 64 << 10
_REGISTER_GRAIN = 256


class Multiprocessor(Struct, frozen=True):
    threads: int
    blocks: int
    shared_kib: int
    barriers: int | None = None
    """Where named barriers limit the number of blocks."""


MULTIPROCESSORS = {
    70: Multiprocessor(2048, 32, 96),
    72: Multiprocessor(2048, 32, 96),
    75: Multiprocessor(1024, 16, 64),
    80: Multiprocessor(2048, 32, 164),
    86: Multiprocessor(1536, 16, 100),
    87: Multiprocessor(1536, 16, 164),
    88: Multiprocessor(1536, 16, 100),
    89: Multiprocessor(1536, 24, 100),
    90: Multiprocessor(2048, 32, 228, 64),
    100: Multiprocessor(2048, 32, 228, 64),
    101: Multiprocessor(1536, 24, 228, 24),
    103: Multiprocessor(2048, 32, 228, 32),
    107: Multiprocessor(1024, 16, 228, 16),
    110: Multiprocessor(1536, 24, 228, 24),
    120: Multiprocessor(1536, 24, 100, 24),
    121: Multiprocessor(1536, 24, 100, 24),
}


class Occupancy(Struct, frozen=True):
    blocks: int
    percent: Fraction
    limited_by: str


def occupancy(cc: int, resources: Resources, threads: int, dynamic_bytes: int = 0) -> Occupancy | None:
    """None for a compute capability that we don't know. The kernel is taken to opt in to all shared memory."""
    if not (machine := MULTIPROCESSORS.get(cc)):
        return None
    warps = -(-threads // WARP)
    limits = {"the block's size": machine.threads // WARP // warps, "the number of blocks": machine.blocks}
    if per_warp := _round_up(resources.regs * WARP, _REGISTER_GRAIN):
        limits["registers"] = _REGISTERS // _PARTITIONS // per_warp * _PARTITIONS // warps
    reserved, grain = (1024, 128) if cc >= 80 else (0, 256)
    if shared := _round_up(resources.smem + dynamic_bytes + reserved, grain):
        limits["shared memory"] = (machine.shared_kib << 10) // shared
    if machine.barriers and resources.barriers:
        limits["barriers"] = machine.barriers // resources.barriers
    limited_by = min(limits, key=limits.__getitem__)
    blocks = limits[limited_by]
    return Occupancy(blocks, Fraction(100 * blocks * warps * WARP, machine.threads), limited_by)


def _round_up(amount: int, grain: int) -> int:
    return -(-amount // grain) * grain
