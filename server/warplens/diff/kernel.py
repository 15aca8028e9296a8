"""One side's code of one kernel, whether we compiled it or a built file holds it."""

import os
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from warplens.analysis.result import BuiltKernel
from warplens.code.canonical import CanonicalLine
from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.code.names import Name, name_of
from warplens.code.occupancy import occupancy
from warplens.code.ptx import Module
from warplens.code.resources import Resources
from warplens.code.targets import Target
from warplens.diff.ptx_form import ptx_form, variable_form
from warplens.diff.sass_form import SassForm, instruction_form
from warplens.lazy import cached_property

if TYPE_CHECKING:
    from warplens.diff.cubin import Cubin

USUAL_BLOCK = 256
"""The threads that occupancy is given for, where a kernel states no bounds."""


class MachineCode(Struct, frozen=True, eq=False, dict=True):
    """Of one file, for one target."""

    image: bytes
    sass: Module | None
    assembler: object
    """Equal for two that the same ptxas made with the same options. None if that isn't known."""

    @cached_property
    def cubin(self) -> "Cubin":
        """Raises BadCubin."""
        from warplens.diff.cubin import Cubin

        return Cubin(self.image)


class Figures(Struct, frozen=True):
    """None where a side doesn't say."""

    regs: int | None = None
    spills: int | None = None
    stack: int | None = None
    smem: int | None = None
    occupancy: int | None = None
    """In per cent."""
    instructions: int | None = None


class SideKernel(Struct, frozen=True, eq=False, dict=True):
    symbol: str
    file: Path
    """The source that builds it, or the built file."""
    place: Origin
    variant: str | None
    target: Target
    module: Module | None
    machine: MachineCode | None
    resources: Resources | None
    knows_spills: bool = True
    built: BuiltKernel | None = None
    kind: str = "kernel"
    """Relocatable code also has each `function` and `variable` that other files' kernels may use."""

    @property
    def name(self) -> Name:
        return name_of(self.symbol)

    @property
    def ptx(self) -> Function | None:
        return self.module.functions.get(self.symbol) if self.module else None

    @property
    def sass(self) -> Function | None:
        return self.machine.sass.functions.get(self.symbol) if self.machine and self.machine.sass else None

    @cached_property
    def ptx_lines(self) -> list[CanonicalLine]:
        if self.module and self.symbol in self.module.variables:
            return variable_form(self.module.variables[self.symbol])
        return ptx_form(self.ptx, self.module) if self.ptx and self.module else []

    @cached_property
    def instruction_lines(self) -> list[CanonicalLine]:
        return instruction_form(self.sass, self.figures.instructions or 0) if self.sass else []

    @cached_property
    def sass_form(self) -> SassForm | None:
        if self.machine and self.machine.sass and self.symbol in self.machine.cubin.symbols:
            return SassForm(self.symbol, self.machine.sass, self.machine.cubin)
        return None

    @property
    def threads(self) -> int:
        if self.ptx:
            stated = self.ptx.extents("reqntid") or self.ptx.extents("maxntid")
        else:
            stated = self.machine.cubin.threads(self.symbol) if self.machine else ()
        return (prod(stated) if stated else 0) or USUAL_BLOCK

    @cached_property
    def figures(self) -> Figures:
        count = _unpadded(self.sass) if self.sass else len(self.ptx.instructions) if self.ptx else None
        if not (used := self.resources):
            return Figures(instructions=count)
        resident = occupancy(self.target.cc, used, self.threads)
        spills = used.spills if self.knows_spills or not used.stack else None
        return Figures(used.regs, spills, used.stack, used.smem, round(resident.percent) if resident else None, count)

    def answers_to(self, wanted: str) -> bool:
        return wanted == self.symbol or self.name.answers_to(wanted)


def _unpadded(sass: Function) -> int:
    """SASS ends in a branch to itself and NOPs. Reading every instruction to see that would take longer."""
    count = len(sass.lines)
    while count and sass.lines[count - 1].startswith("NOP"):
        count -= 1
    last = sass.lines[count - 1] if count else ""
    return count - (last.startswith("BRA") and sass.labels.get(last.partition("(")[2].partition(")")[0]) == count - 1)


def side_kernel(built: BuiltKernel, file: Path, machine: MachineCode | None = None) -> SideKernel:
    made = built.artifacts
    if not machine and made.assembled and made.assembled.cubin:
        options = [each for each in made.unit.flags if each.name not in ("-I", "-D", "-U")]
        machine = MachineCode(made.assembled.cubin, made.sass, (made.unit.nvcc, options) if made.sass else None)
    if built.document and built.item:
        place = Origin(str(built.document.path), built.item.name_span.line)
    else:
        path, line = built.ptx.defined_at or (str(file), 1)
        place = Origin(os.path.normpath(path), line)
    name, target = built.variant.name, built.target
    return SideKernel(built.ptx.symbol, file, place, name, target, built.module, machine, built.resources, built=built)
