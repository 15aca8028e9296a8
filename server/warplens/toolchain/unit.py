"""What one compile depends on, and what comes back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from warplens.code.ptx import Module, read_ptx
from warplens.code.resources import Resources, read_resources
from warplens.code.targets import Target
from warplens.project.flags import Flag
from warplens.toolchain.locate import Nvcc
from warplens.toolchain.messages import Message, read_messages


@dataclass(frozen=True, slots=True)
class Unit:
    nvcc: Nvcc
    path: Path
    text: str
    essence: str
    """The text less what can't change the outcome."""
    flags: tuple[Flag, ...]
    target: Target
    timeout: float
    line_info: bool = True
    primed: bool = False
    """Whether a primed compiler may answer, and should wait for the next edit."""

    @property
    def folder(self) -> Path:
        """Where the compiler runs: beside the file, so that its quoted includes are found as nvcc finds them."""
        return self.path.parent if os.path.isdir(self.path.parent) else Path("/")


@dataclass(frozen=True, eq=False)
class Compiled:
    folder: str
    ptx: str | None
    """None if it doesn't compile."""
    log: str
    includes: Mapping[str, int]
    """Each included file, with the line of the source that brought it in; 0 for a forced include."""
    expanded: Mapping[int, str]
    """The source's own lines as the preprocessor left them. A line that `#if` left out is absent."""

    @cached_property
    def module(self) -> Module:
        return read_ptx(self.ptx or "", self.folder)

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        return read_messages(self.log, self.folder, failed=self.ptx is None)


@dataclass(frozen=True, eq=False)
class Assembled:
    cubin: bytes | None
    """None if ptxas rejects the PTX."""
    log: str
    relocatable: bool

    @cached_property
    def resources(self) -> dict[str, Resources]:
        return read_resources(self.log, self.relocatable)
