"""What was inferred, kept in the cache until something that it stands on changes."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Generic, Self, TypeVar

import msgspec
from msgspec import Struct, field

from warplens.project.cache import DiskCache, cache_folder, key_of
from warplens.project.dependencies import Dependencies
from warplens.project.stamps import is_settled

T = TypeVar("T")
_MOST_IN_MEMORY = 256


class Basis(Struct):
    """Make it before anything is read."""

    files: Dependencies = field(default_factory=Dependencies)
    variables: list[str] = field(default_factory=list)
    digest: str = ""
    """Of the variables' values, which may be secrets."""
    expires_ns: int | None = None
    folders: list[str] = field(default_factory=list)
    """Those that were listed. They may be thousands, so no stamps are kept: none may have changed since the start."""

    def add_variables(self, names: Iterable[str]) -> Self:
        self.variables = sorted({*self.variables, *names})
        self.digest = self._digest()
        return self

    def is_current(self, since_ns: int) -> bool:
        is_recent = since_ns <= self.files.started_ns and (not self.expires_ns or time.time_ns() < self.expires_ns)
        return is_recent and self.digest == self._digest() and self.files.are_current() and self._is_listed()

    def _is_listed(self) -> bool:
        try:
            latest = max((os.stat(each).st_ctime_ns for each in self.folders), default=0)
        except OSError:
            return False
        return is_settled((latest, 0, 0, 0), self.files.started_ns)

    def _digest(self) -> str:
        return key_of(repr([os.environ.get(name) for name in self.variables])) if self.variables else ""


class Kept(Struct, Generic[T], frozen=True):
    value: T
    bases: list[Basis]


_known: dict[str, Kept[object]] = {}


def recall(key: str, kind: type[T], since_ns: int = 0) -> Kept[T] | None:
    for load in (_in_memory, _stored):
        if (
            (kept := load(key, kind))
            and isinstance(kept.value, kind)
            and all(each.is_current(since_ns) for each in kept.bases)
        ):
            return keep(key, kept.value, *kept.bases, on_disk=False)
    return None


def _in_memory(key: str, kind: type[T]) -> Kept[object] | None:
    return _known.get(key)


def _stored(key: str, kind: type[T]) -> Kept[object] | None:
    with suppress(msgspec.ValidationError):
        if packed := DiskCache(cache_folder()).get(key):
            value, bases = json.loads(packed)
            return Kept(msgspec.convert(value, kind), msgspec.convert(bases, list[Basis]))
    return None


def keep(key: str, value: T, *bases: Basis, on_disk: bool = True) -> Kept[T]:
    if len(_known) >= _MOST_IN_MEMORY:
        _known.clear()
    _known[key] = Kept(value, list(bases))
    if on_disk:
        DiskCache(cache_folder()).put(key, json.dumps(msgspec.to_builtins([value, bases])).encode())
    return Kept(value, list(bases))
