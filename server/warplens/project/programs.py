"""Where programs are looked for."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator

FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")


def absolute_only(search_path: str) -> str:
    """Our programs run in the user's source folder, where an empty or relative entry would find a stranger's files."""
    return os.pathsep.join(folder for folder in search_path.split(os.pathsep) if os.path.isabs(folder))


def which(name: str, folders: Iterable[str] = ()) -> str | None:
    """In `folders`, then on PATH."""
    return shutil.which(name, path=os.pathsep.join([*folders, absolute_only(os.environ.get("PATH", os.defpath))]))


def nvcc_at(chosen: str | None) -> tuple[str, str] | None:
    """The chosen one or else the first of the usual ones, with its place among those."""
    if chosen:
        found = which(os.path.join(chosen, "bin", "nvcc") if os.path.isdir(chosen) and "/" in chosen else chosen)
        return (found, "") if found else None
    places = (
        (shutil.which("nvcc", path=folder), place) for folder, place in toolkit_folders() if os.path.isabs(folder)
    )
    return next(((path, place) for path, place in places if path), None)


def toolkit_folders() -> Iterator[tuple[str, str]]:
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
