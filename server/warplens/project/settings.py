"""Find and read warplens.toml."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from warplens.code.targets import Target, not_a_target, parse_target
from warplens.model import UserError
from warplens.project.table import Table

FILE_NAME = "warplens.toml"
MAX_BYTES = 1 << 20
HOW_TO_TRUST = "trust the workspace in VS Code, or set initializationOptions.trusted to true in another editor"
COMPILE_KEYS = ("nvcc", "arch", "flags", "compile-commands", "python", "primed", "compile-timeout")
"""The keys that an editor may set too."""


@dataclass(frozen=True, slots=True)
class FileCheckSuite:
    """Files that are written for LLVM's FileCheck. `prefixes` pairs each target with its check prefixes."""

    paths: tuple[str, ...]
    output: str
    options: tuple[str, ...]
    flags: tuple[str, ...]
    prefixes: tuple[tuple[Target, tuple[str, ...]], ...]


@dataclass(frozen=True, slots=True)
class Settings:
    """What one source of settings says; None and () say nothing. Relative paths in flags start at `folder`."""

    folder: Path
    origin: str = "default"
    path: Path | None = None
    nvcc: str | None = None
    arch: tuple[Target, ...] = ()
    flags: tuple[str, ...] = ()
    compile_commands: Path | None = None
    python: str | None = None
    primed: bool | None = None
    compile_timeout: float | None = None
    filecheck: tuple[FileCheckSuite, ...] = ()
    suites: tuple[Mapping[str, object], ...] = ()
    """The [[suite]] tables as written; warplens.runs reads them."""


def find_settings(start: Path) -> Settings:
    """The nearest warplens.toml at or above the folder `start`, or empty settings."""
    for folder in (start, *start.parents):
        if os.path.isfile(path := folder / FILE_NAME):
            table = Table(_read_toml(path), str(path), (*COMPILE_KEYS, "filecheck", "suite"))
            return _settings(table, folder, path)
    return Settings(start)


def read_overrides(values: Mapping[str, object], folder: Path, origin: str) -> Settings:
    """Settings that the user gave directly, in the editor or on the command line, under warplens.toml's keys."""
    return _settings(Table(values, origin, COMPILE_KEYS), folder, None)


def _read_toml(path: Path) -> dict[str, object]:
    import tomllib

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: can't be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    if b"\0" in data:
        raise UserError(f"{path}: is UTF-16 or binary; save it as UTF-8")
    try:
        return tomllib.loads(data.decode("utf-8-sig", "surrogateescape"))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise UserError(f"{path}: nested too deeply") from error


def _settings(table: Table, folder: Path, path: Path | None) -> Settings:
    database = table.get("compile-commands", str)
    timeout = table.get("compile-timeout", float)
    if timeout is not None and not 0 < timeout <= 86400:
        raise table.error("compile-timeout", "must be more than 0 and at most 86400 seconds")
    return Settings(
        folder=folder,
        origin=table.where,
        path=path,
        nvcc=_program(table.get("nvcc", str), folder),
        arch=tuple(dict.fromkeys(_target(table, "arch", text) for text in table.each("arch", str))),
        flags=table.each("flags", str),
        compile_commands=folder / os.path.expanduser(database) if database else None,
        python=_program(table.get("python", str), folder),
        primed=table.get("primed", bool),
        compile_timeout=timeout,
        filecheck=tuple(
            _filecheck(values, f"{table.where}: [[filecheck]] {number}")
            for number, values in enumerate(table.each("filecheck", dict), 1)
        ),
        suites=table.each("suite", dict),
    )


def _program(name: str | None, folder: Path) -> str | None:
    """A path starts at `folder`; a bare name is left for PATH."""
    return str(folder / os.path.expanduser(name)) if name and "/" in name else name or None


def _target(table: Table, key: str, text: str) -> Target:
    if target := parse_target(text):
        return target
    raise table.error(key, f"has an {not_a_target(text)}")


def _filecheck(values: Mapping[str, object], where: str) -> FileCheckSuite:
    table = Table(values, where, ("paths", "output", "options", "flags", "prefixes"))
    if not (paths := table.each("paths", str)):
        raise table.error("paths", "must name the files that FileCheck judges")
    written = table.get("prefixes", dict) or {}
    lists = Table(written, f"{where}: prefixes", written)
    prefixes = tuple((_target(table, "prefixes", key), lists.each(key, str)) for key in written)
    for target, names in prefixes:
        if not names:
            raise lists.error(str(target), "must name at least one prefix")
    output = table.choice("output", ("ptx", "sass")) or "ptx"
    return FileCheckSuite(paths, output, table.each("options", str), table.each("flags", str), prefixes)
