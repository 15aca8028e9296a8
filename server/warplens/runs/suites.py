"""Suites, from the [[suite]] tables of warplens.toml or from a bare path."""

import glob
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, field

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.project.schema import convert
from warplens.project.settings import Settings
from warplens.project.suite_tables import RuleTable, SuiteTable, distinct_ranks, suite_tables
from warplens.runs.launchers import LauncherChoice
from warplens.runs.requirements import SPELLINGS, Requirement, parse_requirement
from warplens.runs.results import Place

_HEADER = lazy_pattern(rb"(\xef\xbb\xbf)?\s*\[\[\s*suite\s*\]\]")
_VARIABLE = lazy_pattern(r"\$\{(\w+)\}")


class TestRule(Struct, frozen=True):
    """A [[suite.test]] table."""

    match: str
    requires: tuple[Requirement, ...]
    timeout: float | None

    def fits(self, test_id: str, name: str) -> bool:
        function = name.partition("[")[0]
        spellings = (test_id, name, function, function.rpartition("::")[2])
        return any(text == self.match or fnmatchcase(text, self.match) for text in spellings)


class Suite(Struct, frozen=True):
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
    rules: tuple[TestRule, ...] = ()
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
    for number, (where, table) in enumerate(suite_tables(settings).items(), 1):
        line = headers[number - 1] if len(headers) == len(settings.suites) else None
        suite = _suite(table, where, settings.folder, Place(settings.path, line) if settings.path else None)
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


def _suite(table: SuiteTable, where: str, folder: Path, place: Place | None) -> Suite:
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


def _rule(values: Mapping[str, object], where: str) -> TestRule:
    table = convert(values, RuleTable, where)
    return TestRule(table.match, _requirements(table.requires, where), table.timeout)


def _requirements(texts: tuple[str, ...], where: str) -> tuple[Requirement, ...]:
    parsed = {text: parse_requirement(text) for text in texts}
    if unknown := [text for text, requirement in parsed.items() if requirement is None]:
        raise UserError(f"{where}: 'requires' has the unknown requirement {unknown[0]!r}; write one like {SPELLINGS}")
    return tuple(filter(None, parsed.values()))
