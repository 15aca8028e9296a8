"""Rid a body of what tree-sitter's grammar stumbles on, with each character kept in its place."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.source.tokens import PreprocessorLine, Token, is_macro_name, is_name

_QUALIFIERS = frozenset({"__device__", "__host__", "__shared__", "__restrict__", "__restrict", "__forceinline__"})
_ATTRIBUTES = frozenset({"_Pragma", "__pragma", "__attribute__", "__align__", "alignas", "__declspec"})
_BEFORE_A_STATEMENT = frozenset({"{", "}", ";", ")", ":", "else", "do"})
_CONTROL = frozenset({"for", "while", "do", "if", "switch"})
_KEYWORDS = _CONTROL | {"else", "catch", "return", "constexpr"}
_SOUNDS_LIKE_A_LOOP = lazy_pattern(r"LOOP|(?:^|_)(?:FOR|FORALL|FOREACH|EACH|REP|REPEAT|WHILE)(?:_|$)")


class Plain(Struct, frozen=True):
    text: str
    """ASCII, so that a byte is a character."""
    macro_loops: frozenset[int]
    """Where a macro that opens a loop, such as `GRID_STRIDE(i, n)`, now reads `if(1)`."""


def first_branches(code: Sequence[Token | PreprocessorLine]) -> list[Token]:
    """The tokens of the first branch of each `#if`, or of the second after `#if 0`."""
    tokens: list[Token] = []
    branches: list[int] = []
    """For each open `#if`: below 0 before the branch that is taken, 0 in it, and above 0 after it."""
    for each in code:
        if isinstance(each, Token):
            if not any(branches):
                tokens.append(each)
        elif each.name.startswith("if"):
            branches.append(-([token.text for token in each.tokens] == ["0"]))
        elif each.name.startswith("el") and branches:
            branches[-1] += 1
        elif each.name == "endif" and branches:
            branches.pop()
    return tokens


def plain(tokens: Sequence[Token], start: int, end: int, loop_macros: Collection[str]) -> Plain:
    """The text from `start` to `end`, with blanks for all but the tokens."""
    words = [*(token.text for token in tokens), "", ""]
    closing = _closing_parentheses(words)
    _round_braces_in_launches(words)
    text = bytearray(b" " * (end - start))
    macro_loops = set()
    index, previous = 0, ""
    while index < len(tokens):
        word, at = words[index], tokens[index].start - start
        after = closing.get(index + 1, index) + 1
        is_call, is_macro = after > index + 1, is_macro_name(word) and len(word) > 1
        opens_statement = previous in _BEFORE_A_STATEMENT and is_name(word) and word not in _KEYWORDS
        is_loop = word in loop_macros or (is_macro and _SOUNDS_LIKE_A_LOOP.search(word) is not None)
        if word in _QUALIFIERS or (previous == "]" and is_macro and is_call):
            word, after = "", index + 1
        elif word in _ATTRIBUTES:
            word = ""
        elif is_macro and is_call and "LAMBDA" in word and words[after] in ("{", "->", "noexcept", "mutable"):
            word, after = "[=]", index + 1
        elif opens_statement and is_call and words[after] != ";" and (is_loop or (is_macro and words[after] == "{")):
            word = "if(1)"[: tokens[after - 1].end - tokens[index].start]
            macro_loops |= {at} if is_loop else set()
        elif opens_statement and (words[after] in _CONTROL or words[after] in _ATTRIBUTES) and is_macro:
            word = ""  # Such as CUTLASS_PRAGMA_UNROLL.
        else:
            after = index + 1
        text[at : at + len(word)] = word.encode("ascii", "replace").replace(b"?", b"?" if word == "?" else b"_")
        index, previous = after, word[-1:] if word in ("[=]", "if(1)") else word or previous
    return Plain(text.decode(), frozenset(macro_loops))


def _round_braces_in_launches(words: list[str]) -> None:
    """The grammar takes no `<<<1, {32, 8}>>>`."""
    is_inside = False
    for index, word in enumerate(words):
        if word in ("<", ">", ";") and (word == ";" or words[index : index + 3] == [word] * 3):
            is_inside = word == "<"
        elif is_inside and word in ("{", "}"):
            words[index] = "(" if word == "{" else ")"


def _closing_parentheses(words: Sequence[str]) -> dict[int, int]:
    closing, opened = {}, []
    for index, word in enumerate(words):
        if word == "(":
            opened.append(index)
        elif word == ")" and opened:
            closing[opened.pop()] = index
    return closing
