"""Flags from setup.py, or from another Python script near the file that builds it."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from warplens.lazy import lazy_pattern
from warplens.process import Cancel
from warplens.project.cache import key_of
from warplens.project.infer.inquiry import Inferred, Inquiry, Waiter
from warplens.project.infer.libraries import find_torch
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.survey import Survey, look_up, new_basis, row_of
from warplens.project.infer.tree import read_tree, text_of
from warplens.structs import replace

MAX_SCRIPTS = 500
"""How many of the nearest Python files are looked into."""
_VARIABLE = lazy_pattern(r"""["']([A-Z][A-Z0-9_]+)["']""")


def from_scripts(inquiry: Inquiry) -> Iterator[Inferred]:
    for script in map(Path, _scripts(inquiry)):
        found = look_up(
            replace(inquiry, waiter=Waiter()), script, [str(inquiry.trusted)], "", partial(_read, script, inquiry)
        )
        inferred = found.inferred(script, inquiry)
        doubts = (doubt for each in inferred.entries for doubt in found.facts.get(str(each.file), []))
        # Of the scripts that can't be read, only a setup.py is surely a build file.
        yield replace(inferred, doubt=next(doubts, ""), notes=inferred.notes * (script.name == "setup.py"))


def _scripts(inquiry: Inquiry) -> list[str]:
    """Those that use torch's builder, in the folders above the file and in their subfolders. Any setup.py first."""
    key = key_of("scripts", str(inquiry.root), str(inquiry.path.parent))
    if known := recall(key, list, inquiry.since_ns):
        return known.value
    basis, trees = Basis(), [read_tree(each, depth=1).files for each in inquiry.folders]
    folders = {str(each): tree[str(each)] for each, tree in zip(inquiry.folders, trees, strict=True)}
    folders |= {folder: names for tree in trees for folder, names in list(tree.items())[:MAX_SCRIPTS]}
    paths = [f"{folder}/{name}" for folder, names in folders.items() for name in sorted(names) if name.endswith(".py")]
    paths = sorted(paths, key=lambda each: os.path.basename(each) != "setup.py")[:MAX_SCRIPTS]
    basis.files.add_read([*folders, *paths])
    found = [each for each in paths if "cpp_extension" in text_of(each)]
    return keep(key, found, basis, on_disk=bool(paths)).value


def _read(script: Path, inquiry: Inquiry, cancel: Cancel) -> Survey:
    from warplens.project.infer.extensions import read_extensions

    basis = new_basis(inquiry).add_variables(["TORCH_CUDA_ARCH_LIST", *_VARIABLE.findall(text_of(script))])
    torch = find_torch(inquiry)
    basis.files.add_read([str(script)], by_contents=True)
    basis.files.add_looked_at([*torch.looked_at, *filter(None, [inquiry.nvcc])])
    try:
        extensions, listed = read_extensions(script, inquiry, torch)
    except ValueError as error:
        return Survey(basis, problem=f"can't be read ({error})")
    basis.files.add_looked_at(listed)
    doubts = {str(entry.file): [each.doubt] for each in extensions for entry in each.entries if each.doubt}
    return Survey(basis, [row_of(entry) for each in extensions for entry in each.entries], facts=doubts)
