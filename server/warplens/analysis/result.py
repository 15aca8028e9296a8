"""What is known of one text: the value that the command line and every editor feature read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from warplens.checks.verdict import Verdict
from warplens.code.function import Function
from warplens.code.names import Name
from warplens.code.resources import Resources
from warplens.code.targets import Target
from warplens.model import Diagnostic
from warplens.project.build import Build
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.toolchain.unit import Assembled, Compiled, Unit

EXCLUDED = "excluded by --kernel"
NO_CHECKS = "no checks"
COMPILER_CODES = ("nvcc", "ptxas")
"""The codes of the diagnostics that are a compiler's own."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    PENDING = "pending"
    """Nothing has failed so far, and ptxas or nvdisasm is still to run."""


@dataclass(frozen=True, slots=True)
class Result:
    """One kernel instance on one target, or one file where no kernel can be named."""

    name: str
    line: int
    target: Target
    status: Status
    reason: str = ""
    """Why it is skipped, or why it fails other than through `failures`."""
    failures: tuple[Diagnostic, ...] = ()
    """Its failed checks and mistaken directives."""
    kernel: Kernel | None = None
    spellings: tuple[str, ...] = ()
    """Its template arguments, as its INSTANCE lines write them."""
    verdicts: tuple[Verdict, ...] = ()
    ptx: Function | None = None
    sass: Function | None = None
    resources: Resources | None = None

    def answers_to(self, wanted: str) -> bool:
        """Whether this is the kernel of a plain, qualified, instance or mangled name."""
        if self.ptx:
            return wanted == self.ptx.symbol or self.ptx.name.answers_to(wanted, self.spellings)
        qualified, bracket, rest = self.name.partition("<")
        # Which instances a broken file would have is unknown, so any of them may be the one wanted.
        return Name(qualified, bracket + rest).answers_to(wanted if bracket else wanted.partition("<")[0])


@dataclass(frozen=True, slots=True)
class Analysis:
    path: Path
    text: str
    """The normalised text that all this is about."""
    document: Document | None
    """None if the text can't be read."""
    results: tuple[Result, ...]
    """By kernel, then instance, then target."""
    diagnostics: tuple[Diagnostic, ...]
    """Some may stand in other files, which then have a note on the `#include` line."""
    build: Build | None = None
    kernels: tuple[Kernel, ...] = ()
    targets: tuple[Target, ...] = ()
    units: Mapping[Target, Unit] = field(default_factory=dict)
    compiled: Mapping[Target, Compiled] = field(default_factory=dict)
    assembled: Mapping[Target, Assembled] = field(default_factory=dict)
    is_final: bool = True
    """False while ptxas, or the SASS that a check needs, is still to come."""
    no_sass: str = ""
    """Why SASS that was asked for is missing."""

    @property
    def includes(self) -> dict[Path, int]:
        """Each included file, with the line of this one that brought it in; 0 for a forced include."""
        return {Path(path).resolve(): line for each in self.compiled.values() for path, line in each.includes.items()}
