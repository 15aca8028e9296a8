"""Work that waits until it is asked for."""

import functools
import re
from typing import TYPE_CHECKING, Any, AnyStr, TypeVar, cast

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """With no lock: Python 3.11's has one for all instances, under which two files would compile in turn.

    Threads that ask at once may each work out the value, and all get the one that was ready first.
    """

    if not TYPE_CHECKING:

        def __get__(self, instance: object, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


class _Pattern:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._given = pattern, flags

    def __getattr__(self, name: str) -> object:
        return vars(self).setdefault(name, getattr(re.compile(*self._given), name))


def lazy_pattern(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """For a module's constants, most of which one run never uses. Call its methods; `re.sub` doesn't take it."""
    return cast("re.Pattern[AnyStr]", _Pattern(pattern, flags))
