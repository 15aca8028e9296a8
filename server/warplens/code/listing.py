"""A function's code as it is shown: SASS gets the labels that its branches name."""

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.lazy import lazy_pattern

_TARGET = lazy_pattern(r"`\(([^()\s]+)\)|BRANCH_TARGETS ([^\"]+)")


class Listing(Struct, frozen=True):
    lines: tuple[str, ...]
    origins: tuple[tuple[Origin, ...], ...]
    places: tuple[int, ...]
    """For each line of the function, its index here."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def used_labels(function: Function) -> dict[str, int]:
    if not function.labels:
        return {}
    named = {name.strip() for one, many in _TARGET.findall(function.text) for name in (one or many).split(",")}
    return {name: at for name, at in function.labels.items() if name in named and name != function.symbol}


def listing_of(function: Function) -> Listing:
    labels: dict[int, list[str]] = {}
    for name, at in used_labels(function).items():
        labels.setdefault(at, []).append(f"{name}:")
    lines: list[str] = []
    origins: list[tuple[Origin, ...]] = []
    places = []
    for index, (line, chain) in enumerate(zip(function.lines, function.origins, strict=True)):
        for label in labels.get(index, ()):
            lines.append(label)
            origins.append(())
        places.append(len(lines))
        lines.append(line)
        origins.append(chain)
    return Listing(tuple(lines), tuple(origins), tuple(places))
