"""One trial: get the reference's answer, verify the candidate against it, and time it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from warplens.tune.worker.answers import Answer, Reach, python_answer, reach_of, scalar_of, settled
from warplens.tune.worker.buffers import Buffer, Buffers, is_setting, is_written
from warplens.tune.worker.clock import Clock
from warplens.tune.worker.driver import Gpu, LoadedModule, call
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.inspector import Expected, Inspector
from warplens.tune.worker.memory import download, holding
from warplens.tune.worker.messages import Busy, Call, Launch, PythonCall, Timed, Trial
from warplens.tune.worker.runners import Ready, runner
from warplens.tune.worker.values import fields_of, split

FEWEST_SAMPLES = 3
_SLOW_MS = 100
_FIRST_CALL_SECONDS = 60
"""A library may compile its kernels then."""
_KEPT_ANSWERS = 4
"""A Python reference gives one for each set of types that the candidates take."""


@dataclass(frozen=True)
class _Standard:
    expected: Mapping[str, Expected]
    reach: Reach


class Bench:
    def __init__(self, gpu: Gpu, checks: bytes, tell: Callable[[Busy], None], scratch: str) -> None:
        self._gpu, self._tell, self._scratch = gpu, tell, scratch
        self._kernels = LoadedModule(checks)
        self._inspector, self._clock = Inspector(gpu, self._kernels), Clock(gpu, self._kernels)
        self._buffers = Buffers(gpu)
        self._standards: dict[Call, _Standard] = {}

    def run(self, trial: Trial) -> Timed:
        """Raises Fault and DriverError, for whoever was last told to be busy."""
        self._tell(Busy(is_candidate=False, is_python=True))
        standard = self._standard(trial)
        standard.reach.require_more_than(trial.rtol, trial.atol)

        is_library = isinstance(trial.candidate, PythonCall)
        self._tell(Busy(is_candidate=True, is_python=True))
        buffers = self._buffers.of(trial.candidate)
        uncompared = _uncompared(trial, buffers, standard.expected)
        kept = {name for name, each in buffers.items() if each.argument.kind == "random"}
        measure = self._clock.library_ms if is_library else self._clock.kernel_ms

        with runner(self._gpu, trial.candidate, buffers) as ready:

            def restore() -> None:
                for name in buffers.keys() - kept:
                    buffers[name].restore(1)
                ready.load_symbols()

            def inspect(patterns: Mapping[str, int], turn: int) -> float:
                ready.save_symbols()
                return self._inspector.inspect(buffers, patterns, standard.expected, uncompared, trial, turn)

            self._tell(Busy(is_candidate=True, is_python=False, expected_seconds=_FIRST_CALL_SECONDS * is_library))
            patterns = prepare(buffers, ready, 0)
            ready.run()
            call("cuCtxSynchronize")
            error = inspect(patterns, 0)
            # The second launch, with other poison and guards, is the warm-up too. If it is slow, it is a sample.
            patterns = prepare(buffers, ready, 1)
            (warm,) = measure(ready.run, lambda: None, 1)
            inspect(patterns, 1)
            times = [warm] if warm > min(trial.hopeless_ms, _SLOW_MS) and not is_library else []
            samples = FEWEST_SAMPLES - 1 if times else trial.samples
            self._tell(Busy(is_candidate=True, is_python=False, expected_seconds=2 * samples * warm / 1000))
            times += measure(ready.run, restore, samples)
            error = max(error, inspect(patterns, 1))
        return Timed(tuple(times), error, uncompared)

    def _standard(self, trial: Trial) -> _Standard:
        reference = trial.reference
        if reference not in self._standards:
            if len(self._standards) >= _KEPT_ANSWERS or not any(_is_alike(reference, each) for each in self._standards):
                self._forget()
            if isinstance(reference, PythonCall):
                answer = python_answer(reference, self._scratch)
            else:
                answer = settled(reference.arguments, lambda turn: self._launch_reference(reference, trial, turn))
            expected = {
                name: Expected(holding(self._gpu, values), scalar_of(values), values.size)
                for name, values in answer.items()
            }
            self._standards[reference] = _Standard(expected, reach_of(answer, reference.arguments))
        return self._standards[reference]

    def _forget(self) -> None:
        self._buffers.clear()
        while self._standards:
            for each in self._standards.popitem()[1].expected.values():
                each.block.free()

    def _launch_reference(self, reference: Launch, trial: Trial, turn: int) -> Answer:
        buffers = self._buffers.of(reference)
        written = {each.name: each for each in reference.arguments if is_written(each)}
        with runner(self._gpu, reference, buffers) as ready:
            self._tell(Busy(is_candidate=False, is_python=False))
            patterns = prepare(buffers, ready, turn)
            ready.run()
            ready.save_symbols()
            call("cuCtxSynchronize")
            self._inspector.inspect(buffers, patterns, {}, written, trial, turn)
        self._tell(Busy(is_candidate=False, is_python=True))
        answer: Answer = {}
        for name, each in written.items():
            answer |= split(each, download(buffers[name].block.address, buffers[name].dtype, buffers[name].count))
        return answer


def _is_alike(reference: Call, other: Call) -> bool:
    """Whether two differ only in their arguments' types, and so belong to one row."""
    return isinstance(reference, PythonCall) and isinstance(other, PythonCall) and reference.function == other.function


def prepare(buffers: Mapping[str, Buffer], ready: Ready, turn: int) -> dict[str, int]:
    """Returns the pattern of each buffer's guards."""
    patterns = {name: buffer.lay_guards(number, turn) for number, (name, buffer) in enumerate(buffers.items())}
    for buffer in buffers.values():
        buffer.restore(turn)
    ready.load_symbols()
    return patterns


def _uncompared(trial: Trial, buffers: Mapping[str, Buffer], expected: Mapping[str, Expected]) -> tuple[str, ...]:
    """The candidate's own counters and flags. Raises Fault unless it writes just what the reference does."""
    counts = {
        label: buffer.block.size // buffer.stride * field.count
        for buffer in buffers.values()
        for label, field in fields_of(buffer.argument).items()
    }
    for label, want in expected.items():
        if label not in counts:
            raise Fault(f"does not take '{label}', which the reference writes")
        if counts[label] != want.count:
            raise Fault(f"has {counts[label]} values in '{label}', and the reference has {want.count}")
    uncompared, shared = [], {each.name for each in trial.reference.arguments}
    for each in filter(is_written, trial.candidate.arguments):
        labels = fields_of(each)
        if not (extra := [label for label in labels if label not in expected]):
            continue
        if each.kind in ("output", "inout") or len(extra) < len(labels):
            raise Fault(f"writes '{extra[0]}', which the reference does not; if it is a workspace, use scratch")
        if each.kind == "zeros" or not (each.name in shared or is_setting(each)):
            uncompared.append(each.name)
    return tuple(uncompared)
