"""For each runner, the worker that drives it and what that needs."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct, field

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import Cancel
from warplens.project.python import OURS, Python
from warplens.runs.launchers import find_program
from warplens.runs.python import ISOLATED, START
from warplens.runs.suites import Suite
from warplens.structs import replace

_IMPORT = lazy_pattern(rb"^(?:import|from) (mpi4py|torch)\b", re.MULTILINE)


class Harness(Struct, frozen=True):
    command: tuple[str, ...]
    options: Mapping[str, object]
    python: Python
    """Its environment's programs are put on PATH, so that a launcher installed there is found."""
    runs_programs: bool = False
    """Whether each test is a program of its own. A rank can start MPI only once, so each then needs its own launch."""
    least_start_seconds: float = 30
    """The time to find the tests is the suite's timeout, but no less than this."""
    folder: Path | None = None
    """Where the relative paths that its tests print start, if not in the suite's folder."""
    env: Mapping[str, str] = field(default_factory=dict)


class Project(Struct, frozen=True):
    python: Python
    cancel: Cancel

    def python_with(self, modules: tuple[str, ...], env: Mapping[str, str]) -> Python | None:
        """The project's Python if it has these modules, else ours if that has."""
        candidates = {python.path: python for python in (OURS, self.python)}.values()
        return next((python for python in reversed(candidates) if python.has(modules, env, self.cancel)), None)


def harness_for(suite: Suite, project: Project) -> Harness:
    return with_env(_RUNNERS[suite.runner](suite, project, _env(suite, project.python)), suite)


def with_env(harness: Harness, suite: Suite) -> Harness:
    return replace(harness, env={**_changes(suite, harness.python), **harness.env})


def _changes(suite: Suite, python: Python) -> dict[str, str]:
    activation = python.activation(os.environ)
    return activation | suite.expanded_env({**os.environ, **activation})


def _env(suite: Suite, python: Python) -> dict[str, str]:
    return {**os.environ, **_changes(suite, python)}


def _paths(suite: Suite) -> list[Path]:
    found = {pattern: suite.matches(pattern) for pattern in suite.paths}
    for pattern, paths in found.items():
        if not paths:
            raise UserError(f"no file fits '{pattern}' in {suite.folder}")
    return list(dict.fromkeys(path for paths in found.values() for path in paths))


def _pytest(suite: Suite, project: Project, env: Mapping[str, str]) -> Harness:
    paths = _paths(suite)
    # A project's own environment has the packages under test, so ours is no substitute for it.
    if project.python.is_chosen:
        python = project.python if project.python.has(("pytest",), env, project.cancel) else None
    else:
        needs = ("pytest", *_imported_libraries(paths))
        python = project.python_with(needs, env) or project.python_with(("pytest",), env)
    if python is None:
        raise UserError(f"pytest is not installed for {project.python.path}; install it, or set 'python'")
    # Every rank of every world must find the same tests, also where their parameters come from a set.
    seed = {} if env.get("PYTHONHASHSEED") else {"PYTHONHASHSEED": "1"}
    options = {"args": suite.args, "paths": list(map(str, paths)), "lent_seed": bool(seed)}
    return Harness((python.path, START, "pytest_worker"), options, python, env=seed)


def _imported_libraries(paths: list[Path]) -> set[str]:
    """The collectives libraries that these tests can't be collected without."""
    files = [file for path in paths for file in (path.glob("*.py") if path.is_dir() else [path]) if file.is_file()]
    return {name.decode() for file in files[:100] for name in _IMPORT.findall(file.read_bytes())}


def _notebook(suite: Suite, project: Project, env: Mapping[str, str]) -> Harness:
    python = project.python_with(("nbclient", "ipykernel"), env)
    if python is None:
        raise UserError("notebooks need nbclient and ipykernel; install them, or warplens's extra 'notebook'")
    notebooks = [notebook for path in _paths(suite) or [suite.folder] for notebook in _notebooks(path)]
    kernel = project.python if project.python.has(("ipykernel",), env, project.cancel) else python
    options = {"paths": list(map(str, notebooks)), "kernel_python": kernel.path}
    return Harness((python.path, START, "notebook_worker"), options, kernel)


def _notebooks(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(path.rglob("*.ipynb"))
    return [each for each in found if not any(part.startswith(".") for part in each.relative_to(path).parts)]


def _in_one_folder(suite: Suite, project: Project, env: Mapping[str, str], marks: tuple[str, ...]) -> Harness:
    folder, *others = _paths(suite) or [suite.folder]
    folder = folder.parent if folder.name in marks else folder
    if others:
        raise UserError(f"'{suite.paths[0]}' fits several folders; {suite.runner} needs one")
    if not any((folder / mark).is_file() for mark in marks):
        raise UserError(f"{folder} has no {marks[0]}, which {suite.runner} needs")
    program = find_program(suite.runner, env)
    if program is None:
        raise UserError(f"{suite.runner} is missing: it is not on PATH")
    options = {"program": program, "args": suite.args, "paths": [str(folder)]}
    command = (*ISOLATED, f"{suite.runner}_worker")
    return Harness(
        command, options, project.python, runs_programs=True, folder=folder if suite.runner == "cargo" else None
    )


def _ctest(suite: Suite, project: Project, env: Mapping[str, str]) -> Harness:
    return _in_one_folder(suite, project, env, ("CTestTestfile.cmake",))


def _cargo(suite: Suite, project: Project, env: Mapping[str, str]) -> Harness:
    # Finding the tests builds them.
    return replace(_in_one_folder(suite, project, env, ("Cargo.toml",)), least_start_seconds=3600)


def _command(suite: Suite, project: Project, env: Mapping[str, str]) -> Harness:
    options = {"name": suite.name, "command": (*suite.command, *suite.args)}
    return Harness((*ISOLATED, "command_worker"), options, project.python, runs_programs=True)


_RUNNERS: dict[str, Callable[[Suite, Project, Mapping[str, str]], Harness]] = {
    "pytest": _pytest,
    "notebook": _notebook,
    "ctest": _ctest,
    "cargo": _cargo,
    "command": _command,
}
