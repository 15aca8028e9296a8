"""The options that `test` and `collectives` share."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from warplens.commands.context import Context
from warplens.project.settings import Settings
from warplens.project.table import Table
from warplens.runs.launchers import LAUNCHERS, LauncherChoice
from warplens.runs.python import project_python
from warplens.runs.runners import Project
from warplens.runs.suites import read_launcher, read_ranks

_SHARED = ("ranks", "launcher", "list", "fail-on-skip", "format", "uri")


@dataclass(frozen=True, slots=True)
class RunOptions:
    ranks: tuple[int, ...] = ()
    launcher: LauncherChoice | None = None
    listing: bool = False
    fail_on_skip: bool = False


def read_running(
    arguments: Mapping[str, object], own: tuple[str, ...], lists: tuple[str, ...], folder: Path
) -> tuple[RunOptions, Table]:
    """An editor's caller may give one value for a list, "1,2" for ranks, and `_` for `-`."""
    values = {key.replace("_", "-"): value for key, value in arguments.items()}
    if isinstance(ranks := values.get("ranks"), str):
        values["ranks"] = [
            int(word) if word.strip().isdecimal() and len(word) < 9 else word for word in ranks.split(",")
        ]
    for key in ("ranks", *lists):
        if isinstance(values.get(key), str | int):
            values[key] = [values[key]]
    table = Table(values, "options", (*own, *_SHARED))
    listing, fail_on_skip = bool(table.get("list", bool)), bool(table.get("fail-on-skip", bool))
    return RunOptions(read_ranks(table), _launcher(table, folder), listing, fail_on_skip), table


def _launcher(options: Table, folder: Path) -> LauncherChoice | None:
    """A name, or a command as a list or in a shell's quoting."""
    text = options.values.get("launcher")
    if not isinstance(text, str) or text in LAUNCHERS:
        return read_launcher(options)
    try:
        words = shlex.split(options.get("launcher", str) or "")
    except ValueError as error:
        raise options.error("launcher", f"can't be split into words: {error}") from error
    if not any("{ranks}" in word for word in words) and len(words) < 2:
        raise options.error("launcher", f"must be one of {', '.join(LAUNCHERS)}, or a command with {{ranks}}: {text!r}")
    return (str(folder / words[0]) if "/" in words[0] else words[0], *words[1:])


def project_of(settings: Settings, context: Context) -> Project:
    setting = (context.overrides and context.overrides.python) or settings.python
    return Project(project_python(setting, settings.folder), context.cancel)
