"""Compare two sides of a repository: choose the sources that the change reaches, and compile each on both."""

import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from warplens.diff.builds import SideBuilds, generators_among, recipes_of, with_own_flags
from warplens.diff.reach import Includes
from warplens.diff.roles import is_code, is_for_people
from warplens.diff.sides import Side, changed_files
from warplens.lazy import cached_property, lazy_pattern
from warplens.model import Code, Diagnostic, Progress, Severity, Span, UserError
from warplens.project.build import Build, Choices
from warplens.project.files import is_header
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.diff.changes import Change
    from warplens.diff.compiling import SideCode
    from warplens.toolchain.builder import Builder, Job

_NOT_SOURCES = lazy_pattern(r"(?:^|/)(?:\.[^/]*|node_modules|site-packages|CMakeFiles|_deps)/")
_ASKS_FOR_INSTANCES = lazy_pattern(rb"//[/ \t]*(?:INSTANCE|KERNEL):")


class SourcePair(Struct, frozen=True):
    """A source on each side. One that was added or removed is None on the other."""

    names: tuple[str | None, str | None]
    builds: tuple[Build | None, Build | None]

    @property
    def name(self) -> str:
        return self.names[1] or self.names[0] or ""


class RevisionDiff(Struct, eq=False, dict=True):
    sides: tuple[Side, Side]
    choices: Choices
    paths: Sequence[str]
    """From the root. None of them means everything."""
    scratch: Path
    variants: tuple[str, ...] = ()
    """None of them means all."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    compiled: list[str] = field(default_factory=list)
    variant_names: set[str] = field(default_factory=set)
    """Of the sources that were compiled."""

    @cached_property
    def _changed(self) -> set[str]:
        names = changed_files(self.sides[0].listing, self.sides[1].listing)
        return {name for name in names if not is_for_people(name)}

    @cached_property
    def _includes(self) -> tuple[Includes, Includes]:
        layers = filter(None, (self.choices.command_line, self.choices.editor))
        flags = [word for each in layers for word in each.flags]
        return Includes(self.sides[0], self._changed, flags), Includes(self.sides[1], self._changed, flags)

    @cached_property
    def _builds(self) -> list[SideBuilds]:
        return [
            SideBuilds(side, self.choices, bool(self._about_flags(side.differs)), self.scratch) for side in self.sides
        ]

    def _about_flags(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not is_for_people(name) and self._includes[1].bears_on_flags(name)]

    def reached(self) -> list[SourcePair]:
        """A source that is named by itself is always among them."""
        named = {name for name in self.paths if is_code(name) and not is_header(Path(name))}
        if not self._changed and not named:
            return []
        by_text = self._includes[1].reaching(self._changed) | named
        everything = {name for side in self.sides for name in side.listing.blobs if is_code(name)}
        may_differ = everything | named if self._about_flags(self._changed) else by_text & (everything | named)
        self._warn_of_generated()
        return [
            pair
            for pair in self._pairs(may_differ)
            if not by_text.isdisjoint(pair.names) or self._is_built_otherwise(pair) or pair.name not in everything
        ]

    def _pairs(self, names: Collection[str]) -> Iterator[SourcePair]:
        sources = [name for name in sorted(names) if not is_header(Path(name)) and self._is_source(name)]
        covered = {each for name in sources for each in self._read_by(name)}
        for name in sorted(name for name in names if is_header(Path(name)) and self._is_own(name)):
            text = self._text(name) if name not in covered or b"//" in self._text(name) else b""
            if _ASKS_FOR_INSTANCES.search(text) or (name not in covered and b"__global__" in text):
                sources.append(name)
        sources = [unit for name in sources if self._is_wanted(name) for unit in self._units(name)]
        old, new = ([name for name in dict.fromkeys(sources) if side.has(name)] for side in self.sides)
        gone = [name for name in old if name not in new]
        for name in new:
            before = name if name in old else self._renamed_from(name, gone)
            yield from self._with_builds(before, name)
        for name in gone:
            yield from self._with_builds(name, None)

    def _text(self, name: str) -> bytes:
        return b"".join(side.read(name) for side in self.sides[name not in self._changed :])

    def _read_by(self, name: str) -> set[str]:
        return {
            each
            for side, found in zip(self.sides, self._includes, strict=True)
            if side.has(name)
            for each in found.read_by(name)
        }

    def _is_own(self, name: str) -> bool:
        """A submodule's own sources count only when they are asked for."""
        inside = [each for side in self.sides for each in side.listing.submodules if name.startswith(each)]
        asked = [path for path in self.paths if _is_within(name, path)]
        if _NOT_SOURCES.search(name) and not any(_NOT_SOURCES.search(f"{path}/") for path in asked):
            return False
        return not inside or any(f"{path}/".startswith(inside[0]) for path in asked)

    def _is_source(self, name: str) -> bool:
        is_own = self._is_own(name)
        if is_own and name.lower().endswith(".cu"):
            return True
        for side, builds in zip(self.sides, self._builds, strict=True):
            if side.has(name) and (entries := builds.listed(name)):
                return entries[0].is_cuda
        return is_own and b"__global__" in self._text(name)

    def _is_wanted(self, source: str) -> bool:
        if not self.paths or any(_is_within(source, path) for path in self.paths):
            return True
        return any(_is_within(name, path) for name in self._read_by(source) for path in self.paths)

    def _units(self, source: str) -> list[str]:
        """Itself, or the files of a unity build that include it."""
        root = self.sides[1].root
        if is_header(Path(source)) or not os.path.exists(root / source) or self._builds[1].listed(source):
            return [source]
        through = (os.path.relpath(each.file, root) for each in self._builds[1].entries(source)[0])
        return [*filter(self.sides[0].has, through)] * self.sides[0].has(source) or [source]

    def _renamed_from(self, name: str, gone: list[str]) -> str | None:
        """Takes from `gone` the source that shares the most lines with this one, and at least half."""
        lines = set(self.sides[1].read(name).splitlines()) if gone else set()
        shared = {each: len(lines.intersection(self.sides[0].read(each).splitlines())) for each in gone}
        best = max(shared, key=shared.__getitem__, default=None)
        if best is None or 2 * shared[best] < len(lines):
            return None
        gone.remove(best)
        return best

    def _with_builds(self, *names: str | None) -> Iterator[SourcePair]:
        builds: list[Build | None] = [None, None]
        databases: list[Path] = []
        for index, name in ((index, name) for index, name in enumerate(names) if name):
            side, own = self.sides[index], self._builds[index]
            try:
                # A database knows a renamed file by only one of its names.
                known = next((each for each in (name, *names) if each and own.listed(each)), name)
                entries, borrowed = own.entries(known)
                databases += filter(None, [borrowed])
                read = self._includes[index].read_by(name) & side.differs
                is_moved = not entries and any(side.has(each) and not os.path.exists(side.root / each) for each in read)
                builds[index] = own.build(name, entries, is_moved)
            except UserError as error:
                self._say(Severity.ERROR, name, f"{name} can't be built in {side.title}: {error}")
                return
        (old, new), (a, b) = builds, names
        if databases and old and new and a and b and (generators := generators_among(self._changed)):
            mine, theirs = self._builds[0].inferred(a), self._builds[1].inferred(b)
            if not mine.entry or not theirs.entry:
                problem = (
                    f"both sides take their flags from {databases[0]}, so what this file's change does is not seen"
                )
                self._say(Severity.WARNING, generators[0], f"{problem}; build both sides and compare the built files")
            elif recipes_of(mine) != recipes_of(theirs) or mine.notes != theirs.notes:
                old, new = with_own_flags(old, mine, theirs), with_own_flags(new, theirs, mine)
        yield SourcePair((a, b), (old, new))
        if old and new and b:
            said = [
                {text.partition(": ")[2] for how, text in each.notes if how is Severity.WARNING} for each in (old, new)
            ]
            for text in sorted(each for each in said[0] ^ said[1] if "left out" in each or "link time" in each):
                self._say(Severity.WARNING, b, f"the sides' flags differ in a way that is not compared: {text}")

    def _is_built_otherwise(self, pair: SourcePair) -> bool:
        old, new = pair.builds
        return not old or not new or recipes_of(old) != recipes_of(new)

    def _warn_of_generated(self) -> None:
        """A header that git ignores is the same on both sides, though what makes it may not be."""
        makers = [name for name in self._changed if not is_code(name)]
        loose = [name for name in self.sides[1].checkout.loose_files if is_code(name)] if makers else []
        for header in sorted(self._includes[1].is_included.intersection(loose) if loose else ()):
            top, stem = self.sides[1].read(header)[:2000], os.path.basename(header).partition(".")[0]
            for maker in makers:
                last = os.path.basename(maker)
                if last.endswith(".in") and self._has_cmake:
                    continue
                if stem in re.split(r"[._-]", last) or last.partition(".")[0] == stem or os.fsencode(last) in top:
                    problem = f"both sides read the {header} that is on disk, though this file may generate it"
                    self._say(Severity.WARNING, maker, f"{problem}; build both sides and compare the built files")

    @property
    def _has_cmake(self) -> bool:
        return all("CMakeLists.txt" in side.listing.blobs for side in self.sides)

    def _say(self, severity: Severity, name: str, message: str) -> None:
        said = Diagnostic(self.sides[1].root / name, Span(1), severity, Code.NOT_COMPARED, message)
        self.diagnostics += [said] * (said not in self.diagnostics)

    def changes(
        self, pairs: Sequence[SourcePair], builder: "Builder", job: "Job", progress: Progress
    ) -> list["Change"]:
        from warplens.diff.changes import compare
        from warplens.diff.linking import changed_exports, linked

        made = self._compile(pairs, builder, job, progress)
        while True:
            sound = [both for both in made if not any(each.error for each in both)]
            changes = compare(*([each for both in sound for each in both[index].kernels] for index in (0, 1)))
            for old, new in (both for both in made if any(each.error for each in both)):
                changes += (each for each in compare(old.kernels, new.kernels) if each.difference)
            names = {os.fsencode(each.kernel.name.plain) for each in changed_exports(changes)}
            # In relocatable code, a kernel may use what another file defines.
            files = [name for name in self.sides[1].listing.blobs if is_code(name)] if names else []
            users = [name for name in files if any(each in self.sides[1].read(name) for each in names)]
            reaching = self._includes[1].reaching(users).intersection(files) if users else ()
            if not (more := [each for each in self._pairs(reaching) if each.name not in self.compiled]):
                return [each for each in linked(changes) if self._is_in_paths(each)]
            made += self._compile(more, builder, job, progress)

    def _compile(
        self, pairs: Sequence[SourcePair], builder: "Builder", job: "Job", progress: Progress
    ) -> list[tuple["SideCode", "SideCode"]]:
        from warplens.analysis.artifacts import in_parallel
        from warplens.analysis.inputs import Request
        from warplens.diff.compiling import SideCode, compile_side

        targets = self.choices.command_line.arch if self.choices.command_line else ()
        root = self.sides[1].root
        asked = Request(
            root, None, self.choices, sass=True, targets=targets, own_checks=True, folder=root, variants=self.variants
        )
        finished, lock = count(1), threading.Lock()
        tasks = [(pair, index) for pair in pairs for index in (0, 1)]
        read = {(name, i): self._includes[i].read_by(name) for pair, i in tasks if (name := pair.names[i])}

        def work(task: tuple[SourcePair, int]) -> SideCode:
            pair, index = task
            name, build, code = pair.names[index], pair.builds[index], SideCode()
            if name and build:
                code = compile_side(self.sides[index], name, read[name, index], build, asked, builder, job)
            with lock:
                progress(next(finished), len(tasks), pair.name)
            return replace(code, kernels=[replace(each, file=self.sides[1].root / pair.name) for each in code.kernels])

        progress(0, len(tasks), "compiling")
        codes = in_parallel(work, tasks, builder.jobs + 1)
        self.compiled += (pair.name for pair in pairs)
        self.variant_names.update(name for code in codes for name in code.variant_names)
        both = list(zip(codes[::2], codes[1::2], strict=True))
        included = {each for pair, made in zip(pairs, both, strict=True) for code in made for each in code.included}
        for pair, made in zip(pairs, both, strict=True):
            # A file that doesn't stand alone was compared within those that include it.
            if not any(each.error for each in made) or str(self.sides[1].root / pair.name) not in included:
                said = (each for code in made for each in (code.error, *code.warnings) if each)
                self.diagnostics += (each for each in said if each not in self.diagnostics)
        return both

    def _is_in_paths(self, change: "Change") -> bool:
        if not self.paths:
            return True
        files = set()
        for each in filter(None, (change.old, change.new)):
            functions = [each.ptx, *each.module.callees(each.ptx)] if each.ptx and each.module else []
            files |= {str(each.file), each.place.path}
            files |= {origin.path for function in functions for chain in set(function.origins) for origin in chain}
        names = [os.path.relpath(each, self.sides[1].root) for each in files]
        # A header may shape a kernel by a constant or a type, which leaves no line of its own in it.
        is_by_header = change.difference and any(is_header(Path(path)) and path in self._changed for path in self.paths)
        return bool(is_by_header) or any(_is_within(name, path) for name in names for path in self.paths)

    def mentions(self, word: str) -> bool:
        names = {name for side in self.sides for name in side.listing.blobs if is_code(name)}
        return any(os.fsencode(word) in self._text(name) for name in names)


def _is_within(name: str, path: str) -> bool:
    return path == "." or name == path or name.startswith(f"{path}/")
