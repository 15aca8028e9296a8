"""The built-in collectives as a suite, and their bandwidth as nccl-tests defines it."""

import os
import re

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.runs.python import START
from warplens.runs.requirements import Requirement
from warplens.runs.results import Timing
from warplens.runs.runners import Harness, Project, with_env
from warplens.runs.suites import Suite

OPS = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall", "barrier")
BACKENDS = {"mpi": ("mpi4py", "numpy"), "gloo": ("torch", "numpy"), "nccl": ("torch", "numpy")}
"""Each with the modules that it needs."""
LEAST_BYTES, MOST_BYTES = 4, 4 << 30
_SIZE = lazy_pattern(r"([0-9]{1,12})\s*(?:([KMG])i?)?B?", re.IGNORECASE)
_UNITS = {"": 0, "K": 10, "M": 20, "G": 30}


class Collectives(Struct, frozen=True):
    backend: str
    ops: tuple[str, ...]
    sizes: tuple[int, ...]
    share_gpu: bool

    def requirements(self) -> tuple[Requirement, ...]:
        if self.backend != "nccl":
            return ()
        return (Requirement("gpu") if self.share_gpu else Requirement("gpu-per-rank", per_rank=True),)

    def harness(self, suite: Suite, project: Project) -> Harness:
        modules = BACKENDS[self.backend]
        python = project.python_with(modules, os.environ)
        if python is None:
            remedy = "warplens's extra 'mpi'" if self.backend == "mpi" else "them"
            raise UserError(f"the backend '{self.backend}' needs {' and '.join(modules)}; install {remedy}")
        options = {"backend": self.backend, "ops": self.ops, "sizes": self.sizes, "share_gpu": self.share_gpu}
        return with_env(Harness((python.path, START, "collectives_worker"), options, python), suite)


def parse_sizes(text: str) -> tuple[int, ...]:
    """`SIZE`, or `FIRST:LAST` for sizes that double from the first and end on the last."""
    found = [_SIZE.fullmatch(part.strip()) for part in text.split(":")]
    ends = [int(each[1]) << _UNITS[(each[2] or "").upper()] for each in found if each]
    if len(ends) != len(found) or len(ends) > 2 or not LEAST_BYTES <= ends[0] <= ends[-1] <= MOST_BYTES:
        raise UserError(f"'bytes' must be a size or a rising range such as 8:64M, within 4:4G, not {text!r}")
    doublings = (ends[0] << power for power in range(32))
    return (*(size for size in doublings if size < ends[-1]), ends[-1])


def bandwidths(op: str, timing: Timing) -> tuple[float, float]:
    """The algorithm's and the bus's, in GB/s."""
    share = (timing.members - 1) / timing.members
    algorithm = timing.bytes / timing.seconds / 1e9
    return algorithm, algorithm * {"all_reduce": 2 * share, "broadcast": 1}.get(op, share)
