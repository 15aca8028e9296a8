"""Know whether a compile would still read the same files.

It would not if one of them has changed, and also if a file has appeared or gone where the preprocessor looked: a
new header can shadow an old one, or turn a `__has_include`.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from warplens.project.stamps import Stamp, is_settled, read_limited, stamp

_MAX_HEADER_BYTES = 256 << 20
_SPELLING = re.compile(rb'(?:include|INCLUDE)\w*[ \t(]*(["<])([^">\n\0]{1,255})[">]')
_VOLATILE = re.compile(rb"__(?:TIME|DATE|TIMESTAMP|INCLUDE_LEVEL)__")
_COMPUTED = re.compile(rb"include(?:[ \t]*\([ \t]*\w+[ \t]*\)|[ \t]+[A-Z_]+[ \t\r]*\n)")
_DEFINED_PATH = re.compile(rb'define[ \t]+\w+[ \t]+(["<])([^">\n\0]{1,255})[">]')

_Tree = dict[str, "_Tree"]


@dataclass(frozen=True, slots=True)
class _Scan:
    digest: str
    quoted: frozenset[str]
    spelled: frozenset[str]
    is_volatile: bool


@dataclass(frozen=True, slots=True)
class Dependencies:
    files: Sequence[tuple[str, Stamp, str]]
    """With stamp and digest."""
    folders: Sequence[tuple[str, Stamp | None, list[str]]]
    """With stamp, if that can be relied on, and those of `names` that the folder holds."""
    names: frozenset[str]

    def are_current(self) -> bool:
        for path, taken, digest in self.files:
            if stamp(path) != taken and _digest(path) != digest:
                return False
        return all(
            (taken and stamp(path) == taken) or _holding(path, self.names) == held for path, taken, held in self.folders
        )

    def are_untouched(self) -> bool:
        """Stricter: no file was even changed and changed back."""
        return all(stamp(path) == taken for path, taken, _ in self.files) and self.are_current()

    def to_json(self) -> list[Any]:
        return [self.files, self.folders, list(self.names)]

    @classmethod
    def from_json(cls, data: list[Any]) -> Self:
        files = [(path, tuple(taken), digest) for path, taken, digest in data[0]]
        return cls(files, [(path, taken and tuple(taken), held) for path, taken, held in data[1]], frozenset(data[2]))


def is_volatile(text: bytes) -> bool:
    """Whether a text can compile differently though no file has changed, or by how deep it is included."""
    return _VOLATILE.search(text) is not None


def record(
    source: bytes, folder: str, includes: Iterable[str], search: Sequence[str], forced: Sequence[str], started_ns: int
) -> Dependencies | None:
    """None if something changed too near the compile's start to tell which version the compiler saw."""
    search = [os.path.join(folder, each) for each in search]
    scans = [(folder, _scan(source))]
    files = []
    spelled = set(forced)
    for path in includes:
        taken = stamp(path)
        if (
            not taken
            or not is_settled(taken, started_ns)
            or not (scan := _scan_file(path, taken))
            or stamp(path) != taken
        ):
            return None
        files.append((path, taken, scan.digest))
        scans.append((os.path.dirname(path), scan))
        # A macro may have spelled it.
        spelled.update(path[len(each) :] for each in search if path.startswith(each))
    if any(scan.is_volatile for _, scan in scans):
        return None

    beside: dict[str, set[str]] = {folder: set(forced)}
    for place, scan in scans:
        spelled |= scan.spelled
        beside.setdefault(place, set()).update(scan.quoted)
    names = frozenset(part for name in spelled for part in name.split("/"))
    everywhere = _tree(spelled)
    roots = [(each, everywhere) for each in search] + [
        (place, _tree(quoted)) for place, quoted in beside.items() if quoted
    ]
    roots.append(("/", _tree(name for name in spelled if name.startswith("/"))))
    folders = _walk([root for root in roots if root[1]], names, started_ns)
    return None if folders is None else Dependencies(files, folders, names)


def _walk(
    waiting: list[tuple[str, _Tree]], names: frozenset[str], started_ns: int
) -> list[tuple[str, Stamp | None, list[str]]] | None:
    folders: dict[str, tuple[str, Stamp | None, list[str]]] = {}
    for place, tree in waiting:
        if place not in folders:
            taken, held = stamp(place), _holding(place, names)
            if taken and not is_settled(taken, started_ns):
                taken = None
                if any((each := stamp(f"{place}/{name}")) and not is_settled(each, started_ns) for name in held):
                    return None
            folders[place] = place, taken, held
        waiting += ((f"{place}/{name}", tree[name]) for name in (*folders[place][2], "..") if tree.get(name))
    return list(folders.values())


def _tree(spellings: Iterable[str]) -> _Tree:
    root: _Tree = {}
    for spelling in spellings:
        branch = root
        for part in spelling.split("/"):
            if part not in ("", "."):
                branch = branch.setdefault(part, {})
    return root


def _holding(folder: str, names: frozenset[str]) -> list[str]:
    try:
        return sorted(names.intersection(os.listdir(folder)))
    except OSError:
        return []


def _read(path: str) -> bytes | None:
    try:
        data = read_limited(path, _MAX_HEADER_BYTES)
    except OSError:
        return None
    return data if len(data) <= _MAX_HEADER_BYTES else None


def _digest(path: str) -> str | None:
    data = _read(path)
    return None if data is None else hashlib.sha256(data).hexdigest()


@lru_cache(maxsize=8192)
def _scan_file(path: str, taken: Stamp) -> _Scan | None:
    data = _read(path)
    return None if data is None else _scan(data)


def _scan(data: bytes) -> _Scan:
    found = _SPELLING.findall(data)
    if _COMPUTED.search(data):
        found += _DEFINED_PATH.findall(data)
    return _Scan(
        digest=hashlib.sha256(data).hexdigest(),
        quoted=frozenset(os.fsdecode(name) for mark, name in found if mark == b'"'),
        spelled=frozenset(os.fsdecode(name) for _, name in found),
        is_volatile=is_volatile(data),
    )
