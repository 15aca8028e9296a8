"""What a file's own macros appear to make, for as long as the compiler hasn't said."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from warplens.source.tokens import PreprocessorLine, Token


class Macros(Struct, frozen=True):
    defined: frozenset[str]
    with_global: frozenset[str]
    """`__global__` itself, and the macros that expand to it in some branch of the file."""
    with_body: frozenset[str]
    with_loop: frozenset[str]


def read_macros(code: Iterable[Token | PreprocessorLine]) -> Macros:
    users: dict[str, set[str]] = defaultdict(set)
    defined = set()
    for line in code:
        if isinstance(line, PreprocessorLine) and line.name == "define" and line.tokens:
            defined.add(line.tokens[0].text)
            for token in line.tokens[1:]:
                users[token.text].add(line.tokens[0].text)
    return Macros(frozenset(defined), _reaching("__global__", users), _reaching("{", users), _reaching("for", users))


def _reaching(word: str, users: dict[str, set[str]]) -> frozenset[str]:
    found, waiting = {word}, [word]
    while waiting:
        new = users[waiting.pop()] - found
        found |= new
        waiting += new
    return frozenset(found)
