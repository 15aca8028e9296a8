"""Each side's flags, from its own settings and build files.

Those are read from a copy of the side's files, and their paths are then pointed back at the checkout.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from warplens.diff.roles import is_build_file, is_code, is_for_people, is_generator
from warplens.diff.sides import BUILD_FOLDER_MARKS, Side
from warplens.encoding import to_bytes, to_text
from warplens.lazy import cached_property
from warplens.project.build import Build, Choices, build_for
from warplens.project.cache import cache_folder, key_of
from warplens.project.command import CompileCommand
from warplens.project.database import FILE_NAME as DATABASE
from warplens.project.database import Database, databases_above, load_database
from warplens.project.entries import FlagSet
from warplens.project.files import is_header
from warplens.project.flags import Flag
from warplens.project.includers import entries_through, entry_for_header
from warplens.project.settings import Settings, find_settings
from warplens.project.stamps import stamp
from warplens.structs import replace

MAX_COPIES = 8
"""How many the cache keeps."""
_COPY_PREFIX = "side-"
_LARGEST_COPIED = 1 << 20


class SideBuilds:
    def __init__(self, side: Side, choices: Choices, has_own_files: bool, scratch: Path) -> None:
        """`has_own_files` says that some of its settings or build files are not those on disk."""
        self._side, self._choices, self._has_own_files, self._scratch = side, choices, has_own_files, scratch
        self._numbers = count()

    def listed(self, source: str) -> list[CompileCommand]:
        """The entries that a database has for this very file."""
        return self._first(source, _listed)[0]

    def entries(self, source: str) -> tuple[list[CompileCommand], Path | None]:
        """Its own, or those of the files that include it; with their database, if no revision has that."""
        # A build forgets a file that is removed, so that takes the flags of the nearest.
        finders = [_listed, _included, *[_nearest] * (not os.path.exists(self._side.root / source))]
        return next((found for find in finders if (found := self._first(source, find))[0]), ([], None))

    def _first(
        self, source: str, find: Callable[[Path, Database], list[CompileCommand]]
    ) -> tuple[list[CompileCommand], Path | None]:
        path = Path(os.path.normpath(self._side.root / source))
        own = self._in_copy(path) if self._has_own_files else path
        layers = (self._choices.command_line, self._choices.editor, find_settings(own.parent))
        chosen = next((each.compile_commands for each in layers if each and each.compile_commands), None)
        places = [*databases_above(own, chosen)]
        if self._has_own_files:
            on_disk = databases_above(path, chosen and Path(str(chosen).removeprefix(str(self._base))))
            places = [*filter(os.path.exists, places), *(each for each in on_disk if self._is_borrowed(each))]
        for place in places:
            for each in dict.fromkeys((own, path)):
                if found := find(each, load_database(place)):
                    return found, place if self._is_borrowed(place) else None
        return [], None

    def build(self, source: str, entries: Sequence[CompileCommand], needs_copy: bool) -> Build:
        """With these entries and no others. Raises UserError."""
        path = Path(os.path.normpath(self._side.root / source))
        own = self._in_copy(path) if self._has_own_files or needs_copy else path
        if own == path and all(each.file == path for each in entries):
            return build_for(path, self._choices)
        database = self._scratch / f"{id(self)}-{next(self._numbers)}" / DATABASE
        database.parent.mkdir()
        database.write_text(json.dumps([self._row(each, own) for each in entries]))
        given = self._choices.command_line or Settings(self._side.root)
        folder = self._choices.folder and (self._choices.folder if own == path else self._in_copy(self._choices.folder))
        choices = replace(self._choices, command_line=replace(given, compile_commands=database), folder=folder)
        found = build_for(own, choices)
        notes = tuple((how, text.replace(str(database), DATABASE)) for how, text in found.notes)
        moved = pointed_back(replace(found, notes=notes))
        # A header that the disk lacks can be looked for only in the copy.
        return replace(moved, provenance=found.provenance) if needs_copy else moved

    def inferred(self, source: str) -> Build:
        """What its build files say, with no database."""
        return self.build(source, (), needs_copy=True)

    def _row(self, entry: CompileCommand, file: Path) -> dict[str, object]:
        def own(word: str) -> str:
            """An options file that this side has otherwise."""
            before, name = re.match(r"(@|-[\w-]+=)?(.*)", word, re.DOTALL).groups("")  # type: ignore[union-attr]
            relative = os.path.relpath(entry.folder / name, self._side.root) if name and "\0" not in name else ""
            is_own = self._has_own_files and relative in self._side.differs and not is_code(relative)
            return f"{before}{self._in_copy(self._side.root / relative)}" if is_own else word

        words = [*(f"{name}={value}" for name, value in entry.env), entry.compiler, *map(own, entry.words)]
        language = ["-x", "cu"] * (is_header(file) and entry.is_cuda)
        return {"directory": str(entry.folder), "file": str(file), "arguments": [*words, *language]}

    def _is_borrowed(self, database: Path) -> bool:
        name = os.path.relpath(database, self._side.root)
        is_in_copy = self._has_own_files and database.is_relative_to(self._base)
        return not is_in_copy and name not in self._side.checkout.listing.blobs and name not in self._side.listing.blobs

    def _in_copy(self, path: Path) -> Path:
        return Path(f"{self._base}{path}")

    @cached_property
    def _base(self) -> Path:
        """Below it, each file stands at its whole path, so that `..` leads where it does in the checkout."""
        side, copies = self._side, cache_folder() / "revisions"
        lent = [name for name in side.checkout.loose if name not in side.listing.blobs]
        above = [folder / "warplens.toml" for folder in side.root.parents]
        read = [*above, *(side.root / name for name in side.checkout.loose_files if is_build_file(name))]
        read += side.root.glob("*/CMakeCache.txt")
        key = key_of(str(side.root), repr(sorted(side.listing.blobs.items())), repr(lent), repr([*map(stamp, read)]))
        try:
            copies.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            copies = self._scratch
        base = Path(os.path.realpath(copies)) / f"{_COPY_PREFIX}{key[:24]}"
        if not base.is_dir():
            partial = Path(tempfile.mkdtemp(dir=copies))
            self._fill(partial, base, lent, above)
            with suppress(OSError):  # Another run was quicker.
                partial.rename(base)
            shutil.rmtree(partial, ignore_errors=True)
        os.utime(base)
        with suppress(FileNotFoundError):
            for each in sorted(copies.iterdir(), key=os.path.getmtime, reverse=True)[MAX_COPIES:]:
                shutil.rmtree(each, ignore_errors=True)
        return base

    def _fill(self, folder: Path, final: Path, lent: Sequence[str], above: Sequence[Path]) -> None:
        side, root = self._side, Path(f"{folder}{self._side.root}")
        (root / ".git").mkdir(parents=True)
        side.fetch(name for name in side.differs if not is_for_people(name))
        links = {}
        for name in side.listing.blobs:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if side.is_link(name):
                links[name] = to_text(side.read(name))
            elif name in side.differs:
                (root / name).write_bytes(side.contents.get(name, b""))
                (root / name).chmod(0o755)
            else:
                _lend(side.root / name, root / name)
        for name in lent:
            place, copy = side.root / name, root / name
            with suppress(OSError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                if not name.endswith("/"):
                    if place.name != DATABASE and (is_code(name) or is_build_file(name)):
                        _lend(place, copy)
                elif (place / "CMakeCache.txt").is_file():
                    # The options that the user configured with.
                    options = to_text((place / "CMakeCache.txt").read_bytes())
                    copy.mkdir()
                    (copy / "CMakeCache.txt").write_bytes(
                        to_bytes(options.replace(f"={side.root}", f"={final}{side.root}"))
                    )
                elif not any(os.path.exists(place / mark) for mark in BUILD_FOLDER_MARKS):
                    links[name[:-1]] = str(place)
        for place in above:
            _lend(place, Path(f"{folder}{place}"))
        for name, target in links.items():
            with suppress(OSError):
                (root / name).symlink_to(target)


def pointed_back(build: Build) -> Build:
    """With the checkout's paths, if it was read from a copy."""
    inquiry = build.provenance.inquiry
    base = "".join(re.findall(rf"(?s)\A.*/{_COPY_PREFIX}[0-9a-f]{{24}}(?=/)", str(inquiry.path)))

    def moved(flags: Iterable[Flag]) -> tuple[Flag, ...]:
        return tuple(replace(each, value=each.value and each.value.replace(base, "")) for each in flags)

    path, project = (Path(str(each).removeprefix(base)) for each in (inquiry.path, inquiry.root))
    return replace(
        build,
        nvcc=build.nvcc and build.nvcc.replace(base, ""),
        flags=moved(build.flags),
        flag_sets=tuple(replace(each, before=moved(each.before), after=moved(each.after)) for each in build.flag_sets),
        variants={name: moved(flags) for name, flags in build.variants.items()},
        notes=tuple((how, text.replace(base, "")) for how, text in build.notes),
        provenance=replace(build.provenance, inquiry=replace(inquiry, path=path, root=project)),
    )


def _lend(place: Path, copy: Path) -> None:
    """A build tool may write to a small file, which must not reach the checkout."""
    with suppress(OSError):
        if place.stat().st_size > _LARGEST_COPIED:
            copy.symlink_to(place)
        elif place.is_file():
            shutil.copy2(place, copy)


def _listed(source: Path, database: Database) -> list[CompileCommand]:
    return database.entries_for(source)


def _included(source: Path, database: Database) -> list[CompileCommand]:
    return _nearest(source, database) if is_header(source) else entries_through(source, database)


def _nearest(source: Path, database: Database) -> list[CompileCommand]:
    found = entry_for_header(source, database)
    return database.entries_for(found[0].file) if found else []


def recipes_of(build: Build) -> list[object]:
    """Two builds compile alike if these are equal."""
    return [
        build.nvcc,
        build.variants,
        build.provenance.may_add,
        *((target, build.recipes(target)) for target in build.targets),
    ]


def with_own_flags(listed: Build, own: Build, other: Build) -> Build:
    """A database knows the user's options, and the build files of one moment. This puts in what a side's own change.

    `own` and `other` are what the build files of this side and of the other say.
    """
    mine, theirs = (each.flag_sets[0].before for each in (own, other))
    is_reordered = [each for each in mine if each in theirs] != [each for each in theirs if each in mine]
    if is_reordered or len(own.flag_sets) > 1 or len(other.flag_sets) > 1:
        return own
    disputed = set(mine) ^ set(theirs)

    def patched(found: FlagSet) -> FlagSet:
        added = [each for each in mine if each in disputed]
        paths, kept = (
            [each for each in added if each.name == "-I"],
            [each for each in found.before if each not in disputed],
        )
        targets = found.targets if own.targets == other.targets else own.flag_sets[0].targets
        return replace(found, before=(*paths, *kept, *(each for each in added if each not in paths)), targets=targets)

    targets = listed.targets if own.targets == other.targets else own.targets
    notes = (*listed.notes, *(each for each in own.notes if each not in other.notes))
    return replace(listed, flag_sets=tuple(map(patched, listed.flag_sets)), targets=targets, notes=notes)


def generators_among(names: Iterable[str]) -> list[str]:
    return sorted(filter(is_generator, names))
