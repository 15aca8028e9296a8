"""Have a build tool tell its commands, once, and find a file among them."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from msgspec import Struct, field

from warplens import process
from warplens.model import UserError
from warplens.process import Cancel, Child, Finished, scratch_folder
from warplens.project.cache import cache_folder, key_of
from warplens.project.command import CompileCommand
from warplens.project.database import Database
from warplens.project.files import is_header
from warplens.project.includers import entries_through, entry_for_header
from warplens.project.infer.inquiry import Errand, Inferred, Inquiry
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.tree import empty_submodules, read_tree
from warplens.project.programs import absolute_only
from warplens.project.python import project_python
from warplens.project.stamps import stamp

RETRY_SECONDS = 3600
"""A failure is remembered this long, since what mends it, such as a package, may change no build file."""
MAX_PERIODS = 4
_MOST_STRETCH = 10.0
_CALLED_OFF = "was cancelled (save it to try again)"
_CONFINE = Path(process.__file__).with_name("confine.py")
_OF_A_CALLING_MAKE = ("MAKEFLAGS", "MFLAGS", "GNUMAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "CMAKE_GENERATOR")


class Survey(Struct, frozen=True):
    basis: Basis
    rows: list[dict[str, Any]] = field(default_factory=list)
    """Those of a compilation database."""
    problem: str = ""
    """Completes a sentence about the build file."""
    facts: dict[str, list[str]] = field(default_factory=dict)
    """What the tool's own source needs for another try."""


class Lookup(Struct, frozen=True):
    """What a survey has to say of one file."""

    rows: list[dict[str, Any]]
    problem: str
    facts: dict[str, list[str]]
    inputs: list[str]

    def inferred(self, build_file: Path, inquiry: Inquiry) -> Inferred:
        database, origin = Database(build_file, self.rows), inquiry.shown(build_file)
        entries = tuple(filter(None, map(database.entry, self.rows)))
        notes = [f"{origin} {self.problem}, so its flags aren't used"] if self.problem and not entries else []
        return Inferred(entries, origin, notes=tuple(notes), inputs=tuple(map(Path, self.inputs)))


def look_up(
    inquiry: Inquiry, build_file: Path, words: Sequence[str], title: str, explore: Callable[[Cancel], Survey]
) -> Lookup:
    """`words` tell this survey from others of the build file."""
    key = key_of("survey", str(build_file), str(inquiry.nvcc), str(inquiry.python), *words)
    own_key, path = key_of(key, str(inquiry.path)), inquiry.path
    if known := recall(own_key, Lookup, inquiry.since_ns):
        return known.value
    sources = Basis()
    kept = recall(key, Survey, inquiry.since_ns)
    survey = kept.value if kept else None
    rows = _rows_for(path, build_file, survey) if survey else []
    # A wildcard may take in a source that has come since.
    changed = 0 if rows or is_header(path) or (survey and survey.problem) else (stamp(path) or [0])[0]
    if not survey or survey.basis.files.started_ns < changed <= time.time_ns():
        since_ns = max(inquiry.since_ns, changed if survey else 0)
        if not (
            survey := inquiry.waiter.wait(Errand(key, title, lambda cancel: _once(key, since_ns, explore, cancel)))
        ):
            basis = Basis()
            basis.files.add_read([str(build_file)])
            survey = keep(key, Survey(basis, problem=_CALLED_OFF), basis, on_disk=False).value
        rows = _rows_for(path, build_file, survey)
    if is_header(path):
        sources.files.add_looked_at({file for file, _ in Database(build_file, rows or survey.rows).cuda_rows})
    found = Lookup(rows, survey.problem, survey.facts, _paths(survey.basis))
    return keep(own_key, found, survey.basis, sources, on_disk=survey.problem != _CALLED_OFF).value


def _paths(basis: Basis) -> list[str]:
    absent = (f"{folder}/{name}" for folder, (_, names) in basis.files.absent.items() for name in names)
    return [*basis.files.files, *absent]


def _rows_for(path: Path, build_file: Path, survey: Survey) -> list[dict[str, Any]]:
    with suppress(UserError):
        return list(map(row_of, entries_building(path, Database(build_file, survey.rows))))
    return []


def entries_building(path: Path, database: Database) -> list[CompileCommand]:
    """Its own, or an includer's. Raises UserError."""
    entries = database.entries_for(path)
    if not entries and not is_header(path):
        entries = entries_through(path, database)
    elif not entries and (found := entry_for_header(path, database)) and found[1]:
        entries = database.entries_for(found[0].file)
    return [each for each in dict.fromkeys(entries) if each.is_cuda]


def row_of(entry: CompileCommand) -> dict[str, Any]:
    words = [*map("=".join, entry.env), entry.compiler, *entry.words]
    return {"file": str(entry.file), "directory": str(entry.folder), "arguments": words}


def _once(key: str, since_ns: int, explore: Callable[[Cancel], Survey], cancel: Cancel) -> Survey:
    """Another thread or process may be at the same work."""
    with _locked(key, cancel):
        if kept := recall(key, Survey, since_ns):
            return kept.value
        if (survey := explore(cancel)).problem:
            survey.basis.expires_ns = time.time_ns() + RETRY_SECONDS * 10**9
        return keep(key, survey, survey.basis).value


@contextmanager
def _locked(key: str, cancel: Cancel) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(cache_folder() / "locks" / key[:3])
    with suppress(OSError):  # With no cache to share, there is nobody to wait for.
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        while not lock.is_locked:
            cancel.check()
            with suppress(Timeout):
                lock.acquire(timeout=0.1)
    try:
        yield
    finally:
        lock.release()


def new_basis(inquiry: Inquiry) -> Basis:
    basis = Basis().add_variables(["VIRTUAL_ENV", "CONDA_PREFIX"])
    basis.files.add_looked_at(map(str, empty_submodules(inquiry.root)))
    return basis


def run_tool(
    command: Sequence[str], folder: Path, inquiry: Inquiry, seconds: float, cancel: Cancel, kept: Path | None = None
) -> Finished:
    """With our nvcc and the project's Python first on PATH. Nothing that it writes in the project lasts.

    While it is still filling the folder `kept`, it gets its time again.
    """
    env = {name: value for name, value in os.environ.items() if name not in _OF_A_CALLING_MAKE}
    with suppress(UserError):
        env |= project_python(inquiry.python, inquiry.root).activation(env)
    path = absolute_only(env.get("PATH", os.defpath)).split(os.pathsep)
    if inquiry.nvcc and inquiry.nvcc != next(filter(os.path.isfile, (f"{each}/nvcc" for each in path)), None):
        path.insert(0, os.path.dirname(inquiry.nvcc))
    # A limit that a busy machine trips would leave the wrong flags behind.
    seconds *= min(max(1.0, os.getloadavg()[0] / (2 * (os.cpu_count() or 1))), _MOST_STRETCH)
    with scratch_folder() as scratch:
        env |= {"PATH": os.pathsep.join(path), "LC_ALL": "C.UTF-8", "LANGUAGE": "C", "TMPDIR": str(scratch)}
        confined = [sys.executable, "-I", "-S", _CONFINE, inquiry.root, scratch, kept or scratch]
        with Child([*map(str, confined), *command], cwd=folder, env=env) as child, cancel.calling(child.kill):
            for _ in range(MAX_PERIODS):
                with suppress(TimeoutExpired):
                    output = child.popen.communicate(timeout=seconds)
                    cancel.check()
                    return Finished(child.popen.returncode, *output)
                if not kept or not _has_changed(kept, seconds / 3):
                    break
    return Finished(1, b"", b"", timed_out=True)


def _has_changed(folder: Path, seconds: float) -> bool:
    since_ns = time.time_ns() - seconds * 10**9
    return any((stamp(each) or [0])[0] > since_ns for each in read_tree(folder).files)
