"""What one compile depends on, and what comes back."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, field

from warplens.code.ptx import Module, read_ptx
from warplens.code.resources import Resources, read_resources
from warplens.code.targets import Target
from warplens.lazy import cached_property
from warplens.project.dependencies import Dependencies
from warplens.project.flags import Flag
from warplens.toolchain.locate import Nvcc
from warplens.toolchain.messages import Message, read_messages


class Variant(Struct, frozen=True):
    """One way in which a file is compiled."""

    name: str | None
    """None where the file has only one set of flags."""
    target: Target
    flags: tuple[Flag, ...]
    virtual: Target | None = None
    """The target of the PTX, where the build assembles that for another."""
    main: Path | None = None
    """The includer that is compiled in the file's place."""
    is_sole: bool = False
    """It has a name, but the file has no other set of flags."""

    def __hash__(self) -> int:
        """Not of the flags, which may be hundreds."""
        return hash((self.name, self.target, self.virtual, self.main))

    @property
    def ptx_target(self) -> Target:
        return self.virtual or self.target

    @property
    def machine(self) -> str:
        return f"{self.target} from {str(self.virtual).replace('sm', 'compute')}" if self.virtual else str(self.target)

    @property
    def label(self) -> str:
        """`sm_80`, or at its longest `wide on sm_86 from compute_80 in main.cu`."""
        return f"{self} in {self.main.name}" if self.main else str(self)

    def __str__(self) -> str:
        return f"{self.name} on {self.machine}" if self.name else self.machine


class Unit(Struct, frozen=True):
    nvcc: Nvcc
    path: Path
    text: str
    cache_text: str
    """The text less what can't change the outcome."""
    flags: tuple[Flag, ...]
    target: Target
    timeout: float
    line_info: bool = True
    primed: bool = False
    """Whether a primed compiler may answer, and should wait for the next edit."""
    overlays: tuple[tuple[Path, str], ...] = ()
    """Included files, each with the text to read in place of the saved one, if there is one."""
    links: tuple[tuple[Path, str], ...] = ()
    """Paths that are seen as links to these targets, whatever is there. With an empty target, they are not seen."""
    machine: Target | None = None
    """What ptxas assembles for, if not `target`."""

    @property
    def folder(self) -> Path:
        """Where the compiler runs: beside the file, so that its quoted includes are found as nvcc finds them."""
        return self.path.parent if os.path.isdir(self.path.parent) else Path("/")


class Compiled(Struct, frozen=True, eq=False, dict=True):
    folder: str
    ptx: str | None
    """None if it doesn't compile."""
    log: str
    includes: Mapping[str, int]
    """Each included file, with the line of the source that brought it in; 0 for a forced include."""
    expanded: Mapping[int, str]
    """The source's own lines as the preprocessor left them. A line that `#if` left out is absent."""
    dependencies: Dependencies = field(default_factory=Dependencies)
    headers: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """As `expanded`, for each included file that has a kernel left in it."""

    @cached_property
    def module(self) -> Module:
        return read_ptx(self.ptx or "", self.folder)

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        return read_messages(self.log, self.folder, failed=self.ptx is None)

    @cached_property
    def nvidias_folder(self) -> Path | None:
        """That of NVIDIA's own headers, which stand with the one that nvcc always includes."""
        found = (each for each in self.includes if each.endswith("/cuda_runtime.h"))
        return next((Path(os.path.realpath(each)).parent for each in found), None)

    def is_nvidias(self, path: str) -> bool:
        return self.nvidias_folder is not None and os.path.realpath(path).startswith(f"{self.nvidias_folder}/")


class Assembled(Struct, frozen=True, eq=False, dict=True):
    cubin: bytes | None
    """None if ptxas rejects the PTX."""
    log: str
    relocatable: bool

    @cached_property
    def resources(self) -> dict[str, Resources]:
        return read_resources(self.log, self.relocatable)
