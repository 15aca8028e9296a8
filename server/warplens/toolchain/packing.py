"""The toolchain's results as the cache's bytes."""

import json
from functools import lru_cache
from typing import TypeVar

import msgspec

from warplens.project.dependencies import Dependencies
from warplens.toolchain.unit import Assembled, Compiled

T = TypeVar("T", Compiled, Assembled, str)


def pack(value: Compiled | Assembled | str) -> bytes:
    """A compile's dependencies get a line of their own, which is the same for the files that shared a preamble."""
    fields = msgspec.to_builtins(value)
    parts = [fields.pop("dependencies"), fields] if isinstance(value, Compiled) else [fields]
    # msgspec's own encoders refuse the lone surrogates that stand for bytes which aren't UTF-8.
    return "\n".join(map(json.dumps, parts)).encode()


def unpack(packed: bytes, kind: type[T]) -> T:
    """Raises ValidationError."""
    shared, _, own = packed.rpartition(b"\n")
    fields = json.loads(own) | {"dependencies": _dependencies(shared)} if shared else json.loads(own)
    return msgspec.convert(fields, kind, str_keys=True)


@lru_cache(maxsize=4)
def _dependencies(packed: bytes) -> Dependencies:
    return msgspec.convert(json.loads(packed), Dependencies)
