"""What a result stands on: files that were read, and files that were looked for. The cache and the server ask it."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Self

from msgspec import Struct, field

from warplens.lazy import lazy_pattern
from warplens.project.stamps import Stamp, is_settled, read_limited, stamp, version

Stamps = Callable[[str], Stamp | None]
_MAX_HEADER_BYTES = 256 << 20
_VOLATILE = lazy_pattern(rb"__(?:TIME|DATE|TIMESTAMP|INCLUDE_LEVEL)__")
_UNKNOWN: Stamp = (0, 0, 0, 0)


class Dependencies(Struct):
    """Filled in by whoever did the reading, and not changed after."""

    started_ns: int = field(default_factory=time.time_ns)
    """Before anything was read."""
    files: dict[str, tuple[Stamp, str]] = field(default_factory=dict)
    """With stamp, and the digest of a file that counts by its contents."""
    absent: dict[str, tuple[Stamp | None, list[str]]] = field(default_factory=dict)
    """Folders, each with a stamp that vouches for it, and the names that it lacked."""
    places: dict[str, str] = field(default_factory=dict)
    """Paths that count by where they lead, such as include folders."""
    prefixes: dict[str, list[str]] = field(default_factory=dict)
    """`folder/build`, with all names there that begin so."""
    is_repeatable: bool = True
    """False if the same files may give another result, or if it isn't sure which version of one was read."""

    def are_current(self, stamps: Stamps = stamp) -> bool:
        for path, (taken, digest) in self.files.items():
            if stamps(path) != taken and not (digest and digest == _scan(path, version(path))[0]):
                return False
        for folder, (vouching, names) in self.absent.items():
            if stamps(folder) != vouching and any(stamps(f"{folder}/{name}") for name in names):
                return False
        return all(_place(path) == led for path, led in self.places.items()) and all(
            _beginning(prefix) == names for prefix, names in self.prefixes.items()
        )

    def joined(self, later: "Dependencies") -> "Dependencies":
        """Neither is changed. Where both looked at one thing, the earlier look counts."""
        if not (later.files or later.absent or later.places):
            return self
        absent = dict(self.absent)
        for folder, (vouching, names) in later.absent.items():
            earlier, more = absent.get(folder, (vouching, []))
            absent[folder] = vouching if vouching == earlier else _UNKNOWN, names + more
        files, places = later.files | self.files, later.places | self.places
        return Dependencies(
            self.started_ns, files, absent, places, self.prefixes, self.is_repeatable and later.is_repeatable
        )

    def add_read(self, paths: Iterable[str], by_contents: bool = False) -> Self:
        for path in paths:
            taken = stamp(path) or _UNKNOWN
            digest, is_dated = _scan(path, version(path)) if by_contents else ("", False)
            is_sure = is_settled(taken, self.started_ns) and stamp(path) == taken
            self.is_repeatable &= is_sure and not is_dated
            # A change time in the future is a file server's wrong clock, and would have the server compile for ever.
            self.files[path] = (taken, digest) if is_sure or taken[0] > time.time_ns() else (_UNKNOWN, "")
        return self

    def add_absent(self, paths: Iterable[str]) -> Self:
        lacking: dict[str, list[str]] = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            lacking.setdefault(folder or "/", []).append(name)
        for folder, names in lacking.items():
            names += self.absent.get(folder, (None, []))[1]
            taken = stamp(folder)
            # A name that is listed is a link that leads nowhere yet, or a file that has come since.
            is_sure = not taken or (is_settled(taken, self.started_ns) and _names(folder, taken).isdisjoint(names))
            self.absent[folder] = taken if is_sure else _UNKNOWN, names
        return self

    def add_looked_at(self, paths: Iterable[str]) -> Self:
        """Files that were read if they were there."""
        found = {path: os.path.exists(path) for path in paths}
        return self.add_read(filter(found.get, found)).add_absent(path for path in found if not found[path])

    def add_place(self, path: str) -> None:
        self.places[path] = _place(path)

    def add_prefixes(self, prefixes: Iterable[str]) -> Self:
        self.prefixes.update((prefix, _beginning(prefix)) for prefix in prefixes)
        return self

    def add_trace(self, trace: Mapping[str, str], search: Iterable[str], installed: tuple[str, ...]) -> Self:
        """What shim.c saw. Headers below the `installed` folders count by their stamps, which saves reading them."""
        opened = {path: os.path.isfile(path) for path, mark in trace.items() if mark == "+"}
        others = [path for path, is_file in opened.items() if not is_file and os.path.exists(path)]
        overlaid = [path for path, mark in trace.items() if mark == "o"]
        self.places.update((path, _place(path)) for path in (*search, *others, *overlaid))
        for path in (path for path, mark in trace.items() if mark in "+=" and path not in self.places):
            self.add_read([path], by_contents=not path.startswith(installed))
        return self.add_absent(path for path, mark in trace.items() if mark == "-")


def is_volatile(text: bytes) -> bool:
    """Whether a text can compile differently though no file has changed, or by how deep it is included."""
    return _VOLATILE.search(text) is not None


def _place(path: str) -> str:
    try:
        return f"{stat.S_IFMT(os.stat(path).st_mode)} {os.path.realpath(path)}"
    except OSError:
        return ""


def _beginning(prefix: str) -> list[str]:
    folder, start = os.path.split(prefix)
    return sorted(name for name in _names(folder, version(folder)) if name.startswith(start))


@lru_cache(maxsize=512)
def _names(folder: str, version: object) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


@lru_cache(maxsize=8192)
def _scan(path: str, version: object) -> tuple[str, bool]:
    """The digest, and whether the text is volatile."""
    try:
        data = read_limited(path, _MAX_HEADER_BYTES)
    except OSError:
        return "", False
    return hashlib.sha256(data).hexdigest() if len(data) <= _MAX_HEADER_BYTES else "", is_volatile(data)
