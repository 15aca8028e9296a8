"""What a command needs from whoever called it, be that the command line or an editor."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, field

from warplens.model import Diagnostic, Progress, UserError, no_progress
from warplens.process import Cancel
from warplens.project.settings import HOW_TO_TRUST, Settings

if TYPE_CHECKING:
    from warplens.toolchain.builder import Builder

Json = dict[str, object]


class Outcome(Protocol):
    """What the server needs of any command's report."""

    @property
    def diagnostics(self) -> Sequence[Diagnostic]: ...

    @property
    def ok(self) -> bool: ...

    @property
    def headline(self) -> str | None:
        """For an editor that draws no report."""


class Context(Struct, frozen=True):
    folder: Path
    """The working folder, or the workspace folder: relative paths start here, and reports are relative to it."""
    overrides: Settings | None = None
    """The editor's settings, which beat warplens.toml."""
    trusted: bool = True
    texts: Mapping[Path, str] = field(default_factory=dict)
    """The editor's text of each open file, which beats the disk."""
    progress: Progress = no_progress
    cancel: Cancel = field(default_factory=Cancel)
    builder: "Builder | None" = None
    """The server's, with what it has compiled already."""
    excludes: Callable[[Path], bool] = lambda path: False
    """Whether the editor's settings leave out a file that is found in a folder."""
    keeps_going: bool = False
    """Settings that can't be used fail the files of a folder that are under them, and not the whole run."""

    def require_trust(self, doing: str) -> None:
        if not self.trusted:
            raise UserError(f"{doing} runs this project's code; to allow that, {HOW_TO_TRUST}")

    def shown(self, path: Path) -> str:
        """A path as reports print it."""
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)


def counted(counts: Mapping[str, int]) -> str:
    """Such as "2 passed, 1 failed"."""
    return ", ".join(f"{count} {status}" for status, count in counts.items())
