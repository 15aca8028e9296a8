"""A declaration in its place: what it needs, and what it is needed for."""

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from warplens.lazy import cached_property, lazy_pattern
from warplens.source.slicing.declarations import Declaration, Species, declaration_at, distinguishing, listed
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.source.slicing.index import Index, Mentions

Scope = tuple[bytes, ...]
"""A namespace's path, without the inline and the anonymous ones."""
Symbol = tuple[Scope, bytes]

_ON_DEVICE = lazy_pattern(rb"__attribute__\s*\(\(\s*(?:device|global)\s*\)\)")
_KERNEL = lazy_pattern(rb"__attribute__\s*\(\(\s*global\s*\)\)")
_SEEN_INTO = lazy_pattern(rb"\b(?:constexpr|consteval|auto)\b")
_LABELS = lazy_pattern(rb"(?:(?:public|protected|private)\s*:|\s+|#(?!pragma pack)[^\n]*)*")
_LABEL = lazy_pattern(rb"(?:public|protected|private)\s*:")
_SHAPES_ITS_CLASS = lazy_pattern(rb"\b(?:virtual|override|final|friend)\b|\busing\b[^=]*\Z")
_TAKES_NO_ROOM = lazy_pattern(rb"\b(?:using|typedef|static)\b")
_COMPUTED = lazy_pattern(rb"\b(?:typename|decltype|sizeof|\w*(?:void_t|enable_if|conditional)\w*)\b|=")
"""From here on, a signature may name a class that no argument has."""
_NESTED_NAME = lazy_pattern(rb">\s*::\s*\w")
_PLAIN_NAME = lazy_pattern(rb"(?!operator\b)\w+")
_TEMPLATE = lazy_pattern(rb"\btemplate\b")
_ALIAS = lazy_pattern(rb"(?s)(?:typedef\b|(?:template\b.*?)?\busing\s+\w+\s*=)(.*)")
_FRIEND = lazy_pattern(rb"\bfriend\b")
_DEFAULT = lazy_pattern(rb"(?<![=!<>])=(?!=)")
_CLASSES = (Species.CLASS, Species.SPECIALIZATION)


class Entity(Struct, eq=False, dict=True):
    """What it mentions is worked out on first need, and kept."""

    declaration: Declaration
    index: "Index"
    scope: Scope
    blocks: tuple[Declaration, ...] = ()
    """Those that are open around it."""
    is_member: bool = False
    """It is one of the `parts` of its class."""
    needed_word: bytes = b""
    """A member's name or a literal's suffix: while that is used nowhere, it can be left out."""
    is_replaced: bool = False
    """It is of the file that is being edited, and a later index has that file as it is now."""
    anchor: int | None = None
    """For one of that later index: the offset in the earlier text before which it stands."""
    is_stand_in: bool = False
    """It declares a function's name, with no types."""

    @property
    def position(self) -> tuple[int, ...]:
        start, end = self.declaration.start, self.declaration.end
        return (start, 1, end) if self.anchor is None else (self.anchor, 0, start, end)

    @property
    def is_placeholder(self) -> bool:
        """It only opens a namespace."""
        return self.declaration.start == self.declaration.end

    @property
    def front(self) -> bytes:
        return self.index.text[self.declaration.start : self.declaration.body]

    @cached_property
    def is_on_device(self) -> bool:
        return _ON_DEVICE.search(self.front) is not None

    @cached_property
    def is_kernel(self) -> bool:
        return _KERNEL.search(self.front) is not None

    @cached_property
    def is_host_function(self) -> bool:
        """One whose body no device code can see."""
        is_function = self.declaration.form is Species.FUNCTION
        return is_function and not self.is_on_device and not _SEEN_INTO.search(self.front)

    @cached_property
    def is_plain_alias(self) -> bool:
        """Its type can't be had without the classes that it names."""
        found = _ALIAS.fullmatch(self.front) if self.declaration.form is Species.OTHER else None
        return found is not None and not _COMPUTED.search(found[1]) and not _NESTED_NAME.search(found[1])

    @cached_property
    def parts(self) -> list["bytes | Entity"]:
        """Its text, with a host function's body emptied, and with each member of a class apart."""
        text, whole, marker = self.index.text, self.declaration, self.index.marker
        if self.is_stand_in:
            return [marker(whole.start), b'extern "C++" template <class...> int %b(...);' % whole.names[0]]
        if not text.startswith(b"{", whole.body) or whole.form not in (Species.FUNCTION, *_CLASSES):
            return [marker(whole.start), text[whole.start : whole.end]]
        if whole.form is Species.FUNCTION:
            return [marker(whole.start), self.front + b"{}" if self.is_host_function else text[whole.start : whole.end]]
        parts: list[bytes | Entity] = [marker(whole.start), self.front + b"{"]
        done = whole.body + 1
        while True:
            labels = _LABELS.match(text, done)
            assert labels
            parts += _LABEL.findall(labels[0])
            member = declaration_at(text, labels.end())
            done = member.end
            if member.form is Species.CLOSE:
                return [*parts, text[member.start : whole.end]]
            parts.append(entity := Entity(member, self.index, self.scope, is_member=True))
            is_spare = member.form is Species.FUNCTION or _TAKES_NO_ROOM.search(entity.front)
            if is_spare and len(member.names) == 1 and not _SHAPES_ITS_CLASS.search(entity.front):
                entity.needed_word = spare_name(member.names[0], whole.names[0] if whole.names else b"")

    @cached_property
    def mentions(self) -> "Mentions":
        """Those of its members aside."""
        text = b"\n".join(each for each in self.parts if isinstance(each, bytes))
        is_on_device = self.is_on_device and self.declaration.form is Species.FUNCTION
        found = self.index.mentions(text, self.scope, is_on_device)
        return found._replace(symbols=set(filter(self._can_name, found.symbols)))

    def _can_name(self, symbol: Symbol) -> bool:
        """Not what is first declared after it. The edited file is taken to see all."""
        return bool(self.index.before) or self.index.declared(symbol)[0].declaration.start < self.declaration.end

    @cached_property
    def conditions(self) -> set[Symbol]:
        """The classes without which this overload or specialization can't be chosen, or this friend be used."""
        if self.is_member and self.declaration.form is not Species.FUNCTION:
            return self.index.classes_in(self.mentions.symbols) if _FRIEND.search(self.front) else set()
        if self.declaration.form not in (Species.FUNCTION, Species.SPECIALIZATION) or not self.declaration.names:
            return set()
        # A member that is only declared may be defined elsewhere, with other names for the same types.
        is_defined = self.index.text.startswith(b"{", self.declaration.body)
        if self.is_member and (self.is_on_device or not is_defined or _SHAPES_ITS_CLASS.search(self.front)):
            return set()
        parts = listed(distinguishing(self.front, self.declaration.names[0]))
        sure = (_COMPUTED.split(each, 1)[0] for each in parts if not _DEFAULT.search(each))
        signature = b",".join(each for each in sure if not _NESTED_NAME.search(each))
        return self.index.classes_in(self.index.mentions(signature, self.scope).symbols)

    @cached_property
    def burdens(self) -> set[Symbol]:
        """The classes of libraries in a plain host function's signature. One of them may bring megabytes along."""
        if not self.is_host_function or not self.may_be_stood_in_for or _TEMPLATE.search(self.front):
            return set()
        return self.index.library_classes(self.index.mentions(self.front, self.scope).symbols)

    @property
    def may_be_stood_in_for(self) -> bool:
        is_free = self.declaration.form is Species.FUNCTION and not self.is_member and not self.is_on_device
        return is_free and _PLAIN_NAME.fullmatch(b" ".join(self.declaration.names)) is not None

    @cached_property
    def stand_in(self) -> "Entity":
        return replace(self, is_stand_in=True)

    def lines(self, kept: Container["Entity"]) -> Iterator[bytes]:
        for part in self.parts:
            if isinstance(part, bytes):
                yield part
            elif part in kept:
                yield from part.lines(kept)


def spare_name(member: bytes, owner: bytes) -> bytes:
    """Empty for a constructor, a destructor or an operator, which code uses with no word of it."""
    name, own = member.rpartition(b":")[2].strip(), owner.partition(b"<")[0].rpartition(b":")[2].strip()
    return b"" if name in (own, b"operator") or name.startswith(b"~") else name
