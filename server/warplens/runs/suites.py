"""Suites, from the [[suite]] tables of warplens.toml or from a bare path."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from warplens.project.settings import Settings
from warplens.project.table import Table
from warplens.runs.launchers import LAUNCHERS, LauncherChoice
from warplens.runs.requirements import SPELLINGS, Requirement, parse_requirement
from warplens.runs.results import Place

KINDS = ("collectives", "tuning", "examples", "other")
RUNNERS = ("pytest", "ctest", "cargo", "notebook", "command")
MAX_RANKS = 4096
MAX_TIMEOUT = 7 * 86400
_KEYS = "name kind runner paths command args ranks launcher requires timeout env fail-regex test"
_HEADER = re.compile(rb"(\xef\xbb\xbf)?\s*\[\[\s*suite\s*\]\]")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, slots=True)
class Rule:
    """A [[suite.test]] table."""

    match: str
    requires: tuple[Requirement, ...]
    timeout: float | None

    def fits(self, test_id: str, name: str) -> bool:
        function = name.partition("[")[0]
        spellings = (test_id, name, function, function.rpartition("::")[2])
        return any(text == self.match or fnmatchcase(text, self.match) for text in spellings)


@dataclass(frozen=True, slots=True)
class Suite:
    name: str
    runner: str
    folder: Path
    kind: str = "other"
    paths: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()
    launcher: LauncherChoice = "mpi"
    requires: tuple[Requirement, ...] = ()
    timeout: float = 600
    env: Mapping[str, str] = field(default_factory=dict)
    fail_regex: str | None = None
    rules: tuple[Rule, ...] = ()
    place: Place | None = None
    """Its table in the settings."""

    def matches(self, pattern: str) -> list[Path]:
        """What one of `paths` names. A path that exists is never taken for a pattern."""
        pattern = os.path.expanduser(pattern)
        exists = os.path.exists(self.folder / pattern.partition("::")[0])
        found = [pattern] if exists else sorted(glob.glob(pattern, root_dir=self.folder, recursive=True))
        return [Path(os.path.normpath(self.folder / path)) for path in found]

    def expanded_env(self, base: Mapping[str, str]) -> dict[str, str]:
        return {name: _VARIABLE.sub(lambda found: base.get(found[1], ""), text) for name, text in self.env.items()}


def read_suites(settings: Settings) -> list[Suite]:
    suites: dict[str, Suite] = {}
    lines = settings.path.read_bytes().split(b"\n") if settings.path and settings.suites else []
    headers = [number for number, line in enumerate(lines, 1) if _HEADER.match(line)]
    for number, values in enumerate(settings.suites, 1):
        table = Table(values, f"{settings.origin}: [[suite]] {number}", _KEYS.split())
        line = headers[number - 1] if len(headers) == len(settings.suites) else None
        suite = replace(_suite(table, settings.folder), place=Place(settings.path, line) if settings.path else None)
        if suites.setdefault(suite.name, suite) is not suite:
            raise table.error("name", f"is that of an earlier suite: {suite.name!r}")
    return list(suites.values())


def runner_at(path: Path) -> str | None:
    """The runner of the tests at a path, going by what is there."""
    for runner, mark in (("ctest", "CTestTestfile.cmake"), ("cargo", "Cargo.toml")):
        if path.name == mark or (path / mark).is_file():
            return runner
    if path.suffix == ".py" or any(path.rglob("test_*.py")) or any(path.rglob("*_test.py")):
        return "pytest"
    return "notebook" if path.suffix == ".ipynb" or any(path.rglob("*.ipynb")) else None


def read_ranks(table: Table) -> tuple[int, ...]:
    ranks = tuple(dict.fromkeys(table.each("ranks", int)))
    if not all(1 <= count <= MAX_RANKS for count in ranks):
        raise table.error("ranks", f"must hold counts from 1 to {MAX_RANKS}")
    return ranks


def read_launcher(table: Table) -> LauncherChoice | None:
    if not isinstance(table.values.get("launcher"), list):
        return table.choice("launcher", LAUNCHERS)
    if not (words := table.each("launcher", str)):
        raise table.error("launcher", "must not be an empty list")
    return words


def read_timeout(table: Table) -> float | None:
    timeout = table.get("timeout", float)
    if timeout is not None and not 0 < timeout <= MAX_TIMEOUT:
        raise table.error("timeout", f"must be more than 0 and at most {MAX_TIMEOUT} seconds")
    return timeout


def _suite(table: Table, folder: Path) -> Suite:
    name, command, ranks = table.get("name", str), table.each("command", str), read_ranks(table)
    runner = table.choice("runner", RUNNERS) or ("command" if command else None)
    paths = table.each("paths", str)
    if not name:
        raise table.error("name", "is missing")
    if not runner:
        raise table.error("runner", f"is missing; it is one of {', '.join(RUNNERS)}")
    if (runner == "command") != bool(command):
        raise table.error("command", 'goes with runner = "command", which needs it')
    if runner == "command" and paths:
        raise table.error("paths", "has no meaning for a command; put them in 'command'")
    if runner in ("ctest", "cargo") and len(paths) > 1:
        raise table.error("paths", f"must name one folder for {runner}; make a suite for each")
    if runner == "notebook" and ranks:
        raise table.error("ranks", "can't be set for notebooks, whose kernels can't join a launcher's world")
    if "ranks" in table.values and not ranks:
        raise table.error("ranks", "must hold a count, or be left out")
    return Suite(
        name=name,
        runner=runner,
        folder=folder,
        kind=table.choice("kind", KINDS) or "other",
        paths=paths,
        command=command,
        args=table.each("args", str),
        ranks=ranks,
        launcher=read_launcher(table) or "mpi",
        requires=_requirements(table),
        timeout=read_timeout(table) or 600,
        env=_env(table),
        fail_regex=_fail_regex(table),
        rules=tuple(
            _rule(Table(values, f"{table.where}: [[suite.test]] {number}", ("match", "requires", "timeout")))
            for number, values in enumerate(table.each("test", dict), 1)
        ),
    )


def _rule(table: Table) -> Rule:
    if not (match := table.get("match", str)):
        raise table.error("match", "is missing")
    return Rule(match, _requirements(table), read_timeout(table))


def _requirements(table: Table) -> tuple[Requirement, ...]:
    parsed = {text: parse_requirement(text) for text in table.each("requires", str)}
    for text, requirement in parsed.items():
        if requirement is None:
            raise table.error("requires", f"has the unknown requirement {text!r}; write one like {SPELLINGS}")
    return tuple(filter(None, parsed.values()))


def _env(table: Table) -> dict[str, str]:
    values = table.get("env", dict) or {}
    for name in values:
        if not name or "=" in name or "\0" in name:
            raise table.error("env", f"has the impossible variable name {name!r}")
    variables = Table(values, f"{table.where}: env", values)
    return {name: variables.get(name, str) or "" for name in values}


def _fail_regex(table: Table) -> str | None:
    pattern = table.get("fail-regex", str)
    try:
        re.compile(pattern or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise table.error("fail-regex", f"is not a regular expression: {error}") from error
    if pattern == "":
        raise table.error("fail-regex", "is empty")
    return pattern
