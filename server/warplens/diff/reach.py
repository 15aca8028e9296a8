"""Which files a change can reach, told from their text with no compile and no flags.

An include is taken to mean every file whose path ends so, whatever `#if` it stands under. That errs toward compiling.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse

from warplens.diff.roles import SOURCE_SUFFIXES, is_build_file, is_code, is_for_people, is_of_other_tools
from warplens.diff.sides import Side
from warplens.lazy import cached_property, lazy_pattern
from warplens.project.programs import FLAG_VARIABLES

_GAP = rb"(?:[ \t(]|\\\r?\n|/\*.*?\*/)*+"
_DIRECTIVES = [
    re.compile(
        start + _GAP + rb"(?:include(?:_next)?|import|embed)" + _GAP + rb"""(?:(["<])([^">\n\0]+)[">]|([A-Za-z_]))"""
    )
    for start in (b"#", b"%:", b"__has_")
]
"""Apart, since a pattern that starts with a literal is found many times sooner."""
_DATA_SUFFIXES = (".txt", ".csv", ".dat", ".bin")
_MOST_SEARCHED = 20
_FLAGS_LINE = lazy_pattern(rb"//[/ \t]*(?:FLAGS|VARIANT)\b.*")
_READS_A_FILE = lazy_pattern(
    rb"(?m)^[ \t]*[-s]?include\b.*|\$[({](?:shell|file) .*"
    rb"|(?i:file\s*\(\s*(?:READ|STRINGS)|configure_file\s*\()[^)]{0,400}"
)
_LOADS_CUDA = lazy_pattern(rb"cpp_extension|extra_cuda_cflags|extra_compile_args")


class Includes:
    """Of one side. Files that it lacks but the other side has can be named too."""

    def __init__(self, side: Side, others: Iterable[str], given_flags: Iterable[str]) -> None:
        self._side, self._given = side, " ".join([*given_flags, *(os.environ.get(name, "") for name in FLAG_VARIABLES)])
        self._names = {*side.listing.blobs, *side.differs, *side.checkout.loose_files, *others}
        self._by_last: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            self._by_last[name.rpartition("/")[2]].append(name)
        self._edges: dict[str, tuple[set[str], bool]] = {}
        self._resolved: dict[str, list[str]] = {}
        side.fetch(filter(is_code, side.differs))

    def reaching(self, changed: Collection[str]) -> set[str]:
        """The files that may read one of these, and these themselves."""
        if len(changed) <= _MOST_SEARCHED and self._are_unnamed(changed):
            return set(changed)
        users, guessing = defaultdict[str, list[str]](list), []
        waiting = [*filter(is_code, self._side.listing.blobs), *self._forced]
        seen = set(waiting)
        for name in waiting:
            named, is_computed = self._named_by(name)
            guessing += [name] * is_computed
            for each in named:
                users[each].append(name)
            waiting += named - seen
            seen |= named
        found = set(changed) | set(guessing if any(map(self._may_be_computed, changed)) else ())
        waiting = list(found)
        for name in waiting:
            waiting += (new := set(users[name]) - found)
            found |= new
        if not found.isdisjoint(self._forced) or not self._folder_links.isdisjoint(changed):
            found.update(filter(is_code, self._side.listing.blobs))
        return found

    def _are_unnamed(self, names: Collection[str]) -> bool:
        """Whether they are sources and scripts that no code mentions, which is seen with no graph."""
        scripts = [each for each in names if not _is_source(each)]
        if not all(is_of_other_tools(each) and not each.endswith(_DATA_SUFFIXES) for each in scripts):
            return False
        if any(os.fsencode(os.path.basename(each)) in self._build_text + os.fsencode(self._given) for each in scripts):
            return False
        words = [os.fsencode(os.path.basename(each)) for each in names]
        texts = (self._side.read(each) for each in self._names if is_code(each) or self._side.is_link(each))
        return not any(word in text for text in texts for word in words)

    def read_by(self, source: str) -> set[str]:
        """The files that a compile of this one may read or look for."""
        waiting = [source, *self._forced]
        found = {*waiting, *self._folder_links}
        for name in waiting:
            named, is_computed = self._named_by(name)
            if is_computed:
                named = named | set(filter(self._may_be_computed, self._side.differs))
            waiting += named - found
            found |= named
        return found

    @cached_property
    def is_included(self) -> set[str]:
        return {each for name in filter(is_code, self._side.listing.blobs) for each in self._named_by(name)[0]}

    def bears_on_flags(self, name: str) -> bool:
        last = os.fsencode(os.path.basename(name))
        if is_build_file(name):
            return True
        if is_code(name):  # Such as make.inc.
            return last in self._read_by_build
        if not is_of_other_tools(name):
            return name not in self.is_included or last in self._read_by_build
        return last in self._build_text or (name.endswith(".py") and bool(_LOADS_CUDA.search(self._side.read(name))))

    @cached_property
    def _read_by_build(self) -> bytes:
        return b"\n".join(_READS_A_FILE.findall(self._build_text))

    @cached_property
    def _build_text(self) -> bytes:
        names = [*filter(is_build_file, self._names)]
        self._side.fetch(names)
        return b"\n".join(map(self._side.read, names))

    @cached_property
    def _forced(self) -> set[str]:
        """What the build files may have every source include."""
        text = self._build_text + b"\n" + os.fsencode(self._given)
        lines = re.findall(
            rb"(?:-include|-imacros|precompile_headers|forcedInclude)\b(?![-_=]\w*dir)[^\n]{0,400}", text
        )
        if any(b"$" in line for line in lines):  # A variable may stand for any name in them.
            lines = [text]
        return {name for name in self._mentioned(b" ".join(lines)) if is_code(name) and not _is_source(name)}

    @cached_property
    def _folder_links(self) -> set[str]:
        """Through one, a file has a name that its path doesn't end in."""
        side, disk = self._side, self._side.checkout.listing.blobs
        links = {name for name in self._names if side.is_link(name) or (name in disk and disk[name].mode)}
        return {name for name in links if "." not in os.path.basename(name) or os.path.isdir(side.root / name)}

    def _may_be_computed(self, name: str) -> bool:
        return not (is_build_file(name) or is_for_people(name) or name.endswith((".py", *SOURCE_SUFFIXES)))

    def _mentioned(self, text: bytes) -> Iterator[str]:
        for word in set(re.findall(rb"[\w+.-]+\.\w+", text)):
            yield from filterfalse(is_for_people, self._by_last.get(os.fsdecode(word), ()))

    def _named_by(self, name: str) -> tuple[set[str], bool]:
        """With whether a macro names one more."""
        if name not in self._edges:
            self._edges[name] = self._scan(name)
        return self._edges[name]

    def _scan(self, name: str) -> tuple[set[str], bool]:
        data, folder = self._side.read(name), os.path.dirname(name)
        if self._side.is_link(name):
            return set(self._ending_in(os.fsdecode(data))), False
        data = data.replace(b"\0", b"") if b"\0" in data[:4] else data
        named, is_computed = set[str](), False
        for found in (each for pattern in _DIRECTIVES for each in pattern.finditer(data)):
            if found[3]:
                is_computed |= b"//" not in data[data.rfind(b"\n", 0, found.start()) + 1 : found.start()]
                continue
            written = os.fsdecode(found[2])
            beside = os.path.normpath(os.path.join(folder, written))
            if found[1] == b'"' and b"_next" not in found[0] and beside in self._side.listing.blobs:
                named.add(beside)
                if not self._side.checkout.listing.blobs.get(beside) or self._folder_links:
                    named.update(self._ending_in(written))
            else:
                named.update(self._ending_in(written))
        lines = [data] if is_computed else _FLAGS_LINE.findall(data) if b"FLAGS" in data or b"VARIANT" in data else []
        named.update(each for line in lines for each in self._mentioned(line) if each != name)
        return named, is_computed

    def _ending_in(self, written: str) -> list[str]:
        if written not in self._resolved:
            end = "/" + os.path.normpath(written).rpartition("../")[2]
            namesakes = self._by_last.get(end.rpartition("/")[2], [])
            is_vague = bool(self._folder_links) or os.path.isabs(written)
            self._resolved[written] = [
                each for each in namesakes if is_vague or f"{self._side.root}/{each}".endswith(end)
            ]
        return self._resolved[written]


def _is_source(name: str) -> bool:
    return name.lower().endswith(SOURCE_SUFFIXES)
