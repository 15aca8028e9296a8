"""Ask nvcc which programs it would run, so that we can run them ourselves.

nvcc hands every step to a shell, which would execute a `$(…)` in a flag or a path. It therefore sees only
placeholders, and the real values go straight into the arguments of the programs that it names.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.process import Cancel, run, scratch_folder
from warplens.process.child import no_room
from warplens.project.dependencies import Dependencies
from warplens.project.programs import FLAG_VARIABLES, absolute_only, which
from warplens.project.stamps import Stamp, stamp
from warplens.toolchain.locate import HOW_TO_INSTALL, MissingTool, NoToolchain, Nvcc
from warplens.toolchain.memo import Turns

STEM = "WARPLENS_FILE"
"""The placeholder for the input's name."""
_DRY_RUN_SECONDS = 60
_MOST_PLANS = 256
_SETTING = lazy_pattern(r"(\w+)=(.*)")
_TEMPORARY = lazy_pattern(r"(?:\./)?tmpxft_[0-9a-f]+_[0-9a-f]+-")
_SCRATCH = "WARPLENS_SCRATCH/"
_NVCC_VARIABLES = ("PATH", "NVCC_CCBIN")
_GCC_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH", "LD_LIBRARY_PATH")


class Refused(Exception):
    """nvcc, or a program that it names, can't do as asked. The message says why."""

    dependencies: Dependencies | None = None
    """What the compile had read by then."""


class UnknownTarget(Refused):
    """This nvcc has no such architecture."""


class Plan(Struct, frozen=True):
    commands: tuple[tuple[str, ...], ...]
    """Each begins with its program's full path, if that was found."""
    env: Mapping[str, str]
    stamps: tuple[tuple[str, Stamp | None], ...]
    """Of the programs and their data."""

    @property
    def folder(self) -> str:
        """The toolkit's real bin/, also when nvcc is a wrapper script."""
        return self.env.get("_HERE_", "")

    @property
    def identity(self) -> str:
        """All that the outcome depends on, but for the input."""
        return repr((self.commands, self.stamps, [self.env.get(name) for name in _GCC_VARIABLES]))

    def command(self, index: int, scratch: Path) -> list[str]:
        """Raises MissingTool."""
        words = [word.replace(_SCRATCH, f"{scratch}/") for word in self.commands[index]]
        if not os.access(words[0], os.X_OK) or not os.path.isabs(words[0]):
            raise MissingTool(f"{os.path.basename(words[0])} was not found beside nvcc; {HOW_TO_INSTALL}")
        return words


_plans: dict[tuple[object, ...], Plan] = {}
_asking = Turns()
questions: dict[tuple[str, ...], None] = {}
"""The words of the plans that were needed, in that order."""


def plan(nvcc: Nvcc, words: Sequence[str], is_needed: bool = True) -> Plan:
    """`words` must be safe in a shell. Raises Refused and NoToolchain."""
    key = (nvcc.path, *words, *map(os.environ.get, _NVCC_VARIABLES + _GCC_VARIABLES))
    if is_needed and len(questions) < _MOST_PLANS:
        questions[tuple(words)] = None
    with _asking.working_on(key, Cancel()):
        known = _plans.get(key)
        if known is None or any(stamp(path) != taken for path, taken in known.stamps):
            if len(_plans) >= _MOST_PLANS:
                _plans.clear()
            known = _plans[key] = _dry_run(nvcc, words)
        return known


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    env = {**os.environ, **settings, "LC_ALL": "C"}
    for name in ("PATH", *_GCC_VARIABLES):
        if name in env:
            env[name] = absolute_only(env[name])
    # nvcc's flags from the environment are among a Unit's already. The others make gcc write a file of its own.
    return {
        name: value
        for name, value in env.items()
        if value and name not in FLAG_VARIABLES and not name.endswith(("DEPENDENCIES_OUTPUT", "_DEPENDENCIES"))
    }


def _dry_run(nvcc: Nvcc, words: Sequence[str]) -> Plan:
    with scratch_folder() as scratch:
        try:
            done = run(
                [nvcc.path, "--dryrun", *words],
                cwd=scratch,
                env=_environment({"TMPDIR": "."}),
                timeout=_DRY_RUN_SECONDS,
            )
        except OSError as error:
            raise NoToolchain(f"{nvcc.path} can't be started: {error.strerror}") from None
    if done.timed_out:
        raise Refused(f"{nvcc.path} gave no answer within {_DRY_RUN_SECONDS} s")
    lines = to_text(done.stderr + done.stdout).splitlines()
    steps = [line[3:] for line in lines if line.startswith("#$ ")]
    settings = {found[1]: found[2].strip() for step in steps if (found := _SETTING.fullmatch(step))}
    env = _environment(settings)
    try:
        commands = tuple(_command(step, env) for step in steps if not _SETTING.fullmatch(step))
    except ValueError:
        raise Refused(f"the steps of {nvcc.path} can't be read; is there a quote in the toolkit's path?") from None
    if done.status or not commands:
        raise _complaint(nvcc, [line for line in lines if line.strip() and not line.startswith("#$ ")], done.status)
    here, library = env.get("_HERE_", ""), env.get("NVVMIR_LIBRARY_DIR", "")
    files = [
        nvcc.path,
        f"{here}/nvcc",
        f"{here}/nvcc.profile",
        f"{library}/libdevice.10.bc",
        *(each[0] for each in commands),
    ]
    return Plan(commands, env, tuple((file, stamp(file)) for file in files))


def _command(step: str, env: Mapping[str, str]) -> tuple[str, ...]:
    program, *words = shlex.split(step)
    program = program.replace("$CICC_PATH", env.get("CICC_PATH", ""))
    return which(program, [env.get("PATH", "/")]) or program, *(_TEMPORARY.sub(_SCRATCH, word) for word in words)


def _complaint(nvcc: Nvcc, lines: list[str], status: int) -> Exception:
    text = "; ".join(re.sub(r"^nvcc fatal *: ", "", line.strip()) for line in lines[-4:])[:1000]
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return Refused(f"nvcc could not write its output: {no_room()}")
    if "host compiler" in text:
        return NoToolchain(f"nvcc: {text.rstrip('.')}; it needs a C++ compiler such as g++")
    if any(line.startswith("nvcc fatal") for line in lines):
        return (UnknownTarget if "architecture" in text else Refused)(f"nvcc: {text}")
    return NoToolchain(
        f"{nvcc.path} is not a working nvcc: asked for its steps, it exited with {status}; {text or 'it said nothing'}"
    )
