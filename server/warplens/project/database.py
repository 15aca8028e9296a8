"""Read compile_commands.json."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from warplens.lazy import cached_property, lazy_pattern
from warplens.model import UserError
from warplens.project.command import CompileCommand as CompileCommand
from warplens.project.command import parse_command
from warplens.project.stamps import read_limited, version

FILE_NAME = "compile_commands.json"
MAX_BYTES = 512 << 20
_MAY_BE_CUDA = lazy_pattern(r"nvcc|hipcc|-x[ =',]*(?:cu|hip)")


class Database:
    """Only the entries that are asked for are taken apart, which keeps a large database quick."""

    def __init__(self, path: Path, rows: list[Any]) -> None:
        self.path = path
        self._by_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict) or not isinstance(row.get("file"), str) or "\0" in row["file"]:
                raise UserError(f'{path}: entry {number} has no "file"; generate the database again')
            self._by_name[row["file"].rpartition("/")[2]].append(row)

    def entries_for(self, file: Path) -> list[CompileCommand]:
        """Those that compile it; nvcc's own, if it has any: Bear also records the host compiler that nvcc starts."""
        real = os.path.realpath(file)
        names = dict.fromkeys((file.name, os.path.basename(real)))
        rows = [row for name in names for row in self._by_name.get(name, ())]
        entries = [entry for row in rows if os.path.realpath(self.file_of(row)) == real and (entry := self.entry(row))]
        ranks = [(entry.is_cuda, entry.runs_nvcc, entry.makes_code) for entry in entries]
        best = max(ranks, default=None)
        return [entry for entry, rank in zip(entries, ranks, strict=True) if rank == best]

    def vanished_namesake(self, file: Path) -> str | None:
        """A listed file of the same name that no longer exists, as after the project has moved."""
        listed = map(self.file_of, self._by_name.get(file.name, ()))
        return next((path for path in listed if not os.path.exists(path)), None)

    @cached_property
    def cuda_rows(self) -> list[tuple[str, dict[str, Any]]]:
        return [
            (self.file_of(row), row)
            for name, rows in self._by_name.items()
            for row in rows
            if name.endswith(".cu") or _MAY_BE_CUDA.search(str(row.get("command") or row.get("arguments")))
        ]

    def file_of(self, row: dict[str, Any]) -> str:
        return os.path.normpath(os.path.join(self._folder(row), row["file"]))

    def _folder(self, row: dict[str, Any]) -> str:
        return os.path.join(self.path.parent, str(row.get("directory", ".")).replace("\0", ""))

    def entry(self, row: dict[str, Any]) -> CompileCommand | None:
        """None if it compiles nothing."""
        words, line = row.get("arguments"), row.get("command")
        try:
            if words is None and isinstance(line, str):
                words = line
            elif not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                raise ValueError('it needs a "command" string or an "arguments" list')
            return parse_command(words, Path(self.file_of(row)), Path(self._folder(row)))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{self.path}: the entry for {row['file']} is malformed: {error}") from None


def load_database(path: Path) -> Database:
    """Raises UserError. A file that hasn't changed is read once."""
    return _load(path, version(path))


@lru_cache(maxsize=3)
def _load(path: Path, version: object) -> Database:
    try:
        data = read_limited(path, MAX_BYTES)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
        rows = json.loads(data if b"\0" in data[:4] else data.decode("utf-8-sig", "surrogateescape"))
    except OSError as error:
        raise UserError(f"{path}: can't be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON, or still being written: {error}") from None
    if not isinstance(rows, list):
        raise UserError(f"{path}: must hold a list of entries; generate the database again")
    return Database(path, rows)


def databases_above(file: Path, chosen: Path | None = None) -> Iterator[Path]:
    """The one of the settings, or else nearest first: in each parent folder, then in its build*/."""
    if chosen:
        yield chosen / FILE_NAME if os.path.isdir(chosen) or not chosen.suffix else chosen
        return
    for folder in file.parents:
        try:
            builds = sorted(name for name in os.listdir(folder) if name.startswith(("build", "cmake-build")))
        except OSError:
            builds = []
        for place in (folder, *(folder / name for name in builds)):
            if os.path.isfile(place / FILE_NAME):
                yield place / FILE_NAME
