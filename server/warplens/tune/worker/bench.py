"""One trial: get the reference's answer, verify the candidate against it, and time it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from warplens.tune.worker.answers import Answer, Reach, python_answer, reach_of, scalar_of, settled
from warplens.tune.worker.buffers import Buffer, Buffers, is_written
from warplens.tune.worker.clock import Clock
from warplens.tune.worker.driver import Gpu, LoadedModule, call
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.inspector import Expected, Inspector
from warplens.tune.worker.memory import download, holding
from warplens.tune.worker.messages import Busy, Call, Launch, PythonCall, Timed, Trial
from warplens.tune.worker.runners import runner
from warplens.tune.worker.values import decode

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
        uncompared = _uncompared(trial.candidate, buffers, standard.expected)
        kept = {name for name, each in buffers.items() if each.argument.kind == "random"}
        measure = self._clock.library_ms if is_library else self._clock.kernel_ms

        def restore() -> None:
            for name in buffers.keys() - kept:
                buffers[name].restore(1)

        with runner(self._gpu, trial.candidate, buffers) as run:
            self._tell(Busy(is_candidate=True, is_python=False, expected_seconds=_FIRST_CALL_SECONDS * is_library))
            patterns = _prepare(buffers, 0)
            run()
            call("cuCtxSynchronize")
            error = self._inspector.inspect(buffers, patterns, standard.expected, trial, 0)
            # The second launch, with other poison and guards, is the warm-up too. If it is slow, it is a sample.
            patterns = _prepare(buffers, 1)
            (warm,) = measure(run, lambda: None, 1)
            self._inspector.inspect(buffers, patterns, standard.expected, trial, 1)
            times = [warm] if warm > min(trial.hopeless_ms, _SLOW_MS) and not is_library else []
            samples = FEWEST_SAMPLES - 1 if times else trial.samples
            self._tell(Busy(is_candidate=True, is_python=False, expected_seconds=2 * samples * warm / 1000))
            times += measure(run, restore, samples)
            error = max(error, self._inspector.inspect(buffers, patterns, standard.expected, trial, 1))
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
        with runner(self._gpu, reference, buffers) as run:
            self._tell(Busy(is_candidate=False, is_python=False))
            patterns = _prepare(buffers, turn)
            run()
            call("cuCtxSynchronize")
            self._inspector.inspect(buffers, patterns, {}, trial, turn)
        self._tell(Busy(is_candidate=False, is_python=True))
        answer = {}
        for each in filter(is_written, reference.arguments):
            buffer = buffers[each.name]
            stored = download(buffer.block.address, "u1" if each.scalar == "bool" else buffer.dtype, buffer.count)
            answer[each.name] = decode(stored, each.scalar)
        return answer


def _is_alike(reference: Call, other: Call) -> bool:
    """Whether two differ only in their arguments' types, and so belong to one row."""
    return isinstance(reference, PythonCall) and isinstance(other, PythonCall) and reference.function == other.function


def _prepare(buffers: Mapping[str, Buffer], turn: int) -> dict[str, int]:
    patterns = {name: buffer.lay_guards(number, turn) for number, (name, buffer) in enumerate(buffers.items())}
    for buffer in buffers.values():
        buffer.restore(turn)
    return patterns


def _uncompared(candidate: Call, buffers: Mapping[str, Buffer], expected: Mapping[str, Expected]) -> tuple[str, ...]:
    """The candidate's own counters and flags. Raises Fault unless it writes just what the reference does."""
    for name, want in expected.items():
        if name not in buffers:
            raise Fault(f"does not take '{name}', which the reference writes")
        if buffers[name].count != want.count:
            raise Fault(f"has {buffers[name].count} values in '{name}', and the reference has {want.count}")
    extra = [each for each in candidate.arguments if is_written(each) and each.name not in expected]
    for each in extra:
        if each.kind in ("output", "inout"):
            raise Fault(f"writes '{each.name}', which the reference does not; if it is a workspace, use scratch")
    return tuple(each.name for each in extra if each.kind == "zeros")
