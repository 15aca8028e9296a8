"""The bytes that a kernel gets for each argument: numbers, addresses, structs and tensor maps."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from math import prod

import numpy as np
from cuda.bindings import driver

from warplens.tune.worker.buffers import Buffer
from warplens.tune.worker.driver import DriverError, Gpu, call
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.hooks import initial
from warplens.tune.worker.memory import Block, holding, upload
from warplens.tune.worker.messages import Argument, TensorMap

_MAP_BYTES = 128
_MAP_TYPES = {
    "f64": "FLOAT64",
    "f32": "FLOAT32",
    "f16": "FLOAT16",
    "bf16": "BFLOAT16",
    "i32": "INT32",
    "i64": "INT64",
}
"""Any other is copied as an unsigned integer of its size."""


class Packer:
    def __init__(self, gpu: Gpu, arguments: Sequence[Argument], buffers: Mapping[str, Buffer], held: ExitStack) -> None:
        """Closing `held` frees the structs and maps that were passed by address."""
        self._gpu, self._arguments, self._buffers, self._held = gpu, arguments, buffers, held
        self.variables: list[tuple[int, Block]] = []
        """The address of each variable or member that the kernel can write, with the buffer that stands for it."""

    def packed(self, argument: Argument) -> bytes:
        if argument.is_data and argument.by_address:
            buffer = self._buffers.get(argument.name)
            return struct.pack("<Q", buffer.block.address if buffer else 0)
        if argument.is_data:
            return initial(argument).tobytes()
        if argument.tensor_map:
            data = _encoded(argument.name, argument.tensor_map, self._buffers[argument.tensor_map.buffer])
        else:
            data = self._struct(argument)
        if not argument.by_address:
            return data
        block = holding(self._gpu, np.frombuffer(data, np.uint8))
        self._held.callback(block.free)
        self._note_members(argument, block.address)
        return struct.pack("<Q", block.address)

    def put(self, argument: Argument, address: int) -> None:
        """Into a variable of the module."""
        if not (argument.is_writable and argument.is_data):
            upload(address, np.frombuffer(self.packed(argument), np.uint8))
        self._note(argument, address)

    def _note(self, argument: Argument, address: int) -> None:
        if argument.is_writable and argument.is_data:
            self.variables.append((address, self._buffers[argument.name].block))
        elif not argument.by_address:
            self._note_members(argument, address)

    def _note_members(self, holder: Argument, address: int) -> None:
        for each in (each for each in self._arguments if each.holder == holder.name):
            self._note(each, address + each.offset)

    def _struct(self, holder: Argument) -> bytes:
        data = bytearray(holder.shape[0])
        for each in (each for each in self._arguments if each.holder == holder.name):
            part = self.packed(each)
            data[each.offset : each.offset + len(part)] = part
        return bytes(data)


def _encoded(name: str, wanted: TensorMap, buffer: Buffer) -> bytes:
    size = buffer.dtype.itemsize
    # Those of a vector's lanes, the last, join the row that they lie in.
    shape = (*buffer.shape[: len(wanted.box) - 1], prod(buffer.shape[len(wanted.box) - 1 :]))
    if len(buffer.shape) < len(wanted.box):
        raise Fault(f"has a box of {len(wanted.box)} dimensions in '{name}', and '{wanted.buffer}' has {buffer.shape}")
    kind = _MAP_TYPES.get(buffer.argument.scalar, f"UINT{8 * size}")
    swizzle, promotion = (f"{each}B" if each else "NONE" for each in (wanted.swizzle, wanted.l2))
    try:
        # The driver counts from the innermost dimension, and wants no stride for that one.
        encoded = call(
            "cuTensorMapEncodeTiled",
            getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{kind}"),
            len(shape),
            buffer.block.address,
            [driver.cuuint64_t(each) for each in reversed(shape)],
            [driver.cuuint64_t(size * prod(shape[axis:])) for axis in range(len(shape) - 1, -1, -1)],
            [driver.cuuint32_t(each) for each in reversed(wanted.box)],
            [driver.cuuint32_t(1)] * len(shape),
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
            getattr(driver.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{promotion}"),
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    except DriverError as error:
        raise Fault(f"can't get '{name}', a box of {wanted.box} over {shape}: it {error}") from None
    return ctypes.string_at(encoded.getPtr(), _MAP_BYTES)
