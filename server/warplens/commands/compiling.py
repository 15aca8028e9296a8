"""The options that say what to compile and how, which `check`, `show` and `doctor` share."""

import os
import time
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from warplens.analysis.inputs import Request
from warplens.commands.context import Context
from warplens.commands.options import WHERE
from warplens.model import UserError
from warplens.project.build import Choices
from warplens.project.files import cuda_files
from warplens.project.infer.inquiry import Waiter
from warplens.project.schema import Schema, Text
from warplens.project.settings import read_overrides
from warplens.toolchain.builder import Builder


class Compiling(Struct, frozen=True):
    paths: tuple[Path, ...]
    kernels: tuple[str, ...]
    choices: Choices
    no_cache: bool
    jobs: int | None
    variants: tuple[str, ...] = ()

    def request(self, path: Path, context: Context) -> Request:
        texts, folder = context.texts, context.folder
        return Request(
            path, texts.get(path), self.choices, self.kernels, texts=texts, folder=folder, variants=self.variants
        )

    def builder(self, context: Context, one_pass: bool = False) -> Builder:
        shared = None if self.no_cache else context.builder
        return shared or Builder(self.jobs, disk=not self.no_cache, primed=True, one_pass=one_pass)

    def files(self, context: Context) -> Iterator[tuple[Path, bool]]:
        """Each file once, and whether it was named rather than found in a folder."""
        named = {os.path.realpath(path) for path in self.paths}
        seen = set()
        for path in self.paths:
            if not os.path.exists(path) and path not in context.texts:
                raise UserError(f"{context.shown(path)}: no such file or folder")
            for file in filterfalse(context.excludes, cuda_files(path)) if os.path.isdir(path) else [path]:
                if (real := os.path.realpath(file)) not in seen:
                    seen.add(real)
                    yield file, real in named


class CompileOptions(Schema, frozen=True):
    paths: tuple[Text, ...] = ()
    kernel: tuple[Text, ...] = ()
    variant: tuple[Text, ...] = ()
    arch: tuple[Text, ...] = ()
    nvcc: Text = ""
    includes: tuple[Text, ...] = field(default=(), name="I")
    macros: tuple[Text, ...] = field(default=(), name="D")
    flags: tuple[Text, ...] = ()
    no_cache: bool = False
    jobs: Annotated[int, Meta(ge=1, le=1024, description="from 1 to 1024")] | None = None

    def resolve(self, context: Context) -> Compiling:
        flags = [*(f"-I{each}" for each in self.includes), *(f"-D{each}" for each in self.macros), *self.flags]
        targets = [word for each in self.arch for word in each.replace(",", " ").split() or [each]]
        given = read_overrides({"nvcc": self.nvcc, "arch": targets, "flags": flags}, context.folder, WHERE)
        paths = tuple(_absolute(context.folder / path) for path in self.paths)
        since_ns, waiter = time.time_ns() * self.no_cache, Waiter(context.cancel, context.progress)
        choices = Choices(context.overrides, given, context.trusted, context.folder, since_ns, waiter)
        return Compiling(paths, self.kernel, choices, self.no_cache, self.jobs, self.variant)


def _absolute(path: Path) -> Path:
    """With no `..`. A link to a file stays, since nvcc looks for its includes beside the link."""
    if ".." not in path.parts:
        return path
    return path.resolve() if path.name == ".." else path.parent.resolve() / path.name
