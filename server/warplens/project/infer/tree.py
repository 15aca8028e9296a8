"""A bounded look through a project's folders."""

import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warplens.encoding import to_text
from warplens.project.files import NOT_SOURCES
from warplens.project.stamps import read_limited

MAX_FOLDERS = 50_000
MAX_ENTRIES = 1_000_000
_MAX_TEXT_BYTES = 4 << 20


class Tree(Struct, frozen=True):
    files: dict[str, list[str]]
    """The names in each folder, the shallowest folder first."""
    is_whole: bool


def read_tree(root: Path, depth: int | None = None) -> Tree:
    """Outside hidden folders, environments and fetched dependencies. No link to a folder is followed."""
    files: dict[str, list[str]] = {}
    waiting, room = deque([(str(root), 0)]), MAX_ENTRIES
    while waiting and len(files) < MAX_FOLDERS and room > 0:
        folder, level = waiting.popleft()
        names, below = [], []
        with suppress(OSError), os.scandir(folder) as entries:
            for room, entry in zip(range(room - 1, -1, -1), entries, strict=False):  # noqa: B007, B020
                if not entry.is_dir(follow_symlinks=False):
                    names.append(entry.name)
                elif not entry.name.startswith(".") and entry.name not in NOT_SOURCES:
                    below.append(entry.path)
        if not level or ("pyvenv.cfg" not in names and f"{folder}/conda-meta" not in below):
            files[folder] = names
            waiting += ((each, level + 1) for each in sorted(below) if level != depth)
    return Tree(files, not waiting and room > 0)


def text_of(path: str | Path) -> str:
    """Of a build file; empty if it can't be read."""
    try:
        return to_text(read_limited(path, _MAX_TEXT_BYTES)).removeprefix("\ufeff")
    except OSError:
        return ""


def empty_submodules(root: Path) -> list[Path]:
    paths = (
        root / each for each in re.findall(r"(?m)^[ \t]*path[ \t]*=[ \t]*([^\0\r\n]+)", text_of(root / ".gitmodules"))
    )
    return [each for each in paths if not os.path.isdir(each) or not read_tree(each, depth=0).files[str(each)]]
