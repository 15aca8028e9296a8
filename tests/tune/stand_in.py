"""Runs `tune` with the real compiler and a stand-in for the GPU worker, whose times a test chooses."""

from contextlib import nullcontext
from types import SimpleNamespace

from warplens.commands import tune
from warplens.commands.context import Context
from warplens.commands.options import read_options
from warplens.devices import NAMED
from warplens.tune.worker.messages import Failed, Timed


def tune_with(monkeypatch, path, answer, device="h100", **options):
    """`answer` gets a trial, and gives milliseconds or a Failed."""

    def run(trial, patience):
        reply = answer(trial)
        return reply if isinstance(reply, Failed) else Timed((reply,) * trial.samples, 0.0)

    monkeypatch.setattr(tune, "local_gpus", lambda context: [NAMED[device]])
    monkeypatch.setattr(tune, "compile_checks", lambda *ignored: b"")
    monkeypatch.setattr(tune, "Worker", lambda *ignored: nullcontext(SimpleNamespace(run=run)))
    return execute({"paths": [str(path)], **options}, Context(path.parent))


def execute(arguments, context):
    return tune.to_json(tune.run(read_options(arguments, tune.TuneOptions), context), context)


def by_block(times):
    return lambda trial: times[trial.candidate.block[0]]
