"""What the commands that build one file, and nvcc's variables, make of it: one recipe for each set of device flags."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct, field

from warplens.code.targets import DEFAULT_TARGET, Target
from warplens.model import Severity, UserError
from warplens.project.command import CompileCommand
from warplens.project.dialects import ALWAYS_ON
from warplens.project.flags import Flag, ReadFlags, Route, Source
from warplens.project.programs import FLAG_VARIABLES
from warplens.project.quoting import variable_words
from warplens.structs import replace

MAX_VARIANTS = 16
_PATH_VARIABLES = {"CPATH": "-I", "CPLUS_INCLUDE_PATH": "-isystem"}
_ABOUT_MESSAGES = ("-diag-suppress", "-w", "-Wno-deprecated-declarations")

Read = Callable[[Iterable[str], Path, str, Source, bool], ReadFlags]
"""As `read_flags`, but it raises faults and keeps notes."""


class Recipe(Struct, frozen=True):
    """One way in which a file is built for one virtual target."""

    name: str | None
    flags: tuple[Flag, ...]
    machines: tuple[Target, ...]
    """The real targets that its PTX is assembled for."""


class FlagSet(Struct, frozen=True):
    before: tuple[Flag, ...]
    after: tuple[Flag, ...]
    """Those of the environment that follow the user's own."""
    targets: Mapping[Target, tuple[Target, ...]] = field(default_factory=dict)
    """The real targets of each virtual one."""
    targets_origin: str = ""
    name: str | None = None


def flag_sets(
    entries: Sequence[CompileCommand], origin: str, trusted: bool, read: Read, notes: list[tuple[Severity, str]]
) -> tuple[FlagSet, ...]:
    """At least one: with no entry, that of the environment."""
    if not entries:
        return (_flag_set(None, origin, trusted, read),)
    if not entries[0].runs_nvcc and entries[0].is_cuda:
        compiler = os.path.basename(entries[0].compiler)
        problem = f"this file is built by {compiler}, but the code that is judged is nvcc's, with the same flags"
        notes.append((Severity.WARNING, f"{origin}: {problem}"))
    each_own = [(_flag_set(entry, origin, trusted, read), entry) for entry in entries]
    unnamed = {DEFAULT_TARGET: ()} if any(found.targets for found, _ in each_own) else {}
    groups: dict[tuple[Flag, ...], tuple[FlagSet, CompileCommand]] = {}
    for found, entry in each_own:
        key = tuple(flag for flag in (*found.before, *found.after) if flag.name not in _ABOUT_MESSAGES)
        first, first_entry = groups.get(key, (replace(found, targets={}), entry))
        targets = dict(first.targets)
        for virtual, real in (found.targets or unnamed).items():
            targets[virtual] = tuple(dict.fromkeys((*targets.get(virtual, ()), *real)))
        groups[key] = replace(first, targets=targets), first_entry
    sets = [found for found, _ in groups.values()]
    built = [target for found in sets for target in found.targets or [DEFAULT_TARGET]]
    if len(set(built)) == len(built):
        return tuple(sets)
    if len(sets) > MAX_VARIANTS:
        problem = f"this file is built in {len(sets)} ways, of which only the first {MAX_VARIANTS} are judged"
        notes.append((Severity.WARNING, f"{origin}: {problem}; VARIANT lines choose others"))
    names = _names([entry for _, entry in groups.values()], list(groups))
    return tuple(replace(found, name=name) for found, name in zip(sets[:MAX_VARIANTS], names, strict=False))


def _flag_set(entry: CompileCommand | None, origin: str, trusted: bool, read: Read) -> FlagSet:
    own = dict(entry.env) if entry else {}
    env = ChainMap(own, os.environ)
    folder = entry.folder if entry else Path(f"/proc/{os.getpid()}/cwd").resolve()

    def variable(name: str) -> tuple[ReadFlags, str]:
        try:
            words = variable_words(env.get(name, ""))
        except ValueError as error:
            raise UserError(f"{name} can't be split into words: {error}") from None
        return read(words, folder, name, Source.DATABASE, trusted or name not in own), name

    parts = list(map(variable, FLAG_VARIABLES))
    if entry:
        words = entry.words if entry.runs_nvcc or not entry.is_cuda else (*entry.words, *ALWAYS_ON)
        source = Source.DATABASE if entry.is_nvcc else Source.FOREIGN
        parts.insert(1, (read(words, folder, origin, source, trusted), origin))
    after = list(parts[-1][0].flags)
    for name, option in _PATH_VARIABLES.items():
        # The preprocessor gets the variable itself, but it runs in another folder than the build's did.
        places = env[name].split(os.pathsep) if env.get(name) else []
        if name in own or not all(map(os.path.isabs, places)):
            after += (Flag(option, str(folder / place), name, Route.PREPROCESSOR) for place in places)
    targets = ReadFlags(target_words=[word for found, _ in parts for word in found.target_words]).machines
    targets_origin = next((where for found, where in reversed(parts) if found.target_words), "")
    return FlagSet(
        tuple(flag for found, _ in parts[:-1] for flag in found.flags), tuple(after), targets, targets_origin
    )


def _names(entries: Sequence[CompileCommand], flags: Sequence[Sequence[Flag]]) -> list[str]:
    """After what sets their outputs apart, such as CMake's target; else their flags; else their order."""
    outputs = [Path(entry.value_of("-o", "--output-file") or "").parts for entry in entries]
    for words in ([[part.partition(".")[0] for part in each] for each in outputs], [list(map(str, f)) for f in flags]):
        shared = set(words[0]).intersection(*words)
        telling = ("_".join(word.removeprefix("-D") for word in each if word not in shared) for each in words)
        names = [re.sub(r"\W+", "_", each, flags=re.ASCII).strip("_") or "default" for each in telling]
        if len(set(names)) == len(names) and max(map(len, names)) <= 40:
            # A selector would take these for a target or a scope.
            return [f"build_{name}" if re.match(r"\d|sm_|compute_|loop$|here$", name) else name for name in names]
    return [f"entry{number}" for number in range(1, len(entries) + 1)]
