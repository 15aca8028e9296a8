"""The problem sizes and the configurations that a kernel's TUNE lines span."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from warplens.source.directives import Directive
from warplens.source.tuning.expressions import Names, Number, parameter_value
from warplens.source.tuning.lines import Condition
from warplens.source.tuning.spec import TuneSpec

MAX_COMBINATIONS = 100_000
MAX_CONFIGURATIONS = 10_000
MAX_ROWS = 1_000
MAX_IN_ALL = 1_000_000
"""Rows times combinations."""

Size = dict[str, Number]


class LineError(Exception):
    """A TUNE line can't be followed."""

    def __init__(self, directive: Directive, message: str | ValueError) -> None:
        super().__init__(message)
        self.directive = directive


@dataclass(frozen=True, slots=True)
class Config:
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


def configurations(spec: TuneSpec, conditions: Sequence[Condition], names: Names) -> Iterator[Config]:
    """In the order written, the last parameter changing fastest. Raises LineError."""
    known, count = {**spec.words, **names}, 0
    choices = [[(each.name, text, parameter_value(text)) for text in each.values] for each in spec.parameters.values()]
    for choice in product(*choices):
        known.update((name, value) for name, _, value in choice)
        if all(_holds(each, known, choice) for each in conditions):
            if (count := count + 1) > MAX_CONFIGURATIONS:
                problem = f"the space has more configurations than the limit of {MAX_CONFIGURATIONS:,}"
                raise LineError(spec.lines("TUNE")[-1], f"{problem}; list fewer values, or add a TUNE-WHERE")
            yield Config(tuple(each[:2] for each in choice))


def _holds(condition: Condition, names: Names, choice: Sequence[tuple[str, str, object]]) -> bool:
    try:
        return condition.expression.holds(names)
    except ValueError as error:
        values = ", ".join(f"{name} = {text}" for name, text, _ in choice if name in condition.expression.names)
        raise LineError(condition.directive, f"{error}{f' for {values}' if values else ''}") from None


def empty_space(spec: TuneSpec, conditions: Sequence[Condition], names: Names, row: str = "") -> LineError:
    """The error for a space known to be empty, on the first condition that leaves nothing."""
    last = next(
        (n for n in range(len(conditions) - 1) if not any(configurations(spec, conditions[: n + 1], names))),
        len(conditions) - 1,
    )
    return LineError(conditions[last].directive, f"the space is empty: no configuration meets this condition{row}")
