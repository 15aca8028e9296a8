"""Notice that something an analysis stands on has changed.

It is polled, since many editors have no file watcher, and those that have one watch only the workspace.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warplens.analysis.result import Analysis
from warplens.model import UserError
from warplens.project import database, settings
from warplens.project.dependencies import Dependencies, Stamps
from warplens.project.stamps import stamp
from warplens.source.table import Kind
from warplens.toolchain.steps import Refused


class Watch(Struct, frozen=True):
    dependencies: tuple[Dependencies, ...]

    def has_changed(self, stamps: Stamps) -> bool:
        return not all(each.are_current(stamps) for each in self.dependencies)


def start(path: Path, started_ns: int | None = None) -> Dependencies:
    """To be called before an analysis reads anything, or with a time from before that."""
    looked_at = (os.path.join(folder, settings.FILE_NAME) for folder in path.parents)
    return Dependencies(started_ns or time.time_ns()).add_looked_at(looked_at)


def watch(analysis: Analysis, chosen_database: Path | None, project: Dependencies) -> Watch:
    """`project` is from `start`, and gains the build files."""
    folders = [str(folder) for folder in analysis.path.parents]
    project.add_prefixes(os.path.join(folder, name) for folder in folders for name in ("build", "cmake-build"))
    folders += (os.path.join(os.path.dirname(each), name) for each, names in project.prefixes.items() for name in names)
    databases = (os.path.join(folder, database.FILE_NAME) for folder in folders)
    project.add_looked_at({*databases, *map(str, _build_files(analysis, chosen_database))} - project.files.keys())
    places = {place for each in analysis.diagnostics for place in each.places}
    project.add_looked_at(map(str, places))
    inputs = (*(analysis.build.inputs if analysis.build else ()), *places)
    project.add_read(str(each) for each in inputs if _may_have_just_gone(each, project.started_ns))
    tried = dict.fromkeys((*analysis.artifacts.values(), *(analysis.search.tried if analysis.search else ())))
    compiles = [made.compiled.dependencies for made in tried if made.compiled]
    refused = [made.refusal.dependencies for made in tried if isinstance(made.refusal, Refused)]
    return Watch((project, *compiles, *filter(None, refused)))


def _may_have_just_gone(path: Path, started_ns: int) -> bool:
    changed_ns = next(filter(None, map(stamp, path.parents)))[0]
    return started_ns < changed_ns <= time.time_ns() and not os.path.exists(path)


def _build_files(analysis: Analysis, chosen: Path | None) -> Iterator[Path]:
    if not analysis.build:  # The chosen database may be why.
        with suppress(UserError):
            chosen = chosen or settings.find_settings(analysis.path.parent).compile_commands
        if chosen:
            yield chosen if chosen.suffix and not os.path.isdir(chosen) else chosen / database.FILE_NAME
        return
    yield from analysis.build.inputs
    yield from analysis.search.files if analysis.search else ()
    if analysis.document and analysis.document.of_kind(Kind.TUNE):  # The lenses show its winners.
        from warplens.tune.store import FILE_NAME

        yield analysis.build.settings.folder / FILE_NAME
