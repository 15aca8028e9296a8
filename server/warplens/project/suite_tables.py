"""The [[suite]] tables of warplens.toml, as written."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta

from warplens.project.schema import Schema, Text, convert
from warplens.project.settings import Settings

SuiteKind = Literal["collectives", "tuning", "examples", "other"]
RunnerName = Literal["pytest", "ctest", "cargo", "notebook", "command"]
KINDS, RUNNERS = get_args(SuiteKind), get_args(RunnerName)
MAX_RANKS = 4096
MAX_TIMEOUT = 7 * 86400
Timeout = Annotated[float, Meta(gt=0, le=MAX_TIMEOUT, description=f"more than 0 and at most {MAX_TIMEOUT} seconds")]
Launch = Literal["mpi", "torchrun", "oshrun", "slurm"] | Annotated[tuple[Text, ...], Meta(min_length=1)]


class RuleTable(Schema, frozen=True):
    match: Annotated[Text, Meta(min_length=1, description="a test's name or a pattern")]
    requires: tuple[Text, ...] = ()
    timeout: Timeout | None = None


class SuiteTable(Schema, frozen=True):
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


def suite_tables(settings: Settings) -> dict[str, SuiteTable]:
    """By the words that open an error in each. Raises UserError."""
    written = {f"{settings.origin}: [[suite]] {number}": each for number, each in enumerate(settings.suites, 1)}
    return {where: convert(values, SuiteTable, where) for where, values in written.items()}
