"""What a block starts from: a launch, with typical values wherever it leaves one open."""

import struct
from collections.abc import Iterator, Mapping
from math import prod
from zlib import crc32

import numpy as np
from msgspec import Struct

from warplens.access.alu import WARP, WORD, Value
from warplens.access.launch import MAX_THREADS, KernelLaunch, KernelSource, LaunchSource
from warplens.access.machine import LOCAL_WINDOW, SHARED_WINDOW
from warplens.access.operands import TRUE, constant
from warplens.access.program import SassProgram
from warplens.access.registers import Mask
from warplens.code.function import Function
from warplens.code.instructions import Storage
from warplens.lazy import lazy_pattern
from warplens.source.selectors import split_commas

# For each trial, the values that integer parameters take in turn. Some must be large while others are small.
_SIZES = ((1024,), (192,), (1536, 24), (24, 1536), (1001, 1001, 37, 37), (37, 37, 1001, 1001))
_FLOATS = (1.0, 0.5, 2.0, 0.0, 1.0, 0.25)
_GRIDS = (8, 32, 4, 8, 33, 3)
_ROWS = (256, 128, 256, 256, 128, 128)
_TILES = ((16, 16, 1), (32, 8, 1), (32, 32, 1), (32, 4, 1), (16, 16, 1), (32, 8, 1))
_BOXES = ((8, 8, 4), (32, 4, 2), (16, 8, 2), (32, 4, 4), (8, 8, 8), (32, 2, 2))
_OFTEN_ONE = lazy_pattern(r"(?i)stride|^inc|step|chan|^s[a-z]?$|_s[a-z]?$|dilat|^cn$|comp")
_SMALL = lazy_pattern(r"(?i)log|shift|bits")
_THREAD_ID = ("SR_TID.X", "SR_TID.Y", "SR_TID.Z")
_ZEROS = ("SR_CTAID.X", "SR_CTAID.Y", "SR_CTAID.Z", "SR_CgaCtaId")
_WHOLE = lazy_pattern(r"(?:(?:un)?signed |long |const )*(?:bool|char|short|int|long)(?: const)?")


class BlockStart(Struct, frozen=True, eq=False):
    slots: Mapping[str, Value]
    threads: Mask
    block: tuple[int, ...]
    assumed: Mapping[str, object]
    """The values that were not given, of those that the code reads."""

    def __str__(self) -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.assumed.items())


def trials(program: SassProgram, source: KernelSource, launch: KernelLaunch, cc: int) -> Iterator[BlockStart]:
    """One if all that the code reads is given. `cc` is the compute capability, as 90."""
    shape_at, parameters_at = (0x360, 0x380) if cc >= 100 else (0, 0x210 if cc >= 90 else 0x160)
    fixed, pointers, met = dict(_fixed(program, cc)), _pointer_words(source.ptx), []
    for number in range(len(_SIZES)):
        block = _block(launch, program, number, shape_at)
        # One block is all that a LAUNCH line speaks of, unless it gives a grid.
        typical = 1 if launch.source is LaunchSource.LAUNCH and not number else _GRIDS[number]
        grid = [each or typical for each in launch.grid]
        words = {constant(0, at): each for at, each in zip(_shape_offsets(shape_at), (*block, *grid), strict=True)}
        assumed: dict[str, object] = {"block": _spelled(block)} if None in launch.block else {}
        if any(
            each is None and constant(0, at) in program.inputs
            for each, at in zip(launch.grid, _shape_offsets(shape_at)[3:], strict=True)
        ):
            assumed["grid"] = typical
        offset = parameters_at
        for index, parameter, name, value in _parameters(source, launch, pointers, number):
            offset += (
                -offset % parameter.alignment
                if parameter.alignment <= 16
                else -(offset - parameters_at) % parameter.alignment
            )
            own = dict(_words(parameter, index, offset, value, pointers))
            for slot, word in own.items():
                words[slot] = words.get(slot, 0) | word
            if value is not None and index not in launch.arguments and not program.inputs.isdisjoint(own):
                assumed[name] = value
            offset += parameter.size
        if assumed not in met:
            met.append(assumed)
            thread = np.arange(-(-prod(block) // WARP) * WARP)
            yield BlockStart({**fixed, **words, **_identities(thread, block)}, thread < prod(block), block, assumed)


def _spelled(block: tuple[int, ...]) -> object:
    return block if block[2] > 1 else block[:2] if block[1] > 1 else block[0]


def _shape_offsets(start: int) -> list[int]:
    """Of blockDim, then gridDim."""
    return [start + each for each in ((0, 4, 8, 16, 20, 24) if start else (0, 4, 8, 12, 16, 20))]


def _block(launch: KernelLaunch, program: SassProgram, number: int, shape_at: int) -> tuple[int, ...]:
    """A kernel that reads y or z is taken to have them."""
    is_read = [not program.inputs.isdisjoint((_THREAD_ID[axis], constant(0, shape_at + 4 * axis))) for axis in range(3)]
    most = launch.most_threads or MAX_THREADS
    row = (min(launch.most_threads or _ROWS[number], MAX_THREADS), 1, 1)
    typical = _BOXES[number] if is_read[2] else _TILES[number] if is_read[1] else row
    block = [known or each for known, each in zip(launch.block, typical, strict=True)]
    for axis in (2, 1, 0):
        if launch.block[axis] is None and prod(block) > most:
            block[axis] = max(1, most * block[axis] // prod(block))
    return tuple(block) if prod(block) <= MAX_THREADS else row


def _identities(thread: Value, block: tuple[int, ...]) -> dict[str, Value]:
    lane, (x, y, z) = thread % WARP, block
    own, places = 1 << lane, (thread % x, thread // x % y if y > 1 else 0, thread // (x * y) if z > 1 else 0)
    masks = {"EQ": own, "LT": own - 1, "LE": 2 * own - 1, "GT": -2 * own & WORD, "GE": -own & WORD}
    named = {f"SR_{name}MASK": each for name, each in masks.items()}
    return {**dict(zip(_THREAD_ID, places, strict=True)), "SR_LANEID": lane, **named}


def _fixed(program: SassProgram, cc: int) -> Iterator[tuple[str, Value]]:
    """What is the same in every launch. Each variable of the module lies at an aligned place of its own."""
    yield from (
        (TRUE, True),
        ("SR_SWINHI", SHARED_WINDOW),
        ("SR_LWINHI", LOCAL_WINDOW),
        *dict.fromkeys(_ZEROS, 0).items(),
    )
    if cc < 100:
        windows = (0, SHARED_WINDOW, 0, LOCAL_WINDOW)
        yield from ((constant(0, 0x18 + 4 * at), each) for at, each in enumerate(windows))
    for slot in program.inputs:
        if slot.startswith("#"):
            yield slot, int(slot[1:])
        elif slot.startswith("c4:"):
            yield slot, 0x4000 + int(slot[3:]) if int(slot[3:]) % 8 else 0
        elif slot.startswith(("32@", "`")):
            name = slot.partition("(")[2].encode()
            yield slot, 0x5000 + crc32(name) % 4096 if "@hi" in slot else 0 if "@lo" in slot else crc32(name) % 64 << 16


def _pointer_words(ptx: Function) -> set[tuple[str, int]]:
    """The parameters, and the offsets in them, of the values that PTX takes for global addresses."""
    homes: dict[str, tuple[str, int]] = {}
    found = set()
    for each in ptx.instructions:
        if each.op == "ld" and each.opcode.space == "param" and each.opcode.endswith("64"):
            name, _, offset = each.operands[1].strip("[]").partition("+")
            name = homes.get(name, (name,))[0]
            for at, register in enumerate(each.operands[0].strip("{}").split(", ")):
                homes[register] = name, (int(offset) if offset.isdigit() else 0) + 8 * at
        elif each.op == "mov" and "_param_" in each.operand_text:
            homes[each.operands[0]] = each.operands[1], -1
        elif each.opcode.startswith("cvta.to.global") and each.operands[1] in homes:
            found.add(homes[each.operands[1]])
    return found


def _parameters(
    source: KernelSource, launch: KernelLaunch, pointers: set[tuple[str, int]], number: int
) -> Iterator[tuple[int, Storage, str, int | float | None]]:
    """Each with its name and value. That is None for a struct, and for a pointer that isn't null."""
    types, sizes, turn = split_commas(source.ptx.name.parameters[1:-1]), _SIZES[number], 0
    for index, (parameter, name) in enumerate(zip(source.ptx.parameters, source.parameter_names, strict=True)):
        written = types[index] if len(types) == len(source.ptx.parameters) else ""
        if parameter.length is None and parameter.bits == 64 and "*" in written:
            pointers.add((parameter.name, 0))
        value: int | float | None = launch.arguments.get(index)
        is_float = parameter.kind == "f" or written in ("float", "double")
        if parameter.length is not None or ((parameter.name, 0) in pointers and value != 0):
            value = None
        elif is_float:
            value = _FLOATS[number] if value is None else float(value)
        elif value is not None:
            value = int(value)
        elif parameter.bits == 8 or (written and not _WHOLE.fullmatch(written)):  # A bool or an enum.
            value = 1 - number % 2
        elif name and (_SMALL.search(name) or (_OFTEN_ONE.search(name) and number % 2)):
            value = 5 + number % 3 if _SMALL.search(name) else 1
        else:
            value, turn = sizes[turn % len(sizes)], turn + 1
        yield index, parameter, name or f"parameter {index + 1}", value


def _words(
    parameter: Storage, index: int, offset: int, value: int | float | None, pointers: set[tuple[str, int]]
) -> Iterator[tuple[str, int]]:
    if value is None:
        for name, at in pointers:
            if name == parameter.name and at >= 0:
                yield constant(0, offset + at), 0x1000_0000
                yield constant(0, offset + at + 4), 0x100 + 16 * (index + at)
        return
    if isinstance(value, float):
        value = int.from_bytes(
            struct.pack("d" if parameter.bits == 64 else "f", max(-3e38, min(value, 3e38))), "little"
        )
    bits = value % (1 << parameter.bits) << 8 * (offset % 4)
    for at in range(0, parameter.size, 4):
        yield constant(0, offset - offset % 4 + at), bits >> 8 * at & WORD
