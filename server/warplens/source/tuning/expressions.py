"""The expressions of TUNE lines: Python's syntax, parsed into closures and never run as Python."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from warplens.lazy import lazy_pattern
from warplens.source.tuning.types import element_of
from warplens.structs import Keyed

Number = int | float
Value = Number | str | tuple["Value", ...]
Names = Mapping[str, Value]
MAX_DEPTH = 100
MAX_BITS = 128
_Node = Callable[[Names], Any]
_SUFFIX = lazy_pattern(r"(?<![\w.\"'])(?:((?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[+-]?\d+)?)[fF]|(0x[\da-fA-F]+|\d+)[uUlL]+)\b")
_FROM_C = {"&&": "and", "||": "or", "?": "a if c else b", "!": "not"}


class Expression(Keyed, frozen=True):
    text: str
    names: frozenset[str]
    _node: _Node

    @property
    def key(self) -> str:
        return self.text

    def value(self, names: Names) -> Value:
        """Raises ValueError with the message for the user."""
        try:
            result: Value = self._node(names)
        except KeyError as error:
            raise ValueError(f"unknown name '{error.args[0]}'") from None
        except ZeroDivisionError:
            raise ValueError(f"'{self.text}' divides by zero") from None
        except OverflowError:
            raise ValueError(f"'{self.text}' gives a number past the limit of {MAX_BITS} bits") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"'{self.text}' can't be worked out: {error}") from None
        return result

    def number(self, names: Names) -> Number:
        if isinstance(found := self.value(names), str | tuple) or not math.isfinite(found):
            raise ValueError(f"'{self.text}' is {found}, which is no finite number")
        return found

    def holds(self, names: Names) -> bool:
        if isinstance(found := self.value(names), str | tuple):
            raise ValueError(f"'{self.text}' is no condition; join several with 'and'")
        return bool(found)

    def whole_numbers(self, names: Names, least: int) -> tuple[int, ...]:
        """One, or those of a tuple."""
        found = self.value(names)
        wholes = []
        for each in found if isinstance(found, tuple) and found else (found,):
            if isinstance(each, str | tuple) or each % 1 or each < least:
                raise ValueError(f"'{self.text}' is {found}; it takes whole numbers from {least} up")
            wholes.append(int(each))
        return tuple(wholes)


@lru_cache(maxsize=4096)
def parse_expression(text: str) -> Expression:
    """Raises ValueError with the message for the user."""
    try:
        if "#" in text:
            raise SyntaxError
        tree = ast.parse(_SUFFIX.sub(lambda found: found[1] or found[2], " ".join(text.split())), mode="eval")
    except (SyntaxError, ValueError):
        marks = (mark for mark in _FROM_C if mark in text.replace("!=", ""))
        hint = next((f"; write '{_FROM_C[mark]}' for {mark}, as in Python" for mark in marks), "")
        raise ValueError(f"'{text}' is no expression{hint}" if text else "an expression is missing") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    names: set[str] = set()
    node = _read(tree.body, names, 0)
    return Expression(text, frozenset(names), node)


def parameter_value(text: str) -> Number | str:
    """What a TUNE value means in an expression: its number if it is one, else its text."""
    if re.fullmatch(r"0[0-7]+", text):
        return int(text, 8)
    try:
        # C++ divides whole numbers in another way than Python.
        return text if "/" in text else parse_expression(text).number({})
    except ValueError:
        return text


def _too_deep() -> ValueError:
    return ValueError(f"this expression nests deeper than the limit of {MAX_DEPTH}")


def _number(value: object) -> Any:
    if not isinstance(value, int | float):
        raise TypeError(f"{value!r} is no number")
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise OverflowError
    return value


def _growing(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def bounded(left: Any, right: Any) -> Any:
        if right > MAX_BITS:
            raise OverflowError
        return apply(left, right)

    return bounded


def _sizeof(name: object) -> int:
    if not (element := element_of(str(name))):
        raise TypeError(f"the size of {name} is not known")
    return element.bytes


_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _growing(operator.pow),
    ast.LShift: _growing(operator.lshift),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in (items if isinstance(items, tuple) else (items,)),
    ast.NotIn: lambda item, items: item not in (items if isinstance(items, tuple) else (items,)),
}
FUNCTIONS: dict[str, tuple[Callable[..., Any], int, int]] = {
    "cdiv": (lambda a, b: -(-_number(a) // _number(b)), 2, 2),
    "min": (min, 2, 64),
    "max": (max, 2, 64),
    "sizeof": (_sizeof, 1, 1),
}
"""Each with the least and most arguments that it takes."""


def _read(tree: ast.expr, used: set[str], depth: int) -> _Node:
    if depth > MAX_DEPTH:
        raise _too_deep()

    def read(*trees: ast.expr) -> list[_Node]:
        return [_read(each, used, depth + 1) for each in trees]

    match tree:
        case ast.Constant(value=int() | float() | str() as constant):
            return lambda names: constant if isinstance(constant, str) else _number(constant)
        case ast.Name(id="true" | "false" as word):
            return lambda names: word == "true"
        case ast.Name(id=name):
            used.add(name)
            return operator.itemgetter(name)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            parts = read(*items)
            return lambda names: tuple(part(names) for part in parts)
        case ast.BinOp(left=first, op=mark, right=second) if type(mark) in _ARITHMETIC:
            apply, (left, right) = _ARITHMETIC[type(mark)], read(first, second)
            return lambda names: _number(apply(_number(left(names)), _number(right(names))))
        case ast.UnaryOp(op=sign, operand=first):
            change, (operand,) = _UNARY[type(sign)], read(first)
            return lambda names: change(_number(operand(names)))
        case ast.BoolOp(op=joint, values=items):
            return _joined(read(*items), stops_at=isinstance(joint, ast.Or))
        case ast.IfExp(test=test, body=first, orelse=second):
            condition, yes, no = read(test, first, second)
            return lambda names: yes(names) if condition(names) else no(names)
        case ast.Compare(left=first, ops=marks, comparators=items) if all(type(m) in _COMPARISONS for m in marks):
            sides = read(first, *items)
            return _joined([_compared(mark, *sides[i : i + 2]) for i, mark in enumerate(marks)], stops_at=False)
        case ast.Call(func=ast.Name(id="sizeof"), args=[ast.Name(id=name)], keywords=[]) if element_of(name):
            return lambda names: _sizeof(name)
        case ast.Call(func=ast.Name(id=name), args=items, keywords=[]):
            if name not in FUNCTIONS:
                raise ValueError(f"unknown function '{name}'; the functions are {', '.join(FUNCTIONS)}")
            function, least, most = FUNCTIONS[name]
            if not least <= len(items) <= most:
                raise ValueError(f"{name} takes {least}{' or more' * (most > least)} argument(s), not {len(items)}")
            arguments = read(*items)
            return lambda names: function(*(argument(names) for argument in arguments))
    raise ValueError(f"only arithmetic, comparisons and {', '.join(FUNCTIONS)} may stand in an expression")


def _compared(mark: ast.cmpop, left: _Node, right: _Node) -> _Node:
    compare = _COMPARISONS[type(mark)]
    return lambda names: compare(left(names), right(names))


def _joined(parts: list[_Node], stops_at: bool) -> _Node:
    def joined(names: Names) -> Any:
        for part in parts:
            if bool(value := part(names)) is stops_at:
                break
        return value

    return parts[0] if len(parts) == 1 else joined
