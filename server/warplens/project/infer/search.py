"""The folders of a project that hold a header which the compiler didn't find."""

import os
from pathlib import PurePosixPath

from msgspec import Struct

from warplens.project.cache import key_of
from warplens.project.infer.inquiry import Inquiry
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.tree import read_tree

_TEMPLATES = (".in", ".cmake", ".cmakein")


class Holders(Struct, frozen=True):
    folders: list[str]
    """One for each file, however many ways lead to it."""
    templates: list[str]
    """Such as config.h.in, from which the build would make it."""
    is_whole: bool
    """False if the project is too large to be searched through."""


def holders_of(header: str, inquiry: Inquiry) -> Holders:
    key = key_of("holders", str(inquiry.root), header)
    if known := recall(key, Holders, inquiry.since_ns):
        return known.value
    basis, tree, name = Basis(), read_tree(inquiry.root), PurePosixPath(header).name
    by_file: dict[str, str] = {}
    templates: list[str] = []
    for folder, names in tree.files.items():
        templates += (f"{folder}/{name}{each}" for each in _TEMPLATES if name + each in names)
        if ("/" in header or name in names) and os.path.isfile(path := f"{folder}/{header}"):
            by_file.setdefault(os.path.realpath(path), folder)
    inside = [folder for file, folder in by_file.items() if PurePosixPath(file).is_relative_to(inquiry.root.resolve())]
    basis.folders = list(tree.files)
    return keep(key, Holders(inside, templates, tree.is_whole), basis).value
