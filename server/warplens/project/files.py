"""Find and read a project's CUDA files."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.project.database import databases_above, load_database
from warplens.project.settings import find_settings
from warplens.project.stamps import read_limited
from warplens.source.text import MAX_SOURCE_BYTES, Unreadable, decode
from warplens.source.tokens import PreprocessorLine, lex

HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tcc")
HOST_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".c", ".hip")
_HIP = lazy_pattern(rb'(?m)^#include ?[<"]hip/')
_CUDA_SYNTAX = lazy_pattern(rb"__global__|\w>?\s*<<<[^<>;]+,.*>>>\s*\(")
NOT_SOURCES = ("node_modules", "site-packages", "CMakeFiles", "_deps", "__pycache__")
_INSTALLED = ("/usr/include/", "/usr/lib/", "/usr/local/include/", "/usr/local/cuda")
_SYSTEM_FOLDERS = ("/", "/usr", "/usr/local", "/opt", "/tmp")


def is_header(path: Path) -> bool:
    return path.suffix.lower() in HEADER_SUFFIXES


def read_source(path: Path) -> str:
    """Raises Unreadable."""
    try:
        return decode(read_limited(path, MAX_SOURCE_BYTES))
    except OSError as error:
        raise Unreadable(f"this file can't be read: {error.strerror}") from None


def is_saved(path: Path, text: str) -> bool:
    """Whether the file on disk holds this normalised text."""
    try:
        return read_source(path) == text
    except Unreadable:
        return False


def cuda_files(folder: Path) -> Iterator[Path]:
    """Sources and headers below a folder, in order."""

    def fail(error: OSError) -> None:
        raise error

    for parent, names in walk(folder, fail):
        hosts = cuda_among([Path(parent, name) for name in names if name.lower().endswith(HOST_SUFFIXES)])
        yield from (
            Path(parent, name) for name in names if name in hosts or name.lower().endswith((".cu", *HEADER_SUFFIXES))
        )


def walk(
    folder: Path, on_error: Callable[[OSError], None] | None = None, but: Path | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files' names, outside hidden folders, environments and fetched dependencies."""
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in NOT_SOURCES
            and not os.path.exists(f"{parent}/{name}/pyvenv.cfg")
            and f"{parent}/{name}" != str(but)
        )
        yield parent, [name for name in sorted(names) if not name.startswith(".")]


def project_root(path: Path, workspace: Path | None) -> Path:
    """The repository, else the outermost of the workspace and the settings' folder, else the file's own folder."""
    system = (*_SYSTEM_FOLDERS, os.path.expanduser("~"))
    parents = [folder for folder in path.parents if str(folder) not in system]
    if repository := next((folder for folder in parents if os.path.exists(folder / ".git")), None):
        return repository
    chosen = workspace, find_settings(path.parent).folder
    return next((folder for folder in reversed(parents) if folder in chosen), path.parent)


def is_installed(path: str, beside: Path) -> bool:
    """Whether a file is the system's or a fetched dependency's, as seen from a file of the project."""
    if path.startswith(_INSTALLED):
        return not str(beside).startswith(_INSTALLED)
    return any(f"/{name}/" in path and name not in beside.parts for name in NOT_SOURCES)


def cuda_among(files: list[Path]) -> set[str]:
    """The names of one folder's C++ files that a database compiles as CUDA or, with no entry, that use its syntax."""
    places = list(databases_above(files[0], find_settings(files[0].parent).compile_commands)) if files else []

    def is_cuda(path: Path) -> bool:
        # A broken database is reported for the files that need it.
        with suppress(UserError):
            if entries := next(filter(None, (load_database(place).entries_for(path) for place in places)), None):
                return entries[0].is_cuda
        with suppress(OSError):
            return _is_written_in_cuda(read_limited(path, MAX_SOURCE_BYTES))
        return False

    return {path.name for path in files if is_cuda(path)}


def _is_written_in_cuda(data: bytes) -> bool:
    """Not one that only speaks of CUDA in a comment or in a string for NVRTC, nor one for HIP."""
    if not _CUDA_SYNTAX.search(data) or _HIP.search(data):
        return False
    lines = (each.tokens if isinstance(each, PreprocessorLine) else (each,) for each in lex(to_text(data)).code)
    code = "".join(token.text for tokens in lines for token in tokens if '"' not in token.text)
    return "__global__" in code or "<<<" in code


def include_folder(file: Path, settings_file: Path | None) -> Path | None:
    """The nearest include/ in a parent, up to the repository's root, else up to warplens.toml."""
    parents = list(file.parents)
    root = next(
        (folder for folder in parents if os.path.exists(folder / ".git")), settings_file and settings_file.parent
    )
    for folder in parents:
        if root is None and str(folder) in (*_SYSTEM_FOLDERS, os.path.expanduser("~")):
            break
        if os.path.isdir(folder / "include"):
            return folder / "include"
        if folder == root:
            break
    return None


def fits_glob(path: Path, pattern: str, folder: Path) -> bool:
    """Whether a path, or a folder above it, fits a pattern that starts at `folder`. Only `**` spans folders."""
    return _fits(Path(os.path.relpath(path, folder)).parts, Path(os.path.normpath(pattern)).parts)


def _fits(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached, default=len(parts) + 1), len(parts) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(parts) and fnmatchcase(parts[index], step)}
    return bool(reached)
