"""What goes with msgspec's `Struct`, which all our records are.

A dataclass compiles its methods at each start of the program, and a hundred of them outlast a cached check. Only the
workers use dataclasses, since they run in the user's Python.
"""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

if TYPE_CHECKING:  # Under this name mypy checks the fields.
    from dataclasses import replace
else:

    def replace(record: Any, /, **changes: object) -> Any:
        if isinstance(record, Struct):
            return structs.replace(record, **changes)
        import dataclasses

        return dataclasses.replace(record, **changes)


__all__ = ["Keyed", "replace"]


class Keyed(Struct, frozen=True):
    """Only some of its fields tell it from another."""

    @property
    def key(self) -> object:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
