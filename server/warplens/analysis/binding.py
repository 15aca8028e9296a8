"""Tie the compiler's entries to the definitions in the text, and let it say which of those are kernels."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from warplens.analysis.artifacts import Artifacts
from warplens.analysis.bodies import users
from warplens.analysis.places import Places
from warplens.analysis.regions import regions_in
from warplens.analysis.stubs import is_stub
from warplens.code.function import Function
from warplens.code.names import Name
from warplens.lazy import cached_property, lazy_pattern
from warplens.source.attach import Attached, Kernel, attach
from warplens.source.document import Document
from warplens.source.instances import Tag
from warplens.source.items import Item, Role
from warplens.source.outline import ItemKind
from warplens.source.tokens import Token
from warplens.toolchain.unit import Compiled, Variant

_GLOBAL = "((global))"
_INSTANTIATION = lazy_pattern(r"(?:extern\s+|(?<![\w.>:])(?<![.>:] ))template\s+(?!class\b|struct\b|<)\w")
_SPECIALIZATION = lazy_pattern(r"\btemplate\s*<\s*>")
_FUNCTION_BODY = lazy_pattern(r"\)[\w\s&]*\{")


class Binding:
    def __init__(
        self,
        document: Document,
        artifacts: Mapping[Variant, Artifacts],
        tags: Sequence[Tag],
        others: Iterable[Document] = (),
    ) -> None:
        """The document is the compiled file, or one that it includes. `others` are as for Places."""
        self.document, self.artifacts, self.others = document, artifacts, tuple(others)
        self.places = Places(document, self.others)
        self.regions = regions_in(document)
        self._compiled = {variant: each.compiled for variant, each in artifacts.items() if each.compiled}
        self._expanded = {variant: self._own_lines(variant, made) for variant, made in self._compiled.items()}
        self._tags: dict[Item, list[Tag]] = defaultdict(list)
        for tag in tags:
            self._tags[tag.item].append(tag)
        self._by_line = not document.is_renumbered
        self._items = [item for item in document.items if item.shape in (ItemKind.FUNCTION, ItemKind.MACRO)]
        self._by_name: dict[str, list[Item]] = defaultdict(list)
        for item in self._items:
            self._by_name[item.plain_name].append(item)
        self._entries: dict[tuple[Item, Variant], list[Function]] = defaultdict(list)
        for variant, made in self._compiled.items():
            self._bind(variant, made, tags)
        attached = attach(document, self._role)
        # Of what may have been a kernel had it been compiled, only that with directives is worth a result.
        kept = [each for each in attached.kernels if each.directives or self._is_certain(each.item)]
        self.attached = Attached(tuple(kept), attached.diagnostics, attached.bodies)
        for variant, made in self._compiled.items():
            for body, entry in users(attached.bodies, made.module, self.regions):
                self._entries[body.item, variant].append(entry)

    @property
    def judged(self) -> tuple[Kernel, ...]:
        return *self.attached.kernels, *self.attached.bodies

    def _own_lines(self, variant: Variant, made: Compiled) -> Mapping[int, str]:
        if self.artifacts[variant].unit.path == self.document.path:
            return made.expanded
        return next((lines for path, lines in made.headers.items() if self.places.is_own(path)), {})

    @cached_property
    def own_paths(self) -> frozenset[str]:
        """Each way in which the code's origins spell the file's path."""
        spelled = (path for made in self._compiled.values() for path in made.module.files.values())
        is_included = any(each.unit.path != self.document.path for each in self.artifacts.values())
        return frozenset((str(self.document.path), *filter(self.places.is_own, spelled if is_included else ())))

    def entries(self, item: Item, variant: Variant) -> list[Function]:
        return self._entries.get((item, variant), [])

    def tags(self, item: Item) -> list[Tag]:
        return self._tags.get(item, [])

    def spellings(self, item: Item, function: Function, variant: Variant) -> tuple[str, ...]:
        """An instance's template arguments, as its INSTANCE lines write them."""
        tags = self._tags_of_entries.get((item, variant, function.symbol), ())
        lists = (Name.parse(text).arguments for tag in tags for text in (tag.directive.argument, tag.arguments))
        return tuple(dict.fromkeys(filter(None, lists)))

    @cached_property
    def _tags_of_entries(self) -> dict[tuple[Item, Variant, str | None], list[Tag]]:
        found = defaultdict(list)
        for variant, made in self.artifacts.items():
            for tag in (tag for tags in self._tags.values() for tag in tags):
                found[tag.item, variant, made.module.tags.get(tag.symbol)].append(tag)
        return found

    def kernels_named(self, wanted: str, variant: Variant) -> list[Function]:
        name = Name.parse(wanted.removeprefix("::"))
        named = {
            function: None
            for item, function in self._by_plain_name.get((name.plain, variant), ())
            if function.name.answers_to(wanted, self.spellings(item, function, variant))
        }
        if not named:  # That of an includer, or of a header.
            named = dict.fromkeys(
                each for each in self.artifacts[variant].module.entries if each.name.answers_to(wanted)
            )
        return [each for each in named if each.name.qualified == name.qualified] or list(named)

    def specialized_by(self, macro: Item) -> list[Name]:
        """The instances to which a macro gives a body of their own."""
        return [
            entry.name
            for variant in (self._compiled if macro.name.endswith(")") else ())
            if _SPECIALIZATION.search(self._expansion(macro, variant))
            for entry in self.entries(macro, variant)
        ]

    @cached_property
    def _by_plain_name(self) -> dict[tuple[str, Variant], list[tuple[Item, Function]]]:
        found = defaultdict(list)
        for (item, variant), functions in self._entries.items():
            for function in functions:
                found[function.name.plain, variant].append((item, function))
        return found

    @cached_property
    def words(self) -> str:
        return " ".join({token.text for token in self.document.lexed.code if isinstance(token, Token)})

    def is_left_out(self, item: Item, variant: Variant) -> bool:
        if item.guess is Role.FUNCTION and not self._expanded[variant]:  # Of a header with no kernel, nothing is kept.
            return False
        return self._by_line and not self.entries(item, variant) and not self._expansion(item, variant)

    def is_stub(self, item: Item, function: Function, variant: Variant) -> bool:
        module = self.artifacts[variant].module
        return self._by_line and is_stub(function, module, self.document, item, self._expanded[variant])

    def has_code(self, item: Item) -> bool:
        """Other than a stub, in some variant."""
        return any(
            not self.is_stub(item, each, variant) for variant in self._compiled for each in self.entries(item, variant)
        )

    def _bind(self, variant: Variant, made: Compiled, tags: Sequence[Tag]) -> None:
        module = made.module
        for entry in module.entries:
            for item in self._definitions(entry):
                self._entries[item, variant].append(entry)
        for tag in tags:
            if tag.item.shape is None and (tagged := module.functions.get(module.tags.get(tag.symbol, ""))):
                bound = self._entries[tag.item, variant]
                bound += [tagged] if tagged.is_entry and tagged not in bound else []
        # A file that is merely included asks for no instance, so its KERNEL lines take those that are there.
        for item in self.document.items if not tags and self.document.path != self.artifacts[variant].unit.path else ():
            if item.shape is None:
                self._entries[item, variant] += (each for each in module.entries if each.name.answers_to(item.name))

    def _definitions(self, entry: Function) -> list[Item]:
        """One, unless overloads can't be told apart; each must then answer for all."""
        name, place = entry.name, entry.defined_at
        if place is None or not self._by_line:
            return [item for item in self._by_name.get(name.plain, ()) if name.answers_to(item.name)]
        if not self.places.is_own(place.path):
            return []
        index = bisect_right(self._items, place.line, key=lambda item: item.first_line)
        here: list[Item] = []
        while index and self._items[index - 1].last_line >= place.line:
            index -= 1
            here.append(self._items[index])
        return (
            [item for item in here if item.name == name.qualified]
            or [item for item in here if item.plain_name == name.plain]
            or [item for item in here if name.plain in re.findall(r"\w+", item.name)]
            or [item for item in here if item.shape is ItemKind.MACRO or item.name.endswith(")")]
            or here
        )

    def _expansion(self, item: Item, variant: Variant, last_line: int | None = None) -> str:
        lines, expanded = range(item.first_line, (last_line or item.last_line) + 1), self._expanded[variant]
        return " ".join(expanded[line] for line in lines if line in expanded)

    def _is_certain(self, item: Item) -> bool:
        return item.guess is Role.KERNEL or any(
            self.entries(item, variant) or _GLOBAL in self._expansion(item, variant) for variant in self._compiled
        )

    def _role(self, item: Item) -> Role:
        if any(self.entries(item, variant) for variant in self._compiled):
            return Role.KERNEL
        if item.shape is ItemKind.PROTOTYPE and _INSTANTIATION.match(self.document.text, item.start):
            return Role.INSTANTIATION
        seen = [variant for variant, lines in self._expanded.items() if lines]
        if item.shape not in (ItemKind.FUNCTION, ItemKind.MACRO) or not seen or not self._by_line:
            return item.guess
        last_line = item.name_span.line if item.shape is ItemKind.FUNCTION else None
        text = " ".join(self._expansion(item, variant, last_line) for variant in seen)
        if not text.strip():
            # Passing a check on from what might be a kernel on another target could judge the wrong code.
            return Role.KERNEL if item.may_hide_a_kernel else item.guess
        is_global = _GLOBAL in text and (item.guess is Role.KERNEL or not self._shares_a_line(item))
        if item.shape is ItemKind.FUNCTION:
            return Role.KERNEL if is_global else Role.FUNCTION
        if _FUNCTION_BODY.search(text):
            return Role.KERNEL if is_global else item.guess if self._shares_a_line(item) else Role.FUNCTION
        return Role.INSTANTIATION if self._is_about_a_kernel(item, text) else Role.DECLARATION

    def _is_about_a_kernel(self, macro: Item, expansion: str) -> bool:
        """Whether a macro that defines no function instantiates one, or names a kernel other than the next."""
        if self._shares_a_line(macro):
            return False
        words = set(re.findall(r"\w+", expansion))
        following = next((each for each in self._items if each.start >= macro.end), None)
        if following and following.plain_name in words:
            return False
        kernels = (each.name.plain for made in self._compiled.values() for each in made.module.entries)
        return bool(_GLOBAL in expansion or _INSTANTIATION.search(expansion) or not words.isdisjoint(kernels))

    def _shares_a_line(self, item: Item) -> bool:
        lines, text = self.document.lines, self.document.text
        after = text[item.end : lines.end(item.last_line)].partition("//")[0]
        return bool(text[lines.start(item.first_line) : item.start].strip() or after.strip("; \t}"))
