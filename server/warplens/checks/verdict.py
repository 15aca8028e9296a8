"""What a check is judged against, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.code.ptx import Module
from warplens.code.resources import Resources
from warplens.code.targets import Target
from warplens.model import Fix
from warplens.source.directives import Directive


@dataclass(frozen=True, slots=True)
class Subject:
    """One kernel instance on one target. What ptxas makes is None until it has run."""

    function: Function
    module: Module
    target: Target
    kernels_named: Callable[[str], Sequence[Function]]
    resources: Resources | None = None
    sass: Module | None = None
    relocatable: bool = False
    slow_patterns: set[str] = field(default_factory=set)
    """Shared by a file's subjects, so that a pattern runs too long only once."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """A remark on a verdict, and the source that it points to."""

    message: str
    origins: tuple[Origin, ...] = ()
    lines: tuple[int, ...] = ()
    """Indexes into the lines of the code that was judged."""


@dataclass(frozen=True, slots=True)
class Verdict:
    directive: Directive
    held: bool | None
    """None if it wasn't evaluated, since the check that it follows failed."""
    message: str = ""
    """Why it failed, or for a budget that held, the measured values."""
    found: int | None = None
    """How often a pattern matched."""
    lines: tuple[int, ...] = ()
    """The lines that it matched, as indexes into the PTX or SASS."""
    evidence: tuple[Evidence, ...] = ()
    fixes: tuple[Fix, ...] = ()
    warning: str = ""
