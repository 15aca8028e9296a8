"""Look names up in preprocessed C++, by namespace."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from warplens.lazy import lazy_pattern
from warplens.source.slicing.declarations import Declaration, Species, split
from warplens.source.slicing.entities import Entity, Scope, Symbol, spare_name

_MARKER = lazy_pattern(rb'\n# ([0-9]+) ("[^\n]*")([ 0-9]*)')
_NO_CODE = lazy_pattern(rb'# [0-9]+ "[^\n]*|"(?:[^"\\\n]++|\\.)*+"|__attribute__\(\(\w+\)\)')
# These may stand before `::` with no bearing on the name.
_KEYWORD = lazy_pattern(
    rb"\b(?:return|typename|template|const|constexpr|volatile|static|inline|extern|friend|else|case|do|new|using|typedef"
    rb"|struct|class|enum|union|public|protected|private|virtual|requires|operator|namespace|not|and|or|noexcept"
    rb"|void|bool|char|short|int|long|float|double|unsigned|signed|auto|if|for|while|sizeof|decltype)\b"
)
_MENTION = lazy_pattern(
    rb"(?:(\.(?<!\.\.)|(?<=[\w\]])->)\s*)?((?:::\s*)?\b[A-Za-z_]\w*+(?:\s*::\s*\w++)*+)\s*(\(|<(?![<=]))?"
)
_NOMINATION = lazy_pattern(rb"\b(?:using\s+namespace|namespace\s+(\w+)\s*=)\s*([\w\s:]+)")
_NOWHERE: frozenset[Scope] = frozenset()
_WORD = lazy_pattern(rb"\w+")
_SUFFIX = lazy_pattern(rb'operator\s*""\s*(\w+)')
_ALIAS = lazy_pattern(rb"\b(?:typedef|using)\b")
_ENUM = lazy_pattern(rb"\benum\b")


class Mentions(NamedTuple):
    symbols: set[Symbol]
    calls: set[bytes]
    """Names that an argument's namespace may supply."""
    words: set[bytes]
    scopes: frozenset[Scope]
    """Those that it sees."""


class Index:
    """The declarations of a text, which may replace some of another's. Raises as `split` does."""

    def __init__(self, text: bytes, before: "Index | None" = None, pause: Callable[[], None] = lambda: None) -> None:
        """`pause` is called between declarations, and may raise."""
        self.text, self.before = b"\n" + text, before
        self.entities: list[Entity] = []
        self.fixed: list[Entity] = []
        """What every slice has: each namespace once, and what nominates or renames one."""
        self._table: dict[Symbol, list[Entity]] = {}
        self._namespaces: dict[Symbol, Scope] = dict(before._namespaces) if before else {}
        self._nominated: dict[Scope, tuple[Scope, ...]] = dict(before._nominated) if before else {}
        self._words: dict[bytes, bytes] = {}
        self._views: dict[frozenset[Scope], frozenset[Scope]] = {}
        self._looked_up: dict[tuple[bytes, frozenset[Scope]], tuple[set[Symbol], frozenset[Scope]]] = {}
        self._is_whole = False
        scopes: list[tuple[Scope, tuple[Declaration, ...]]] = [((), ())]
        for each in split(self.text):
            pause()
            scope, blocks = scopes[-1]
            if each.form is Species.OPEN:
                known = len(self._namespaces)
                scopes.append((self._open(scope, each.names[0]), (*blocks, each)))
                if len(self._namespaces) > known:
                    self.fixed.append(
                        Entity(Declaration(Species.USING, each.end, each.end, each.end), self, *scopes[-1])
                    )
            elif each.form is Species.CLOSE:
                if len(scopes) == 1:
                    raise ValueError("a brace too many")
                scopes.pop()
            elif each.form is Species.USING:
                self._nominate(scope, b"".join(each.names))
                self.fixed.append(Entity(each, self, scope, blocks))
            else:
                self._declare(Entity(each, self, scope, blocks))
        self._is_whole = True

    def declared(self, symbol: Symbol) -> list[Entity]:
        own = self._table.get(symbol, [])
        kept = [each for each in self.before.declared(symbol) if not each.is_replaced] if self.before else []
        return sorted(kept + own, key=lambda each: each.position) if kept and own else kept or own

    def classes_in(self, symbols: Iterable[Symbol]) -> set[Symbol]:
        """Also those behind a plain alias, as `basic_string` is behind `string`."""
        found = set()
        for symbol in symbols:
            for first in self.declared(symbol)[:1]:
                if first.declaration.form is Species.CLASS:
                    found.add(symbol)
                elif first.is_plain_alias:
                    named = first.mentions.symbols - {symbol}
                    found |= {each for each in named if self.declared(each)[0].declaration.form is Species.CLASS}
        return found

    def library_classes(self, symbols: set[Symbol]) -> set[Symbol]:
        """Those in a namespace, also behind any number of aliases."""
        found, seen = set(), set(symbols)
        for symbol in (waiting := list(symbols)):
            for first in self.declared(symbol)[:1]:
                if first.declaration.form is Species.CLASS:
                    found.update([symbol] * bool(symbol[0] and not _ENUM.search(first.front)))
                elif _ALIAS.search(first.front):
                    waiting += first.mentions.symbols - seen
                    seen |= first.mentions.symbols
        return found

    def marker(self, offset: int) -> bytes:
        """The line marker for what stands at an offset."""
        if not (found := _MARKER.match(self.text, max(0, self.text.rfind(b"\n# ", 0, offset)))):
            return b""
        line = int(found[1]) + self.text.count(b"\n", found.end() + 1, offset)
        return b"# %d %b%b" % (line, found[2], b" 3" * (b"3" in found[3]))

    def mentions(self, text: bytes, scope: Scope, is_on_device: bool = False) -> Mentions:
        text = _NO_CODE.sub(b" ", text)
        visible, aliases = self._visible(scope), {}
        for alias, target in _NOMINATION.findall(text) if b"namespace" in text else ():
            if alias:
                aliases[alias] = target
            else:
                visible |= self._look_up(target, visible)[1]
        symbols, calls = set(), set()
        for member, name, bracket in set(_MENTION.findall(text := _KEYWORD.sub(b" ", text))):
            if not member:
                first, colons, rest = name.partition(b"::")
                found = self._look_up(aliases.get(first, first) + colons + rest, visible)[0]
                others = {each for each in found if not self._is_host(each)} if is_on_device else found
                # Device code calls no host function of an overload set, and a variable may be named like one.
                symbols |= found if bracket and (colons or not others) else others
                if bracket and not colons:
                    calls.add(name)
        # Of a number, only a suffix can name something.
        words = {
            b'""' + each.lstrip(b"0123456789") if each[:1].isdigit() else each for each in set(_WORD.findall(text))
        }
        return Mentions(symbols, calls, {self._words.setdefault(each, each) for each in words}, visible)

    def _is_host(self, symbol: Symbol) -> bool:
        return all(each.is_host_function for each in self.declared(symbol))

    def _look_up(self, name: bytes, visible: frozenset[Scope]) -> tuple[set[Symbol], frozenset[Scope]]:
        """The symbols along a qualified name, and the namespaces that it ends in."""
        if known := self._looked_up.get((name, visible)):
            return known
        symbols: set[Symbol] = set()
        scopes = self._with_nominated([()]) if name.startswith(b"::") else visible
        for number, word in enumerate(words := _WORD.findall(name), 1):
            candidates = [(scope, word) for scope in scopes]
            for each in candidates:  # No function stands before `::`, though there is one called at::std.
                forms = {entity.declaration.form for entity in self.declared(each)}
                symbols.update([each] * bool(forms if number == len(words) else forms - {Species.FUNCTION}))
            scopes = self._with_nominated(self._namespaces[each] for each in candidates if each in self._namespaces)
        if self._is_whole:
            self._looked_up[name, visible] = symbols, scopes
        return symbols, scopes

    def _visible(self, scope: Scope) -> frozenset[Scope]:
        found = self._with_nominated(scope[:length] for length in range(len(scope) + 1))
        return self._views.setdefault(found, found)

    def _with_nominated(self, scopes: Iterable[Scope]) -> frozenset[Scope]:
        found, waiting = set(), list(scopes)
        for scope in waiting:
            if scope not in found:
                found.add(scope)
                waiting += self._nominated.get(scope, ())
        return frozenset(found) if found else _NOWHERE

    def _open(self, scope: Scope, front: bytes) -> Scope:
        words = _WORD.findall(front)
        for before, word in zip([b"", *words], words, strict=False):
            if words[0] != b"extern" and word not in (b"inline", b"namespace"):
                is_inline = b"inline" in (words[0], before)
                scope = self._namespaces.setdefault((scope, word), scope if is_inline else (*scope, word))
        return scope

    def _named(self, name: bytes, scope: Scope) -> Scope | None:
        """The namespace of a qualified name: the innermost that fits."""
        words = _WORD.findall(name)
        outward = [()] if name.lstrip().startswith(b"::") else sorted(self._visible(scope), key=len, reverse=True)
        for start in outward:
            found: Scope | None = start
            for word in words:
                inside = self._with_nominated([] if found is None else [found])
                found = next(
                    (self._namespaces[each, word] for each in sorted(inside) if (each, word) in self._namespaces), None
                )
            if found is not None:
                return found
        return None

    def _nominate(self, scope: Scope, front: bytes) -> None:
        if (found := _NOMINATION.search(front)) and (target := self._named(found[2], scope)) is not None:
            if found[1]:
                self._namespaces[scope, found[1]] = target
            elif target not in self._nominated.get(scope, ()):
                self._nominated[scope] = (*self._nominated.get(scope, ()), target)

    def _declare(self, entity: Entity) -> None:
        symbols: list[Symbol] = []
        for name in entity.declaration.names:
            qualifier, _, last = name.rpartition(b"::")
            if not qualifier or entity.front.startswith(b"using"):
                symbols.append((entity.scope, last.strip()))
            elif (home := self._named(qualifier, entity.scope)) is not None:
                symbols.append((home, last.strip()))
            elif not entity.is_host_function:  # A member goes with its class.
                symbols += self._look_up(qualifier, self._visible(entity.scope))[0]
                entity.needed_word = spare_name(last, qualifier)
        if entity.declaration.names == (b"operator",) and (suffix := _SUFFIX.search(entity.front)):
            entity.needed_word = b'""' + suffix[1]
        for symbol in symbols:
            self._table.setdefault(symbol, []).append(entity)
        self.entities.append(entity)
