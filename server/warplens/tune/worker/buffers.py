"""Arguments on the device, and putting them back as they were."""

from collections import OrderedDict
from dataclasses import replace
from math import prod

import numpy as np

from warplens.tune.worker.driver import Gpu, call
from warplens.tune.worker.hooks import initial, making, narrowed
from warplens.tune.worker.memory import Block, holding
from warplens.tune.worker.messages import Argument, Call
from warplens.tune.worker.values import STORED, is_floating, poison

_KEPT_FORMS = 2
"""Of one argument, where its type or length depends on a parameter."""


def is_buffer(argument: Argument) -> bool:
    return (argument.by_address or argument.is_writable) and argument.is_data and argument.kind != "null"


def is_written(argument: Argument) -> bool:
    """Whether it is compared with the reference's. What Python makes may be, if the kernel can write it."""
    may_be = argument.kind in ("output", "inout", "zeros", "made", "scalar")
    return may_be and is_buffer(argument) and not argument.is_const


def is_setting(argument: Argument) -> bool:
    """A member with a plain value. Most are only read, be the pointer to their struct const or not."""
    return bool(argument.holder) and argument.kind in ("scalar", "made") and not argument.by_address


class Buffer:
    def __init__(self, gpu: Gpu, argument: Argument) -> None:
        self.argument, self.shape = argument, argument.shape
        self.dtype = np.dtype(STORED[argument.scalar])
        self.pristine: Block | None = None
        if argument.kind in ("random", "inout", "made", "scalar"):
            data = initial(argument)
            self.shape, self.pristine = data.shape, holding(gpu, data)
        self.count = prod(self.shape)
        self.stride = argument.record.size if argument.record else self.dtype.itemsize
        self.block = Block(gpu, self.count * self.dtype.itemsize)

    def lay_guards(self, number: int, turn: int) -> int:
        """Returns the pattern. Each buffer has its own, or a copy from one guard to another would go unseen.

        On the first turn it is NaN, which taints a stray read. On the second it is small, so that adding changes it.
        """
        is_nan = is_floating(self.argument.scalar) and not turn
        pattern = 0x7FF87FC1 + number % 32 if is_nan else 0x01010101 * (0x11 + 0x40 * (not turn) + number % 32)
        call("cuMemsetD32Async", self.block.start, pattern, self.block.whole // 4, 0)
        return pattern

    def restore(self, turn: int) -> None:
        if not self.block.size:
            return
        if self.pristine:
            call("cuMemcpyDtoDAsync", self.block.address, self.pristine.address, self.block.size, 0)
        else:
            byte = 0 if self.argument.kind == "zeros" else poison(self.argument.scalar, turn)
            call("cuMemsetD8Async", self.block.address, byte, self.block.size, 0)

    def free(self) -> None:
        for block in filter(None, (self.block, self.pristine)):
            block.free()


class Buffers:
    """Kept from one candidate to the next, since making random numbers takes longer than most kernels."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._kept: dict[str, OrderedDict[Argument, Buffer]] = {}

    def of(self, wanted: Call) -> dict[str, Buffer]:
        buffers = {}
        for argument in filter(is_buffer, wanted.arguments):
            forms, key = self._kept.setdefault(argument.name, OrderedDict()), _cache_key(argument)
            if key not in forms:
                if len(forms) >= _KEPT_FORMS:
                    forms.popitem(last=False)[1].free()
                forms[key] = Buffer(self._gpu, argument)
            forms.move_to_end(key)
            buffers[argument.name] = forms[key]
        return buffers

    def clear(self) -> None:
        for forms in self._kept.values():
            while forms:
                forms.popitem()[1].free()


def _cache_key(argument: Argument) -> Argument:
    if argument.maker:
        with making(argument.name, argument.maker):
            argument = replace(argument, maker=narrowed(argument.maker))
    return replace(argument, is_const=False, symbol="", holder="", offset=0, is_passed=True)
