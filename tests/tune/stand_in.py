"""Runs `tune` with the real compiler and a stand-in for the GPU worker, whose times a test chooses."""

from contextlib import nullcontext
from types import SimpleNamespace

from warplens.commands import tune
from warplens.commands.context import Context
from warplens.commands.options import read_options
from warplens.devices import NAMED
from warplens.tune.worker.messages import Failed, Timed


def tune_with(monkeypatch, path, answer, device="h100", races=None, **options):
    stand_in(monkeypatch, answer, device, races)
    return execute({"paths": [str(path)], **options}, Context(path.parent))


def stand_in(monkeypatch, answer, device="h100", races=None):
    """`answer` gets a trial, and gives milliseconds or a Failed. `races` gets a call, and gives a reason or None."""

    def run(trial, patience):
        reply = answer(trial)
        return reply if isinstance(reply, Failed) else Timed((reply,) * trial.samples, 0.0)

    worker = SimpleNamespace(run=run, racecheck=lambda call, files: races(call))
    monkeypatch.setattr(tune, "local_gpus", lambda context: [NAMED[device]])
    monkeypatch.setattr(tune, "compile_checks", lambda *ignored: b"")
    monkeypatch.setattr(tune, "Worker", lambda *ignored: nullcontext(worker))
    monkeypatch.setattr(tune, "find_sanitizer", lambda nvcc: "")


def execute(arguments, context):
    return tune.to_json(tune.run(read_options(arguments, tune.TuneOptions), context), context)


def by_block(times):
    return lambda trial: times[trial.candidate.block[0]]
