"""How a kernel is launched, as far as its directives, the source and its launch bounds tell."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from math import prod

from msgspec import Struct, field

from warplens.code.function import Function
from warplens.source.attach import Kernel
from warplens.source.constants import Constants
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.launches import LaunchSite, launches_of
from warplens.source.pairs import read_pairs
from warplens.source.selectors import split_commas
from warplens.source.text import Position

MAX_THREADS = 1024
Extents = tuple[int | None, int | None, int | None]
_UNKNOWN: Extents = (None, None, None)
_SHAPES = ("block", "grid", "smem")


class LaunchSource(StrEnum):
    LAUNCH = "its LAUNCH line"
    TUNE_LAUNCH = "its TUNE-LAUNCH line"
    CALL = "its launch in the source"
    BOUNDS = "its launch bounds"
    NONE = "a guess"


class KernelLaunch(Struct, frozen=True):
    """None stands for what is not known."""

    source: LaunchSource
    block: Extents = _UNKNOWN
    grid: Extents = _UNKNOWN
    smem: int | None = None
    """Dynamic shared memory, in bytes."""
    arguments: Mapping[int, int | float] = field(default_factory=dict)
    """By the index of the parameter."""
    most_threads: int | None = None
    """What the launch bounds allow."""
    problem: str = ""
    """What is wrong with a LAUNCH line."""

    @property
    def threads(self) -> int | None:
        """In a block, or failing that the most that there may be."""
        known = [each for each in self.block if each]
        return prod(known) if len(known) == 3 else self.most_threads


class KernelSource(Struct, frozen=True):
    """Where a kernel instance is written, and what may launch it."""

    ptx: Function
    document: Document | None = None
    kernel: Kernel | None = None
    callers: tuple[Document, ...] = ()
    """Further files that may launch it."""
    macros: tuple[str, ...] = ()
    """The build's, as `NAME=VALUE`."""

    @property
    def parameter_names(self) -> tuple[str | None, ...]:
        signature = self.kernel.item.signature if self.kernel else None
        written = signature.parameters() if signature else ()
        count = len(self.ptx.parameters)
        return tuple(each.name for each in written) if len(written) == count else (None,) * count

    def launches(self) -> tuple[KernelLaunch, ...]:
        """At least one, and all from the best source that there is."""
        bound = prod(self.ptx.extents("maxntid")) if "maxntid" in self.ptx.attributes else None
        found: list[KernelLaunch] = []
        if self.document and self.kernel:
            for source, name in ((LaunchSource.LAUNCH, "LAUNCH"), (LaunchSource.TUNE_LAUNCH, "TUNE-LAUNCH")):
                lines = (each for each in self.kernel.directives if each.spec.name == name and not each.mistake)
                found = found or [self._stated(each, source, self.document, bound) for each in lines]
            documents = () if found else dict.fromkeys((self.document, *self.callers))
            sites = (site for each in documents for site in launches_of(each, self.ptx.name.qualified))
            found = found or [each for site in sites if (each := self._called(site, bound))]
        if required := self.ptx.extents("reqntid"):
            x, y, z, *_ = *required, 1, 1
            return tuple(found or [KernelLaunch(LaunchSource.BOUNDS, (x, y, z), most_threads=x * y * z)])
        return tuple(found or [KernelLaunch(LaunchSource.BOUNDS if bound else LaunchSource.NONE, most_threads=bound)])

    @property
    def _template_arguments(self) -> list[str]:
        return split_commas(self.ptx.name.arguments[1:-1]) if self.ptx.name.arguments else []

    @property
    def _macros(self) -> dict[str, str]:
        return {name: value or "1" for name, _, value in (each.partition("=") for each in self.macros)}

    def _stated(self, line: Directive, source: LaunchSource, document: Document, bound: int | None) -> KernelLaunch:
        assert self.kernel is not None
        signature, names = self.kernel.item.signature, self.parameter_names
        declared = split_commas(signature.template.partition("<")[2][:-1]) if signature and signature.template else []
        own = (re.findall(r"\w+", each.partition("=")[0])[-1:] for each in declared)
        given = {"".join(name): value for name, value in zip(own, self._template_arguments, strict=False)}
        pairs = read_pairs(line.argument) or {}
        scalars = {name: text for name, text in pairs.items() if name not in _SHAPES}
        constants = Constants(document, Position(line.line, 1), {**self._macros, **given, **scalars})
        block, grid = (
            _extents(constants, re.sub(r"^\((.*,.*)\)$", r"{\1}", pairs.get(each, ""))) for each in _SHAPES[:2]
        )
        arguments = dict(_arguments(constants, (scalars.get(each or "", "") for each in names)))
        problems = [f"'{each}' is no parameter of this kernel" for each in scalars if each not in names]
        problems += (
            f"'{scalars[each]}' is no number"
            for at, each in enumerate(names)
            if each in scalars and at not in arguments
        )
        if "block" in pairs and not _fits(block, bound):
            problems.append(f"'{pairs['block']}' is no block of 1 to {bound or MAX_THREADS} threads")
            block = _UNKNOWN
        problem = problems[0] if problems and source is LaunchSource.LAUNCH else ""
        return KernelLaunch(source, block, grid, constants.value(pairs.get("smem", "0")), arguments, bound, problem)

    def _called(self, site: LaunchSite, bound: int | None) -> KernelLaunch | None:
        """None if it launches another instance or overload."""
        constants, given = site.constants(self._macros), self._macros
        for written, own in zip(site.template_arguments, self._template_arguments, strict=False):
            value, wanted = constants.value(written), constants.value(own)
            if None not in (value, wanted) and value != wanted:
                return None
            if value is None and written.isidentifier():
                given[written] = own
        constants = site.constants(given)
        block = _extents(constants, site.block)
        if len(site.arguments) > len(self.ptx.parameters) or (None not in block and not _fits(block, bound)):
            return None
        grid, arguments = _extents(constants, site.grid), dict(_arguments(constants, site.arguments))
        return KernelLaunch(LaunchSource.CALL, block, grid, constants.value(site.smem), arguments, bound)


def _extents(constants: Constants, text: str) -> Extents:
    x, y, z = (constants.value(each) or None for each in (text and constants.extents(text)) or ("", "", ""))
    return x, y, z


def _fits(block: Sequence[int | None], bound: int | None) -> bool:
    return 0 < prod(each or 0 for each in block) <= (bound or MAX_THREADS)


def _arguments(constants: Constants, texts: Iterable[str]) -> Iterator[tuple[int, int | float]]:
    for index, text in enumerate(texts):
        digits, sign = text.removeprefix("-"), -1 if text.startswith("-") else 1
        if text in ("true", "false", "nullptr", "NULL"):
            yield index, int(text == "true")
        elif text and (value := constants.value(digits if digits.isalnum() else text)) is not None:
            yield index, value * sign
        elif digits[:1] in tuple("0123456789."):
            with suppress(ValueError):
                yield index, float(text.removesuffix("f"))
