"""Read one comment line as a directive, a mistyped one, or prose."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from warplens.code.opcodes import PTX_OPCODES
from warplens.lazy import lazy_pattern
from warplens.model import FINDINGS, Fix, Span
from warplens.source.pairs import read_pairs
from warplens.source.selectors import Selector, parse_selector
from warplens.source.spelling import Misspelling, closest
from warplens.source.table import CHECK_KINDS, SPECS, Kind, Spec
from warplens.structs import replace

MAX_DIRECTIVE_CHARACTERS = 4000
_LONGEST_NAME = 64
_NAME = lazy_pattern(
    r"[A-Z]{2}[\w+-]*(?:(?:(?: |-| - ?)(?:SASS|NOT|THEN|NEXT|BUDGET|EQUALS|COUNT|[0-9]+\+?))+(?=[:\[]))?"
)
_COUNT = lazy_pattern(r"(.*COUNT)-([0-9]{1,9})(\+?)")
_TRAILING_NUMBER = lazy_pattern(r"[-_ ]?([0-9]+\+?)$")
# A near miss of any other name is taken for one only if the rest of the line looks the part: "MARCH: …" is prose.
_LOOKS_THE_PART = {
    Kind.ARCH: re.compile(r"sm_"),
    Kind.FLAGS: re.compile(r"--?\w"),
    Kind.INSTANCE: re.compile(r"<"),
    Kind.KERNEL: re.compile(r"\w+(::|<)"),
    Kind.TUNE: re.compile(r".*="),
}
_ANYTHING = re.compile("")
_VARIANT = re.compile(r"[\w.-]+\s*=\s*(?:-+[A-Za-z]|$)")
_FORMS: dict[Kind, Callable[[str], object]] = {
    Kind.VARIANT: _VARIANT.match,
    Kind.LAUNCH: read_pairs,
    Kind.ALLOW: lambda argument: allowed_codes(argument),
}
_SLIPS = {
    "VARIANT": re.compile(r"(?i)VARIANTS?\b.{0,60}?[ =:]--?[A-Za-z]"),
    "LAUNCH": re.compile(r"LAUNCH\b.{0,20}?\bblock\s*="),
    "ALLOW": re.compile(rf"ALLOW\b\W*(?:{'|'.join(each[:5] for each in FINDINGS)})\w*(?:[-_]|$| *\()"),
}
_ALIKE = str.maketrans(
    "\u2212\u00ad\u2043\u2236\ua789\u02d0\u0589\u3010\u3011"
    "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425"
    "\u0391\u0392\u0395\u0397\u039a\u039d\u039f\u03a4",
    "---::::[]ABCEHKMOPTXABEHKNOT",
)
"""What Unicode's own normal form leaves: further dashes, colons and brackets, and Cyrillic and Greek capitals."""


class Count(Struct, frozen=True):
    """How many matches a check accepts; `most` is None for no upper bound."""

    least: int
    most: int | None

    def accepts(self, found: int) -> bool:
        return self.least <= found and (self.most is None or found <= self.most)

    def __str__(self) -> str:
        return f"at least {self.least}" if self.most is None else str(self.most)


class Mistake(Struct, frozen=True):
    message: str
    fix: Fix | None = None


class Directive(Struct, frozen=True, eq=False):
    spec: Spec
    """For a mistyped name, the one most likely meant."""
    name: str
    """As written, with its count."""
    span: Span
    """From the name to the end of the text."""
    argument: str = ""
    selector: Selector = Selector()
    count: Count = Count(1, None)
    mistake: Mistake | None = None
    brackets: str = ""
    """The selector as written, less its brackets."""

    @property
    def kind(self) -> Kind:
        return self.spec.kind

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def name_span(self) -> Span:
        return replace(self.span, end=self.span.column + len(self.name))

    @property
    def argument_span(self) -> Span:
        return replace(self.span, column=self.span.end - len(self.argument))

    def mistaken(self, message: str, fix: Fix | None = None) -> "Directive":
        return replace(self, mistake=Mistake(message, fix))


def mistake_in(directive: Directive, problem: str | ValueError) -> Mistake:
    """With a fix, if a word of its argument is misspelt."""
    return Mistake(str(problem), _respelling(problem, directive.argument, directive.argument_span))


def selector_mistake(directive: Directive, problem: ValueError) -> Mistake:
    start = Span(directive.line, directive.name_span.end + 1)
    return Mistake(f"malformed selector: {problem}", _respelling(problem, directive.brackets, start))


def _respelling(problem: str | ValueError, text: str, start: Span) -> Fix | None:
    if isinstance(problem, Misspelling) and (word := re.search(rf"(?<!\w){re.escape(problem.word)}(?!\w)", text)):
        span = Span(start.line, start.column + word.start(), start.column + word.end())
        return Fix(f"Change to {problem.guess}", span, problem.guess)
    return None


def read_directive(text: str, span: Span) -> Directive | None:
    """`text` is a comment's, with no slashes and no blanks around it, and stands at `span`."""
    directive = _read(text, span)
    if not text.isascii() and not (directive and not directive.mistake):
        directive = _lookalike(text, span) or directive
    # Files had comments that start so before it was a directive.
    has_form = _FORMS.get(directive.kind) if directive else None
    return None if directive and has_form and (directive.mistake or not has_form(directive.argument)) else directive


def lacks_its_form(text: str) -> Spec | None:
    """The directive that a comment of prose looks like a slip in."""
    return next((SPECS[name] for name, slip in _SLIPS.items() if slip.match(text)), None)


def allowed_codes(argument: str) -> list[str]:
    """Those of an ALLOW line; none unless it has its form."""
    codes = argument.partition("(")[0].replace(",", " ").split()
    return codes if set(codes) <= set(FINDINGS) else []


def _lookalike(text: str, span: Span) -> Directive | None:
    """A directive with a dash, colon, bracket or letter that only looks like ASCII's, as from a word processor."""
    import unicodedata

    def plain(letter: str) -> str:
        kind = unicodedata.category(letter)
        return "-" if kind == "Pd" else "" if kind == "Cf" else unicodedata.normalize("NFKC", letter.translate(_ALIKE))

    letters = list(map(plain, text[:200]))
    end = next((index + 1 for index, each in enumerate(letters) if each == ":"), 0)
    head, rest = "".join(letters[:end]).lstrip(), text[end:]
    meant = _read(head + rest, span) if head.isascii() and head != text[:end] else None
    # A full-width colon is also how prose in Chinese or Japanese goes on after a word.
    if not meant or not (meant.argument.isascii() and _LOOKS_THE_PART.get(meant.kind, _ANYTHING).match(meant.argument)):
        return None
    odd = next(each for each in text if not each.isascii())
    problem = f"this holds U+{ord(odd):04X} {unicodedata.name(odd, '')}, which only looks right; write '{head}'"
    return meant.mistaken(problem, Fix(f"Change to '{head}'", replace(span, end=span.column + end), head))


def _read(text: str, span: Span) -> Directive | None:
    if not (found := _NAME.match(text)):
        return None
    name, rest = found[0][:_LONGEST_NAME], text[found.end() :]
    selector, argument, fault = _split(rest)
    counted = _COUNT.fullmatch(name)
    spec = SPECS.get(counted[1] if counted else name)
    meant = spec.name if spec else _meant(name)
    if meant is None or not _is_meant_as_directive(name, SPECS[meant], rest, argument, fault):
        return None

    directive = Directive(SPECS[meant], name, span, argument)
    number = _TRAILING_NUMBER.search(name)
    spelled = f"{meant}-{number[1] if number else 1}" if directive.kind is Kind.COUNT else meant
    rename = Fix(f"Change to {spelled}", directive.name_span, spelled)
    if directive.kind is Kind.COUNT and not number:
        return directive.mistaken(f"{name} needs a count, as in {spelled} or {spelled}+", rename)
    if spec is None:
        return directive.mistaken(f"unknown directive {name}; {_hint(name, spelled)}", rename)
    if fault:
        head = f"{name}[{selector}]" if selector is not None else name
        repair = Fix(f"Change to '{head}:'", span, f"{head}: {argument}".rstrip())
        return directive.mistaken(f"{fault}; write '{head}: {argument or spec.example}'", repair)
    return _complete(directive, selector, counted)


def _split(rest: str) -> tuple[str | None, str, str]:
    """What follows the name, as selector, argument and what is wrong with their punctuation."""
    if rest.startswith(":"):
        return None, rest[1:].strip(), ""
    if found := re.match(r"(\s*)\[(.*?)\](\s*):", rest):
        return found[2], rest[found.end() :].strip(), "a blank stands before the colon" if found[1] or found[3] else ""
    if found := re.match(r"\s*\[([^\]]*)\]", rest):
        return found[1], rest[found.end() :].strip(), "the colon is missing"
    if found := re.match(r"\s*\[((?:[^:]|::)*):?", rest):
        return found[1], rest[found.end() :].strip(), "the selector's closing bracket is missing"
    if found := re.match(r"\s*(?:[({]|(?=sm_))(sm_[^:)}\]]*)[)}\]]?\s*:|(<.*?>)\]?:(?!:)", rest):
        return found[1] or found[2], rest[found.end() :].strip(), "a selector stands in square brackets"
    if found := re.match(r"\s+:", rest):
        return None, rest[found.end() :].strip(), "a blank stands before the colon"
    return None, rest.lstrip(";.").strip(), "the colon is missing"


@lru_cache(maxsize=1024)
def _meant(name: str) -> str | None:
    """The directive that a name which is none comes closest to."""
    stem = re.sub("[-_ ]+", "-", _TRAILING_NUMBER.sub("", name).upper())
    if stem in ("CHECK", "CHECK-SASS") and _TRAILING_NUMBER.search(name) and "-" in name:
        return f"{stem}-COUNT"
    if guess := closest(stem, SPECS, 1 if len(stem) < 9 else 2):
        return guess
    for family in ("CHECK-SASS", "CHECK", "TUNE"):
        if name.startswith(f"{family}-"):
            return closest(stem, SPECS, 2) or family
    return None


def _is_meant_as_directive(name: str, spec: Spec, rest: str, argument: str, fault: str) -> bool:
    if name.startswith(("CHECK-", "TUNE-")):
        # "CHECK-POINT the state here" is prose.
        return not fault or name in SPECS or _is_near(name) or looks_like_a_pattern(argument)
    has_colon = fault != "the colon is missing" or rest.startswith("[")
    if spec.kind not in CHECK_KINDS:
        if name == spec.name and not fault:
            return True
        return bool(_LOOKS_THE_PART.get(spec.kind, _VARIANT).match(argument)) and (has_colon or name == spec.name)
    if has_colon:
        return not rest.startswith(" [") or "sm_" in rest or "<" in rest or looks_like_a_pattern(argument)
    return name.replace("_", "-") in SPECS and not rest.startswith("(") and looks_like_a_pattern(argument)


def _is_near(name: str) -> bool:
    return closest(_TRAILING_NUMBER.sub("", name).upper(), SPECS, 1) is not None


def looks_like_a_pattern(text: str) -> bool:
    text = text.removeprefix("NOT ")
    first = re.match(r"([a-z0-9]+)(\\?\.[\w(\[*]|$| %)", text)
    return bool(first and first[1] in PTX_OPCODES) or text.startswith(("\\", "^"))


def _hint(name: str, spelled: str) -> str:
    if name.endswith(("-LABEL", "-DAG", "-SAME", "-EMPTY")):
        return f"use {spelled}, or have LLVM's FileCheck judge this file with [[filecheck]] in warplens.toml"
    return f"did you mean {spelled}?"


def _complete(directive: Directive, selector: str | None, counted: re.Match[str] | None) -> Directive:
    """Finish a directive whose name and punctuation are right."""
    name, argument = directive.name, directive.argument
    if directive.span.end - directive.span.column > MAX_DIRECTIVE_CHARACTERS:
        return directive.mistaken(f"this directive is longer than the limit of {MAX_DIRECTIVE_CHARACTERS} characters")
    if not argument:
        return directive.mistaken(f"{name} is empty; write something like '{name}: {directive.spec.example}'")
    if argument.endswith("\\"):
        fix = Fix("Remove the backslash", directive.argument_span, argument.rstrip("\\ \t"))
        return directive.mistaken("a closing backslash makes the comment swallow the next line; remove it", fix)
    if counted:
        least = int(counted[2])
        directive = replace(directive, count=Count(least, None if counted[3] else least))
    elif directive.kind is Kind.COUNT:
        return directive.mistaken(f"the count of {name} is too large")
    elif directive.kind is Kind.NOT:
        directive = replace(directive, count=Count(0, 0))
    if selector is None:
        return directive
    if not directive.spec.is_check:
        return directive.mistaken(f"{name} takes no selector; only checks do")
    directive = replace(directive, brackets=selector)
    try:
        return replace(directive, selector=parse_selector(selector))
    except ValueError as error:
        return replace(directive, mistake=selector_mistake(directive, error))
