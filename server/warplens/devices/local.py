"""Find this machine's GPUs."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from warplens.devices.device import Device
from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import Cancel, run

PROBE = (sys.executable, "-I", "-S", str(Path(__file__).with_name("probe.py")))
"""Prints a JSON list of Device fields. It is a process of its own because a driver reads the environment only once."""
PROBE_SECONDS = 60


def find_devices(env: Mapping[str, str] | None = None, cancel: Cancel | None = None) -> tuple[Device, ...]:
    """The GPUs that a program started with `env` can use: NVIDIA's in CUDA's order, then AMD's."""
    done = run(PROBE, timeout=PROBE_SECONDS, env=env, cancel=cancel)
    if done.timed_out:
        raise UserError(f"the GPU driver did not answer within {PROBE_SECONDS} s")
    if done.status != 0:
        cause = to_text(done.stderr).strip().rpartition("\n")[2] or f"status {done.status}"
        raise UserError(f"asking the driver for its GPUs failed: {cause}")
    return read_probe(to_text(done.stdout))


def read_probe(printed: str) -> tuple[Device, ...]:
    # A preloaded library may have printed too, so the answer is the line that has the probe's form.
    lines = [line for line in printed.splitlines() if line.startswith(("[]", '[{"'))]
    return tuple(Device(**fields) for fields in json.loads(lines[-1]))
