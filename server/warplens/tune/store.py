"""warplens.tuned.json: the winners of every file, device, size and mode of a project."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from warplens.model import UserError
from warplens.project.settings import find_settings
from warplens.project.stamps import read_limited
from warplens.source.tuning.expressions import Number
from warplens.tune.limits import Shape
from warplens.tune.results import RowKey

FILE_NAME = "warplens.tuned.json"
VERSION = 2
"""It added clusters, searches and the sanitizer to version 1, whose rows are read as they are."""
MAX_BYTES = 64 << 20


class Fingerprint(Struct, frozen=True):
    code: str
    """Of its PTX as CHECK-EQUALS compares it, or of a library rival's file."""
    arguments: str
    source: str
    """Of the text that it was tuned from, by which an editor tells with no compile that it may be stale."""
    headers: Mapping[str, str]
    """Likewise, for each of the project's own headers that it includes."""


class RunnerUp(Struct, frozen=True):
    id: str
    config: dict[str, Number | bool | str]


class Searched(Struct, frozen=True):
    """The winner is the best of so many out of so many."""

    tried: int
    of: int
    runners_up: tuple[RunnerUp, ...]


class Winner(Struct, frozen=True):
    key: RowKey
    id: str
    config: Mapping[str, Number | str]
    median_ms: float
    arch: str
    launch: Shape | None
    """None for a library."""
    fingerprint: Fingerprint
    search: Searched | None = None
    sanitized: bool = False


_Finite = int | Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_Extents = Annotated[tuple[Annotated[int, Meta(ge=1)], ...], Meta(min_length=1, max_length=3)]


class _StoredShape(Struct, omit_defaults=True):
    grid: _Extents
    block: _Extents
    smem: int
    cluster: _Extents | None = None


class _StoredRow(Struct, omit_defaults=True):
    """A winner as the file spells it."""

    file: str
    kernel: str
    device: str
    sms: int
    size: dict[str, _Finite]
    mode: str
    id: str
    config: dict[str, _Finite | bool | str]
    median_ms: Annotated[float, Meta(gt=0, le=sys.float_info.max)]
    arch: str
    launch: _StoredShape | None
    fingerprint: Fingerprint
    search: Searched | None = None
    sanitized: bool = False


class _Versioned(Struct):
    version: Annotated[int, Meta(ge=1)]


class _Store(_Versioned):
    winners: list[_StoredRow]


def store_path(file: Path) -> Path:
    """Beside the settings, else beside the file. Raises UserError."""
    return find_settings(file.parent).folder / FILE_NAME


def read_store(path: Path) -> dict[RowKey, Winner]:
    """Empty if there is none. Raises UserError for one that is damaged or newer."""
    return {winner.key: winner for winner, _ in _read(path)[1]}


def save_winner(path: Path, winner: Winner) -> None:
    """Others' rows stay, also those that another run writes meanwhile. Raises UserError."""
    path = Path(os.path.realpath(path))
    try:
        with locked(path):
            whole, kept = _read(path)
            # It stays at version 1 while that can say all, so that colleagues with an older release can read it.
            if winner.search or winner.sanitized or (winner.launch and winner.launch.cluster):
                whole["version"] = VERSION
            rows = [(each.key, written) for each, written in kept if each.key != winner.key]
            rows.append((winner.key, _to_json(winner)))
            rows.sort(key=lambda row: (row[0].file, row[0].kernel, row[0].device, row[0].sms, row[0].size, row[0].mode))
            write_atomically(path, json.dumps({**whole, "winners": [row[1] for row in rows]}, indent=1) + "\n")
    except OSError as error:
        raise UserError(f"{path} can't be written: {error.strerror}") from None


def write_atomically(path: Path, text: str) -> None:
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with partial.open("x", encoding="utf-8") as file:
            with suppress(FileNotFoundError):
                os.chmod(file.fileno(), path.stat().st_mode & 0o777)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The store itself is replaced, so the lock is a file beside it, which its holder removes."""
    from filelock import FileLock  # Only a run that writes pays for the import.

    path = Path(os.path.realpath(path))
    with FileLock(name := path.with_name(f".{path.name}.lock")):
        try:
            yield
        finally:
            name.unlink(missing_ok=True)


def _read(path: Path) -> tuple[dict[str, Any], list[tuple[Winner, Any]]]:
    """With the JSON as it was, so that fields which a later release adds survive a merge."""
    try:
        data = read_limited(path, MAX_BYTES)
    except FileNotFoundError:
        return {"version": 1}, []
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}") from None
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        whole = json.loads(data)
        if (version := msgspec.convert(whole, _Versioned).version) > VERSION:
            raise UserError(f"{path} is of version {version}, and this warplens reads {VERSION}; upgrade warplens")
        rows = list(zip(map(_winner, msgspec.convert(whole, _Store).winners), whole["winners"], strict=True))
        if len({winner.key for winner, _ in rows}) < len(rows):
            raise ValueError("a row has two winners")
    except (ValueError, RecursionError, OverflowError) as error:
        raise UserError(f"{path} is damaged, and was left as it is: {error}; repair or remove it") from None
    return whole, rows


def _winner(row: _StoredRow) -> Winner:
    key = RowKey(row.file, row.device, row.sms, row.kernel, tuple(sorted(row.size.items())), row.mode)
    launch = Shape(shape.grid, shape.block, shape.smem, shape.cluster or ()) if (shape := row.launch) else None
    return Winner(key, row.id, row.config, row.median_ms, row.arch, launch, row.fingerprint, row.search, row.sanitized)


def _to_json(winner: Winner) -> object:
    fields = msgspec.to_builtins(winner)
    fields |= fields["key"] | {"size": dict(winner.key.size), "median_ms": float(f"{winner.median_ms:.5g}")}
    if winner.launch:
        fields["launch"]["cluster"] = winner.launch.cluster or None
    return msgspec.to_builtins(msgspec.convert(fields, _StoredRow))
