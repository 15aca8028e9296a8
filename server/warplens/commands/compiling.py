"""The options that say what to compile and how, which `check`, `show` and `doctor` share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from warplens.analysis.pipeline import Request
from warplens.commands.context import Context
from warplens.model import UserError
from warplens.project.build import Choices
from warplens.project.files import cuda_files
from warplens.project.settings import read_overrides
from warplens.project.table import Table
from warplens.toolchain.builder import Builder

KEYS = ("paths", "kernel", "arch", "nvcc", "I", "D", "flags", "no-cache", "jobs")


@dataclass(frozen=True, slots=True)
class CompileOptions:
    paths: tuple[Path, ...]
    kernels: tuple[str, ...]
    choices: Choices
    no_cache: bool
    jobs: int | None

    def request(self, path: Path, context: Context) -> Request:
        return Request(path, context.texts.get(path), self.choices, self.kernels)

    def builder(self, context: Context) -> Builder:
        return context.builder if context.builder and not self.no_cache else Builder(self.jobs, disk=not self.no_cache)

    def files(self, context: Context) -> Iterator[tuple[Path, bool]]:
        """Each file once, and whether it was named rather than found in a folder."""
        named = {os.path.realpath(path) for path in self.paths}
        seen = set()
        for path in self.paths:
            if not os.path.exists(path) and path not in context.texts:
                raise UserError(f"{context.shown(path)}: no such file or folder")
            for file in cuda_files(path) if os.path.isdir(path) else [path]:
                if (real := os.path.realpath(file)) not in seen:
                    seen.add(real)
                    yield file, real in named


def read_compiling(
    arguments: Mapping[str, object], own_keys: Sequence[str], context: Context
) -> tuple[CompileOptions, Table]:
    """`arguments` are the command line's options by name. A single string may stand for a list of them."""
    values = {key.replace("_", "-"): value for key, value in arguments.items()}
    listed = {key: [value] for key, value in values.items() if isinstance(value, str) and key in KEYS and key != "nvcc"}
    table = Table(values | listed, "the command line", (*KEYS, *own_keys))
    flags = [*(f"-{name}{value}" for name in "ID" for value in table.each(name, str)), *table.each("flags", str)]
    targets = [word for each in table.each("arch", str) for word in each.replace(",", " ").split() or [each]]
    given = read_overrides(
        {"nvcc": table.get("nvcc", str), "arch": targets, "flags": flags}, context.folder, table.where
    )
    if (jobs := table.get("jobs", int)) is not None and not 1 <= jobs <= 1024:
        raise table.error("jobs", "must be from 1 to 1024")
    compiling = CompileOptions(
        paths=tuple(_absolute(context.folder / path) for path in table.each("paths", str)),
        kernels=table.each("kernel", str),
        choices=Choices(context.overrides, given, context.trusted),
        no_cache=bool(table.get("no-cache", bool)),
        jobs=jobs,
    )
    return compiling, table


def _absolute(path: Path) -> Path:
    """With no `..`. A link to a file stays, since nvcc looks for its includes beside the link."""
    if ".." not in path.parts:
        return path
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name


Compiling = CompileOptions
