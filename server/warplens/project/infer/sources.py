"""Ask the sources of flags in turn, until one builds the file."""

import os
from collections.abc import Iterator

from warplens.lazy import lazy_pattern
from warplens.project.command import CompileCommand
from warplens.project.infer import cmake, editors, make
from warplens.project.infer.inquiry import Inferred, Inquiry
from warplens.project.infer.scripts import from_scripts
from warplens.project.programs import which
from warplens.project.settings import HOW_TO_TRUST
from warplens.structs import replace

_NO_TARGET = lazy_pattern(
    r"(?:--?(?:gencode|generate-code|arch|gpu-architecture|code|gpu-code)=)?(?:arch=)?(?:compute|sm)_(?![1-9]\d).*"
)
"""What is left of a target that a build file asks the GPU for, where there is none."""


def infer(inquiry: Inquiry) -> Inferred:
    names = (*make.NAMES, cmake.NAME, "setup.py", *editors.NAMES)
    inputs = [folder / name for folder in inquiry.folders for name in names]
    found, notes, unread = Inferred(), list[str](), list[str]()
    for found in _answers(inquiry):
        notes += found.notes
        unread += [found.origin] * bool(found.notes)
        inputs += found.inputs
        if found.entries:
            break
    entries = tuple(map(_usable, found.entries))
    if (
        entries
        and entries[0].file != inquiry.path
        and os.path.realpath(entries[0].file) != os.path.realpath(inquiry.path)
    ):
        found = replace(found, origin=f"{found.origin}, for {entries[0].file.name}")
    found = replace(found, entries=entries) if entries else Inferred()
    return replace(found, notes=tuple(notes), unread=" and ".join(unread), inputs=tuple(dict.fromkeys(inputs)))


def _answers(inquiry: Inquiry) -> Iterator[Inferred]:
    yield from editors.from_named_databases(inquiry)
    makefiles, lists = make.build_files(inquiry), cmake.build_files(inquiry)
    if inquiry.trusted:
        yield from (make.from_makefile(each, inquiry) for each in makefiles)
        yield from cmake.from_lists(lists, inquiry)
    elif unread := " and ".join(map(inquiry.shown, [*makefiles[-1:], *lists[:1]])):
        note = f"the flags of {unread} are left out in an untrusted workspace; {HOW_TO_TRUST}"
        yield Inferred(origin=unread, notes=(note,))
    yield from from_scripts(inquiry)
    yield from editors.from_editors(inquiry)


def _usable(entry: CompileCommand) -> CompileCommand:
    """Less what only fails because this machine isn't the one that the build file was written for."""
    words: list[str] = []
    for word in entry.words:
        name, equals, value = word.partition("=")
        option = name if equals and name.startswith("-") else words[-1] if words else ""
        is_absent = option in ("-ccbin", "--compiler-bindir") and not _exists(value if equals else word, entry)
        if not is_absent and not _NO_TARGET.fullmatch(word):
            words.append(word)
        elif words and not word.startswith("-"):
            words.pop()
    return replace(entry, words=tuple(words))


def _exists(program: str, entry: CompileCommand) -> bool:
    return os.path.exists(entry.folder / program) if "/" in program else bool(which(program))
