"""What a source of flags is asked, and what it answers."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from warplens.lazy import cached_property
from warplens.model import Progress, no_progress
from warplens.process import Cancel
from warplens.project.command import CompileCommand

if TYPE_CHECKING:
    from warplens.project.infer.survey import Survey


class Errand(Struct, frozen=True):
    """A run of a build tool, which may take long."""

    key: str
    """Errands of one key have one outcome."""
    title: str
    work: Callable[[Cancel], "Survey"]


class Waiter:
    """Has an errand run, and waits for it."""

    def __init__(self, cancel: Cancel | None = None, progress: Progress = no_progress) -> None:
        self._cancel, self._progress = cancel or Cancel(), progress

    def wait(self, errand: Errand) -> "Survey | None":
        """None if the user called it off. Raises Cancelled."""
        self._progress(0, 0, errand.title)
        return errand.work(self._cancel)

    def __reduce__(self) -> tuple[type["Waiter"], tuple[()]]:
        """A helper process has nobody to tell."""
        return Waiter, ()


class Inquiry(Struct, frozen=True, dict=True):
    path: Path
    root: Path
    """Of the project, at or above the file."""
    trusted: bool
    nvcc: str | None
    python: str | None
    """The setting."""
    configure_seconds: float
    since_ns: int = 0
    """What was remembered before this is found again."""
    waiter: Waiter = field(default_factory=Waiter)

    @cached_property
    def folders(self) -> list[Path]:
        """From the file's own up to the root."""
        return [each for each in self.path.parents if each.is_relative_to(self.root)]

    def shown(self, path: str | Path) -> str:
        return os.path.relpath(path, self.root) if Path(path).is_relative_to(self.root) else str(path)


class Inferred(Struct, frozen=True):
    entries: tuple[CompileCommand, ...] = ()
    """As a database would have them: for the file, or for one that includes it."""
    origin: str = ""
    doubt: str = ""
    """Why these flags are a guess, if they are."""
    names_target: bool = True
    """False if the entries' target is only the compiler's default."""
    notes: tuple[str, ...] = ()
    unread: str = ""
    """The build files that the notes are about."""
    inputs: tuple[Path, ...] = ()
    """The files that were read or looked for."""
