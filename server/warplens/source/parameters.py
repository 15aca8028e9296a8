"""`TUNE: BX = 16, 32`: the parameters that a file is compiled with."""

import re
from collections.abc import Iterable

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.directives import Directive
from warplens.source.selectors import is_argument_list, split_commas

_PARAMETER = lazy_pattern(r"([A-Za-z_]\w*)\s*=(?!=)\s*(.*)", re.ASCII)


class TuneParameter(Struct, frozen=True):
    name: str
    values: tuple[str, ...]
    """As written, in C++."""
    directive: Directive


def parse_parameter(directive: Directive) -> TuneParameter:
    """Raises ValueError with the message for the user."""
    if not (found := _PARAMETER.fullmatch(directive.argument)):
        raise ValueError("TUNE takes a name and its values, such as 'TUNE: BX = 16, 32'")
    values = split_commas(found[2])
    seen = set()
    for value in values:
        if not value or "=" in value or not is_argument_list(f"<{value}>"):
            raise ValueError(f"'{value}' is no value for {found[1]}; write numbers, names or types, one TUNE line each")
        if value in seen:
            raise ValueError(f"{found[1]} lists the value {value} twice")
        seen.add(value)
    return TuneParameter(found[1], tuple(values), directive)


def parameters_in(directives: Iterable[Directive]) -> list[TuneParameter]:
    """The well-formed ones."""
    parameters = []
    for directive in directives:
        if directive.spec.name == "TUNE" and not directive.mistake:
            try:
                parameters.append(parse_parameter(directive))
            except ValueError:
                continue
    return parameters
