"""One GPU."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct


class Device(Struct, frozen=True):
    name: str
    vendor: Literal["nvidia", "amd"]
    cc: int | None = None
    """90 for compute capability 9.0. AMD has none."""
    sms: int | None = None
    """Multiprocessors, or AMD's compute units."""
    smem_limit: int | None = None
    """The most shared memory that one block can opt in to, in bytes."""
    gfx: str | None = None
    """AMD's architecture, such as gfx942."""
    uuid: str = ""
    """Tells apart the GPUs of one host, however each process numbers them. A named device has none."""

    def __str__(self) -> str:
        return f"{self.name} ({self.gfx or f'sm_{self.cc}'})"


def describe(devices: Sequence[Device]) -> str:
    """Such as "2 x NVIDIA H100 (sm_90)", or "no GPU"."""
    return ", ".join(f"{count} x {name}" for name, count in Counter(map(str, devices)).items()) or "no GPU"
