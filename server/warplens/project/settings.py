"""Find and read warplens.toml."""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from warplens.code.targets import Target, not_a_target, parse_target
from warplens.model import FINDINGS, UserError
from warplens.project.schema import Schema, Seconds, Text, convert
from warplens.project.stamps import read_limited, version
from warplens.structs import replace

FILE_NAME = "warplens.toml"
MAX_BYTES = 1 << 20
HOW_TO_TRUST = "trust the workspace in VS Code, or set initializationOptions.trusted to true in another editor"


class _Overrides(Schema, frozen=True):
    """The keys that an editor may set too."""

    nvcc: Text = ""
    arch: tuple[Text, ...] = ()
    flags: tuple[Text, ...] = ()
    compile_commands: Text = ""
    python: Text = ""
    primed: bool | None = None
    compile_timeout: Seconds | None = None
    infer: bool | None = None
    configure_timeout: Seconds | None = None


class _LintTable(Schema, frozen=True):
    ignore: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if unknown := [each for each in self.ignore if each not in FINDINGS]:
            raise ValueError(f"ignore: '{unknown[0]}' is no finding; they are {', '.join(FINDINGS)}")


class _SettingsFile(_Overrides, frozen=True):
    lint: dict[str, object] = msgspec.field(default_factory=dict)
    filecheck: tuple[dict[str, object], ...] = ()
    suite: tuple[dict[str, object], ...] = ()
    deny: tuple[Literal["warnings"], ...] = ()
    variants: dict[str, tuple[Text, ...]] = msgspec.field(default_factory=dict)


class _FileCheckTable(Schema, frozen=True):
    paths: tuple[Text, ...] = ()
    output: Literal["ptx", "sass"] = "ptx"
    options: tuple[Text, ...] = ()
    flags: tuple[Text, ...] = ()
    prefixes: dict[str, tuple[Text, ...]] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.paths:
            raise ValueError("'paths' must name the files that FileCheck judges")
        if empty := [target for target, names in self.prefixes.items() if not names]:
            raise ValueError(f"prefixes: '{empty[0]}' must name at least one prefix")


class FileCheckSuite(Struct, frozen=True):
    """Files that are written for LLVM's FileCheck. `prefixes` pairs each target with its check prefixes."""

    paths: tuple[str, ...]
    output: str
    options: tuple[str, ...]
    flags: tuple[str, ...]
    prefixes: tuple[tuple[Target, tuple[str, ...]], ...]


class Settings(Struct, frozen=True):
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
    infer: bool | None = None
    configure_timeout: float | None = None
    filecheck: tuple[FileCheckSuite, ...] = ()
    suites: tuple[Mapping[str, object], ...] = ()
    """The [[suite]] tables as written; warplens.runs reads them."""
    deny: tuple[str, ...] = ()
    ignored_findings: tuple[str, ...] = ()
    variants: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each one's name and flags."""


def find_settings(start: Path) -> Settings:
    """The nearest warplens.toml at or above the folder `start`, or empty settings. It is parsed once."""
    for folder in (start, *start.parents):
        if os.path.isfile(path := folder / FILE_NAME):
            return _read_settings(path, version(path))
    return Settings(start)


def read_overrides(values: Mapping[str, object], folder: Path, origin: str) -> Settings:
    """Settings that the user gave directly, in the editor or on the command line, under warplens.toml's keys."""
    return _settings(convert(values, _Overrides, origin), folder, origin)


@lru_cache(maxsize=64)
def _read_settings(path: Path, version: object) -> Settings:
    table = convert(_read_toml(path), _SettingsFile, str(path))
    suites = (_filecheck(each, f"{path}: [[filecheck]] {number}") for number, each in enumerate(table.filecheck, 1))
    return replace(
        _settings(table, path.parent, str(path)),
        path=path,
        filecheck=tuple(suites),
        suites=table.suite,
        deny=table.deny,
        ignored_findings=convert(table.lint, _LintTable, f"{path}: [lint]").ignore,
        variants=tuple(table.variants.items()),
    )


def _read_toml(path: Path) -> dict[str, object]:
    import tomllib

    try:
        data = read_limited(path, MAX_BYTES)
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


def _settings(table: _Overrides, folder: Path, origin: str) -> Settings:
    return Settings(
        folder=folder,
        origin=origin,
        nvcc=_program(table.nvcc, folder),
        arch=tuple(dict.fromkeys(_target(text, f"{origin}: 'arch'") for text in table.arch)),
        flags=table.flags,
        compile_commands=folder / os.path.expanduser(table.compile_commands) if table.compile_commands else None,
        python=_program(table.python, folder),
        primed=table.primed,
        compile_timeout=table.compile_timeout,
        infer=table.infer,
        configure_timeout=table.configure_timeout,
    )


def _program(name: str, folder: Path) -> str | None:
    """A path starts at `folder`; a bare name is left for PATH."""
    return str(folder / os.path.expanduser(name)) if "/" in name else name or None


def _target(text: str, where: str) -> Target:
    if target := parse_target(text):
        return target
    raise UserError(f"{where} has an {not_a_target(text)}")


def _filecheck(values: Mapping[str, object], where: str) -> FileCheckSuite:
    table = convert(values, _FileCheckTable, where)
    prefixes = tuple((_target(key, f"{where}: 'prefixes'"), names) for key, names in table.prefixes.items())
    return FileCheckSuite(table.paths, table.output, table.options, table.flags, prefixes)
