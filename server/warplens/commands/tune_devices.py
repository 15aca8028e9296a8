"""Which device `tune` works for, and which Python runs its worker."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from warplens.code.targets import Target
from warplens.commands.context import Context
from warplens.devices import NAMED, Device, describe, find_devices, parse_devices
from warplens.model import UserError
from warplens.process import run
from warplens.project.python import project_python
from warplens.project.settings import Settings
from warplens.tune.worker.messages import NEEDED_MODULES

_CAN_BE_A_WORKER = (
    "import sys, importlib.util as u; sys.exit(sys.version_info < (3, 10) or not all(map(u.find_spec, sys.argv[1:])))"
)


def local_gpus(context: Context) -> list[Device]:
    """In CUDA's order."""
    return [each for each in find_devices(cancel=context.cancel) if each.vendor == "nvidia"]


def named_device(name: str) -> Device:
    device = parse_devices(name)[0]
    if device.vendor != "nvidia":
        raise UserError(f"{device.name} is no NVIDIA GPU, and only those can be tuned for")
    return device


def stand_in(targets: Sequence[Target]) -> Device:
    """A named device for a plan, where none is here and none was asked for."""
    devices = [each for each in NAMED.values() if each.cc]
    return next((each for target in targets for each in devices if each.cc == target.cc), NAMED["a100"])


def chosen_gpu(gpus: Sequence[Device], name: str | None, number: int = 0) -> Device:
    """The one of this number, counting round, among all or among those with `name` in the words of their own."""
    if not gpus:
        raise UserError("no NVIDIA GPU was found; `warplens tune --plan --device h100` shows the plan without one")
    wanted = re.sub(r"[\s_-]", "", (name or "").lower())
    pattern = r"\b" + r"[\s_-]*".join(map(re.escape, wanted)) + r"\b"
    if found := [each for each in gpus if re.search(pattern, each.name.lower())]:
        return found[number % len(found)]
    raise UserError(f"--device {name} is none of this machine's GPUs, {describe(gpus)}; add --plan to pretend")


def worker_python(settings: Settings, has_hooks: bool, context: Context) -> str:
    """The project's own comes first if it has Python functions to call, since it has their libraries."""
    is_ours_able = all(find_spec(name.partition(".")[0]) and find_spec(name) for name in NEEDED_MODULES)
    if has_hooks or not is_ours_able:
        theirs = project_python((context.overrides and context.overrides.python) or settings.python, settings.folder)
        if os.path.dirname(theirs.path) != os.path.dirname(sys.executable) and (theirs.is_chosen or not is_ours_able):
            command = [theirs.path, "-c", _CAN_BE_A_WORKER, *NEEDED_MODULES]
            if run(command, timeout=60, cancel=context.cancel).status == 0:
                return theirs.path
    if not is_ours_able:
        raise UserError("timing needs cuda-bindings and NumPy; install warplens with its extra `gpu`")
    return sys.executable
