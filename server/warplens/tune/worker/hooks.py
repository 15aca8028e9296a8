"""Call the user's Python: makers of arguments, references and library rivals."""

import inspect
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from warplens.tune.worker.faults import Fault
from warplens.tune.worker.messages import Argument, PythonFunction
from warplens.tune.worker.values import STORED, Array, decode, encode, filled, generator, random_values, structured


@cache
def _module(path: str) -> ModuleType:
    name = os.path.splitext(os.path.basename(path))[0]
    spec = spec_from_file_location(f"warplens_hook_{name}", path)
    assert spec and spec.loader
    sys.path.append(os.path.dirname(path))
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def guarded(function: PythonFunction, work: Callable[[], Any]) -> Any:
    try:
        return work()
    except Fault:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == function.path]
        where = f" on line {lines[-1]} of {os.path.basename(function.path)}" if lines else ""
        raise Fault(f"raises {type(error).__name__}{where}: {' '.join(str(error).split())[:500]}") from None


class Hook:
    def __init__(self, function: PythonFunction, offered: Sequence[str]) -> None:
        self._function = function
        self.module = guarded(function, lambda: _module(function.path))
        self._callable: Any = getattr(self.module, function.name, None)
        if not callable(self._callable):
            raise Fault(f"does not exist: {os.path.basename(function.path)} has no function '{function.name}'")
        self._aliases = _aliases(offered, dict(function.names))
        available = list(dict.fromkeys([*(each.partition(".")[0] for each in offered), *self._aliases]))
        available += (name for name, _ in function.names if name not in available)
        self.takes: dict[str, str] = {}
        """Each of our names that it asks for, with its own spelling: `in` is no Python name, so `in_` gets it."""
        for each in guarded(function, lambda: inspect.signature(self._callable)).parameters.values():
            name = each.name if each.name in available else each.name.removesuffix("_")
            if each.kind is each.VAR_KEYWORD:
                self.takes = {name: name for name in available} | self.takes
            elif name in available:
                self.takes[name] = each.name
            elif each.default is each.empty and each.kind is not each.VAR_POSITIONAL:
                raise Fault(f"asks for '{each.name}', which is none of {', '.join(available)}")

    def wants(self, name: str) -> bool:
        return name.partition(".")[0] in self.takes or any(self._aliases.get(each) == name for each in self.takes)

    def __call__(self, values: Mapping[str, object]) -> Any:
        known = {**dict(self._function.names), **_nested(values)}
        known |= {alias: values[name] for alias, name in self._aliases.items() if name in values}
        return guarded(self._function, lambda: self._callable(**{own: known[name] for name, own in self.takes.items()}))


def _aliases(names: Sequence[str], taken: Collection[str] = ()) -> dict[str, str]:
    """`y` stands for the member `p.y`, if nothing else has that name."""
    counts = Counter(each.rpartition(".")[2] for each in names)
    members = ((each.rpartition(".")[2], each) for each in names if "." in each)
    return {alias: name for alias, name in members if counts[alias] == 1 and alias not in taken}


def _nested(values: Mapping[str, object]) -> dict[str, object]:
    """The members of a struct become the attributes of one object."""
    structs: dict[str, dict[str, object]] = {}
    for name, value in values.items():
        outer, dot, inner = name.partition(".")
        if dot:
            structs.setdefault(outer, {})[inner] = value
    plain = {name: value for name, value in values.items() if "." not in name}
    return plain | {name: SimpleNamespace(**_nested(members)) for name, members in structs.items()}


def on_host(value: Any) -> Array:
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    if hasattr(value, "detach"):  # PyTorch, whose narrow formats NumPy lacks.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy
        value = value.get()
    return np.asarray(value)


def initial(argument: Argument, poison: int = 0) -> Array:
    """What an argument holds before a launch, in its stored format."""
    if argument.kind in ("random", "inout"):
        return random_values(argument)
    if argument.kind == "scalar":
        return encode(np.array(argument.values), argument.scalar)
    if argument.maker:
        with making(argument.name, argument.maker):
            return _made(argument, argument.maker)
    return filled(argument, 0 if argument.kind == "zeros" else poison)


@contextmanager
def making(name: str, maker: PythonFunction) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Fault(f"can't get '{name}': {maker.label} {fault}") from None


def narrowed(maker: PythonFunction) -> PythonFunction:
    """With only the names that it asks for, so that candidates which differ in others share what it made."""
    takes = Hook(maker, ["rng"]).takes
    return replace(maker, names=tuple(pair for pair in maker.names if pair[0] in takes))


def _made(argument: Argument, maker: PythonFunction) -> Array:
    made = _answer_of(narrowed(maker), argument.name)
    is_raw = made.dtype.kind == "V" or not argument.scalar
    if is_raw:
        made = np.frombuffer(made.tobytes(), np.uint8)
        if made.size % np.dtype(STORED[argument.scalar]).itemsize:
            raise Fault(f"returns {made.size} bytes, which is no whole number of {argument.scalar} values")
        if argument.record and made.size % argument.record.size:
            raise Fault(f"returns {made.size} bytes, which is no whole number of structs of {argument.record.size}")
    data = made.view(STORED[argument.scalar]) if is_raw else encode(np.atleast_1d(made), argument.scalar)
    fits = data.nbytes <= argument.size if argument.symbol else data.nbytes == argument.size
    if not argument.by_address and not fits:
        raise Fault(f"returns {data.nbytes} bytes, and the kernel takes {argument.size}")
    return data


@lru_cache(maxsize=32)
def _answer_of(maker: PythonFunction, name: str) -> Array:
    """Asked once, so that a maker that isn't seeded still gives the reference and the candidates the same."""
    made = Hook(maker, ["rng"])({"rng": generator(name)})
    if isinstance(made, bytes | bytearray) or hasattr(made, "_fields_"):
        return np.frombuffer(bytes(made), "V1")
    array: Array = guarded(maker, lambda: on_host(made))
    if array.dtype.kind not in "biufV":
        raise Fault(f"returns {type(made).__name__}, and not an array of numbers, a number or bytes")
    return array


def plain_value(argument: Argument, data: Array) -> object:
    """An argument as a Python function gets it."""
    values = decode(data, argument.scalar).copy()
    if argument.record and not argument.maker:
        return values.view(structured(argument.record)).reshape(
            values.shape[: -1 if argument.record.size > 1 else None]
        )
    return values.item() if not argument.by_address and argument.scalar and values.size == 1 else values


def answers_in(returned: Any, written: Sequence[Argument]) -> dict[str, Any]:
    """What a function returned, by the name of the buffer that each part stands for."""
    names = [each.name for each in written]
    if returned is None:
        return {}
    if isinstance(returned, Mapping):
        returned = {_aliases(names).get(name, name): part for name, part in returned.items()}
        if unknown := [str(name) for name in returned if name not in names]:
            raise Fault(f"returns '{unknown[0]}', which is none of the written buffers, {', '.join(names)}")
        return dict(returned)
    parts = returned if isinstance(returned, tuple) else (returned,)
    for kinds in (("output", "inout", "zeros", "made"), ("output", "inout", "zeros"), ("output", "inout"), ("output",)):
        if len(chosen := [each.name for each in written if each.kind in kinds]) == len(parts):
            return dict(zip(chosen, parts, strict=True))
    raise Fault(f"returns {len(parts)} array(s) for the buffers {', '.join(names)}; return a dict by name")
