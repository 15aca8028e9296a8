"""What every rule is, and what it finds."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from warplens.analysis.result import BuiltKernel
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.lints.sources import SourceLine, Sources
from warplens.model import Code, Fix, Span


class Finding(Struct, frozen=True):
    code: Code
    line: SourceLine
    origins: Sequence[Origin]
    """Of the code at fault."""
    message: str
    """What is wrong, and what it costs."""
    mend: str
    span: Span | None = None
    """The culprit, if that is less than the line."""
    fix: Fix | None = None
    """Only where it is certain."""


class Rule(Struct, frozen=True):
    """Its text is its section of docs/findings.md."""

    code: Code
    check: Callable[[BuiltKernel, Sources], Iterator[Finding]]
    says: str
    why: str
    example: str
    """Kernels in which it finds something."""
    mended: str
    """The same, with nothing to find."""
    mend: str
    silent: str
    """Where it says nothing."""


def ptx_functions(kernel: BuiltKernel) -> tuple[Function, ...]:
    return kernel.ptx, *kernel.module.callees(kernel.ptx)


def in_loops(function: Function) -> Iterator[Instruction]:
    return (each for block in function.graph.blocks if block.loop for each in block.instructions)
