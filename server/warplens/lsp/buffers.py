"""The files that are open in the editor."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from warplens.ide.view import Snapshot, View
from warplens.lazy import cached_property, lazy_pattern
from warplens.lsp.positions import Columns, path_of
from warplens.source.text import Lines, normalise

_HALF_PAIR = lazy_pattern("[\ud800-\udc7f\udd00-\udfff]")


class Text(Struct, frozen=True, eq=False, dict=True):
    """One version of a buffer."""

    written: str
    """As the editor has it, with its line endings."""
    version: int

    def __post_init__(self) -> None:
        # Half of a pair stands for no byte. It is saved as this character, which takes the same room.
        if not self.written.isascii():
            force_setattr(self, "written", _HALF_PAIR.sub("\ufffd", self.written))

    @cached_property
    def lines(self) -> Lines:
        return Lines(normalise(self.written))


class OpenFile(Struct, eq=False):
    uri: str
    path: Path
    """Made up for an untitled buffer, which is compiled as if it stood in the workspace folder."""
    text: Text
    checked: Text
    """The text that the verdicts are about, or soon will be."""
    latest: Snapshot | None = None
    built: Snapshot | None = None
    previous: Snapshot | None = None
    early: Snapshot | None = None
    in_view: str = ""
    """The `code_id` of the kernel that a side view shows."""
    built_version: int = 0
    saved: Text | None = None
    """As it was opened, or last saved."""
    built_save: str = ""
    """The last saved text that gave code."""
    is_rechecking: bool = False
    is_built_behind: bool = False
    linted: Snapshot | None = None
    real_path: str = ""

    def __post_init__(self) -> None:
        self.real_path = os.path.realpath(self.path)

    @property
    def is_untitled(self) -> bool:
        return path_of(self.uri) is None

    def view(self) -> View:
        return View(
            self.path,
            self.text.lines,
            self.latest,
            self.built,
            self.previous,
            self.is_rechecking,
            self.is_built_behind,
            self.early,
            self.linted,
        )

    def columns(self, encoding: str) -> Columns:
        return Columns(encoding, self.text.written.startswith("\ufeff"))


class OpenFiles:
    def __init__(self, folder: Path) -> None:
        self.folders: list[Path] = []
        self._fallback = folder
        self._by_uri: dict[str, OpenFile] = {}

    def __iter__(self) -> Iterator[OpenFile]:
        return iter(list(self._by_uri.values()))

    def open(self, uri: str, text: Text) -> OpenFile:
        path = path_of(uri) or self.folder_of(None) / (re.sub(r"[^\w.-]", "_", uri)[-100:] + ".cu")
        self._by_uri[uri] = OpenFile(uri, path, text, text)
        return self._by_uri[uri]

    def close(self, buffer: OpenFile) -> None:
        del self._by_uri[buffer.uri]

    def get(self, uri: str) -> OpenFile | None:
        """Editors differ in what they escape in a URI, so the path decides."""
        return self._by_uri.get(uri) or next(
            (each for path in [path_of(uri)] for each in self if each.path == path), None
        )

    def at(self, path: Path) -> OpenFile | None:
        """The buffer of a file, be it through a link."""
        if found := next((each for each in self if each.path == path), None):
            return found
        real = os.path.realpath(path)
        return next((each for each in self if each.real_path == real), None)

    def folder_of(self, path: Path | None) -> Path:
        """The innermost workspace folder that holds a path. For a file outside them all, the first."""
        holding = [folder for folder in self.folders if path and path.is_relative_to(folder)]
        return max(holding, key=lambda folder: len(folder.parts), default=next(iter(self.folders), self._fallback))
