"""Which of a project's files may include which, from their `#include` lines alone.

It knows no flags, so it errs towards too many. The compile then says what was really included.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from warplens.encoding import to_bytes
from warplens.lazy import cached_property
from warplens.model import UserError
from warplens.project.database import databases_above, load_database
from warplens.project.files import HEADER_SUFFIXES, HOST_SUFFIXES, cuda_among, is_header, project_root, walk
from warplens.project.includers import includes_in, includes_of
from warplens.project.settings import find_settings
from warplens.project.stamps import version

MAX_FOLDERS = 5000
"""How many of a project's folders are searched, the nearest first."""
_SUFFIXES = (".cu", *HEADER_SUFFIXES, *HOST_SUFFIXES)


class IncludeGraph:
    """It reads a file when first asked about it, and never again."""

    def __init__(self, start: Path, workspace: Path | None, texts: Mapping[Path, str]) -> None:
        """`start` is a file of the project, and `texts` are those that an editor has open."""
        self._start, self._workspace, self._real = start, workspace, cache(os.path.realpath)
        self._texts = {str(path): text for path, text in texts.items()}
        self._edges: dict[str, list[str]] = {}
        self._resolved = cache(self._resolve)

    def reached_from(self, source: Path) -> list[Path]:
        waiting = [str(source)]
        seen = {self._real(waiting[0])}
        for file in waiting:
            new = [each for each in self._included(file) if each not in seen]
            seen.update(new)
            waiting += new
        return list(map(Path, waiting[1:]))

    def includers(self) -> list[Path]:
        """The CUDA sources that reach the file `start`. Headers seldom include a source, so none is read for one."""
        included_by = defaultdict(list)
        for file in self._files if is_header(self._start) else self.sources:
            for each in self._included(file):
                included_by[each].append(file)
        found: dict[str, str] = {}
        waiting = [self._real(str(self._start))]
        for real in waiting:
            for file in included_by[real]:
                if (own := self._real(file)) not in found and own != waiting[0]:
                    found[own] = file
                    waiting.append(own)
        sources = (Path(file) for file in found.values() if not file.lower().endswith(HEADER_SUFFIXES))
        return [each for each in sources if each.suffix.lower() == ".cu" or cuda_among([each])]

    @cached_property
    def sources(self) -> list[str]:
        return [file for file in self._files if not file.lower().endswith(HEADER_SUFFIXES)]

    @cached_property
    def _files(self) -> list[str]:
        walked = (f"{parent}/{name}" for parent, names in islice(self._outwards(), MAX_FOLDERS) for name in names)
        files = dict.fromkeys((*self._texts, *walked, *self._listed()))
        return [file for file in files if file.lower().endswith(_SUFFIXES)]

    def _outwards(self) -> Iterator[tuple[str, list[str]]]:
        root, inner = project_root(self._start, self._workspace), None
        for folder in self._start.parents:
            yield from walk(folder, but=inner)
            if (inner := folder) == root:
                return

    def _listed(self) -> Iterable[str]:
        """What a database compiles, which may be generated or stand elsewhere."""
        for place in databases_above(self._start, find_settings(self._start.parent).compile_commands):
            with suppress(UserError):
                yield from (file for file, _ in load_database(place).cuda_rows)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self._files:
            found[file.rpartition("/")[2]].append(file)
        return found

    def _included(self, file: str) -> list[str]:
        """By their real paths."""
        if file not in self._edges:
            text, folder = self._texts.get(file), os.path.dirname(file)
            names = includes_of(file, version(file)) if text is None else includes_in(to_bytes(text))
            found = (each for is_quoted, name in names for each in self._resolved(name, folder if is_quoted else ""))
            self._edges[file] = list(dict.fromkeys(found))
        return self._edges[file]

    def _resolve(self, name: str, folder: str) -> list[str]:
        if (folder or name.startswith("/")) and os.path.isfile(beside := os.path.join(folder, name)):
            return [self._real(beside)]
        if folder:
            return self._resolved(name, "")
        if not name.lower().endswith(_SUFFIXES):
            return []
        tail = "/" + os.path.normpath(name).rpartition("../")[2]
        return [self._real(each) for each in self._by_name.get(tail.rpartition("/")[2], ()) if each.endswith(tail)]
