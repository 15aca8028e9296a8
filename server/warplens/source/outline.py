"""Cut a file into its namespace-level definitions by matching braces.

A grammar gives up on most real CUDA files somewhere, and its recovery can move or swallow a neighbour. Braces
can't, so they set the bounds, and the grammar reads one signature at a time.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

from msgspec import Struct

from warplens.source.macros import Macros
from warplens.source.tokens import PreprocessorLine, Token, is_macro_name, is_name
from warplens.structs import replace

MAX_NESTING = 256
MAX_SIGNATURE_TOKENS = 4096
ATTRIBUTES = frozenset({"__attribute__", "__declspec", "alignas", "__align__", "decltype", "noexcept", "throw"})
_CLASS_WORDS = frozenset({"struct", "class", "union", "enum"})
_AFTER_PARAMETERS = frozenset({")", "const", "noexcept", "override", "final", "volatile", "mutable", "&"})
_CONTINUES_SIGNATURE = frozenset({"{", "(", ";", "->", "::", "=", "<", "*", "&", ":", "noexcept", "requires"})


class TooDeep(Exception):
    """Namespaces or `#if`s nest deeper than MAX_NESTING, at the offset given."""


class ItemKind(Enum):
    FUNCTION = auto()
    """A signature and its body, which may still be missing."""
    MACRO = auto()
    """A macro that stands alone, and so may expand to anything."""
    CLASS = auto()
    """A declaration with a function defined inside it."""
    PROTOTYPE = auto()
    """A kernel declared without a body."""


class Piece(Struct, frozen=True):
    shape: ItemKind
    head: tuple[Token, ...]
    end: int
    scope: tuple[str, ...]
    complete: bool = True

    @property
    def start(self) -> int:
        return self.head[0].start


# A linked list, newest first, so that the state at an `#if` is kept without copying.
_Chain = tuple[Token, "_Chain"] | None


class _State(Struct):
    scope: tuple[str, ...] = ()
    head: _Chain = None
    length: int = 0
    parens: int = 0
    braces: int = 0
    """Those open inside the current declaration."""
    has_global: bool = False
    is_macro: bool = False
    """So far the head is one macro, with or without arguments."""
    in_function: bool = False
    has_method: bool = False
    last: Token | None = None


class _Conditional(Struct):
    before: _State
    is_dead: bool
    after: _State | None = None


def outline(code: Sequence[Token | PreprocessorLine], macros: Macros) -> list[Piece]:
    return _Scanner(code, macros).scan()


class _Scanner:
    def __init__(self, code: Sequence[Token | PreprocessorLine], macros: Macros) -> None:
        self.code, self.macros = code, macros
        self.state = _State()
        self.conditionals: list[_Conditional] = []
        self.pieces: dict[int, Piece] = {}
        self.restarts = self._find_restarts()

    def scan(self) -> list[Piece]:
        for token in self.code:
            if isinstance(token, PreprocessorLine):
                self._branch(token)
                continue
            if self.state.head and token.start in self.restarts and (self.state.braces or self.state.has_global):
                self._abandon()
            if self.state.braces:
                self._in_braces(token)
            else:
                self._in_head(token)
            self.state.last = token
            if max(len(self.state.scope), len(self.conditionals)) > MAX_NESTING:
                raise TooDeep(token.start)
        self._abandon()
        pieces: list[Piece] = []
        for piece in sorted(self.pieces.values(), key=lambda piece: piece.start):
            # A signature written once in each branch of an #if opens one and the same body.
            if pieces and piece.start < pieces[-1].end:
                pieces[-1] = replace(pieces[-1], end=max(piece.end, pieces[-1].end))
            else:
                pieces.append(piece)
        return pieces

    def _find_restarts(self) -> set[int]:
        """Where each kernel's definition begins. None can stand inside another, so it ends a half-typed one."""
        restarts: set[int] = set()
        line_start = template = begins = None
        for token in self.code:
            if isinstance(token, PreprocessorLine):
                continue
            if token.opens_line:
                line_start = token.start
            if token.text in ("{", "}", ";"):
                if token.text == "{" and begins is not None:
                    restarts.add(begins)
                line_start = template = begins = None
            elif token.text == "template" and token.opens_line:
                template = token.start
            elif token.text in self.macros.with_global and token.text not in self.macros.with_body:
                if begins is not None:
                    restarts.add(begins)
                begins = next(place for place in (template, line_start, token.start) if place is not None)
                line_start = template = None
        return restarts

    def _branch(self, line: PreprocessorLine) -> None:
        """Each branch starts from the state at its `#if`, and the first live one says how the file goes on."""
        if line.name.startswith("if"):
            is_dead = [token.text for token in line.tokens] == ["0"]
            self.conditionals.append(_Conditional(replace(self.state), is_dead))
        elif line.name.startswith(("el", "endif")) and self.conditionals:
            if self.state.is_macro and not self.state.parens and self.conditionals[-1].before.head is None:
                self._end_macro()
            conditional = self.conditionals[-1]
            if conditional.after is None and not conditional.is_dead:
                conditional.after = self.state
            elif conditional.before.head is None:
                self._abandon()  # What this branch leaves open still takes the directives above it.
            conditional.is_dead = False
            self.state = replace(conditional.before)
            if line.name == "endif":
                self.state = self.conditionals.pop().after or self.state

    def _in_head(self, token: Token) -> None:
        text = token.text
        if self.state.is_macro and not self.state.parens and self._starts_anew(token):
            self._end_macro()
        state = self.state
        if state.parens and (state.is_macro or text not in ("{", ";")):
            state.parens += (text == "(") - (text == ")")
            self._append(token)
        elif text == ";":
            if state.is_macro or state.has_method or state.has_global:
                shape = ItemKind.MACRO if state.is_macro else ItemKind.CLASS if state.has_method else ItemKind.PROTOTYPE
                self._emit(shape, token.end)
            self._reset()
        elif text == "{":
            self._open_brace(token)
        elif text == "}":
            self._abandon()
            self.state.scope = self.state.scope[:-1]
        else:
            state.parens += text == "("
            if state.head is None:
                state.is_macro = is_name(text) and text not in ATTRIBUTES and text != "_Pragma"
            elif text != "(" or state.length > 1:
                state.is_macro = False
            self._append(token)

    def _starts_anew(self, token: Token) -> bool:
        """Whether the head so far is a macro that needs no semicolon, and `token` begins the next declaration."""
        state = self.state
        if token.text in _CONTINUES_SIGNATURE or state.head is None:
            return False
        if state.length == 1:
            return token.opens_line and self._is_known_macro(state.head[0].text)
        return token.opens_line or _tokens(state.head)[0].text in self.macros.with_body

    def _is_known_macro(self, name: str) -> bool:
        return is_macro_name(name) or name in self.macros.defined

    def _end_macro(self) -> None:
        state = self.state
        name = _tokens(state.head)[0].text
        is_qualifier = name in self.macros.with_global and name not in self.macros.with_body
        if is_qualifier or (name.startswith("__") and name.islower()):
            state.is_macro = False
        elif state.last and (state.length > 1 or self._is_known_macro(name)):
            self._emit(ItemKind.MACRO, state.last.end)
            self._reset()

    def _open_brace(self, token: Token) -> None:
        state = self.state
        if state.has_global:
            state.in_function = not state.parens
        elif not state.parens and state.length < MAX_SIGNATURE_TOKENS:
            words = [each.text for each in _tokens(state.head)]
            if "namespace" in words:
                after = words[words.index("namespace") + 1 :]
                names = [word for word in after if is_name(word) and word not in ("inline", *ATTRIBUTES)]
                self._reset((*state.scope, "::".join(names)))
                return
            if not words or (words[-1].startswith('"') and words[-2:-1] == ["extern"]):
                self._reset((*state.scope, ""))
                return
            state.in_function = state.is_macro or opens_body(words)
        state.is_macro = False
        state.braces = 1
        if not state.in_function:
            self._append(token)

    def _in_braces(self, token: Token) -> None:
        state = self.state
        if token.text == "{":
            state.braces += 1
            state.has_method |= state.last is not None and state.last.text in _AFTER_PARAMETERS
        elif token.text == "}":
            state.braces -= 1
            if not state.braces and state.in_function:
                self._emit(ItemKind.FUNCTION, token.end)
                self._reset()
            elif not state.braces:
                self._append(token)

    def _abandon(self) -> None:
        """End the current declaration, which the text never ends."""
        state = self.state
        if state.is_macro and not state.parens:
            self._end_macro()
        if state is self.state and state.last and (state.has_global or state.in_function or state.has_method):
            shape = ItemKind.FUNCTION if state.has_global or state.in_function else ItemKind.CLASS
            self._emit(shape, state.last.end, complete=False)
        self._reset()

    def _append(self, token: Token) -> None:
        state = self.state
        state.has_global |= token.text in self.macros.with_global
        if state.length < MAX_SIGNATURE_TOKENS:
            state.head = (token, state.head)
            state.length += 1

    def _emit(self, shape: ItemKind, end: int, complete: bool = True) -> None:
        piece = Piece(shape, _tokens(self.state.head), end, tuple(filter(None, self.state.scope)), complete)
        if shape is not ItemKind.PROTOTYPE or piece.start not in self.pieces:
            self.pieces[piece.start] = piece

    def _reset(self, scope: tuple[str, ...] | None = None) -> None:
        self.state = _State(self.state.scope if scope is None else scope)


def _tokens(chain: _Chain) -> tuple[Token, ...]:
    tokens = []
    while chain:
        token, chain = chain
        tokens.append(token)
    return tuple(reversed(tokens))


def outermost(words: Iterable[str]) -> Iterable[tuple[int, str]]:
    """The words outside all (), [], {} and <>, with their indexes. An opening bracket counts as outside."""
    depth = angles = 0
    previous = ""
    for index, word in enumerate(words):
        if not depth and not angles:
            yield index, word
        if word in ("(", "[", "{"):
            depth += 1
        elif word in (")", "]", "}"):
            depth = max(0, depth - 1)
        elif not depth and word == "<" and is_name(previous) and previous != "operator":
            angles += 1
        elif not depth and word == ">":
            angles = max(0, angles - 1)
        previous = word


def opens_body(words: list[str]) -> bool:
    """Whether a brace after these words opens a function's body, not a class or an initializer."""
    is_class = has_parameters = False
    previous = ""
    for _, word in outermost(words):
        if word == "operator":
            return True
        if word == "=":
            return False
        if word == ":" and has_parameters and not is_class:
            return words[-1] in (")", "}")  # Else it opens the value of a constructor's `member{…}`.
        is_class |= word in _CLASS_WORDS and not has_parameters
        if word == "(" and previous not in ATTRIBUTES and not (is_class and is_macro_name(previous)):
            has_parameters = True
        previous = word
    # A `<` that compares, in a template's head, hides the parameters from `outermost`.
    return has_parameters or (words[-1] == ")" and not is_class)
