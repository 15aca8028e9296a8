"""Whether the arguments of TUNE-ARGS lines fit a kernel's parameters."""

import re
from collections.abc import Collection
from functools import lru_cache

from warplens.source.document import Document
from warplens.source.items import Item
from warplens.source.tuning.lines import BUFFERS, TENSOR_MAP, WRITTEN, unknown_word
from warplens.source.tuning.types import Type, read_type
from warplens.structs import replace


@lru_cache(maxsize=64)
def written_parameters(item: Item, document: Document) -> dict[str, Type] | None:
    """As far as the text tells; None where the preprocessor has a hand in them."""
    if not item.signature or item.name.endswith(")"):
        return None
    head = document.text[item.start : item.end].partition("{")[0]
    parameters = item.signature.parameters()
    if "#" in head or any(
        not each.name and re.search(r"\b[A-Z_]{2,}\b(?!\s*\*)", each.declaration) for each in parameters
    ):
        return None
    if any("..." in each.declaration for each in parameters):
        return None
    types = {}
    for number, each in enumerate(parameters, 1):
        found = read_type(" ".join(re.sub(rf"\b{re.escape(each.name or '@')}\b", " ", each.declaration).split()))
        types[each.name or f"arg{number}"] = replace(found, is_pointer=found.is_pointer or found.is_array)
    return types


def misfit(name: str, kind: str, wanted: Type) -> str | None:
    """Why an argument of this kind can't be given to a parameter, as far as its type is known."""
    if wanted.is_pointer and kind == "scalar":
        return f"'{name}' is a pointer ({wanted.text}), so it takes a buffer such as random(n), or null"
    if kind == TENSOR_MAP and wanted.element:
        return f"'{name}' is a {wanted.text}, and a tensor_map needs a CUtensorMap"
    if not wanted.is_pointer and wanted.element and kind in (*BUFFERS, "null"):
        return f"'{name}' is a number ({wanted.text}), so it takes an expression, and not {kind}"
    if wanted.is_pointer and wanted.is_const and kind in WRITTEN and kind != "zeros":
        return f"'{name}' points to const ({wanted.text}), so the kernel can't write it; use random(n)"
    return None


def not_taken(name: str, kernel: str, taken: tuple[str, ...]) -> ValueError:
    return unknown_word(f"'{kernel}' has no parameter or __constant__ symbol '{name}'", name, taken)


def not_given(name: str, kernel: str, wanted: Type) -> str:
    value = "random(n)" if wanted.is_pointer else "1"
    example = f"{name} = {'tensor_map(a, box = (64, 64))' if wanted.is_tensor_map else value}"
    if not (wanted.element or wanted.is_pointer or wanted.is_tensor_map or "." in name):
        example += f", or for a struct {name}.member = 1"
    what = "member" if "." in name else "parameter"
    return f"the {what} '{name}' of '{kernel}' gets no value; add one to TUNE-ARGS, such as {example}"


def namesake(name: str, offered: Collection[str]) -> str | None:
    """What a reference or a rival gets for `name`: `y` and `p.y` stand for each other, if nothing else is so called."""
    if name in offered:
        return name
    words = name.split(".")
    for count in range(1, len(words) + 1):  # `in.a.rows` is `p.a.rows`, though there is a `p.b.rows` too.
        if len(alike := [each for each in offered if each.split(".")[-count:] == words[-count:]]) == 1:
            return alike[0]
    return None
