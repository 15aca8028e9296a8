"""Split preprocessed C++ into the declarations of its namespaces.

The head of a PyTorch extension has 18 MB, so this is done by regular expressions, a declaration at a time.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

import regex
from msgspec import Struct

from warplens.lazy import lazy_pattern

_GROUPS = rb"""(?x)(?(DEFINE)
    (?<literal> (?<=R)"(?<delimiter>[^\s()\\]{0,16})\((?s:.*?)\)\g<delimiter>" | "(?:[^"\\\n]++|\\.)*+"
              | '(?:[^'\\\n]|\\.[0-9a-fA-F]*+)' | ' | \#[^\n]*+ )
    (?<braces> \{ (?:[^{}"'\#]++|(?&literal)|(?&braces))*+ \} )
    (?<parens> \( (?:[^()"'\#]++|(?&literal)|(?&parens))*+ \) )
    (?<angles> < (?:(?:[^<>(){}-]++|->?|(?&parens)|(?&braces))++|<[<=]|(?&angles)|<)* > ))"""
_GAP = regex.compile(rb"(?:\s++|#(?!pragma pack)[^\n]*+)*+")
_FRONT = regex.compile(_GROUPS + rb"""(?:[^{};("'\#]++|(?&parens)|(?&literal))*+""")
_REST = regex.compile(_GROUPS + rb"""(?:[^{};"'\#]++|(?&braces)|(?&literal))*+;""")
_BRACES = regex.compile(_GROUPS + rb"(?&braces)")
_NOISE = regex.compile(
    _GROUPS
    + rb"""\#[^\n]*+ | \[\[.*?\]\] | \btemplate\s*(?:\#[^\n]*+\s*)*(?&angles) | \b(?:__extension__|final)\b
    | \b(?:__attribute__|alignas|(?:__)?asm(?:__)?|decltype|__typeof__|noexcept|throw|explicit|requires)\s*(?&parens)"""
)
_NESTED = regex.compile(_GROUPS + rb"\boperator\b\s*(?:\(\s*\))?[^(]*+ | (?&parens) | (?&angles) | (?&braces)")
_POINTER = lazy_pattern(
    rb"\(\s*[*&]\s*(\w+)\s*\)\s*(?:\([^()]*\)|(?=[(\[]))|\(\s*(\w+)\s*\)\s*(?=\()"
    rb"|\(\s*[*&]\s*(\w+\s*\([^()]*\))\s*\)\s*(?=[(\[])"
)
_NAME = rb"((?:::\s*)?(?:\w++\s*(?:<>\s*)?::\s*)*+~?\w++)"
_NAMESPACE = lazy_pattern(rb"\s*(?:inline\s+)?namespace\b[\w\s:]*|\s*extern\s*\"C\+*\"\s*")
_CLASS = lazy_pattern(rb"\b(struct|class|union|enum(?:\s+class|\s+struct)?)\b\s*%b?\s*(<>)?\s*(?::.*)?$" % _NAME, re.S)
_FUNCTION = lazy_pattern(rb"[^=(\[]*?(?<![\w:])%b\s*(?:<>\s*)?\(\)" % _NAME)
_DECLARATOR = lazy_pattern(rb"(?<![\w:])%b\s*(<>)?\s*(?:\[[^\]]*\]\s*)*(?:=[^,]*|\{\}\s*)?(?:,|$)" % _NAME)
_ENUMERATOR = lazy_pattern(rb"[{,]\s*(?:#[^\n]*\s*)*(\w+)")
_NAMELESS = lazy_pattern(rb"\s*(?:static_assert|_Static_assert|(?:extern\s+)?template)\b")
_REQUIREMENT = lazy_pattern(rb"\brequires\s*(?:\([^()]*\)\s*)?$")
_GOES_ON = lazy_pattern(rb"\s*(?:[{,]|\.\.\.)")
_TAIL = lazy_pattern(rb"(?:\s|#[^\n]*)*+[-+*/|&?<>=;,.(\[]")
"""What may follow braces that are not a function's body."""
_LARGE = 1 << 20
"""Such a text is read in the background, and lets other threads go first. A smaller one is being waited for."""
_SECONDS = 1
"""For one declaration. Telling `<` from less-than takes backtracking."""


class Species(Enum):
    OPEN = auto()
    """`namespace a {` or `extern "C" {`."""
    CLOSE = auto()
    USING = auto()
    """`using namespace a;`, `namespace a = b;` or `#pragma pack`: it bears on all that follows."""
    CLASS = auto()
    SPECIALIZATION = auto()
    FUNCTION = auto()
    OTHER = auto()


class Declaration(Struct, frozen=True):
    form: Species
    start: int
    body: int
    """Where its first brace or its semicolon stands."""
    end: int
    names: tuple[bytes, ...] = ()
    """As written, qualifiers included. Each operator is `operator`."""


def split(text: bytes, start: int = 0, end: int | None = None) -> Iterator[Declaration]:
    """Raises ValueError where brackets don't match, and TimeoutError."""
    end = len(text) if end is None else end
    while (start := _end(_GAP, text, start)) < end:
        yield (found := declaration_at(text, start))
        start = found.end


def _end(pattern: "regex.Pattern[bytes]", text: bytes, start: int) -> int:
    if not (found := pattern.match(text, start, concurrent=len(text) > _LARGE)):
        raise ValueError(f"no end to the declaration at {start}")
    return found.end()


def declaration_at(text: bytes, start: int) -> Declaration:
    if text.startswith(b"#", start):
        return Declaration(Species.USING, start, end := text.index(b"\n", start), end)
    body = _end(_FRONT, text, start)
    while text.startswith(b"{", body) and _REQUIREMENT.search(text, max(start, body - 200), body):
        body = _end(_FRONT, text, _end(_BRACES, text, body))
    mark, front = text[body : body + 1], _NOISE.sub(b" ", text[start:body], timeout=_SECONDS, concurrent=False)
    if mark == b"}":
        return Declaration(Species.CLOSE, start, body, body + 1)
    if mark == b"{" and _NAMESPACE.fullmatch(front):
        return Declaration(Species.OPEN, start, body, body + 1, (front,))
    if front.split()[:2] == [b"using", b"namespace"] or front.split()[:1] == [b"namespace"]:
        return Declaration(Species.USING, start, body, body + 1, (front,))
    front = _skeleton(front)
    if (function := _FUNCTION.match(front)) and not front.lstrip().startswith(b"typedef"):
        end = _end(_BRACES, text, body) if mark == b"{" else _end(_REST, text, body)
        while mark == b"{" and _GOES_ON.match(text, end):  # That was an initializer of a member.
            body = _end(_FRONT, text, end)
            end = _end(_BRACES, text, body)
        return Declaration(Species.FUNCTION, start, body, end, () if _NAMELESS.match(front) else (function[1],))
    if mark == b"{" and not _CLASS.search(front) and not _TAIL.match(text, end := _end(_BRACES, text, body)):
        return Declaration(
            Species.FUNCTION, start, body, end, tuple(re.findall(rb"(\w+)\s*\(\)", front)[-1:]) or (b"",)
        )
    end = _end(_REST, text, body)
    if _NAMELESS.match(front):
        return Declaration(Species.OTHER, start, body, end)
    if (kind := _CLASS.search(front)) and b"=" not in front:
        names = [kind[2]] if kind[2] else []
        if mark == b"{":
            closing = _end(_BRACES, text, body)
            names += (each[1] for each in _DECLARATOR.finditer(_NOISE.sub(b" ", text[closing : end - 1])))
            names += _ENUMERATOR.findall(text, body, closing) if kind[1] == b"enum" else ()
        return Declaration(Species.SPECIALIZATION if kind[3] else Species.CLASS, start, body, end, tuple(names))
    declared = list(_DECLARATOR.finditer(front.replace(b"()", b" ")))
    form = Species.SPECIALIZATION if declared and declared[0][2] else Species.OTHER
    return Declaration(form, start, body, end, tuple(each[1] for each in declared))


def _skeleton(front: bytes) -> bytes:
    """With nothing left inside brackets, and the name of a pointer to a function set free."""

    def emptied(found: "regex.Match[bytes]") -> bytes:
        return b"operator" if found[0].startswith(b"o") else found[0][:1] + found[0][-1:]

    return _NESTED.sub(emptied, _POINTER.sub(rb" \1\2\3 ", front), timeout=_SECONDS, concurrent=False)


_BRACKET = lazy_pattern(rb"->|[<>(){},]")
_SIGNATURE = regex.compile(_GROUPS + rb"\s*(?:(?&angles)|::|~|\w++|\s++)*+(?&parens)?")


def distinguishing(front: bytes, name: bytes) -> bytes:
    """What tells a declaration from others of its name: template arguments and parameters."""
    if (at := front.rfind(b"operator")) >= 0 and name.endswith(b"operator"):
        return front[at:].removeprefix(b"operator").lstrip(b" +-*/%^&|!=<>")
    word = name.partition(b"<")[0].rpartition(b":")[2].strip()
    for found in re.finditer(rb"\w+", front := _NOISE.sub(b" ", front)):
        if found[0] == word and (tail := _SIGNATURE.match(front, found.end(), timeout=_SECONDS, concurrent=False)):
            return tail[0]
    return b""


def listed(signature: bytes) -> list[bytes]:
    """Its template arguments and its parameters, each apart."""
    parts, depth, start = [], 0, 0
    for found in _BRACKET.finditer(signature):
        opens, closes = found[0] in b"<({", found[0] in b">)}"
        if found[0] != b"->" and depth == (not opens):
            parts.append(signature[start : found.start()])
            start = found.end()
        depth += opens - closes
    return parts
