"""`block = (32, 8), n = 4096`: names with their values, as a directive lists them."""

import re

from warplens.lazy import lazy_pattern

_PAIR = lazy_pattern(r"([^\W\d]\w*)\s*=(?!=)\s*(.+)")


def split_list(text: str) -> list[str]:
    """At the commas outside brackets and quotes; here `<` compares."""
    parts, start, depth = [], 0, 0
    for found in re.finditer(r"""\"[^"]*"|'[^']*'|[(\[\]),]""", text):
        depth += (found[0] in ("(", "[")) - (found[0] in (")", "]"))
        if found[0] == "," and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()]


def read_pairs(text: str) -> dict[str, str] | None:
    """None unless all of it is such a list."""
    found = [_PAIR.fullmatch(each) for each in split_list(text)]
    return {each[1]: each[2] for each in found if each} if all(found) else None
