"""What a test needs of the GPUs, and whether a job has it."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from warplens.code.targets import TargetRange, parse_range
from warplens.devices import Device, describe
from warplens.lazy import lazy_pattern

SPELLINGS = "nvidia, amd, gpu, gpu-per-rank, gpus>=2, sm_80+, sm_90a|sm_100f or gfx942"
_COUNT = lazy_pattern(r"gpus\s*>=\s*([0-9]{1,6})")
_GFX = lazy_pattern(r"gfx[0-9a-f]{3,4}")
_VENDORS = ("nvidia", "amd")


class Host(Struct, frozen=True):
    """One machine's part in a job."""

    ranks: int
    gpus: tuple[Device, ...]


class Requirement(Struct, frozen=True):
    """Either kinds of GPU, any one of which will do, or a number of GPUs."""

    text: str
    kinds: tuple[str | TargetRange, ...] = ()
    least: int = 1
    per_rank: bool = False

    def admits(self, gpu: Device) -> bool:
        return not self.kinds or any(
            kind in (gpu.vendor, gpu.gfx) if isinstance(kind, str) else gpu.cc is not None and kind.met_by(gpu.cc)
            for kind in self.kinds
        )

    def met_by(self, hosts: Sequence[Host]) -> bool:
        if self.kinds or self.per_rank:
            return all(len(host.gpus) >= (host.ranks if self.per_rank else 1) for host in hosts)
        return sum(len(host.gpus) for host in hosts) >= self.least


def parse_requirement(text: str) -> Requirement | None:
    text = text.strip()
    if text in ("gpu", "gpu-per-rank"):
        return Requirement(text, per_rank=text != "gpu")
    if count := _COUNT.fullmatch(text):
        return Requirement(text, least=int(count[1]))
    words = [word.strip() for word in text.split("|")]
    kinds = [word if word in _VENDORS or _GFX.fullmatch(word) else parse_range(word) for word in words]
    return Requirement(text, tuple(filter(None, kinds))) if all(kinds) else None


def unmet(requirements: Iterable[Requirement], hosts: Sequence[Host]) -> str | None:
    """Why these hosts won't do. Only GPUs of the required kinds count towards a number."""
    usable = list(hosts)
    for need in sorted(requirements, key=lambda need: not need.kinds):
        usable = [Host(host.ranks, tuple(filter(need.admits, host.gpus))) for host in usable]
        if not need.met_by(usable):
            ranks = f" for {sum(host.ranks for host in hosts)} rank(s)" if need.per_rank else ""
            spread = f" on {len(hosts)} hosts" if len(hosts) > 1 else ""
            return (
                f"requires {need.text}{ranks}; found {describe([gpu for host in hosts for gpu in host.gpus])}{spread}"
            )
    return None
