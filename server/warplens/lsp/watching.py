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
from warplens.source.table import Kind

_MISSING = re.compile(r"(?:fatal error: )?(.+): No such file or directory")
_TOOLKIT_MARK = "/crt/host_config.h"
_SYSTEM = ("/usr/include/", "/usr/lib/gcc/")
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


@dataclass(frozen=True, slots=True)
class Start:
    """The moment before an analysis read anything."""

    time_ns: int
    settings: dict[str, Stamp | None]

    def is_before(self, taken: Stamp | None) -> bool:
        # A change time in the future is a file server's wrong clock, and would have us compile for ever.
        return taken is not None and not is_settled(taken, self.time_ns) and taken[0] <= time.time_ns()


def start(path: Path) -> Start:
    places = (os.path.join(folder, settings.FILE_NAME) for folder in path.parents)
    return Start(time.time_ns(), {each: stamp(each) for each in places})


def watch(analysis: Analysis, chosen_database: Path | None, started: Start) -> Watch:
    path, build = analysis.path, analysis.build
    everything = {each for made in analysis.artifacts.values() if made.compiled for each in made.compiled.includes}
    included = _not_installed(everything)
    flags = [flag for target in analysis.targets for flag in build.flags_for(target)] if build else []
    searched = {str(path.parent), *(flag.value for flag in flags if flag.name in PATH_OPTIONS and flag.value)}
    read = {*included, *map(str, build.inputs if build else ())}
    unread = {*_databases(analysis, chosen_database), *_missing(analysis, searched), *_tuning_store(analysis)}
    files = {each: stamp(each) for each in read | unread}

    names = frozenset(part for each in everything for part in each.rsplit("/", 3)[1:]) | {"include", database.FILE_NAME}
    builds = (f"{folder}/{name}" for folder in path.parents for name in _holding(str(folder), frozenset()))
    inner = (f"{folder}/{name}" for folder in searched for name in _holding(folder, names))
    places = {
        *searched,
        *filter(os.path.isdir, inner),
        *map(os.path.dirname, included),
        *map(str, path.parents),
        *builds,
    }
    folders = {each: (stamp(each), _holding(each, names)) for each in places}

    arrived = (f"{each}/{name}" for each, (taken, held) in folders.items() if started.is_before(taken) for name in held)
    is_suspect = (
        any(map(started.is_before, files.values()))
        or any(files[each] is None and _has_just_gone(each, started) for each in read)
        or any(each != str(path) and os.path.isfile(each) and started.is_before(stamp(each)) for each in arrived)
    )
    settled = {each: (_settled(taken), held) for each, (taken, held) in folders.items()}
    return Watch(files | started.settings, settled, names, is_suspect)


def _not_installed(included: set[str]) -> set[str]:
    """The toolkit's and the system's headers are a thousand, and change only together: one stands for the toolkit."""
    marks = {each for each in included if each.endswith(_TOOLKIT_MARK)}
    roots = [each.removesuffix(_TOOLKIT_MARK) for each in marks]
    installed = (*_SYSTEM, *(f"{each}/" for root in roots for each in (root, os.path.realpath(root))))
    return marks | {each for each in included if not each.startswith(installed)}


def _has_just_gone(path: str, started: Start) -> bool:
    """If not, a `#line` made the name up."""
    return started.is_before(next(filter(None, map(stamp, Path(path).parents)), None))


def _databases(analysis: Analysis, chosen: Path | None) -> Iterator[str]:
    """Those that may be why there is no build."""
    if analysis.build:
        return
    yield from map(str, database.databases_above(analysis.path))
    with suppress(UserError):
        chosen = chosen or settings.find_settings(analysis.path.parent).compile_commands
    if chosen:
        yield str(chosen if chosen.suffix and not os.path.isdir(chosen) else chosen / database.FILE_NAME)


def _tuning_store(analysis: Analysis) -> Iterator[str]:
    """The lenses show its winners."""
    if analysis.build and analysis.document and analysis.document.of_kind(Kind.TUNE):
        from warplens.tune.store import FILE_NAME

        yield str(analysis.build.settings.folder / FILE_NAME)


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
