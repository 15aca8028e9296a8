"""`[loop, sm_90+, <float>]`: which code, targets, variants and instances a check is for."""

import re
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from warplens.code.names import Name, same_arguments
from warplens.code.targets import Target, TargetRange, guess_target, not_a_target, parse_range
from warplens.lazy import lazy_pattern
from warplens.source.spelling import Misspelling

_LIKE_A_TARGET = lazy_pattern(r"(?i)(?:sm|compute)[_-]?[0-9]")


class CheckScope(StrEnum):
    LOOP = "loop"
    HERE = "here"

    @property
    def subject(self) -> str:
        return "loop" if self is CheckScope.LOOP else "statement"

    @property
    def help(self) -> str:
        if self is CheckScope.HERE:
            return "Only the code of the statement below, or of the one on this line, with what is inlined into it."
        return "Only the loop that the compiler made of the loop below; above a kernel, all of its loops."


class Selector(Struct, frozen=True):
    targets: tuple[TargetRange, ...] = ()
    instances: tuple[str, ...] = ()
    scope: CheckScope | None = None
    variants: tuple[str, ...] = ()

    def fits_variant(self, name: str | None) -> bool:
        return not self.variants or name in self.variants

    def fits_target(self, target: Target) -> bool:
        return not self.targets or any(each.has(target) for each in self.targets)

    def fits_instance(self, spellings: Iterable[str]) -> bool:
        return not self.instances or any(_fits(a, b) for a in spellings for b in self.instances)


def _fits(text: str, wanted: str) -> bool:
    """A `*` fits any one argument, also in a list inside another."""
    if wanted == "*" or same_arguments(text, wanted):
        return True
    have, want = Name.parse(text), Name.parse(wanted)
    if not ("*" in wanted and text.endswith(">") and wanted.endswith(">")) or have.qualified != want.qualified:
        return False
    ours, theirs = (split_commas(each.arguments[1:-1]) for each in (have, want))
    return len(ours) == len(theirs) and ours != [""] and all(map(_fits, ours, theirs))


def variant_name_problem(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII):
        return f"'{name}' can't name a variant; begin with a letter, and go on with letters, digits, _, - or ."
    if name in list(CheckScope) or _LIKE_A_TARGET.match(name):
        return f"'{name}' can't name a variant, since a selector would take it for a target or a scope"
    return None


def split_commas(text: str) -> list[str]:
    """Split at the commas outside all brackets. `<` and `>` count as brackets only outside the other kinds."""
    parts, start, depth, angles = [], 0, 0, 0
    for found in re.finditer(r"<<|[(\[{}\])<>,]", text):
        mark = found[0]
        depth += (mark in "([{") - (mark in ")]}")
        if not depth:
            angles += (mark == "<") - (mark == ">")
            if mark == "," and angles <= 0:
                parts.append(text[start : found.start()].strip())
                start = found.end()
    return [*parts, text[start:].strip()]


def is_argument_list(text: str) -> bool:
    """Whether a text is `<…>` with matching brackets, and nothing that could end the C++ statement it is put in."""
    if not (text.startswith("<") and text.endswith(">")) or re.search(r"[;#\\]|/[/*]", text):
        return False
    if any(text.count(opening) != text.count(closing) for opening, closing in ("()", "[]", "{}")):
        return False
    return len(split_commas(f"{text},")) == 2


def parse_selector(text: str) -> Selector:
    """Raises ValueError with the message for the user."""
    targets, instances, variants, scope = [], [], [], None
    for part in split_commas(text):
        if part in list(CheckScope):
            if scope:
                raise ValueError("a check has one scope; write [loop] or [here]")
            scope = CheckScope(part)
        elif is_argument_list(part):
            instances.append(part)
        elif found := parse_range(part):
            targets.append(found)
        elif re.fullmatch(r"(?i)(sm|compute)?_?[0-9.]+[af]?\+?", part):
            if guess := guess_target(part):
                raise Misspelling(f"unknown target '{part}'", part, guess + "+" * part.endswith("+"))
            raise ValueError(not_a_target(part))
        elif not variant_name_problem(part):
            variants.append(part)
        else:
            what = f"'{part}' is neither a target nor an instance" if part else "a part of the selector is empty"
            raise ValueError(
                f"{what}; write [sm_90], [sm_90+], [sm_75-sm_89], [<float>], [loop], or several with commas"
            )
    return Selector(tuple(targets), tuple(instances), scope, tuple(variants))
