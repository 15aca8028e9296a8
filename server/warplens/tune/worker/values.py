"""Arguments' values on the host, in the device's formats."""

import zlib
from functools import cache
from math import prod
from typing import Any

import numpy as np

from warplens.tune.worker.messages import Argument, Number, Record, RecordField

Array = np.ndarray[Any, Any]
STORED = {
    "f64": "f8",
    "f32": "f4",
    "f16": "f2",
    "bf16": "u2",
    "e4m3": "u1",
    "e5m2": "u1",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "u8": "u1",
    "u16": "u2",
    "u32": "u4",
    "u64": "u8",
    "bool": "?",
    "": "u1",
}
"""The NumPy type that holds each scalar's bits. checks.cu numbers them in this order."""
POISONS = (0xFF, 0x5A)
"""The first makes every floating format NaN. Any byte is a valid integer, so those need a second."""


def is_floating(scalar: str) -> bool:
    return scalar in ("f64", "f32", "f16", "bf16", "e4m3", "e5m2")


def poison(scalar: str, turn: int) -> int:
    return POISONS[0 if is_floating(scalar) else turn]


@cache
def _eight_bits(scalar: str) -> Array:
    codes = np.arange(256, dtype=np.uint16)
    if scalar == "e5m2":
        return (codes << 8).view(np.float16).astype(np.float32)
    # An e4m3 is a half whose exponent lacks its top bit, and is biased by 8 less.
    halves = ((codes & 0x80) << 8 | (codes & 0x7F) << 7).view(np.float16).astype(np.float32)
    return np.where(codes & 0x7F == 0x7F, np.float32("nan"), halves * 256)


def decode(stored: Array, scalar: str) -> Array:
    """The formats that NumPy lacks become float32."""
    if scalar == "bf16":
        return (stored.astype(np.uint32) << 16).view(np.float32)
    decoded: Array = _eight_bits(scalar)[stored] if scalar in ("e4m3", "e5m2") else stored
    return decoded


def encode(values: Array, scalar: str) -> Array:
    """To the nearest."""
    encoded: Array
    if scalar == "bf16":
        bits = values.astype(np.float32).view(np.uint32)
        encoded = np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    elif scalar in ("e4m3", "e5m2"):
        finite = _eight_bits(scalar)[:128][np.isfinite(_eight_bits(scalar)[:128])]
        nearest = np.searchsorted((finite[1:] + finite[:-1]) / 2, np.abs(values))
        encoded = np.where(np.isnan(values), 0x7F, nearest | np.signbit(values) * 0x80)
    else:
        encoded = values
    return encoded.astype(STORED[scalar])


def generator(name: str) -> np.random.Generator:
    """Seeded by the argument's name, so that all who take it get the same numbers, each in their own type."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def random_values(argument: Argument) -> Array:
    if not (record := argument.record):
        return _random(argument.name, argument.scalar, argument.bounds, argument.shape)
    rows = filled(argument, 0).reshape(-1, record.size)
    for each in record.fields:
        made = _random(argument.name + each.name, each.scalar, each.bounds, (len(rows), each.count)).view(np.uint8)
        rows[:, each.offset : each.offset + made.shape[1]] = made
    return rows.reshape(argument.shape)


def _random(name: str, scalar: str, bounds: tuple[Number, Number], shape: tuple[int, ...]) -> Array:
    (low, high), count = bounds, prod(shape)
    values: Array
    if low == high:
        values = np.full(count, low)
    elif isinstance(low, int) and isinstance(high, int):
        values = generator(name).integers(low, high, count, np.uint64 if high > 1 << 63 else np.int64)
    else:
        values = generator(name).uniform(low, high, count)
    return encode(values, scalar).reshape(shape)


def fields_of(argument: Argument) -> dict[str, RecordField]:
    """The parts of a buffer that are compared, by label: itself, or each member of its structs, and so no padding."""
    if argument.record:
        return {f"{argument.name}[]{each.name}": each for each in argument.record.fields}
    return {argument.name: RecordField("", argument.scalar, 0, 1)}


def structured(record: Record) -> np.dtype[np.void]:
    """The struct as NumPy knows it, with fields such as `inner.value`."""
    formats = [(STORED[each.scalar], (each.count,) if each.count > 1 else ()) for each in record.fields]
    names, offsets = [each.name[1:] for each in record.fields], [each.offset for each in record.fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": record.size})


def split(argument: Argument, stored: Array) -> dict[str, Array]:
    """The values of each of `fields_of`: flat, and in types that NumPy has."""
    rows = stored.reshape(-1).view(np.uint8).reshape(-1, argument.record.size if argument.record else stored.itemsize)
    parts = {}
    for label, each in fields_of(argument).items():
        dtype = np.dtype("u1" if each.scalar == "bool" else STORED[each.scalar])
        column = np.ascontiguousarray(rows[:, each.offset : each.offset + each.count * dtype.itemsize])
        parts[label] = decode(column.reshape(-1).view(dtype), each.scalar)
    return parts


def place(argument: Argument, field: RecordField, index: int) -> str:
    """One value of a field as C++ names it: `best[3].index`."""
    item, lane = divmod(index, field.count)
    return f"{argument.name}[{item}]{field.name}" + f"[{lane}]" * (field.count > 1)


def filled(argument: Argument, byte: int) -> Array:
    dtype = np.dtype(STORED[argument.scalar])
    return np.full(prod(argument.shape) * dtype.itemsize, byte, np.uint8).view(dtype).reshape(argument.shape)
