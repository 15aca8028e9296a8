"""What a check of a folder found in files that are not open."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from warplens.analysis.result import Analysis
from warplens.lsp.diagnostics import of_analysis
from warplens.lsp.session import Session
from warplens.lsp.watching import Watch, start, watch
from warplens.project.dependencies import Stamps


class _Closed(Struct, frozen=True):
    """The producer of one file's diagnostics."""

    path: Path


class ClosedFiles:
    """Nobody checks such a file again unasked, so its diagnostics go once anything that they stand on changes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._watches: dict[Path, Watch] = {}

    def show(self, analyses: Iterable[Analysis], database: Path | None, started_ns: int) -> None:
        """`started_ns` is from before the check read anything."""
        for each in analyses:
            found = of_analysis(each, hide_compiler=False)
            watched = watch(each, database, start(each.path, started_ns).add_read([str(each.path)])) if found else None
            with self._session.lock:
                self.forget(each.path)
                if watched and not self._session.buffers.at(each.path):
                    self._watches[each.path] = watched
                    texts = {each.path: each.document.lines} if each.document else {}
                    self._session.diagnostics.put(_Closed(each.path), found, texts)

    def poll(self, stamps: Stamps) -> None:
        for path, watched in list(self._watches.items()):
            if watched.has_changed(stamps):
                with self._session.lock:
                    if self._watches.get(path) is watched:
                        self.forget(path)

    def forget(self, path: Path | None = None) -> None:
        """That of one file, or of all. Called with the session's lock held."""
        for each in [path] if path else list(self._watches):
            if self._watches.pop(each, None):
                self._session.diagnostics.put(_Closed(each), (), {})
