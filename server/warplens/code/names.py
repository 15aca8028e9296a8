"""Kernel names as people spell them."""

from functools import lru_cache

from msgspec import Struct
from pycxxfilt import demangle

from warplens.lazy import lazy_pattern

_INTEGER_SUFFIX = lazy_pattern(r"(?<![\w.])([0-9]+)[uUlL]+\b")
_PRIVATE = lazy_pattern(r"__nv_static_([0-9]+)_")
"""Relocatable code puts this, and so many characters more, before a static function's name."""
_CAST = lazy_pattern(r"\([\w:]+\)(?=-?[0-9])")


class Name(Struct, frozen=True):
    qualified: str
    """`ns::copy`, with no anonymous namespace."""
    arguments: str = ""
    """`<float4>`."""
    parameters: str = ""
    """`(float4*, float4 const*)`."""

    @classmethod
    def parse(cls, text: str) -> "Name":
        """A name as a user writes it: `ns::copy<float4>`."""
        qualified, bracket, arguments = text.strip().partition("<")
        return cls(qualified.strip(), bracket + arguments)

    def __str__(self) -> str:
        return self.qualified + self.arguments

    @property
    def plain(self) -> str:
        return self.qualified.rpartition("::")[2].strip()

    @property
    def scope(self) -> str:
        return self.qualified.rpartition("::")[0]

    def answers_to(self, wanted: str, spellings: tuple[str, ...] = ()) -> bool:
        """Whether `wanted` is the plain, qualified or instance name. `spellings` are further argument lists."""
        name = Name.parse(wanted)
        if not f"::{self.qualified}".endswith(f"::{name.qualified.removeprefix('::')}"):
            return False
        return not name.arguments or any(same_arguments(name.arguments, each) for each in (self.arguments, *spellings))


@lru_cache(maxsize=16384)
def name_of(symbol: str) -> Name:
    if private := _PRIVATE.match(symbol):
        symbol = symbol[private.end() + int(private[1]) + 1 :]
    try:
        text = demangle(symbol) if symbol.startswith("_Z") else None
    except ValueError:
        text = None
    if not text:
        return Name(symbol)
    text = text.replace("(anonymous namespace)::", "")
    text, parameters = _cut_group(text, "(", ")")
    text, arguments = _cut_group(text, "<", ">")
    # Only a template's name comes with its return type.
    return Name(text.rpartition(" ")[2] if arguments else text, arguments, parameters)


def _cut_group(text: str, opening: str, closing: str) -> tuple[str, str]:
    """Split off the bracketed group that ends the text, if one does."""
    if text.endswith(closing):
        depth = 0
        for index in range(len(text) - 1, -1, -1):
            depth += (text[index] == closing) - (text[index] == opening)
            if not depth:
                return text[:index], text[index:]
    return text, ""


def same_arguments(a: str, b: str) -> bool:
    """`<float,4>` is `<float, 4u>`."""
    return _plainly(a) == _plainly(b)


def _plainly(arguments: str) -> str:
    return _CAST.sub("", _INTEGER_SUFFIX.sub(r"\1", "".join(arguments.split())))
