"""The options that `test` and `collectives` share."""

import shlex
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from warplens.commands.context import Context
from warplens.commands.options import WHERE
from warplens.model import UserError
from warplens.project.python import project_python
from warplens.project.schema import Schema, Text
from warplens.project.settings import Settings
from warplens.project.suite_tables import distinct_ranks
from warplens.runs.launchers import LAUNCHERS, LauncherChoice
from warplens.runs.runners import Project


class RunOptions(Schema, frozen=True):
    ranks: tuple[int, ...] = ()
    launcher: Text | Annotated[tuple[Text, ...], Meta(min_length=1)] | None = None
    """A name, or a command as a list or in a shell's quoting."""
    listing: bool = field(default=False, name="list")
    fail_on_skip: bool = False

    def __post_init__(self) -> None:
        distinct_ranks(self.ranks)

    def chosen_launcher(self, folder: Path) -> LauncherChoice | None:
        if not isinstance(text := self.launcher, str) or text in LAUNCHERS:
            return text
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise UserError(f"{WHERE}: 'launcher' can't be split into words: {error}") from error
        if not any("{ranks}" in word for word in words) and len(words) < 2:
            wanted = f"one of {', '.join(LAUNCHERS)}, or a command with {{ranks}}"
            raise UserError(f"{WHERE}: 'launcher' must be {wanted}: {text!r}")
        return (str(folder / words[0]) if "/" in words[0] else words[0], *words[1:])


def project_of(settings: Settings, context: Context) -> Project:
    setting = (context.overrides and context.overrides.python) or settings.python
    return Project(project_python(setting, settings.folder), context.cancel)
