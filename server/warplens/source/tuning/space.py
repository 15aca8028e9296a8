"""The problem sizes and the configurations that a kernel's TUNE lines span."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from math import prod

from msgspec import Struct

from warplens.source.directives import Directive
from warplens.source.tuning.expressions import Names, Number, Value, parameter_value
from warplens.source.tuning.lines import Condition
from warplens.source.tuning.spec import TuneSpec

MAX_COMBINATIONS = 1_000_000
MAX_ROWS = 1_000
MAX_IN_ALL = 20_000_000
"""Rows times combinations."""

Size = dict[str, Number]


class LineError(Exception):
    """A TUNE line can't be followed."""

    def __init__(self, directive: Directive, message: str | ValueError) -> None:
        super().__init__(message)
        self.directive = directive


class Config(Struct, frozen=True):
    texts: tuple[tuple[str, str], ...] = ()
    """Each parameter with its value as written."""

    @property
    def values(self) -> dict[str, Number | str]:
        return {name: parameter_value(text) for name, text in self.texts}

    def label(self, kernel: str) -> str:
        return f"{kernel}[{','.join(map('='.join, self.texts))}]" if self.texts else kernel


def check_limits(spec: TuneSpec) -> None:
    """By arithmetic alone. Raises LineError on the line that goes past one."""
    combinations = rows = 1
    for parameter in spec.parameters.values():
        if (combinations := combinations * len(parameter.values)) > MAX_COMBINATIONS:
            shown = f"{spec.combinations:,}" if spec.combinations < 10**15 else "too many"
            problem = f"the TUNE lines make {shown} combinations, past the limit of {MAX_COMBINATIONS:,}"
            raise LineError(parameter.directive, f"{problem}; list fewer values")
    for sizes in spec.sizes:
        if (rows := rows * len(sizes.shapes)) * max(len(spec.modes), 1) > MAX_ROWS:
            raise LineError(sizes.directive, f"the sizes and modes make more rows than the limit of {MAX_ROWS:,}")
        if rows * max(len(spec.modes), 1) * combinations > MAX_IN_ALL:
            raise LineError(sizes.directive, f"rows times combinations go past the limit of {MAX_IN_ALL:,}")


def problem_sizes(spec: TuneSpec, device: Names) -> list[Size]:
    """Lines multiply, and each may use the sizes above it. Raises LineError."""
    found: list[Size] = [{}]
    for line in spec.sizes:
        try:
            found = [
                size
                | {name: _plain(each.number({**device, **size})) for name, each in zip(line.names, shape, strict=True)}
                for size in found
                for shape in line.shapes
            ]
        except ValueError as error:
            raise LineError(line.directive, str(error)) from None
        if len({tuple(size.values()) for size in found}) < len(found):
            raise LineError(line.directive, f"a value of {', '.join(line.names)} is listed twice")
    return found


def _plain(number: Number) -> Number:
    """1e6 is a fine way to write a count."""
    return number if number % 1 else int(number)


class Space:
    """The configurations that meet some conditions.

    A point is a configuration's number among all combinations as written, the last parameter changing fastest.
    """

    def __init__(self, spec: TuneSpec, conditions: Sequence[Condition], names: Names) -> None:
        """Raises LineError."""
        self.spec = spec
        self.axes = [list(map(parameter_value, each.values)) for each in spec.parameters.values()]
        self.points = array("q", chain.from_iterable(_runs(spec, conditions, names)))

    def config(self, point: int) -> Config:
        return _config(self.spec, point)

    def point(self, values: Mapping[str, Number | str]) -> int | None:
        """None if there is no such configuration."""
        point = 0
        for name, axis in zip(self.spec.parameters, self.axes, strict=True):
            if name not in values or values[name] not in axis:
                return None
            point = point * len(axis) + axis.index(values[name])
        place = bisect_left(self.points, point)
        return point if len(values) == len(self.axes) and point in self.points[place : place + 1] else None


def space_of(spec: TuneSpec, names: Names) -> Space:
    """Rows share one, unless a condition tells them apart. Raises LineError."""
    used = {name for each in spec.conditions for name in each.expression.names}
    return _space(spec, tuple(pair for pair in names.items() if pair[0] in used))


@lru_cache(maxsize=8)
def _space(spec: TuneSpec, names: tuple[tuple[str, Value], ...]) -> Space:
    return Space(spec, spec.conditions, dict(names))


def first_config(spec: TuneSpec, conditions: Sequence[Condition], names: Names) -> Config | None:
    """Raises LineError."""
    return next((_config(spec, run.start) for run in _runs(spec, conditions, names)), None)


def _config(spec: TuneSpec, point: int) -> Config:
    texts = []
    for each in reversed(spec.parameters.values()):
        point, digit = divmod(point, len(each.values))
        texts.append((each.name, each.values[digit]))
    return Config(tuple(reversed(texts)))


def _runs(spec: TuneSpec, conditions: Sequence[Condition], names: Names) -> Iterator[range]:
    """The points in order. A condition is asked as soon as its parameters have values, and so cuts whole branches."""
    axes = [(each.name, list(map(parameter_value, each.values))) for each in spec.parameters.values()]
    known = {**spec.words, **names, **{name: values[0] for name, values in axes}}
    axes = [each for each in axes if len(each[1]) > 1]
    due: list[list[Condition]] = [[] for _ in range(len(axes) + 1)]
    for each in conditions:
        due[max((n for n, (name, _) in enumerate(axes, 1) if name in each.expression.names), default=0)].append(each)
    last = max((depth for depth, own in enumerate(due) if own), default=0)
    length = prod(len(values) for _, values in axes[last:])

    def walk(depth: int, point: int, is_in_doubt: bool) -> Iterator[range]:
        for each in due[depth]:
            try:
                if not each.expression.holds(known):
                    return
            except ValueError:  # A condition above it may be there to rule this out, and is not due yet.
                is_in_doubt = True
        if depth < last:
            name, values = axes[depth]
            for digit, value in enumerate(values):
                known[name] = value
                yield from walk(depth + 1, point * len(values) + digit, is_in_doubt)
        elif not is_in_doubt or all(_holds(each, known, _config(spec, point * length)) for each in conditions):
            yield range(point * length, (point + 1) * length)

    return walk(0, 0, False)


def _holds(condition: Condition, names: Names, config: Config) -> bool:
    try:
        return condition.expression.holds(names)
    except ValueError as error:
        values = ", ".join(f"{name} = {text}" for name, text in config.texts if name in condition.expression.names)
        raise LineError(condition.directive, f"{error}{f' for {values}' if values else ''}") from None


def empty_space(spec: TuneSpec, conditions: Sequence[Condition], names: Names, row: str = "") -> LineError:
    """The error for a space known to be empty, on the first condition that leaves nothing."""
    last = next(
        (n for n in range(len(conditions) - 1) if not first_config(spec, conditions[: n + 1], names)),
        len(conditions) - 1,
    )
    return LineError(conditions[last].directive, f"the space is empty: no configuration meets this condition{row}")
