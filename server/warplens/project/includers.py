"""Find the entry of a compilation database whose flags a header should borrow."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.project.database import CompileCommand, Database
from warplens.project.files import HEADER_SUFFIXES
from warplens.project.flags import Source, read_flags
from warplens.project.stamps import read_limited, version
from warplens.source.text import MAX_SOURCE_BYTES

MAX_ENTRIES = 1000
"""How many of the nearest entries are searched."""
_INCLUDE = lazy_pattern(
    rb'#[ \t]*(?:include(?:_next)?[ \t]*|define[ \t]+\w+[ \t]+(?=["<][\w./+-]+\.[a-z]+[">]))(["<])([^">\r\n\0]+)'
)
"""A macro that holds a file's name is likely there to be included."""
_OPENS_LINE = lazy_pattern(rb"(?:\A|[\r\n]|\xef\xbb\xbf|\*/)[ \t]*\Z")


def entry_for_header(header: Path, database: Database) -> tuple[CompileCommand, bool] | None:
    """An entry that includes the header, else the nearest; and whether it includes it."""
    real = os.path.realpath(header)
    searched: dict[tuple[str, ...], set[str]] = {}
    nearest = None
    for row in _nearest_rows(database, header):
        try:
            entry = database.entry(row)
        except UserError:
            continue  # Another file's fault.
        if not entry or not os.path.isfile(entry.file):
            continue
        nearest = nearest or entry
        folders, forced = _search_path(entry)
        if _reaches([str(entry.file), *forced], real, folders, searched.setdefault(folders, set())):
            return entry, True
    return (nearest, False) if nearest else None


def entries_through(source: Path, database: Database) -> list[CompileCommand]:
    """The entries that compile a source by including it, as a unity build does."""
    real, found = os.path.realpath(source), []
    searched: dict[tuple[str, ...], set[str]] = {}
    for row in _nearest_rows(database, source):
        file = database.file_of(row)
        # Headers seldom include sources, so most entries need no closer look.
        if all(
            name.lower().endswith(HEADER_SUFFIXES) or "." not in name for _, name in includes_of(file, version(file))
        ):
            continue
        with suppress(UserError):
            if entry := database.entry(row):
                folders = _search_path(entry)[0]
                if _reaches([file], real, folders, searched.setdefault(folders, set())):
                    found.append(entry)
                    del searched[folders]
    return found


@lru_cache(maxsize=32)
def _nearest_rows(database: Database, header: Path) -> list[dict[str, Any]]:
    folders = [f"{folder}/" for folder in header.parents]

    def distance(file: str) -> tuple[int, bool, int]:
        shared = next((index for index, folder in enumerate(folders) if file.startswith(folder)), len(folders))
        return shared, f"/{header.stem}." not in file, file.count("/")

    return [row for _, row in sorted(database.cuda_rows, key=lambda pair: distance(pair[0]))[:MAX_ENTRIES]]


def _search_path(entry: CompileCommand) -> tuple[tuple[str, ...], list[str]]:
    flags = read_flags(entry.words, entry.folder, "", Source.DATABASE if entry.is_nvcc else Source.FOREIGN, False).flags
    folders = tuple(
        flag.value for name in ("-iquote", "-I", "-isystem") for flag in flags if flag.name == name and flag.value
    )
    return folders, [flag.value for flag in flags if flag.name == "-include" and flag.value]


def _reaches(waiting: list[str], header: str, folders: Sequence[str], seen: set[str]) -> bool:
    """Follow `#include` lines as text, whatever `#if` they stand under."""
    while waiting:
        file = os.path.realpath(waiting.pop())
        if file == header:
            return True
        if file not in seen:
            seen.add(file)
            for is_quoted, name in includes_of(file, version(file)):
                places = (os.path.join(folder, name) for folder in [*[os.path.dirname(file)] * is_quoted, *folders])
                if found := next(filter(os.path.isfile, places), None):
                    waiting.append(found)
    return False


@lru_cache(maxsize=16384)
def includes_of(file: str, version: object) -> list[tuple[bool, str]]:
    """Each name, and whether it is in quotes."""
    try:
        return includes_in(read_limited(file, MAX_SOURCE_BYTES))
    except OSError:
        return []


def includes_in(data: bytes) -> list[tuple[bool, str]]:
    found = (
        each for each in _INCLUDE.finditer(data) if _OPENS_LINE.search(data, max(0, each.start() - 80), each.start())
    )
    return [(each[1] == b'"', os.fsdecode(each[2])) for each in found]
