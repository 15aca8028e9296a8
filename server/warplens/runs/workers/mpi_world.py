"""Ask an MPI library how large it takes the world to be. A launcher of another MPI starts N worlds of one."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from collections.abc import Iterable

from .channel import Channel

_LIBRARY = re.compile(r"/.*/libmpi(?:ch|_abi|_cray|_gnu\w*|_intel|_nvidia|_ibm)?(?:-[0-9a-f]+)?\.so[.0-9]*$")
TORCH = "libtorch_cpu.so"
_MPICH_FAMILY = re.compile(rb"MPICH|MVAPICH|Intel")
# The value of MPI_COMM_WORLD in MPICH's mpi.h, and in the standard ABI.
_MPICH_WORLD, _STANDARD_WORLD = 0x44000000, 0x101


def libraries_in(lines: Iterable[str]) -> list[str]:
    """The MPI libraries whose paths end these lines."""
    return sorted({found[0] for line in lines if "libmpi" in line and (found := _LIBRARY.search(line))})


def size_of(path: str) -> int | None:
    """None unless the library is initialised and of a known family."""
    library = ctypes.CDLL(path)
    started, finished, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library.MPI_Initialized(ctypes.byref(started))
    library.MPI_Finalized(ctypes.byref(finished))
    if not started or finished or (world := _world_handle(library, path)) is None:
        return None
    library.MPI_Comm_size(ctypes.c_void_p(world), ctypes.byref(size))
    return size.value


def _world_handle(library: ctypes.CDLL, path: str) -> int | None:
    if "libmpi_abi" in path:
        return _STANDARD_WORLD
    if hasattr(library, "ompi_mpi_comm_world"):
        # A program that names the world has its own copy of it, which is the one in use.
        owner = ctypes.CDLL(None) if hasattr(ctypes.CDLL(None), "ompi_mpi_comm_world") else library
        return ctypes.addressof(ctypes.c_char.in_dll(owner, "ompi_mpi_comm_world"))
    version, length = ctypes.create_string_buffer(1 << 14), ctypes.c_int()
    library.MPI_Get_library_version(version, ctypes.byref(length))
    return _MPICH_WORLD if _MPICH_FAMILY.search(version.value) else None


class WorldWatch:
    """Follows the world's size as the libraries in this process see it."""

    def __init__(self) -> None:
        self._modules = 0
        self._libraries: list[str] = []
        self._mpi: int | None = None
        self._torch: int | None = None

    def size(self) -> int | None:
        distributed = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            self._torch = distributed.get_world_size()
        self._mpi = self._mpi or self._ask_mpi()
        # Under torchrun an MPI that some import started is always alone, and harmless if torch has the world.
        if "TORCHELASTIC_RUN_ID" in os.environ:
            return self._torch or self._mpi
        return min(filter(None, (self._mpi, self._torch)), default=None)

    def _ask_mpi(self) -> int | None:
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
            return int(mpi.COMM_WORLD.Get_size())
        if self._modules != len(sys.modules):
            self._modules = len(sys.modules)
            with open("/proc/self/maps", errors="surrogateescape") as maps:
                self._libraries = libraries_in(maps)
        return min(filter(None, map(size_of, self._libraries)), default=None)


def main() -> int:
    """A worker with one test, which starts the library that a program had loaded."""
    channel = Channel()
    path = channel.options["library"]
    channel.begin(channel.offer([{"id": path, "name": path}])[0])
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.MPI_Init(None, None)
    size = size_of(path)
    library.MPI_Finalize()
    channel.report("passed", world=size)
    return 0
