"""The reference's answer, and whether it is fit to judge by."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from warplens.tune.worker.buffers import is_setting, is_written
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.hooks import Hook, answers_in, guarded, initial, on_host, plain_value
from warplens.tune.worker.messages import Argument, PythonCall
from warplens.tune.worker.values import POISONS, STORED, Array, fields_of, is_floating, place, poison, split

Answer = dict[str, Array]
"""By the labels of `fields_of`."""


@dataclass(frozen=True)
class Reach:
    """How far an answer is from those that take no work."""

    from_zero: float
    changes: tuple[tuple[Array, Array], ...]
    """For a sample of the values that moved most: how far, and how large each is."""

    def require_more_than(self, rtol: float, atol: float) -> None:
        if self.from_zero == 0:
            raise Fault("gives an all-zero answer, which proves nothing; check its arguments and its launch")
        if self.from_zero <= atol or rtol >= 1:
            raise Fault(f"gives values no larger than {self.from_zero:.3g}, so zeros would pass; tighten the tolerance")
        if not any((moved > atol + rtol * size).any() or np.isinf(moved).any() for moved, size in self.changes):
            raise Fault("leaves every buffer as it was, within the tolerance, so doing nothing would pass")


def scalar_of(values: Array) -> str:
    return next(name for name, form in STORED.items() if values.dtype == form and name[0] in "fiu")


def settled(arguments: Sequence[Argument], attempt: Callable[[int], Answer]) -> Answer:
    """`attempt` runs the reference with the poison of a turn. Raises Fault if a value is unwritten or NaN."""
    answer = attempt(0)
    for each in (each for each in arguments if (each.kind == "made" and not each.scalar) or is_setting(each)):
        if fields_of(each).keys() <= answer.keys():
            # What the reference only reads is held to staying as it is. Bytes may hold anything, NaN too.
            before = split(each, initial(each))
            if all(np.array_equal(values, answer[label], equal_nan=True) for label, values in before.items()):
                answer = {label: values for label, values in answer.items() if label not in before}
    fields = {label: (each, field) for each in arguments for label, field in fields_of(each).items() if label in answer}
    outputs = {
        label for label, (each, field) in fields.items() if each.kind == "output" and not is_floating(field.scalar)
    }
    if any(POISONS[0] in answer[label].view(np.uint8) for label in outputs):
        for label, again in attempt(1).items():
            if label in outputs and (differing := np.flatnonzero(again != answer[label])).size:
                raise Fault(f"leaves {place(*fields[label], differing[0])} unwritten")
    for label, values in answer.items():
        if (missing := np.flatnonzero(np.isnan(values))).size:
            share = f"{missing.size} of {values.size} values"
            raise Fault(f"leaves {place(*fields[label], missing[0])} unwritten or NaN ({share}), and NaN never matches")
    if not answer:
        raise Fault("has nothing to compare: no argument of it is an output, inout or zeros")
    return answer


def reach_of(answer: Answer, arguments: Sequence[Argument]) -> Reach:
    largest, changes = 0.0, []
    for each in arguments:
        found = {label: answer[label] for label in fields_of(each) if label in answer and answer[label].size}
        before = split(each, initial(each)) if found and each.kind in ("inout", "made", "scalar") else {}
        for label, values in found.items():
            size = max(float(values.max()), -float(values.min()))
            if before:
                with np.errstate(invalid="ignore"):
                    moved = np.nan_to_num(np.abs(values.astype(float) - before[label]))
                most = np.argpartition(moved, -min(moved.size, 1024))[-1024:]
                changes.append((moved[most], np.abs(values[most].astype(float))))
                size *= each.kind == "inout" or bool(moved.any())
            else:
                changes.append((np.array([size]), np.array([size])))
            largest = max(largest, size)
    return Reach(largest, tuple(changes))


def python_answer(wanted: PythonCall, scratch: str) -> Answer:
    """Kept on disk, since it may take minutes, and a candidate that traps takes this process with it."""
    path = os.path.join(scratch, hashlib.sha256(repr(wanted).encode(errors="replace")).hexdigest() + ".npz")
    if os.path.exists(path):
        with np.load(path) as kept:
            return {name[1:]: kept[name] for name in kept.files}
    answer = settled(wanted.arguments, lambda turn: _attempt(wanted, turn))
    # What a maker returns may differ from one process to the next.
    if not any(each.maker for each in wanted.arguments):
        named: Mapping[str, object] = {f"_{name}": values for name, values in answer.items()}
        np.savez(path, **named)  # type: ignore[arg-type]
    return answer


def _attempt(wanted: PythonCall, turn: int) -> Answer:
    hook = Hook(wanted.function, [each.name for each in wanted.arguments])
    written = list(filter(is_written, wanted.arguments))
    values = {
        each.name: None if each.kind == "null" else plain_value(each, initial(each, poison(each.scalar, turn)))
        for each in wanted.arguments
        if hook.wants(each.name) or each in written
    }
    parts = {each.name: values[each.name] for each in written if hook.wants(each.name)}
    parts |= answers_in(hook(values), written)
    answer: Answer = {}
    for name, part in parts.items():
        found = guarded(wanted.function, lambda part=part: np.ascontiguousarray(on_host(part)).reshape(-1))  # type: ignore[misc]
        argument = next(each for each in written if each.name == name)
        if not argument.scalar:
            if found.nbytes != (size := np.asarray(values[name]).nbytes):
                raise Fault(f"returns {found.nbytes} bytes for '{name}', which holds {size}")
            answer |= split(argument, found.view(np.uint8))
            continue
        if found.dtype.kind not in "biuf" or found.itemsize > 8:
            raise Fault(f"returns {found.dtype} for '{name}', and not real numbers of up to 64 bits")
        if found.size != (count := np.size(values[name])):  # type: ignore[arg-type]
            raise Fault(f"returns {found.size} values for '{name}', which holds {count}")
        answer[name] = found.view(np.uint8) if found.dtype.kind == "b" else found.astype(found.dtype.newbyteorder("="))
    return answer
