"""Read a repository's revisions and working tree through git's plumbing, which writes nothing."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import Cancel, Finished, run, scratch_folder
from warplens.project.programs import which

MAX_BLOB_BYTES = 64 << 20
LINK, SUBMODULE = "120000", "160000"
_SECONDS = 300
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")
"""git sets these for its hooks, and they would lead us astray in a submodule."""


class Blob(NamedTuple):
    mode: str
    id: str


class TreeListing(Struct):
    """By path from the root, submodules' files too. A submodule that can't be read stays one entry."""

    blobs: dict[str, Blob] = field(default_factory=dict)
    submodules: dict[str, Path] = field(default_factory=dict)
    """Each one's folder, with a slash, and where git must run to read it."""
    untracked: set[str] = field(default_factory=set)


class Repository(Struct, frozen=True):
    root: Path
    cancel: Cancel

    @classmethod
    def around(cls, folder: Path, cancel: Cancel) -> "Repository":
        done = cls(folder, cancel)._try(folder, "rev-parse", "--show-toplevel")
        if b"not a git repository" in done.stderr:
            raise UserError(f"{folder} is not in a git repository; run this in one, or name two built files")
        return cls(Path(to_text(_output(done)).removesuffix("\n")), cancel)

    def resolve(self, revision: str) -> str:
        done = self._try(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        name = to_text(done.stdout).strip()
        if not done.status and not self._try(self.root, "cat-file", "-e", f"{name}^{{tree}}").status:
            return name
        if self._try(self.root, "rev-parse", "--verify", "--quiet", "HEAD").status:
            raise UserError(f"unknown revision '{revision}': this repository has no commit yet")
        raise UserError(f"unknown revision '{revision}'{self._if_shallow()}")

    def merge_base(self, one: str, other: str) -> str:
        done = self._try(self.root, "merge-base", self.resolve(one), self.resolve(other))
        if done.status:
            raise UserError(f"'{one}' and '{other}' have no common ancestor{self._if_shallow()}")
        return to_text(done.stdout).strip()

    def _if_shallow(self) -> str:
        if self._try(self.root, "rev-parse", "--is-shallow-repository").stdout.strip() != b"true":
            return ""
        return ": this is a shallow clone; `git fetch --unshallow` gets the rest, or `fetch-depth: 0` on GitHub"

    def listing(self, revision: str) -> TreeListing:
        found = TreeListing()

        def add(prefix: str, folder: Path, tree: str) -> None:
            for line in self._lines(folder, "ls-tree", "-r", "-z", "--full-tree", tree):
                about, _, name = line.partition("\t")
                mode, _, blob = about.split()
                if mode == SUBMODULE and (home := self._submodule(folder, prefix, name, blob)):
                    found.submodules[f"{prefix}{name}/"] = home
                    add(f"{prefix}{name}/", home, blob)
                else:
                    found.blobs[prefix + name] = Blob(mode if mode in (LINK, SUBMODULE) else "", blob)

        add("", self.root, revision)
        return found

    def _submodule(self, parent: Path, prefix: str, name: str, commit: str) -> Path | None:
        """Its checkout, or what git keeps of one that was removed or moved."""

        def homes() -> Iterator[Path]:
            if os.path.exists(self.root / prefix / name / ".git"):
                yield self.root / prefix / name
            kept = parent / to_text(self._try(parent, "rev-parse", "--git-path", "modules").stdout).strip()
            for folder, folders, names in os.walk(kept):
                if "HEAD" in names:
                    folders.clear()
                    yield Path(folder)

        return next((each for each in homes() if not self._try(each, "cat-file", "-e", commit).status), None)

    def working_tree(self) -> TreeListing:
        """With the files that git doesn't track yet, but not those that it ignores."""
        found = TreeListing()

        def add(prefix: str) -> None:
            folder, unsure = self.root / prefix, set()
            for line in self._lines(folder, "ls-files", "-z", "--stage", "-v"):
                about, _, name = line.partition("\t")
                tag, mode, blob, _ = about.split()
                if mode == SUBMODULE and os.path.exists(folder / name / ".git"):
                    found.submodules[f"{prefix}{name}/"] = folder / name
                    add(f"{prefix}{name}/")
                    continue
                found.blobs[prefix + name] = Blob(mode if mode in (LINK, SUBMODULE) else "", blob)
                # git doesn't look at a file that it was told to take as unchanged.
                if tag != "H" and mode != SUBMODULE:
                    unsure.add(prefix + name)
            for line in self._lines(folder, "ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard"):
                name = prefix + line[2:]
                if not name.endswith("/") and f"{name}/" not in found.submodules:
                    unsure.add(name)
                    found.untracked.update([name] * (line[0] == "?"))
            length = len(next(iter(found.blobs.values()), Blob("", "")).id)
            for name in unsure:
                if on_disk := _blob_of(self.root / name, length):
                    found.blobs[name] = on_disk
                else:
                    found.blobs.pop(name, None)

        add("")
        return found

    def ignored(self, listing: TreeListing) -> list[str]:
        """Files, and whole folders with a slash."""
        words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [
            prefix + name for prefix in ("", *listing.submodules) for name in self._lines(self.root / prefix, *words)
        ]

    def read(self, listing: TreeListing, names: Iterable[str]) -> dict[str, bytes]:
        """Files over MAX_BLOB_BYTES are left out."""
        homes: dict[Path, list[str]] = {}
        for name in names:
            prefix = max((each for each in listing.submodules if name.startswith(each)), key=len, default="")
            homes.setdefault(listing.submodules.get(prefix, self.root), []).append(name)
        found = {}
        for home, own in homes.items():
            said = self._batch(home, "--batch-check", [listing.blobs[name].id for name in own]).splitlines()
            sizes = {
                name: int(size) for name, line in zip(own, said, strict=True) if (size := line.split()[-1]).isdigit()
            }
            own = [name for name, size in sizes.items() if size <= MAX_BLOB_BYTES]
            data, at = self._batch(home, "--batch", [listing.blobs[name].id for name in own]), 0
            for name in own:
                at = data.index(b"\n", at) + 1
                found[name] = data[at : at + sizes[name]]
                at += sizes[name] + 1
        return found

    def _batch(self, folder: Path, option: str, ids: list[str]) -> bytes:
        return _output(self._try(folder, "cat-file", option, stdin="".join(f"{each}\n" for each in ids)))

    def _lines(self, folder: Path, *words: str) -> list[str]:
        return to_text(_output(self._try(folder, *words))).split("\0")[:-1]

    def _try(self, folder: Path, *words: str, stdin: str = "") -> Finished:
        if not (git := which("git")):
            raise UserError("git was not found; comparing revisions needs it")
        env = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        # The folder that a removed submodule names as its working tree is gone.
        is_bare = os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects") and folder != self.root
        command = [git, "-c", "core.fsmonitor=false", *["--git-dir=.", "--work-tree=."] * is_bare, *words]
        with scratch_folder() as scratch:
            (scratch / "input").write_text(stdin)
            with open(scratch / "input", "rb") as source:
                return run(command, cwd=folder, env=env, stdin=source, timeout=_SECONDS, cancel=self.cancel)


def _output(done: Finished) -> bytes:
    if done.status:
        said = f"no answer within {_SECONDS} s" if done.timed_out else " ".join(to_text(done.stderr).split())[:500]
        raise UserError(f"git failed: {said}")
    return done.stdout


def _blob_of(path: Path, digits: int) -> Blob | None:
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return Blob(LINK, blob_id(os.fsencode(os.readlink(path)), digits))
        if not stat.S_ISREG(found.st_mode):
            return None
        # Large data needn't be read to count as changed.
        return Blob("", blob_id(path.read_bytes(), digits) if found.st_size < 1 << 20 else f"{found.st_ctime_ns}")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return Blob("", "unreadable")


def blob_id(data: bytes, digits: int) -> str:
    return hashlib.new("sha256" if digits == 64 else "sha1", b"blob %d\0%s" % (len(data), data)).hexdigest()
