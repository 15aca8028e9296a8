"""Find a launcher, and spell its command for a number of ranks."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from warplens.model import UserError
from warplens.runs.python import START

LauncherChoice = str | tuple[str, ...]
"""One of LAUNCHERS, or a command with {ranks} in it."""

LAUNCHERS = {"mpi": ("mpiexec", "mpirun"), "torchrun": ("torchrun",), "oshrun": ("oshrun",), "slurm": ("srun",)}
_REMEDIES = {
    "mpi": "install MPICH or Open MPI, such as with `pip install mpich`",
    "torchrun": "install torch",
    "oshrun": "install an OpenSHMEM, such as Open MPI's",
    "slurm": "run this on a Slurm cluster",
}
# srun would leave the other ranks waiting for one that could not start.
SLURM_DEFAULTS = {"SLURM_KILL_BAD_EXIT": "1"}
# Open MPI refuses root, and more ranks than cores. Variables serve its versions 4 and 5, and other MPIs ignore them.
OPEN_MPI_DEFAULTS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
# Ranks on one machine need no network, and these libraries would otherwise listen on one.
LOOPBACK_DEFAULTS = dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "UCX_NET_DEVICES", "FI_TCP_IFACE"), "lo")
_ALLOCATIONS = (
    *("SLURM_JOB_ID", "PBS_NODEFILE", "LSB_JOBID", "PE_HOSTFILE", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"),
    *("OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"),
)
_DIRECT = ("mpiexec", "mpirun", "oshrun", "torchrun")
"""They start their ranks at once, and on other hosts only when told of some."""
_HOST_OPTIONS = ("H", "host", "hosts", "hostfile", "f", "machinefile", "rankfile", "nnodes", "configfile", "app")


class Launcher(Struct, frozen=True):
    words: tuple[str, ...]

    @property
    def is_torchrun(self) -> bool:
        return any(Path(word).name == "torchrun" or word == "torch.distributed.run" for word in self.words)

    @property
    def has_queue(self) -> bool:
        return not self.is_torchrun and _family(self.words[0]) not in _DIRECT

    def command(self, ranks: int) -> list[str]:
        return [word.replace("{ranks}", str(ranks)) for word in self.words]


def _family(program: str) -> str:
    return Path(program).name.partition(".")[0]


def is_remote(choice: LauncherChoice, env: Mapping[str, str]) -> bool:
    """Whether ranks may run on other machines, or wait in a queue."""
    program, *options = LAUNCHERS[choice][:1] if isinstance(choice, str) else choice
    if (name := _family(program)) not in _DIRECT:
        return True
    names_hosts = any(word.startswith("-") and word.lstrip("-").partition("=")[0] in _HOST_OPTIONS for word in options)
    return names_hosts or (name != "torchrun" and any(variable in env for variable in _ALLOCATIONS))


def find_launchers(env: Mapping[str, str] = os.environ) -> dict[str, str | None]:
    """Where each named launcher is, or None."""
    return {
        name: next(filter(None, (find_program(program, env) for program in programs)), None)
        for name, programs in LAUNCHERS.items()
    }


def find_program(name: str, env: Mapping[str, str]) -> str | None:
    """On `env`'s PATH, or else installed beside warplens."""
    found = shutil.which(name, path=f"{env.get('PATH', os.defpath)}{os.pathsep}{Path(sys.executable).parent}")
    return found and os.path.abspath(found)


def resolve_launcher(choice: LauncherChoice, env: Mapping[str, str], folder: Path, python: str) -> Launcher:
    if not isinstance(choice, str):
        return _custom(choice, env, folder)
    program = find_launchers(env)[choice]
    if program is None:
        missing = " or ".join(LAUNCHERS[choice])
        raise UserError(f"the launcher '{choice}' is missing: no {missing} is on PATH; {_REMEDIES[choice]}")
    if choice == "torchrun":
        beside = shutil.which("python3", path=Path(program).parent)
        return Launcher((beside or python, START, "torchrun", "--nproc-per-node={ranks}", "--no-python"))
    if choice == "slurm":
        return Launcher((program, "--job-name=warplens", "-n", "{ranks}"))
    return Launcher((program if is_remote(choice, env) else _for_one_machine(program), "-n", "{ranks}"))


def _custom(words: tuple[str, ...], env: Mapping[str, str], folder: Path) -> Launcher:
    name = words[0]
    program = find_program(str(folder / os.path.expanduser(name)) if "/" in name else name, env)
    if program is None:
        raise UserError(f"the launcher '{name}' is missing: it is not a program{'' if '/' in name else ' on PATH'}")
    wants_script = Path(name).name == "torchrun" and not {"--no-python", "--no_python"} & set(words)
    return Launcher((program, *words[1:], *(["--no-python"] if wants_script else [])))


def _for_one_machine(program: str) -> str:
    """MPICH's hydra listens on every interface. Its gforker, where that is installed too, opens no port."""
    real = Path(program).resolve()
    hydra, gforker = real.with_name("mpiexec.hydra"), real.with_name("mpiexec.gforker")
    is_hydra = hydra.exists() and hydra.stat().st_size == real.stat().st_size
    return str(gforker) if is_hydra and gforker.exists() else program
