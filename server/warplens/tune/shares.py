"""Which rows and which GPU are this process's, when srun or mpiexec has started several."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager

from msgspec import Struct

from warplens.devices import Device

_LAUNCHERS = (
    # An mpiexec inside an allocation inherits Slurm's variables from its own daemons, so MPI's come first.
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("OMPI_COMM_WORLD_LOCAL_RANK",)),
    ("PMI_RANK", "PMI_SIZE", ("MPI_LOCALRANKID", "SLURM_LOCALID")),
    # SLURM_NTASKS won't do: a batch script has that too, and is one process.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_LOCALID",)),
)


class Share(Struct, frozen=True):
    index: int
    count: int
    local: int
    """Its number among the tasks of its machine."""

    def turns_on(self, gpu: Device) -> AbstractContextManager[object] | None:
        """A lock, since two tasks that came to the same GPU would spoil each other's times."""
        if self.count == 1:
            return None
        from filelock import FileLock

        return FileLock(os.path.join(tempfile.gettempdir(), f"warplens-{os.getuid()}-gpu-{gpu.uuid}.lock"))


ALONE = Share(0, 1, 0)


def share_of(env: Mapping[str, str]) -> Share:
    # The shell of `srun --pty` is the only one of its step's tasks that a command is typed into.
    is_typed = "SLURM_PTY_PORT" in env and os.isatty(0)
    for rank, size, locals_ in _LAUNCHERS:
        if rank in env and size in env and not is_typed:
            texts = env[rank], env[size], next((env[each] for each in locals_ if each in env), env[rank])
            if all(each.isdecimal() for each in texts) and int(texts[0]) < int(texts[1]):
                return Share(*map(int, texts))
    return ALONE
