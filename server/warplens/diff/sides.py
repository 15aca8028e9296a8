"""One side of a comparison: the files on disk, with those laid over them that a revision has otherwise."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from warplens.diff.git import LINK, MAX_BLOB_BYTES, SUBMODULE, Blob, Repository, TreeListing, blob_id
from warplens.diff.roles import is_build_file, is_code
from warplens.encoding import to_bytes, to_text
from warplens.lazy import cached_property
from warplens.model import UserError
from warplens.project.database import FILE_NAME as DATABASE
from warplens.project.stamps import read_limited

BUILD_FOLDER_MARKS = ("CMakeCache.txt", "build.ninja", DATABASE)
_NOT_OURS = ("node_modules", "site-packages", "CMakeFiles", "__pycache__", ".git")


class Checkout:
    """What is on disk. Its `loose` files belong to no revision, so both sides see them."""

    def __init__(self, repository: Repository) -> None:
        self.repository, self.root = repository, repository.root
        self.listing = listing = repository.working_tree()
        tracked = {str(folder) for name in listing.blobs.keys() - listing.untracked for folder in _parents(name)}
        marked = {os.path.dirname(name) for name in listing.untracked if os.path.basename(name) in BUILD_FOLDER_MARKS}
        self._build_folders = tuple(f"{each}/" for each in marked - tracked - {""})
        self._lent = {
            name
            for name in listing.untracked
            if name.startswith(self._build_folders)
            or os.path.basename(name) in ("warplens.toml", "compile_flags.txt", DATABASE)
        }
        for name in self._lent:
            listing.blobs.pop(name, None)

    @cached_property
    def loose(self) -> list[str]:
        """Files, and whole folders with a slash."""
        files = (name for name in self._lent if not name.startswith(self._build_folders))
        return sorted({*self.repository.ignored(self.listing), *self._build_folders, *files})

    @cached_property
    def loose_files(self) -> list[str]:
        """Those that a compile or a build may read, such as generated headers."""
        return [name for each in self.loose for name in self._below(each) if is_code(name) or is_build_file(name)]

    def _below(self, name: str) -> Iterator[str]:
        if not name.endswith("/"):
            yield name
        elif os.path.basename(name[:-1]) not in _NOT_OURS:
            for parent, folders, names in os.walk(self.root / name):
                folders[:] = [] if "pyvenv.cfg" in names else [each for each in folders if each not in _NOT_OURS]
                yield from (f"{parent}/{each}".removeprefix(f"{self.root}/").removeprefix("/") for each in names)


def _parents(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


class Overlay(Struct, frozen=True):
    texts: Mapping[Path, str]
    links: Mapping[Path, str]
    """An empty target hides the path."""


class Side(Struct, eq=False, dict=True):
    title: str
    checkout: Checkout
    listing: TreeListing
    contents: dict[str, bytes] = field(default_factory=dict)
    """Of the files that differ from those on disk, as far as they were read."""

    @classmethod
    def of_revision(cls, title: str, revision: str, checkout: Checkout) -> "Side":
        side = cls(title, checkout, checkout.repository.listing(revision))
        for name, blob in side.listing.blobs.items():
            if blob.mode == SUBMODULE and name in side.differs:
                problem = f"{title} has the submodule {name} at {blob.id[:10]}, which isn't here"
                raise UserError(f"{problem}; `git submodule update --init` or a fetch in it gets that")
        return side

    @classmethod
    def of_working_tree(cls, checkout: Checkout, texts: Mapping[Path, str]) -> "Side":
        """`texts` are an editor's."""
        disk = checkout.listing
        side = cls("the working tree", checkout, TreeListing(dict(disk.blobs), disk.submodules))
        for path, text in texts.items():
            name = os.path.relpath(os.path.realpath(path), checkout.root)
            if name in disk.blobs and (data := to_bytes(text)) != _on_disk(checkout.root / name):
                side.contents[name], side.listing.blobs[name] = data, Blob("", blob_id(data, len(disk.blobs[name].id)))
        return side

    @property
    def root(self) -> Path:
        return self.checkout.root

    @cached_property
    def differs(self) -> set[str]:
        """The files that it has otherwise than the disk, or lacks."""
        return changed_files(self.listing, self.checkout.listing)

    def has(self, name: str) -> bool:
        return name in self.listing.blobs or (name not in self.differs and os.path.exists(self.root / name))

    def is_link(self, name: str) -> bool:
        return name in self.listing.blobs and self.listing.blobs[name].mode == LINK

    def fetch(self, names: Iterable[str]) -> None:
        """Many at once is much quicker than one by one."""
        blobs = self.listing.blobs
        wanted = [each for each in names if each in self.differs and each in blobs and each not in self.contents]
        self.contents |= self.checkout.repository.read(self.listing, wanted)

    def read(self, name: str) -> bytes:
        """Of a link, its target. Empty for a file that it lacks."""
        if name not in self.differs:
            path = f"{self.root}/{name}"
            return os.fsencode(os.readlink(path)) if self.is_link(name) else _on_disk(path)
        self.fetch([name])
        if name in self.listing.blobs and name not in self.contents:
            limit = f"larger than the limit of {MAX_BLOB_BYTES >> 20} MiB"
            raise UserError(f"{name} of {self.title} can't be read: it is missing from this clone, or {limit}")
        return self.contents.get(name, b"")

    def overlay(self, names: Collection[str]) -> Overlay:
        """What makes the compiler see these files as this side has them."""
        texts, links, names = {}, {}, sorted(self.differs.intersection(names))
        self.fetch(names)
        for name in (each for each in names if each not in self.listing.blobs or self.is_link(each)):
            links[self.root / name] = to_text(self.read(name))
        for name in (each for each in names if self.root / each not in links):
            path = self.root / name
            # What is a link on disk but none here must not lead the text to the link's target.
            for step in (each for each in (name, *_parents(name)) if os.path.islink(self.root / each)):
                links[self.root / step] = f"{self.root / step}~"
                path = Path(f"{self.root / step}~{name.removeprefix(step)}")
            texts[path] = to_text(self.read(name))
        folders = {folder for path in (*texts, *links) for folder in path.parents}
        return Overlay(texts, {path: target for path, target in links.items() if path not in folders})


def changed_files(one: TreeListing, other: TreeListing) -> set[str]:
    return {name for name, _ in one.blobs.items() ^ other.blobs.items()}


def _on_disk(path: str | Path) -> bytes:
    with suppress(OSError):
        return read_limited(path, MAX_BLOB_BYTES)
    return b""
