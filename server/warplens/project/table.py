"""Read a table of settings or options, with errors that name the key."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from warplens.model import UserError

T = TypeVar("T")
_KINDS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    dict: "a table",
}


class Table:
    """`where` opens each error, such as "warplens.toml" or "warplens.toml: [[suite]] 2"."""

    def __init__(self, values: Mapping[str, object], where: str, keys: Collection[str]) -> None:
        self.values, self.where = values, where
        for key in values:
            if key not in keys:
                from difflib import get_close_matches

                close = get_close_matches(key, keys, 1)
                hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(sorted(keys))}"
                raise UserError(f"{where}: unknown key '{key}'; {hint}")

    def error(self, key: str, problem: str) -> UserError:
        return UserError(f"{self.where}: '{key}' {problem}")

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        return None if value is None else self._typed(key, value, kind, f"must be {_KINDS[kind]}")

    def each(self, key: str, kind: type[T]) -> tuple[T, ...]:
        """The items of a list; none if the key is absent."""
        items = self.values.get(key)
        problem = f"must be a list, each item {_KINDS[kind]}"
        if items is None:
            return ()
        if not isinstance(items, list):
            raise self.error(key, f"{problem}, not {items!r}")
        return tuple(self._typed(key, item, kind, problem) for item in items)

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        value = self.get(key, str)
        if value is not None and value not in choices:
            raise self.error(key, f"must be one of {', '.join(choices)}, not {value!r}")
        return value

    def _typed(self, key: str, value: object, kind: type[T], problem: str) -> T:
        if kind is float and type(value) is int:
            value = float(value)
        if isinstance(value, str) and "\0" in value:
            raise self.error(key, "holds a NUL character")
        if (type(value) is bool and kind is not bool) or not isinstance(value, kind):
            raise self.error(key, f"{problem}, not {value!r}")
        return value
