"""Suites, from the [[suite]] tables of warplens.toml or from a bare path."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, get_args

from msgspec import Meta

from warplens.model import UserError
from warplens.project.schema import Schema, Text, convert
from warplens.project.settings import Settings
from warplens.project.table import Table
from warplens.runs.launchers import LAUNCHERS, LauncherChoice
from warplens.runs.requirements import SPELLINGS, Requirement, parse_requirement
from warplens.runs.results import Place

SuiteKind = Literal["collectives", "tuning", "examples", "other"]
RunnerName = Literal["pytest", "ctest", "cargo", "notebook", "command"]
KINDS, RUNNERS = get_args(SuiteKind), get_args(RunnerName)
MAX_RANKS = 4096
MAX_TIMEOUT = 7 * 86400
Timeout = Annotated[float, Meta(gt=0, le=MAX_TIMEOUT, description=f"more than 0 and at most {MAX_TIMEOUT} seconds")]
Launch = Literal["mpi", "torchrun", "oshrun", "slurm"] | Annotated[tuple[Text, ...], Meta(min_length=1)]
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


class _RuleTable(Schema, frozen=True):
    match: Annotated[Text, Meta(min_length=1, description="a test's name or a pattern")]
    requires: tuple[Text, ...] = ()
    timeout: Timeout | None = None


class _SuiteTable(Schema, frozen=True):
    name: Annotated[Text, Meta(min_length=1, description="a string that is not empty")]
    runner: RunnerName | None = None
    kind: SuiteKind = "other"
    paths: tuple[Text, ...] = ()
    command: tuple[Text, ...] = ()
    args: tuple[Text, ...] = ()
    ranks: tuple[int, ...] | None = None
    launcher: Launch = "mpi"
    requires: tuple[Text, ...] = ()
    timeout: Timeout = 600
    env: dict[str, object] | None = None
    fail_regex: Annotated[Text, Meta(min_length=1, description="a pattern that is not empty")] | None = None
    test: tuple[dict[str, object], ...] = ()

    def __post_init__(self) -> None:
        if not self.runner and not self.command:
            raise ValueError(f"'runner' is missing; it is one of {', '.join(RUNNERS)}")
        if (self.runner in ("command", None)) != bool(self.command):
            raise ValueError("'command' goes with runner = \"command\", which needs it")
        if self.command and self.paths:
            raise ValueError("'paths' has no meaning for a command; put them in 'command'")
        if self.runner in ("ctest", "cargo") and len(self.paths) > 1:
            raise ValueError(f"'paths' must name one folder for {self.runner}; make a suite for each")
        if self.runner == "notebook" and self.ranks:
            raise ValueError("'ranks' can't be set for notebooks, whose kernels can't join a launcher's world")
        if self.ranks == ():
            raise ValueError("'ranks' must hold a count, or be left out")
        distinct_ranks(self.ranks or ())
        for name, value in (self.env or {}).items():
            if not name or "=" in name or "\0" in name:
                raise ValueError(f"'env' has the impossible variable name {name!r}")
            if not isinstance(value, str) or "\0" in value:
                raise ValueError(f"env: '{name}' must be a string with no NUL character, not {value!r}")
        try:
            re.compile(self.fail_regex or "")
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"'fail-regex' is not a regular expression: {error}") from error


def distinct_ranks(ranks: tuple[int, ...]) -> tuple[int, ...]:
    """Raises ValueError, for a schema's `__post_init__`."""
    if not all(1 <= count <= MAX_RANKS for count in ranks):
        raise ValueError(f"'ranks' must hold counts from 1 to {MAX_RANKS}")
    return tuple(dict.fromkeys(ranks))


def read_suites(settings: Settings) -> list[Suite]:
    suites: dict[str, Suite] = {}
    lines = settings.path.read_bytes().split(b"\n") if settings.path and settings.suites else []
    headers = [number for number, line in enumerate(lines, 1) if _HEADER.match(line)]
    for number, values in enumerate(settings.suites, 1):
        where = f"{settings.origin}: [[suite]] {number}"
        line = headers[number - 1] if len(headers) == len(settings.suites) else None
        suite = _suite(values, where, settings.folder, Place(settings.path, line) if settings.path else None)
        if suites.setdefault(suite.name, suite) is not suite:
            raise UserError(f"{where}: 'name' is that of an earlier suite: {suite.name!r}")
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


def _suite(values: Mapping[str, object], where: str, folder: Path, place: Place | None) -> Suite:
    table = convert(values, _SuiteTable, where)
    return Suite(
        name=table.name,
        runner=table.runner or "command",
        folder=folder,
        kind=table.kind,
        paths=table.paths,
        command=table.command,
        args=table.args,
        ranks=distinct_ranks(table.ranks or ()),
        launcher=table.launcher,
        requires=_requirements(table.requires, where),
        timeout=table.timeout,
        env={name: str(value) for name, value in (table.env or {}).items()},
        fail_regex=table.fail_regex,
        rules=tuple(_rule(each, f"{where}: [[suite.test]] {number}") for number, each in enumerate(table.test, 1)),
        place=place,
    )


def _rule(values: Mapping[str, object], where: str) -> Rule:
    table = convert(values, _RuleTable, where)
    return Rule(table.match, _requirements(table.requires, where), table.timeout)


def _requirements(texts: tuple[str, ...], where: str) -> tuple[Requirement, ...]:
    parsed = {text: parse_requirement(text) for text in texts}
    if unknown := [text for text, requirement in parsed.items() if requirement is None]:
        raise UserError(f"{where}: 'requires' has the unknown requirement {unknown[0]!r}; write one like {SPELLINGS}")
    return tuple(filter(None, parsed.values()))
