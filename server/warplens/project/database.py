"""Read compile_commands.json."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from warplens.model import UserError
from warplens.project.stamps import read_limited, version

FILE_NAME = "compile_commands.json"
MAX_BYTES = 512 << 20
_NVCC = re.compile(r"nvcc(?:[-_.][\w.]+)?")
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache", "env")


@dataclass(frozen=True, slots=True)
class CompileCommand:
    file: Path
    folder: Path
    compiler: str
    words: tuple[str, ...]
    """After the compiler."""

    @property
    def is_nvcc(self) -> bool:
        return bool(_NVCC.fullmatch(os.path.basename(self.compiler)))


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
        """nvcc's own, if it has any: Bear also records the host compiler that nvcc starts."""
        real = os.path.realpath(file)
        rows = [row for name in {file.name, os.path.basename(real)} for row in self._by_name.get(name, ())]
        entries = [self.entry(row) for row in rows if os.path.realpath(self.file_of(row)) == real]
        return [entry for entry in entries if entry.is_nvcc] or entries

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
            if name.endswith(".cu") or "nvcc" in str(row.get("command") or row.get("arguments"))[:300]
        ]

    def file_of(self, row: dict[str, Any]) -> str:
        return os.path.normpath(os.path.join(self._folder(row), row["file"]))

    def _folder(self, row: dict[str, Any]) -> str:
        return os.path.join(self.path.parent, str(row.get("directory", ".")).replace("\0", ""))

    def entry(self, row: dict[str, Any]) -> CompileCommand:
        words = row.get("arguments")
        try:
            if words is None and isinstance(row.get("command"), str):
                words = shlex.split(row["command"])
            if not words or not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                raise ValueError('it needs a "command" string or an "arguments" list')
        except ValueError as error:
            raise UserError(f"{self.path}: the entry for {row['file']} is malformed: {error}") from None
        names = [os.path.basename(word) for word in words]
        before_flags = next(
            (index for index, word in enumerate(words) if word.startswith("-") and word != "-E"), len(words)
        )
        programs = [
            index for index in range(before_flags) if names[index] not in _LAUNCHERS and "=" not in words[index]
        ]
        start = next((index for index in programs if _NVCC.fullmatch(names[index])), programs[0] if programs else 0)
        return CompileCommand(Path(self.file_of(row)), Path(self._folder(row)), words[start], tuple(words[start + 1 :]))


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


def databases_above(file: Path) -> Iterator[Path]:
    """Nearest first: in each parent folder, then in its build*/."""
    for folder in file.parents:
        try:
            builds = sorted(name for name in os.listdir(folder) if name.startswith(("build", "cmake-build")))
        except OSError:
            builds = []
        for place in (folder, *(folder / name for name in builds)):
            if os.path.isfile(place / FILE_NAME):
                yield place / FILE_NAME
