"""Set a kernel or a library function up to be run many times."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np

from warplens.tune.worker.buffers import Buffer, is_written
from warplens.tune.worker.driver import Gpu, LoadedModule, call, launch, launch_attributes
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.hooks import Hook, answers_in, guarded, initial, on_host, plain_value
from warplens.tune.worker.memory import Block, download, upload
from warplens.tune.worker.messages import Call, Launch, PythonCall
from warplens.tune.worker.packing import Packer
from warplens.tune.worker.values import Array, decode, encode

Run = Callable[[], None]
_TORCH_TYPES = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


@dataclass(frozen=True)
class Ready:
    run: Run
    symbols: Sequence[tuple[int, Block]] = ()
    """As `Packer.variables`."""

    def load_symbols(self) -> None:
        for address, block in self.symbols:
            call("cuMemcpyDtoDAsync", address, block.address, block.size, 0)

    def save_symbols(self) -> None:
        for address, block in self.symbols:
            call("cuMemcpyDtoDAsync", block.address, address, block.size, 0)


@contextmanager
def runner(gpu: Gpu, wanted: Call, buffers: Mapping[str, Buffer]) -> Iterator[Ready]:
    if isinstance(wanted, PythonCall):
        yield Ready(_library(gpu, wanted, buffers))
        return
    with ExitStack() as held:
        module = LoadedModule(wanted.cubin, wanted.relocatable)
        held.callback(module.unload)
        yield _kernel(module, wanted, Packer(gpu, wanted.arguments, buffers, held))


def _kernel(module: LoadedModule, wanted: Launch, packer: Packer) -> Ready:
    parameters = []
    for each in (each for each in wanted.arguments if each.is_passed and not each.holder):
        if each.symbol:
            packer.put(each, module.variable(each.symbol))
        else:
            parameters.append(packer.packed(each))
    function = module.function(wanted.symbol, wanted.smem, prod(wanted.own_cluster or wanted.cluster))
    attributes = launch_attributes(() if wanted.own_cluster else wanted.cluster, wanted.is_cooperative)
    run = partial(launch, function, wanted.grid, wanted.block, wanted.smem, parameters, attributes)
    return Ready(run, packer.variables)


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
        if buffer.argument.by_address or buffer.argument.kind in ("output", "inout", "zeros"):
            values[name] = guarded(wanted.function, partial(_wrapped, buffer, libraries, gpu.ordinal))
    written = list(filter(is_written, wanted.arguments))

    @cache
    def target(name: str, library: str) -> Any:
        return _wrapped(buffers[name], {library}, gpu.ordinal)

    def run() -> None:
        returned = hook(values)
        gpu.make_current()
        for name, answer in answers_in(returned, written).items():
            guarded(wanted.function, partial(_put, answer, buffers[name], partial(target, name)))

    return run


def _put(answer: Any, buffer: Buffer, target: Callable[[str], Any]) -> None:
    """A function that returns its result pays for the copy into the output, as its caller would.

    `target` gives the buffer as an array of a library. What is on the GPU stays there, whatever its type and strides.
    """

    def fitted(count: int) -> None:
        if count != buffer.count:
            raise Fault(f"returns {count} values for '{buffer.argument.name}', which holds {buffer.count}")

    scalar = buffer.argument.scalar
    if getattr(answer, "is_cuda", False):  # PyTorch, whose bf16 and fp8 have no array interface.
        answer = answer.detach() if scalar else answer.contiguous().view(sys.modules["torch"].uint8)
        fitted(answer.numel())
        if answer.data_ptr() != buffer.block.address or not answer.is_contiguous():
            target("torch").view(answer.shape).copy_(answer)
        return
    if facts := getattr(answer, "__cuda_array_interface__", None):
        fitted(prod(facts["shape"]))
        if not facts.get("strides") and facts["typestr"] == buffer.dtype.str:
            if facts["data"][0] != buffer.block.address:
                call("cuMemcpyDtoDAsync", buffer.block.address, facts["data"][0], buffer.block.size, 0)
            return
        if type(answer).__module__.startswith("cupy") and scalar not in _TORCH_TYPES:
            target("cupy").reshape(answer.shape)[...] = answer
            return
    values = np.ascontiguousarray(on_host(answer)).reshape(-1)
    data = encode(values, scalar) if scalar else values.view(np.uint8)
    fitted(data.size)
    upload(buffer.block.address, data)
