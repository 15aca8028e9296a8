"""Find nvcc and the programs that go with it."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from warplens.model import UserError

HOW_TO_INSTALL = (
    "install the CUDA toolkit, or NVIDIA's wheels with warplens's `cuda` extra (pip install '.[cuda]' in its checkout)"
)
_FILECHECK_NAMES = ("FileCheck", *(f"FileCheck-{version}" for version in range(30, 10, -1)))


class NoToolchain(UserError):
    """There is no nvcc that works at all."""


class MissingTool(Exception):
    """A program beside nvcc is missing. The message says how to get it."""


@dataclass(frozen=True, slots=True)
class Nvcc:
    path: str
    origin: str


def absolute_only(search_path: str) -> str:
    """Our programs run in the user's source folder, where an empty or relative entry would find a stranger's files."""
    return os.pathsep.join(folder for folder in search_path.split(os.pathsep) if os.path.isabs(folder))


def which(name: str, folders: Iterable[str] = ()) -> str | None:
    """In `folders`, then on PATH."""
    return shutil.which(name, path=os.pathsep.join([*folders, absolute_only(os.environ.get("PATH", os.defpath))]))


def find_nvcc(chosen: str | None = None, origin: str = "") -> Nvcc:
    if chosen:
        path = os.path.join(chosen, "bin", "nvcc") if os.path.isdir(chosen) and "/" in chosen else chosen
        if not (found := which(path)):
            raise UserError(f"{origin}: nvcc '{chosen}' was not found, or is not a program")
        return Nvcc(found, origin)
    for folder, place in _usual_folders():
        if os.path.isabs(folder) and (found := shutil.which("nvcc", path=folder)):
            return Nvcc(found, place)
    raise NoToolchain(f"nvcc was not found; {HOW_TO_INSTALL}, or name one with `nvcc` in warplens.toml")


def _usual_folders() -> Iterator[tuple[str, str]]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            yield os.path.join(home, "bin"), variable
    yield from ((folder, "PATH") for folder in os.environ.get("PATH", os.defpath).split(os.pathsep))
    yield "/usr/local/cuda/bin", "/usr/local/cuda"
    yield from ((folder, "NVIDIA's wheels") for folder in _wheel_folders())


def _wheel_folders() -> Iterator[str]:
    for site in filter(os.path.isabs, sys.path):
        if os.path.isdir(vendor := os.path.join(site, "nvidia")):
            for name in sorted(os.listdir(vendor), reverse=True):
                if name.startswith("cu") and name[2:].isdigit():
                    yield os.path.join(vendor, name, "bin")


def find_tool(name: str, toolkit_folder: str) -> str:
    """nvdisasm or cuobjdump: the toolkit's own if it has one. Raises MissingTool."""
    for folder in (toolkit_folder, *(folder for folder, _ in _usual_folders())):
        if os.path.isabs(folder) and (found := shutil.which(name, path=folder)):
            return found
    raise MissingTool(f"{name} was not found; get it with `pip install nvidia-cuda-{name}`, or with the CUDA toolkit")


def find_filecheck() -> str:
    """Raises MissingTool."""
    if found := next(filter(None, map(which, _FILECHECK_NAMES)), None):
        return found
    raise MissingTool("FileCheck was not found on PATH; it comes with LLVM, as in Debian's llvm-19-tools")
