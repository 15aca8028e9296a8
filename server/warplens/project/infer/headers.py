"""Find a header that the compiler didn't, or say why it can't be found."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from warplens.lazy import lazy_pattern
from warplens.project.files import include_folder
from warplens.project.flags import Flag, Route
from warplens.project.infer.inquiry import Inquiry
from warplens.project.infer.libraries import (
    TORCHS_GENERATED,
    find_torch,
    installed,
    is_torchs,
    library_folders,
    wheel_of,
)
from warplens.project.infer.provenance import Addition
from warplens.project.infer.search import Holders, holders_of
from warplens.project.infer.tree import MAX_ENTRIES, MAX_FOLDERS, empty_submodules
from warplens.project.settings import HOW_TO_TRUST

_MISSING = lazy_pattern(r"(.+): No such file or directory|'(.+)' file not found")
_MOST_NAMED = 6


def missing_header(message: str) -> str | None:
    """From gcc's or clang's error."""
    found = _MISSING.fullmatch(message)
    return (found[1] or found[2]) if found else None


def supply(header: str, inquiry: Inquiry, cuda: int, names_standard: bool) -> Addition | None:
    """`cuda` is the compiler's major version."""
    if is_torchs(header) and (torch := find_torch(inquiry)).folder:
        words = (*torch.includes, "--expt-relaxed-constexpr", *[torch.standard] * (not names_standard))
        wanted = "c10/cuda/CUDAMacros.h" if header == TORCHS_GENERATED else header
        for folder in (torch.folder, f"{torch.folder}/torch/csrc/api/include"):
            if os.path.isfile(path := f"{folder}/{wanted}"):
                return Addition("torch's headers", words, is_guess=False, header=path)
    if folder := next(library_folders(header, inquiry, cuda), ""):
        # After the toolkit's own folder, since the wheels have their copy of the runtime's headers.
        why = f"{header} from {wheel_of(header, cuda) or folder}"
        return Addition(why, (f"-idirafter={folder}",), is_guess=False, header=f"{folder}/{header}")
    nearest = include_folder(inquiry.path, inquiry.root / "warplens.toml")
    if nearest and os.path.isfile(nearest / header):
        return Addition(f"the nearest include/ folder, for {header}", (f"-I{nearest}",), header=f"{nearest}/{header}")
    holders = holders_of(header, inquiry)
    if len(holders.folders) == 1 and holders.is_whole:
        folder = holders.folders[0]
        return Addition(f"the one folder that holds {header}", (f"-I{folder}",), header=f"{folder}/{header}")
    return None


def places_of(header: str, inquiry: Inquiry) -> list[Path]:
    """Where a change may settle a missing header: its namesakes, the submodules and the folders that pip fills."""
    holders = (Path(each, header) for each in holders_of(header, inquiry).folders)
    sites = (Path(each) for each in installed(inquiry).sites if each.endswith("-packages"))
    return [*holders, *empty_submodules(inquiry.root), *sites]


def flags_of(addition: Addition) -> list[Flag]:
    origin = f"a guess: {addition.why}" if addition.is_guess else addition.why
    parts = (re.fullmatch(r"-(-?(?:[DI]|[a-z-]+))(?:=?(.+))?", word, re.DOTALL) for word in addition.words)
    named = ((f"-{each[1].lstrip('-')}", each[2] and each[2].strip('"')) for each in parts if each)
    return [Flag(name, value, origin, Route.HOST if name == "-idirafter" else Route.NVCC) for name, value in named]


def why_missing(header: str, inquiry: Inquiry, cuda: int, flags: Sequence[Flag]) -> tuple[str, str]:
    """The cause with its mend, and the package to install if that is it."""
    holders, torch = holders_of(header, inquiry), find_torch(inquiry).folder if is_torchs(header) else ""
    if folder := next(library_folders(header, inquiry, cuda), torch):
        is_there = os.path.isfile(f"{folder}/{header}")
        return f"it is in {folder}; add that to the flags" if is_there else f"the torch in {folder} has none", ""
    if (wheel := wheel_of(header, cuda)) and not holders.folders:
        unasked = "" if inquiry.trusted else f"; if the project's Python has it, {HOW_TO_TRUST}"
        return (
            f"it comes with {wheel}: run `pip install {wheel}` for the project's Python or warplens's{unasked}",
            wheel,
        )
    if header == "Python.h":
        return "it comes with Python's development files, such as Debian's python3-dev", ""
    return _why_not_in_project(header, holders, inquiry, flags), ""


def _why_not_in_project(header: str, holders: Holders, inquiry: Inquiry, flags: Sequence[Flag]) -> str:
    empty = empty_submodules(inquiry.root)
    searched = [Path(os.path.normpath(each.value)) for each in flags if each.name in ("-I", "-isystem") and each.value]
    likely = [each for each in empty if each.name.lower() in header.lower().split("/")]
    likely = likely or [each for each in empty if any(folder.is_relative_to(each) for folder in searched)]
    if likely and len(holders.folders) != 1:
        name = inquiry.shown(likely[0])
        return f"the submodule {name} is empty; run `git submodule update --init {name}`"
    if holders.folders:
        names = [inquiry.shown(each) for each in holders.folders]
        listed = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        if len(names) == 1:
            return f"it is in {listed}; add -I{listed} to `flags` in warplens.toml"
        return f"{len(names)} folders hold one: {listed}; name the right one with -I in `flags` in warplens.toml"
    if holders.templates:
        return f"the build makes it from {inquiry.shown(holders.templates[0])}; build the project once"
    if not holders.is_whole:
        return f"the search ended at its limit of {MAX_FOLDERS} folders or {MAX_ENTRIES} files; name one with -I"
    if empty:
        names = [inquiry.shown(each) for each in empty[:_MOST_NAMED]]
        return f"it may be in a submodule that is empty ({', '.join(names)}); run `git submodule update --init`"
    return "no folder of the project holds it; install the library that it belongs to, or name its folder with -I"
