"""warplens.tuned.json: the winners of every file, device, size and mode of a project."""

import fcntl
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warplens.model import UserError
from warplens.project.settings import find_settings
from warplens.project.stamps import read_limited
from warplens.source.tuning.expressions import Number
from warplens.tune.limits import Shape
from warplens.tune.results import RowKey

FILE_NAME = "warplens.tuned.json"
VERSION = 1
MAX_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class Fingerprint:
    code: str
    """Of its PTX as CHECK-EQUALS compares it, or of a library rival's file."""
    arguments: str
    source: str
    """Of the text that it was tuned from, by which an editor tells with no compile that it may be stale."""
    headers: Mapping[str, str]
    """Likewise, for each of the project's own headers that it includes."""


@dataclass(frozen=True, slots=True)
class Winner:
    key: RowKey
    id: str
    config: Mapping[str, Number | str]
    median_ms: float
    arch: str
    launch: Shape | None
    """None for a library."""
    fingerprint: Fingerprint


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
        with _locked(path):
            whole, kept = _read(path)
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
def _locked(path: Path) -> Iterator[None]:
    """The store itself is replaced, so the lock is a file beside it, which its holder removes."""
    name = path.with_name(f".{path.name}.lock")
    while True:
        with name.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_at(lock.fileno(), name):
                try:
                    yield
                finally:
                    name.unlink()
                return


def _is_at(descriptor: int, name: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), name.stat())
    return False


def _read(path: Path) -> tuple[dict[str, Any], list[tuple[Winner, Any]]]:
    """With the JSON as it was, so that fields which a later release adds survive a merge."""
    try:
        data = read_limited(path, MAX_BYTES)
    except FileNotFoundError:
        return {"version": VERSION}, []
    except OSError as error:
        raise UserError(f"{path} can't be read: {error.strerror}") from None
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        whole = json.loads(data)
        if (version := _field(whole, "version", int)) > VERSION:
            raise UserError(f"{path} is of version {version}, and this warplens reads {VERSION}; upgrade warplens")
        if version != VERSION:
            raise ValueError(f"there is no version {version}")
        rows = [(_from_json(each), each) for each in _field(whole, "winners", list)]
        if len({winner.key for winner, _ in rows}) < len(rows):
            raise ValueError("a row has two winners")
    except (ValueError, RecursionError, OverflowError) as error:
        raise UserError(f"{path} is damaged, and was left as it is: {error}; repair or remove it") from None
    return whole, rows


def _field(values: object, key: str, *kinds: type) -> Any:
    value = values.get(key) if isinstance(values, dict) else None
    if type(value) not in kinds or (type(value) is float and not math.isfinite(value)):
        raise ValueError(f"'{key}' is missing or of the wrong type")
    return value


def _table(values: object, key: str, *kinds: type) -> dict[str, Any]:
    table = _field(values, key, dict)
    return {name: _field(table, name, *kinds) for name in table}


def _extents(launch: object, key: str) -> tuple[int, ...]:
    extents = _field(launch, key, list)
    if not 1 <= len(extents) <= 3 or any(type(each) is not int or each < 1 for each in extents):
        raise ValueError(f"'{key}' is no list of one to three extents")
    return tuple(extents)


def _from_json(row: object) -> Winner:
    size = tuple(sorted(_table(row, "size", int, float).items()))
    file, device, kernel, mode, name, arch = (
        _field(row, key, str) for key in ("file", "device", "kernel", "mode", "id", "arch")
    )
    launch, marks = _field(row, "launch", dict, type(None)), _field(row, "fingerprint", dict)
    if (median := _field(row, "median_ms", int, float)) <= 0:
        raise ValueError(f"'median_ms' is {median}")
    code, arguments, source = (_field(marks, key, str) for key in ("code", "arguments", "source"))
    return Winner(
        RowKey(file, device, _field(row, "sms", int), kernel, size, mode),
        name,
        _table(row, "config", int, float, bool, str),
        float(median),
        arch,
        None
        if launch is None
        else Shape(_extents(launch, "grid"), _extents(launch, "block"), _field(launch, "smem", int)),
        Fingerprint(code, arguments, source, _table(marks, "headers", str)),
    )


def _to_json(winner: Winner) -> dict[str, object]:
    key, shape, marks = winner.key, winner.launch, winner.fingerprint
    return {
        "file": key.file,
        "kernel": key.kernel,
        "device": key.device,
        "sms": key.sms,
        "size": dict(key.size),
        "mode": key.mode,
        "id": winner.id,
        "config": dict(winner.config),
        "median_ms": float(f"{winner.median_ms:.5g}"),
        "arch": winner.arch,
        "launch": shape and {"grid": list(shape.grid), "block": list(shape.block), "smem": shape.smem},
        "fingerprint": {
            "code": marks.code,
            "arguments": marks.arguments,
            "source": marks.source,
            "headers": dict(marks.headers),
        },
    }
