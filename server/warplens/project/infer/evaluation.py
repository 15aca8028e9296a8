"""Work out the strings and lists of a Python script from its syntax tree. Nothing of the script runs.

What can't be known is UNKNOWN. A string that only a guessed branch reaches is Unsure.
"""

import ast
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

MAX_STEPS = 200_000
MAX_LENGTH = 100_000
_MAX_DEPTH = 12


class _Unknowable:
    def __bool__(self) -> bool:
        raise TypeError

    def __str__(self) -> str:
        raise TypeError


UNKNOWN: Any = _Unknowable()


class Unsure(str):
    __slots__ = ()


class TooIntricate(Exception):
    """The script takes more steps than any real one."""


class Dotted(Struct, frozen=True):
    """Something imported or built in, by its full name."""

    name: str


Scope = MutableMapping[str, Any]


class _Defined(Struct, frozen=True, eq=False):
    node: ast.FunctionDef
    scope: Scope


class _Leave(Exception):
    def __init__(self, node: ast.stmt, value: Any = None) -> None:
        self.node, self.value = node, value


_FAULTS = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, OSError)
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
    ast.Mod: lambda text, values: text % values if isinstance(text, str) and _is_narrow(text) else UNKNOWN,
}
_MEMBERS: dict[type, list[str]] = {
    str: "split strip lstrip rstrip lower upper startswith endswith isdigit join replace format".split(),  # noqa: SIM905
    list: ["append", "extend", "insert", "remove", "copy", "index"],
    dict: ["get", "items", "keys", "values", "update", "setdefault", "copy"],
    PurePosixPath: ["parent", "parents", "name", "stem", "suffix", "joinpath", "with_name", "with_suffix", "as_posix"],
}


class Evaluator:
    """`world` gives what dotted names stand for, and `method:NAME` further methods. Only its functions are called."""

    def __init__(self, world: Mapping[str, Any], wanted: Callable[[ast.AST], bool], forced: bool = False) -> None:
        """In doubt, or always if `forced`, the branch that is `wanted` is taken."""
        self._world, self._wanted, self._forced = world, wanted, forced
        self._steps = self._depth = self._doubts = 0
        self._uncalled: dict[ast.FunctionDef, Scope] = {}

    def run(self, module: ast.Module, scope: Scope) -> None:
        """The module, then each wanted function that it never called. Raises TooIntricate."""
        with suppress(_Leave):
            self._block(module.body, scope)
        while self._uncalled:
            node = next(iter(self._uncalled))
            outer = self._uncalled.pop(node)
            if self._wanted(node):
                self._enter(_Defined(node, outer), [], {})

    @contextmanager
    def _in_doubt(self, is_guess: bool) -> Iterator[None]:
        self._doubts += is_guess
        try:
            yield
        finally:
            self._doubts -= is_guess

    def _step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > MAX_STEPS:
            raise TooIntricate

    def _block(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        for node in body:
            self._step()
            with suppress(*_FAULTS):
                self._statement(node, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Import(names):
                for each in names:
                    first = each.name.partition(".")[0]
                    scope[each.asname or first] = Dotted(each.name if each.asname else first)
            case ast.ImportFrom(module, names):
                scope.update({each.asname or each.name: Dotted(f"{module}.{each.name}") for each in names})
            case ast.FunctionDef(name):
                scope[name], self._uncalled[node] = _Defined(node, scope), scope
            case ast.Assign(targets, value):
                result = self._value(value, scope)
                for target in targets:
                    self._assign(target, result, scope)
            case ast.AnnAssign(target, value=ast.expr() as value):
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, op, value):
                old, more = self._value(target, scope), self._value(value, scope)
                if isinstance(old, list) and isinstance(op, ast.Add):
                    old += self._bounded(self._items(more))
                else:
                    self._assign(target, self._value(ast.BinOp(target, op, value), scope), scope)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.If(test, body, orelse):
                holds, is_guess = self._choose(test, body, orelse, scope)
                with self._in_doubt(is_guess):
                    self._block(body if holds else orelse, scope)
            case ast.For(target, items, body):
                self._loop(target, self._items(self._value(items, scope)), body, scope)
            case ast.With(items, body):
                for item in items:
                    self._assign(item.optional_vars, self._value(item.context_expr, scope), scope)
                self._block(body, scope)
            case ast.Try(body, handlers, orelse, finalbody):
                # As in: import the built extension, and build it if that fails.
                rescue = [each for handler in handlers if self._wanted(handler) for each in handler.body]
                self._block([*body, *orelse, *rescue, *finalbody], scope)
            case ast.ClassDef(body=body):
                self._block(body, ChainMap({}, scope))
            case ast.Return(value):
                raise _Leave(node, value and self._value(value, scope))
            case ast.Continue() | ast.Break():
                raise _Leave(node)

    def _loop(self, target: ast.expr, items: list[Any], body: list[ast.stmt], scope: Scope) -> None:
        for item in items:
            self._assign(target, item, scope)
            try:
                self._block(body, scope)
            except _Leave as leaving:
                if isinstance(leaving.node, ast.Return):
                    raise
                if isinstance(leaving.node, ast.Break):
                    break

    def _choose(
        self, test: ast.expr, body: Sequence[ast.AST], orelse: Sequence[ast.AST], scope: Scope
    ) -> tuple[bool, bool]:
        """Whether to take `body`, and whether that is a guess."""
        known = self._truth(test, scope)
        if known is None or self._forced:
            first, second = (any(map(self._wanted, each)) for each in (body, orelse))
            if first != second:
                return first, known is not None and known != first
        if known is not None:
            return known, False
        leaves = isinstance(body[-1], ast.Raise | ast.Return | ast.Continue | ast.Break) and not orelse
        return not leaves and _is_likely(test), True

    def _truth(self, test: ast.expr, scope: Scope) -> bool | None:
        value = self._value(test, scope)
        return None if value is UNKNOWN or isinstance(value, Dotted) else bool(value)

    def _assign(self, target: ast.expr | None, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Tuple(parts) | ast.List(parts):
                values = self._items(value)
                for part, each in zip(
                    parts, values if len(values) == len(parts) else [UNKNOWN] * len(parts), strict=True
                ):
                    self._assign(part, each, scope)
            case ast.Subscript(whole, index) if isinstance(holder := self._value(whole, scope), dict | list):
                holder[self._value(index, scope)] = value

    def _items(self, value: Any) -> list[Any]:
        return list(value) if isinstance(value, list | tuple | dict) else [UNKNOWN]

    def _bounded(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            self._step(len(value) // 100)
            if len(value) > MAX_LENGTH:
                raise TooIntricate
        return Unsure(value) if self._doubts and type(value) is str else value

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._step()
        try:
            value = self._expression(node, scope)
        except _FAULTS:
            return UNKNOWN
        value = self._world.get(value.name, value) if isinstance(value, Dotted) else value
        return value if isinstance(node, ast.Name) else self._bounded(value)

    def _expression(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return scope.get(name, Dotted(name))
            case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
                values = self._spread(parts, scope)
                return tuple(values) if isinstance(node, ast.Tuple) else values
            case ast.Dict(keys, members):
                table: dict[Any, Any] = {}
                for key, member in zip(keys, members, strict=True):
                    value = self._value(member, scope)
                    table |= {self._value(key, scope): value} if key else value
                return table
            case ast.JoinedStr(parts):
                return _joined([self._value(each, scope) for each in parts])
            case ast.FormattedValue(value):
                return self._value(value, scope)
            case ast.BinOp(left, op, right):
                one, other = self._value(left, scope), self._value(right, scope)
                if isinstance(op, ast.Add) and list in (type(one), type(other)):
                    return self._items(one) + self._items(other)
                return _derived(_OPERATORS[type(op)](*_plain([one, other])), [one, other])
            case ast.Compare(left, [comparison], [right]):
                return _OPERATORS[type(comparison)](*_plain([self._value(left, scope), self._value(right, scope)]))
            case ast.UnaryOp(ast.Not(), operand):
                return UNKNOWN if (holds := self._truth(operand, scope)) is None else not holds
            case ast.UnaryOp(ast.USub(), operand):
                return -self._value(operand, scope)
            case ast.BoolOp(junction, parts):
                return self._junction(isinstance(junction, ast.Or), parts, scope)
            case ast.IfExp(test, body, orelse):
                holds, is_guess = self._choose(test, [body], [orelse], scope)
                with self._in_doubt(is_guess):
                    return self._value(body if holds else orelse, scope)
            case ast.Subscript(whole, index):
                return self._value(whole, scope)[self._value(index, scope)]
            case ast.Slice(lower, upper, step):
                return slice(*(each and self._value(each, scope) for each in (lower, upper, step)))
            case ast.Attribute(whole, name):
                return self._member(self._value(whole, scope), name)
            case ast.ListComp(element, clauses) | ast.GeneratorExp(element, clauses) | ast.SetComp(element, clauses):
                return list(self._comprehension(element, clauses, ChainMap({}, scope)))
            case ast.Call():
                return self._call(node, scope)
        return UNKNOWN

    def _spread(self, parts: Sequence[ast.expr], scope: Scope) -> list[Any]:
        values: list[Any] = []
        for each in parts:
            is_starred = isinstance(each, ast.Starred)
            value = self._value(each.value if isinstance(each, ast.Starred) else each, scope)
            values += self._bounded(self._items(value)) if is_starred else [value]
        return values

    def _junction(self, is_or: bool, parts: Sequence[ast.expr], scope: Scope) -> Any:
        value, is_known = None, True
        for part in parts:
            value = self._value(part, scope)
            if value is UNKNOWN or isinstance(value, Dotted):
                is_known = False
            elif bool(value) == is_or:
                return value if is_known or isinstance(value, bool) else UNKNOWN
        return value if is_known else UNKNOWN

    def _comprehension(self, element: ast.expr, clauses: Sequence[ast.comprehension], scope: Scope) -> Iterator[Any]:
        if not clauses:
            yield self._value(element, scope)
            return
        for item in self._items(self._value(clauses[0].iter, scope)):
            self._step()
            self._assign(clauses[0].target, item, scope)
            if all(self._truth(each, scope) is not False for each in clauses[0].ifs):
                yield from self._comprehension(element, clauses[1:], scope)

    def _member(self, whole: Any, name: str) -> Any:
        if isinstance(whole, Dotted):
            return Dotted(f"{whole.name}.{name}")
        if not any(isinstance(whole, kind) and name in names for kind, names in _MEMBERS.items()):
            method = self._world[f"method:{name}"]
            return lambda *values, **named: method(*_plain([whole]), *values)
        member = getattr(whole, name)
        if isinstance(whole, str):
            return lambda *values, **named: _text_method(whole, name, values, named)
        if name == "extend":
            return lambda more: member(self._bounded(self._items(more)))
        return (lambda: list(member())) if name in ("items", "keys", "values") else member

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        called, values = self._value(node.func, scope), self._spread(node.args, scope)
        named: dict[str, Any] = {}
        for each in node.keywords:
            value = self._value(each.value, scope)
            named |= {each.arg: value} if each.arg else value if isinstance(value, dict) else {}
        if isinstance(called, _Defined):
            return self._enter(called, values, named)
        return _derived(called(*values, **named), values)

    def _enter(self, function: _Defined, values: list[Any], named: dict[str, Any]) -> Any:
        if self._depth >= _MAX_DEPTH:
            return UNKNOWN
        self._uncalled.pop(function.node, None)
        given = function.node.args
        names = [each.arg for each in (*given.posonlyargs, *given.args)]
        own: dict[str, Any] = {each.arg: UNKNOWN for each in ast.walk(given) if isinstance(each, ast.arg)}
        defaults = [*zip(names[::-1], given.defaults[::-1], strict=False)]
        defaults += ((name.arg, each) for name, each in zip(given.kwonlyargs, given.kw_defaults, strict=True) if each)
        own |= {name: self._value(each, function.scope) for name, each in defaults}
        own |= {**dict(zip(names, values, strict=False)), **named}
        self._depth += 1
        try:
            self._block(function.node.body, ChainMap(own, function.scope))
        except _Leave as leaving:
            return leaving.value
        finally:
            self._depth -= 1
        return None


def _is_likely(test: ast.expr) -> bool:
    """A test of a version is taken to meet a recent one, and anything else to be off."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return not _is_likely(operand)
        case ast.BoolOp(junction, parts):
            return (any if isinstance(junction, ast.Or) else all)(map(_is_likely, parts))
        case ast.Compare(ops=[*_, last]):
            return isinstance(last, ast.Gt | ast.GtE | ast.IsNot | ast.NotEq | ast.In)
    return "cuda" in ast.unparse(test).lower()


def _plain(values: Sequence[Any]) -> Sequence[Any]:
    if any(each is UNKNOWN or isinstance(each, Dotted | _Defined) for each in values):
        raise TypeError
    return values


def _derived(value: Any, sources: Sequence[Any]) -> Any:
    return Unsure(value) if type(value) is str and any(isinstance(each, Unsure) for each in sources) else value


def as_text(value: Any) -> str:
    if not isinstance(value, str | int | float | PurePosixPath):
        raise TypeError
    return value if isinstance(value, str) else str(value)


def _joined(values: Sequence[Any]) -> Any:
    return _derived("".join(map(as_text, values)), values)


def _is_narrow(template: str) -> bool:
    """Whether a format only fills in its values: it has no width, and reaches into none of them."""
    return not re.search(r"\{[^}]*[^\w}]|%[^sdi%]", template) and template.count("{") + template.count("%") < 100


def _text_method(text: str, name: str, values: Sequence[Any], named: dict[str, Any]) -> Any:
    if name == "format":
        fits = _is_narrow(text)
        return (
            text.format(*map(as_text, values), **{key: as_text(each) for key, each in named.items()})
            if fits
            else UNKNOWN
        )
    if name == "join" and len(values[0]) * len(text) + sum(map(len, values[0])) > MAX_LENGTH:
        raise TooIntricate
    if name == "replace" and text.count(values[0]) * len(values[1]) > MAX_LENGTH:
        raise TooIntricate
    return _derived(getattr(str, name)(text, *_plain(values)), [text])
