"""What editor features read: the text as it is now, beside the analyses that were made of it or of older texts."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from warplens.analysis.result import PARTIAL, Analysis, BuiltKernel, Result
from warplens.checks.verdict import Subject, Verdict
from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.lazy import cached_property
from warplens.scopes.regions import Regions
from warplens.source.attach import Kernel
from warplens.source.body import statement_lines
from warplens.source.text import Lines

if TYPE_CHECKING:
    from warplens.diff.changes import Change

EDITED = "⚠ *Stale: this is older than the text, which has changed since it last compiled.*"


class Excerpt(Struct, frozen=True):
    """The lines of one function's PTX or SASS that one source line made."""

    function: Function
    build: str
    """The variant's label."""
    lines: list[int]


class Snapshot(Struct, frozen=True, eq=False, dict=True, weakref=True):
    """An analysis, with the indexes that let a request answer without reading all of it."""

    analysis: Analysis
    _changes: WeakKeyDictionary["Snapshot", Mapping[object, "Change"]] = field(default_factory=WeakKeyDictionary)

    @cached_property
    def lines(self) -> Lines:
        return self.analysis.document.lines if self.analysis.document else Lines(self.analysis.text)

    @property
    def has_code(self) -> bool:
        return any(each.has_ptx for each in self.analysis.artifacts.values())

    @cached_property
    def results(self) -> Mapping[Kernel, Sequence[Result]]:
        grouped: dict[Kernel, list[Result]] = {kernel: [] for kernel in self.analysis.kernels}
        for result in self.analysis.results:
            if result.kernel:
                grouped.setdefault(result.kernel, []).append(result)
        return grouped

    @cached_property
    def verdicts(self) -> Mapping[int, Sequence[tuple[Result, Verdict]]]:
        """By the line of their check, which may stand in a device function far from the kernel."""
        own = set(self.analysis.document.directives if self.analysis.document else ())
        grouped: dict[int, list[tuple[Result, Verdict]]] = {}
        for result in self.analysis.results:
            for verdict in (each for each in result.verdicts if each.directive in own):
                grouped.setdefault(verdict.directive.line, []).append((result, verdict))
        return grouped

    @cached_property
    def regions(self) -> Regions:
        return self.analysis.regions()

    def subject(self, kernel: BuiltKernel) -> Subject:
        """To try a check on, before it is written."""
        made = kernel.artifacts
        code = kernel.resources, made.sass, bool(made.assembled and made.assembled.relocatable)
        return Subject(kernel.ptx, kernel.module, kernel.target, lambda name: (), *code, finder=self.regions)

    def users_of(self, lines: range) -> list[Result]:
        """The kernels that have code from these lines of one body."""
        kernel = self.kernel_from(lines[0])
        if kernel and kernel.item.shape and kernel.item.first_line <= lines[0]:
            return [each for each in self.results[kernel] if each.built]
        return [each for each, functions in self._functions if self.regions.has_code(lines, functions)]

    @cached_property
    def _functions(self) -> list[tuple[Result, list[Function]]]:
        return [(each, each.built.functions(on_sass=False)) for each in self.analysis.with_code if each.built]

    def change_of(self, result: Result, previous: "Snapshot | None") -> "Change | None":
        """None if the kernel is the same as before, or new."""
        if not previous:
            return None
        if previous not in self._changes:
            from warplens.diff.changes import between_saves

            found = ((each.kernel.built, each) for each in between_saves(previous.analysis, self.analysis))
            self._changes[previous] = {(new.ptx, new.variant): each for new, each in found if new and each.difference}
        return self._changes[previous].get((result.ptx, result.variant))

    def successor_of(self, wanted: str) -> Result | None:
        """The kernel of a `code_id`, even if its parameters have changed since."""
        for result in self.analysis.with_code:
            if code_id(result) == wanted:
                return result
        for result in self.analysis.with_code:
            name, _, build = code_id(result, "\0").partition("\0")
            if wanted.startswith((f"{name}(", f"{name} ")) and wanted.endswith(build):
                return result
        return None

    def kernel_from(self, line: int) -> Kernel | None:
        """The kernel that a directive on this line would belong to."""
        kernels = self.analysis.kernels
        index = bisect_left(kernels, line, key=lambda kernel: kernel.item.last_line)
        return kernels[index] if index < len(kernels) else None

    def excerpts(self, line: int, header: str | None = None) -> list[Excerpt]:
        """What a source line made, with the rest of its statement: in kernels first, then in what was not inlined."""
        analysis, kernel = self.analysis, None if header else self.kernel_from(line)
        numbers = statement_lines(analysis.document, line) if analysis.document and not header else [line]
        wanted = {Origin(path, each) for path in ([header] if header else analysis.own_paths) for each in numbers}
        results = self.results[kernel] if kernel and kernel.item.first_line < line else analysis.with_code
        code = [(each, result.variant.label) for result in results for each in (result.ptx, result.sass) if each]
        for variant, made in analysis.artifacts.items():
            code += ((each, variant.label) for each in made.module.functions.values() if not each.is_entry)
        return [
            Excerpt(function, build, lines)
            for function, build in code
            if (lines := [index for index, chain in enumerate(function.origins) if not wanted.isdisjoint(chain)])
        ]


def code_id(result: Result, parameters: str = "") -> str:
    """Tells overloads apart, and stays the same between saves, as a static kernel's symbol does not."""
    main = f" in {result.variant.main}" if result.variant.main else ""
    return f"{result.name}{parameters or (result.ptx.name.parameters if result.ptx else '')} {result.variant}{main}"


def source_lines(origins: Sequence[tuple[Origin, ...]], paths: Collection[str]) -> list[list[int]]:
    """For each line of code, the lines of this file that made it, innermost first."""
    known = {chain: list({line: None for file, line in chain if file in paths}) for chain in set(origins)}
    return [known[chain] for chain in origins]


class View(Struct, frozen=True):
    path: Path
    lines: Lines
    """The text in the editor now. All that a feature takes and gives is placed in this."""
    latest: Snapshot | None = None
    """The verdicts that are on show."""
    built: Snapshot | None = None
    """The newest analysis with code, which is an older one while the file is broken."""
    previous: Snapshot | None = None
    """The code at the save before."""
    is_rechecking: bool = False
    """A compile is under way that may overturn the verdicts, though the text is the same."""
    is_built_behind: bool = False
    """The last check gave no code, so `built` is from before it."""
    early: Snapshot | None = None
    """The edited kernels compiled on their own, while the whole compile is under way."""
    linted: Snapshot | None = None
    """An analysis whose diagnostics are the findings that are on show."""

    @property
    def early_alone(self) -> "View | None":
        return View(self.path, self.lines, self.early, self.early) if self.early else None

    def is_stale(self, snapshot: Snapshot) -> bool:
        is_behind = self.is_built_behind and snapshot is not self.latest
        return self.is_rechecking or is_behind or snapshot.analysis.text != self.lines.text

    def stale_notice(self, snapshot: Snapshot) -> list[str]:
        """A paragraph of Markdown, or none."""
        if not self.is_stale(snapshot):
            return [
                f"⚠ *The file doesn't compile; this is its code with the {PARTIAL}.*"
            ] * snapshot.analysis.is_partial
        if self.is_rechecking:
            return ["⚠ *Stale: this is older than the compile that is under way.*"]
        if snapshot.analysis.text != self.lines.text:
            return [EDITED]
        return ["⚠ *Stale: this is older than the last check, which gave no code.*"]
