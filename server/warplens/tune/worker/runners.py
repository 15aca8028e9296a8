"""Set a kernel or a library function up to be run many times."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import prod
from typing import Any

from warplens.tune.worker.buffers import Buffer, is_written
from warplens.tune.worker.driver import Gpu, LoadedModule, call, launch
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.hooks import Hook, answers_in, guarded, initial, on_host, plain_value
from warplens.tune.worker.memory import download, upload
from warplens.tune.worker.messages import Argument, Call, Launch, PythonCall
from warplens.tune.worker.values import Array, decode, encode

Run = Callable[[], None]
_TORCH_TYPES = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


@contextmanager
def runner(gpu: Gpu, wanted: Call, buffers: Mapping[str, Buffer]) -> Iterator[Run]:
    if isinstance(wanted, PythonCall):
        yield _library(gpu, wanted, buffers)
        return
    module = LoadedModule(wanted.cubin, wanted.relocatable)
    try:
        yield _kernel(module, wanted, buffers)
    finally:
        module.unload()


def _kernel(module: LoadedModule, wanted: Launch, buffers: Mapping[str, Buffer]) -> Run:
    def packed(argument: Argument) -> bytes:
        if argument.by_address:
            return struct.pack("<Q", buffers[argument.name].block.address if argument.name in buffers else 0)
        return initial(argument).tobytes()

    for each in wanted.arguments:
        if each.symbol and (data := packed(each)):
            held = ctypes.create_string_buffer(data)
            call("cuMemcpyHtoD", module.variable(each.symbol), ctypes.addressof(held), len(data))
    function = module.function(wanted.symbol, wanted.smem)
    parameters = [packed(each) for each in wanted.arguments if not each.symbol]
    return lambda: launch(function, wanted.grid, wanted.block, wanted.smem, parameters)


class DeviceArray:
    """What `cupy.asarray` and `torch.as_tensor` take with no copy, and `numpy.asarray` with one."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self.__cuda_array_interface__ = {
            "shape": buffer.shape,
            "typestr": "<i2" if buffer.argument.scalar == "bf16" else buffer.dtype.str,
            "data": (buffer.block.address, False),
            "strides": None,
            "version": 3,
        }

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        buffer = self._buffer
        stored = download(buffer.block.address, buffer.dtype, buffer.count)
        return decode(stored, buffer.argument.scalar).reshape(buffer.shape)


def _wrapped(buffer: Buffer, libraries: set[str], ordinal: int) -> Any:
    """In the array type of the library that the function's file imports."""
    array = DeviceArray(buffer)
    if "torch" in libraries:
        torch = sys.modules["torch"]
        torch.cuda.set_device(ordinal)
        tensor = torch.as_tensor(array, device=f"cuda:{ordinal}")
        scalar = buffer.argument.scalar
        return tensor.view(getattr(torch, _TORCH_TYPES[scalar])) if scalar in _TORCH_TYPES else tensor
    return sys.modules["cupy"].asarray(array) if "cupy" in libraries else array


def _library(gpu: Gpu, wanted: PythonCall, buffers: Mapping[str, Buffer]) -> Run:
    hook = Hook(wanted.function, [each.name for each in wanted.arguments])
    libraries = {each.__name__.partition(".")[0] for each in vars(hook.module).values() if isinstance(each, type(sys))}
    values: dict[str, object] = {each.name: None for each in wanted.arguments}
    values |= {each.name: plain_value(each, initial(each)) for each in wanted.arguments if not each.by_address}
    for name, buffer in buffers.items():
        values[name] = guarded(wanted.function, lambda buffer=buffer: _wrapped(buffer, libraries, gpu.ordinal))  # type: ignore[misc]
    written = list(filter(is_written, wanted.arguments))

    def run() -> None:
        returned = hook(values)
        gpu.make_current()
        for name, answer in answers_in(returned, written).items():
            _put(answer, buffers[name], wanted)

    return run


def _put(answer: Any, buffer: Buffer, wanted: PythonCall) -> None:
    """A function that returns its result pays for the copy into the output, as its caller would."""
    facts = guarded(wanted.function, lambda: getattr(answer, "__cuda_array_interface__", None))
    if facts and facts["data"][0] == buffer.block.address:
        return
    count = prod(facts["shape"]) if facts else 0
    if facts and not facts.get("strides") and facts["typestr"] == buffer.dtype.str and count == buffer.count:
        call("cuMemcpyDtoDAsync", buffer.block.address, facts["data"][0], buffer.block.size, 0)
        return
    data = guarded(wanted.function, lambda: encode(on_host(answer).reshape(-1), buffer.argument.scalar))
    if data.size != buffer.count:
        raise Fault(f"returns {data.size} values for '{buffer.argument.name}', which holds {buffer.count}")
    upload(buffer.block.address, data)
