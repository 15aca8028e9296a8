"""Pair the kernels of two sides, and say which of them are the same."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from msgspec import Struct, field

from warplens.analysis.result import Analysis
from warplens.code.canonical import CanonicalLine
from warplens.diff.kernel import SideKernel, side_kernel
from warplens.diff.ptx_form import named_variables, switches_variable, written
from warplens.diff.regressions import Regression, regressions
from warplens.diff.sass_form import depends_on_layout
from warplens.lazy import cached_property

if TYPE_CHECKING:
    from warplens.diff.align import DiffLine


class ChangeStatus(StrEnum):
    CHANGED = "changed"
    ADDED = "added"
    REMOVED = "removed"
    SAME = "same"


class Difference(StrEnum):
    CODE = "other code"
    VARIABLE = "uses another variable"
    MACHINE_CODE = "the same PTX, but other machine code"
    FORM = "only PTX on one side and only machine code on the other"
    LINKED = "uses a function or variable of another file that changed"


class Change(Struct, frozen=True, eq=False, dict=True):
    old: SideKernel | None
    new: SideKernel | None
    difference: Difference | None = None
    _listings: dict[bool, tuple[str, list["DiffLine"]]] = field(default_factory=dict)

    @property
    def kernel(self) -> SideKernel:
        found = self.new or self.old
        assert found is not None
        return found

    @property
    def status(self) -> ChangeStatus:
        if not self.old or not self.new:
            return ChangeStatus.ADDED if self.new else ChangeStatus.REMOVED
        return ChangeStatus.CHANGED if self.difference else ChangeStatus.SAME

    @cached_property
    def regressions(self) -> tuple[Regression, ...]:
        return tuple(regressions(self.old, self.new)) if self.old and self.new and self.difference else ()

    @property
    def old_name(self) -> str | None:
        return str(self.old.name) if self.old and self.new and str(self.old.name) != str(self.new.name) else None

    @property
    def remark(self) -> str:
        """What the figures don't show."""
        if not self.old or not self.new or not self.difference:
            return ""
        if self.difference is not Difference.CODE:
            return self.difference.value
        return "other code of the same size" if self.old.figures == self.new.figures else ""

    def listing(self, is_sass: bool) -> tuple[str, list["DiffLine"]]:
        """The language and the lines: of the code that was asked for, unless the change shows only elsewhere."""
        if is_sass not in self._listings:
            self._listings[is_sass] = self._listing(is_sass)
        return self._listings[is_sass]

    def _listing(self, is_sass: bool) -> tuple[str, list["DiffLine"]]:
        from warplens.diff.align import aligned

        views: list[tuple[str, bool, Callable[[SideKernel], list[CanonicalLine]]]] = [
            ("ptx", False, lambda each: each.ptx_lines),
            ("sass", True, lambda each: each.instruction_lines),
        ]
        views = views[::-1] if is_sass else views
        views += [("variables", False, _variable_lines), ("sass", False, _encoded_lines)]
        first = None
        for language, has_registers, view in views:
            old, new = (view(each) if each else [] for each in (self.old, self.new))
            if (old or not self.old) and (new or not self.new):
                found = language, aligned(old, new, has_registers)
                if any(line.mark != " " for line in found[1]):
                    return found
                first = first or found
        return first or ("ptx", [])

    @property
    def gravity(self) -> tuple[int, ...]:
        """The worst sorts first."""
        old, new = (each.figures if each else None for each in (self.old, self.new))
        names = ("spills", "stack", "regs", "instructions") if old and new and self.difference else ()
        growth = ((getattr(old, name) or 0) - (getattr(new, name) or 0) for name in names)
        return [*ChangeStatus].index(self.status), -len(self.regressions), *growth


def difference(old: SideKernel, new: SideKernel) -> Difference | None:
    """None if they are the same."""
    if old.module and new.module:
        return ptx_difference(old, new) or (None if _assembled_alike(old, new) else Difference.MACHINE_CODE)
    if not (a := old.sass_form) or not (b := new.sass_form) or not old.machine or not new.machine:
        return Difference.FORM
    if _keys(a.lines) != _keys(b.lines) or (old.figures.regs, old.figures.stack) != (
        new.figures.regs,
        new.figures.stack,
    ):
        return Difference.CODE
    symbols = [*old.machine.cubin.symbols], [*new.machine.cubin.symbols]
    return Difference.VARIABLE if switches_variable(a.named_variables, b.named_variables, *symbols) else None


def ptx_difference(old: SideKernel, new: SideKernel) -> Difference | None:
    assert old.module and new.module
    if old.ptx and new.ptx and (text := written(old.ptx, old.module)) and text == written(new.ptx, new.module):
        return None
    if _keys(old.ptx_lines) != _keys(new.ptx_lines):
        return Difference.CODE
    if not old.ptx or not new.ptx:
        return None
    used = named_variables(old.ptx, old.module), named_variables(new.ptx, new.module)
    return Difference.VARIABLE if switches_variable(*used, [*old.module.variables], [*new.module.variables]) else None


def _assembled_alike(old: SideKernel, new: SideKernel) -> bool:
    """Of two kernels with the same PTX."""
    if not old.machine or not new.machine or old.kind == "variable":
        return True
    is_one_assembler = old.machine.assembler is not None and old.machine.assembler == new.machine.assembler
    if not old.sass or not new.sass:
        is_unknown = None in (old.machine.assembler, new.machine.assembler)
        return old.resources == new.resources and (is_one_assembler or is_unknown)
    if (old.figures.regs, old.figures.stack) != (new.figures.regs, new.figures.stack):
        return False
    if is_one_assembler and depends_on_layout(old.sass):
        return True
    if is_one_assembler and old.built and new.built:
        return _keys(old.instruction_lines) == _keys(new.instruction_lines)
    return _keys(old.sass_form.lines if old.sass_form else []) == _keys(new.sass_form.lines if new.sass_form else [])


def _variable_lines(kernel: SideKernel) -> list[CanonicalLine]:
    if kernel.ptx and kernel.module:
        names = named_variables(kernel.ptx, kernel.module)
    else:
        names = kernel.sass_form.named_variables if kernel.sass_form else []
    return [CanonicalLine(each, each) for each in names]


def _encoded_lines(kernel: SideKernel) -> list[CanonicalLine]:
    return [
        CanonicalLine(each.key, each.key, each.origins) for each in (kernel.sass_form.lines if kernel.sass_form else ())
    ]


def _keys(lines: Iterable[CanonicalLine]) -> tuple[str, ...]:
    return tuple(line.key for line in lines)


def _code(kernel: SideKernel) -> Hashable:
    return _keys(kernel.ptx_lines or (kernel.sass_form.lines if kernel.sass_form else []))


_PAIRINGS: tuple[tuple[Callable[[SideKernel], Hashable], bool], ...] = (
    # A built file may hold namesakes from several sources, in any order.
    (lambda each: (each.file, each.name, each.variant), True),
    (lambda each: (each.file, each.name, each.variant), False),
    # A variant was renamed, or its parameters changed.
    (lambda each: (each.file, each.name), True),
    (lambda each: (each.file, each.name), False),
    (lambda each: (each.file, str(each.name), each.variant), False),
    # It moved to another file, or that was renamed.
    (lambda each: (each.name, each.variant), True),
    (lambda each: (each.name, each.variant), False),
    (lambda each: (str(each.name), each.variant), False),
    # It was renamed.
    (lambda each: (each.name.plain, each.variant, _code(each)), True),
    (lambda each: (each.kind == "kernel" or each.name, each.variant, _code(each)), True),
)
"""What makes two kernels of one target a pair, the surest first; and whether their code must be the same too."""


def compare(before: Sequence[SideKernel], after: Sequence[SideKernel]) -> list[Change]:
    changes = []
    for key, must_be_same in _PAIRINGS:
        waiting, unpaired = defaultdict[Hashable, list[SideKernel]](list), []
        for old in before if after else ():
            waiting[old.target, old.kind, key(old)].append(old)
        for new in after if before else ():
            fitting = waiting[new.target, new.kind, key(new)]
            tried = (Change(old, new, difference(old, new)) for old in fitting)
            if change := next((each for each in tried if not (must_be_same and each.difference)), None):
                assert change.old is not None
                fitting.remove(change.old)
                changes.append(change)
            else:
                unpaired.append(new)
        if before and after:
            before, after = [old for each in waiting.values() for old in each], unpaired
    return [*changes, *(Change(old, None) for old in before), *(Change(None, new) for new in after)]


def between_saves(old: Analysis, new: Analysis) -> list[Change]:
    return compare(*([side_kernel(each, each.variant.main or side.path) for each in side.built] for side in (old, new)))
