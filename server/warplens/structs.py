"""What goes with msgspec's `Struct`, which all our records are.

A dataclass compiles its methods at each start of the program, and a hundred of them outlast a cached check. Only the
workers use dataclasses, since they run in the user's Python.
"""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, structs

if TYPE_CHECKING:  # Under this name mypy checks the fields.
    from dataclasses import replace
else:

    def replace(record: Any, /, **changes: object) -> Any:
        if isinstance(record, Struct):
            return structs.replace(record, **changes)
        import dataclasses

        return dataclasses.replace(record, **changes)


__all__ = ["Keyed", "cached_property", "replace"]
T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """With no lock: Python 3.11's has one for all instances, under which two files would compile in turn.

    Threads that ask at once may each work out the value, and all get the one that was ready first.
    """

    if not TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class Keyed(Struct, frozen=True):
    """Only some of its fields tell it from another."""

    @property
    def key(self) -> object:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
