"""Stored winners as C++."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from warplens.lazy import lazy_pattern
from warplens.source.selectors import is_argument_list
from warplens.source.tuning.expressions import Number
from warplens.tune.store import Winner

OPENING = "// Written by `warplens tune --header`"
_IDENTIFIER = lazy_pattern(r"[A-Za-z_][A-Za-z0-9_]*")


def header_text(winners: Iterable[Winner]) -> str:
    """A namespace of constants for each row, and the same as macros, which alone can hold a type or a name."""
    winners = list(winners)
    body = [line for winner, name in zip(winners, _row_names(winners), strict=True) for line in _row(winner, name)]
    # A parameter's name is likely to be a macro in the file that includes this.
    names = sorted({name for each in winners for name in (*each.config, *dict(each.key.size)) if _is_name(name)})
    lines = [
        f"{OPENING}; edits are lost at the next run.",
        "#pragma once",
        *(f'#pragma push_macro("{name}")\n#undef {name}' for name in names),
        *body,
        "",
        *(f'#pragma pop_macro("{name}")' for name in names),
    ]
    return "\n".join(lines) + "\n"


def _is_name(text: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(text))


def _plain(*parts: object) -> str:
    name = "_".join(re.findall(r"[A-Za-z0-9]+", " ".join(map(str, parts))))
    return name if _is_name(name) else f"x{name}"


def _row_names(winners: list[Winner]) -> Iterator[tuple[str, str]]:
    taken: set[str] = set()
    counts: dict[str, set[int]] = {}
    for each in winners:
        counts.setdefault(each.key.device, set()).add(each.key.sms)
    for key in (each.key for each in winners):
        sms = [f"{key.sms}sm"] * (len(counts[key.device]) > 1)
        sizes = (f"{name}{value}".replace("-", "m") for name, value in key.size)
        kernel, row = _plain(key.kernel), _plain(key.device.lower().removeprefix("nvidia"), *sms, *sizes, key.mode)
        while f"{kernel}_{row}".upper() in taken:
            row += "x"
        taken.add(f"{kernel}_{row}".upper())
        yield kernel, row


def _string(text: str) -> str:
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], os.fsencode(text)).decode() + '"'


def _constant(name: str, value: Number | str) -> str:
    return f"constexpr auto {name} = {_string(value) if isinstance(value, str) else _literal(value)};"


def _literal(value: Number) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value!r}{'ull' * (isinstance(value, int) and value >= 1 << 63)}"


def _constants(values: Mapping[str, Number | str]) -> Iterator[str]:
    return (_constant(name, value) for name, value in values.items() if _is_name(name))


def _row(winner: Winner, names: tuple[str, str]) -> Iterator[str]:
    key, (kernel, row) = winner.key, names
    facts = {"device": key.device, "sms": key.sms, "mode": key.mode, "id": winner.id, "median_ms": winner.median_ms}
    yield f"\nnamespace warplens_tuned {{ namespace {kernel} {{ namespace {row} {{"
    yield from _constants({**dict(key.size), **winner.config})
    yield "namespace tuned_for {"
    yield from _constants(facts)  # type: ignore[arg-type]
    if shape := winner.launch:
        for name, extents in (("grid", shape.grid), ("block", shape.block), ("cluster", shape.cluster or (1, 1, 1))):
            yield f"constexpr unsigned {name}[] = {{{', '.join(map(str, extents))}}};"
        yield _constant("smem", shape.smem)
    yield "}"
    yield "} } }"
    for name, value in winner.config.items():
        text = value if isinstance(value, str) else _literal(value)
        if _is_name(name) and text.isascii() and text.isprintable() and is_argument_list(f"<{text}>"):
            yield f"#define {f'WARPLENS_{kernel}_{row}'.upper()}_{name} {text}"
