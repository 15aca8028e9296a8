"""The rows of a file, and the candidates of each, before anything is compiled."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from warplens.analysis.file_options import read_file_options
from warplens.checks.mistakes import mistakes
from warplens.code.names import Name
from warplens.code.targets import Target
from warplens.devices import Device
from warplens.model import Code, Diagnostic
from warplens.source.attach import attach, mistake_error
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.table import SPECS, Kind
from warplens.source.tuning.expressions import Names, Number
from warplens.source.tuning.lines import Mode, PythonName
from warplens.source.tuning.mistakes import review_specs
from warplens.source.tuning.space import Config, LineError, Size, Space, empty_space, problem_sizes, space_of
from warplens.source.tuning.spec import Instance, TuneSpec, name_of_other, role_for_tuning
from warplens.tune.building import Order
from warplens.tune.results import RowKey


class Entrant(Struct, frozen=True):
    """A candidate."""

    id: str
    what: Instance | PythonName
    config: Config
    directive: Directive
    """The line to blame if it can't get its arguments."""


class KernelSpace(Struct, frozen=True, eq=False):
    """The configurations of one kernel, in one row."""

    name: str
    instance: Instance
    space: Space
    directive: Directive

    def entrant(self, point: int) -> Entrant:
        config = self.space.config(point)
        return Entrant(config.label(self.name), self.instance, config, self.directive)

    def point(self, name: str, values: Mapping[str, Number | str]) -> int | None:
        """That of a stored candidate, if it is one of these."""
        point = self.space.point(values)
        return point if point is not None and self.entrant(point).id == name else None


class Lineup(Struct, frozen=True):
    """All that may compete in a row."""

    teams: tuple[KernelSpace, ...]
    """The tuned kernel's first."""
    libraries: tuple[Entrant, ...]

    def __len__(self) -> int:
        return sum(len(each.space.points) for each in self.teams) + len(self.libraries)

    def __iter__(self) -> Iterator[Entrant]:
        for team in self.teams:
            yield from map(team.entrant, team.space.points)
        yield from self.libraries

    @property
    def removed(self) -> int:
        """By TUNE-WHERE."""
        return sum(each.space.spec.combinations - len(each.space.points) for each in self.teams)

    def find(self, name: str, values: Mapping[str, Number | str]) -> Entrant | None:
        kernels = (team.entrant(point) for team in self.teams if (point := team.point(name, values)) is not None)
        return next(kernels, None) or next((each for each in self.libraries if each.id == name), None)


class RowPlan(Struct, frozen=True, eq=False):
    key: RowKey
    instance: Instance
    size: Size
    mode: Mode
    names: Names
    """The size, the mode and the device's facts."""

    @property
    def line(self) -> int:
        return self.instance.spec.kernel.item.name_span.line


def target_for(document: Document, device: Device, asked: Sequence[Target] = ()) -> Target:
    """The best of the file's ARCH targets, or else of those `asked`, that the device runs; else its own."""
    cc = device.cc or 0
    runnable = (target for target in read_file_options(document).targets or asked if target.runs_on(cc))
    own = Target(cc, "a" if cc >= 90 else "")
    return max(runnable, key=lambda target: (target.cc, ["", "f", "a"].index(target.suffix)), default=own)


def tuned_instances(document: Document, wanted: Sequence[str] = ()) -> list[Instance]:
    specs = (spec for spec in review_specs(document).specs if spec.directives and spec.is_tuned)
    return [each for spec in specs for each in spec.instances() if not wanted or any(_is(each, w) for w in wanted)]


def _is(instance: Instance, wanted: str) -> bool:
    name = Name.parse(instance.name)
    return Name(name.qualified, name.arguments or instance.arguments).answers_to(wanted)


def hooks_of(spec: TuneSpec, include_library: bool = True) -> Iterator[tuple[Directive, PythonName]]:
    for other in spec.others:
        if isinstance(other.what, PythonName) and (include_library or other is spec.reference):
            yield other.directive, other.what
    for each in spec.with_helpers:
        yield from ((given.directive, given.maker) for given in each.arguments.values() if given.maker)


def file_errors(document: Document) -> list[Diagnostic]:
    """Those that leave no kernel of the file fit to be tuned: its flags are unknown, or a line has lost its kernel."""
    lines = {each.line for each in document.directives if each.kind is Kind.TUNE or each.spec.is_check}
    orphans = (each for each in attach(document, role_for_tuning).diagnostics if each.span.line in lines)
    return [each for each in (*read_file_options(document).diagnostics, *orphans) if each.is_error]


def kernel_errors(spec: TuneSpec, document: Document) -> list[Diagnostic]:
    """The mistakes on the lines of a kernel, its reference and its rivals, and the lines that it lacks."""
    declared = list(read_file_options(document).targets)
    errors = []
    for each in spec.with_helpers:
        errors += [mistake_error(document, *found) for found in mistakes(each.kernel, document, declared)]
    for directive, hook in hooks_of(spec):
        if not os.path.isfile(path := document.path.parent / hook.file):
            errors.append(document.error(directive.span, Code.BAD_DIRECTIVE, f"there is no file {path}"))
    lacking = {"TUNE-LAUNCH": spec.launch, "TUNE-ARGS": spec.arguments, "TUNE-MODE": spec.modes}
    for name in () if errors else (name for name, lines in lacking.items() if not lines):
        message = f"to be tuned, '{spec.kernel.item.name}' needs a line such as '// {name}: {SPECS[name].example}'"
        errors.append(document.error(spec.directives[0].span, Code.BAD_DIRECTIVE, message))
    return errors


def rows_of(instance: Instance, device: Device, file: str) -> list[RowPlan]:
    """Raises LineError."""
    spec = instance.spec
    facts = {"cc": device.cc or 0, "sms": device.sms or 0, "smem_limit": device.smem_limit or 0}
    return [
        RowPlan(
            RowKey(file, device.name, facts["sms"], instance.name, tuple(sorted(size.items())), mode.name),
            instance,
            size,
            mode,
            {**size, "mode": mode.name, **facts},
        )
        for size in problem_sizes(spec, facts)
        for mode in spec.modes.values()
    ]


def lineup_of(row: RowPlan, libraries: bool | str) -> Lineup:
    """`libraries` admits all Python rivals, none, or the one of that id. Raises LineError."""
    spec = row.instance.spec
    if not (space := space_of(spec, row.names)).points:
        raise empty_space(spec, spec.conditions, row.names, f" for {row.key.title} on {row.key.device}")
    teams, admitted = [KernelSpace(row.instance.name, row.instance, space, spec.lines("TUNE-ARGS")[-1])], []
    for rival in spec.rivals:
        name = name_of_other(rival)
        if isinstance(rival.what, Instance):
            teams.append(KernelSpace(name, rival.what, space_of(rival.what.spec, row.names), rival.directive))
        elif libraries in (True, name):
            admitted.append(Entrant(name, rival.what, Config(), rival.directive))
    return Lineup(tuple(teams), tuple(admitted))


def tolerance_of(row: RowPlan) -> tuple[float, float]:
    """rtol and atol. Raises LineError."""
    try:
        rtol, atol = (each.number({**row.instance.spec.words, **row.names}) for each in (row.mode.rtol, row.mode.atol))
    except ValueError as error:
        raise LineError(row.mode.directive, str(error)) from None
    if min(rtol, atol) < 0:
        raise LineError(row.mode.directive, f"a tolerance can't be negative, as it is for {row.key.title}")
    return float(rtol), float(atol)


def order_for(instance: Instance, config: Config, main: TuneSpec) -> Order:
    """`main` is the kernel being tuned, whose __constant__ symbols its reference and rivals get too."""
    values = dict(config.texts)
    arguments = re.sub(r"\w+", lambda word: values.get(word[0], word[0]), instance.arguments)
    name = instance.name.removesuffix(instance.arguments) + arguments
    mapped, every = main.mapped | instance.spec.mapped, main.arguments | instance.spec.arguments
    given = tuple(each for each in every if each not in mapped)
    made = tuple(each.name for each in every.values() if each.maker)
    return Order(name, instance.spec.kernel.item.start, config.texts, given, made)


def file_key(path: Path, store: Path) -> str:
    return Path(os.path.relpath(path, store.parent)).as_posix()
