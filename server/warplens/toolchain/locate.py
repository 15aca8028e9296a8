"""Find nvcc and the programs that go with it."""

import os
import shutil

from msgspec import Struct

from warplens.model import UserError
from warplens.project.programs import nvcc_at, toolkit_folders, which

HOW_TO_INSTALL = (
    "install the CUDA toolkit, or NVIDIA's wheels with warplens's `cuda` extra (pip install '.[cuda]' in its checkout)"
)
_FILECHECK_NAMES = ("FileCheck", *(f"FileCheck-{version}" for version in range(30, 10, -1)))


class NoToolchain(UserError):
    """There is no nvcc that works at all."""


class MissingTool(Exception):
    """A program beside nvcc is missing. The message says how to get it."""


class Nvcc(Struct, frozen=True):
    path: str
    origin: str


def find_nvcc(chosen: str | None = None, origin: str = "") -> Nvcc:
    if found := nvcc_at(chosen):
        return Nvcc(found[0], found[1] or origin)
    if chosen:
        raise UserError(f"{origin}: nvcc '{chosen}' was not found, or is not a program")
    raise NoToolchain(f"nvcc was not found; {HOW_TO_INSTALL}, or name one with `nvcc` in warplens.toml")


def find_tool(name: str, toolkit_folder: str) -> str:
    """nvdisasm or cuobjdump: the toolkit's own if it has one. Raises MissingTool."""
    for folder in (toolkit_folder, *(folder for folder, _ in toolkit_folders())):
        if os.path.isabs(folder) and (found := shutil.which(name, path=folder)):
            return found
    raise MissingTool(f"{name} was not found; get it with `pip install nvidia-cuda-{name}`, or with the CUDA toolkit")


def find_filecheck() -> str:
    """Raises MissingTool."""
    if found := next(filter(None, map(which, _FILECHECK_NAMES)), None):
        return found
    raise MissingTool("FileCheck was not found on PATH; it comes with LLVM, as in Debian's llvm-19-tools")
