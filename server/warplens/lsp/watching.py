"""Notice that something an analysis read has changed.

It is polled, since many editors have no file watcher, and those that have one watch only the workspace.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from warplens.analysis.result import Analysis
from warplens.model import UserError
from warplens.project import database, settings
from warplens.project.options import PATH_OPTIONS
from warplens.project.stamps import Stamp, is_settled, stamp

_MISSING = re.compile(r"(?:fatal error: )?(.+): No such file or directory")
Stamps = Callable[[str], Stamp | None]


@dataclass(slots=True)
class Watch:
    files: dict[str, Stamp | None]
    """None for one that would be read if it were there."""
    folders: dict[str, tuple[Stamp | None, frozenset[str]]]
    """Where a new file could take another's place, with the names of interest that each holds."""
    names: frozenset[str]
    is_suspect: bool
    """A file changed while the analysis ran, so it may have seen either version."""

    def has_changed(self, stamps: Stamps = stamp) -> bool:
        if self.is_suspect or any(stamps(path) != taken for path, taken in self.files.items()):
            return True
        for folder, (taken, held) in self.folders.items():
            if (now := stamps(folder)) != taken:
                if _holding(folder, self.names) != held:
                    return True
                self.folders[folder] = _settled(now), held
        return False


def watch(analysis: Analysis, chosen_database: Path | None, started_ns: int) -> Watch:
    path, build = analysis.path, analysis.build
    included = {each for compiled in analysis.compiled.values() for each in compiled.includes}
    flags = [flag for target in analysis.targets for flag in build.flags_for(target)] if build else []
    searched = {str(path.parent), *(flag.value for flag in flags if flag.name in PATH_OPTIONS and flag.value)}
    files = {*included, *map(str, _settings_files(analysis, chosen_database)), *_missing(analysis, searched)}
    taken = {each: stamp(each) for each in files}
    now = time.time_ns()
    # A change time in the future is a file server's wrong clock, and would have us compile for ever.
    is_suspect = any(each and not is_settled(each, started_ns) and each[0] <= now for each in taken.values())

    names = frozenset(part for each in included for part in each.split("/")[-3:]) | {"include", database.FILE_NAME}
    builds = (f"{folder}/{name}" for folder in path.parents for name in _holding(str(folder), frozenset()))
    folders = {*searched, *map(os.path.dirname, included), *map(str, path.parents), *builds}
    return Watch(taken, {each: (_settled(stamp(each)), _holding(each, names)) for each in folders}, names, is_suspect)


def _settings_files(analysis: Analysis, chosen: Path | None) -> Iterator[Path]:
    yield from (folder / settings.FILE_NAME for folder in analysis.path.parents)
    if analysis.build:
        yield from analysis.build.inputs
        return
    yield from database.databases_above(analysis.path)
    with suppress(UserError):
        chosen = chosen or settings.find_settings(analysis.path.parent).compile_commands
    if chosen:
        yield chosen if chosen.suffix and not os.path.isdir(chosen) else chosen / database.FILE_NAME


def _missing(analysis: Analysis, searched: set[str]) -> Iterator[str]:
    """Each place where a header that was not found may yet appear."""
    for each in analysis.diagnostics:
        if each.is_error and (found := _MISSING.match(each.message)):
            yield from (os.path.join(folder, found[1]) for folder in (*searched, str(each.path.parent)))


def _settled(taken: Stamp | None) -> Stamp | None:
    """A folder that has only just changed may change again with the same stamp."""
    return taken if taken and is_settled(taken, time.time_ns()) else None


def _holding(folder: str, names: frozenset[str]) -> frozenset[str]:
    try:
        return frozenset(
            each for each in os.listdir(folder) if each in names or each.startswith(("build", "cmake-build"))
        )
    except OSError:
        return frozenset()
