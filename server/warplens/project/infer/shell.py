"""What a Makefile leaves to the shell: substitutions in its commands, and the files that those read."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from warplens.lazy import lazy_pattern
from warplens.project.files import HEADER_SUFFIXES, HOST_SUFFIXES
from warplens.project.infer.tree import text_of

MAX_FILES = 200
_EXPANSION = lazy_pattern(r"'[^']*'|\\.|`([^`]*)`|\$\(((?:[^()]|\([^()]*\))*)\)|\$(\w+|\{\w+\})")
_LOOKS_AROUND = lazy_pattern(r"(?m)^.*(?:\$[({](?:shell|file|wildcard)\b|!=|`|\$\$\().*")
_WORD = lazy_pattern(r"[\w./*+-]*\w[\w./*+-]*")
_UNKNOWN = "$unknown"


def expanded(line: str, output_of: Callable[[str], str | None]) -> str:
    """What can't be had keeps a dollar."""

    def value(found: re.Match[str]) -> str:
        if not (command := found[1] or found[2]) and not found[3]:
            return found[0]
        text = output_of(command) if command else os.environ.get(found[3].strip("{}"))
        return (_UNKNOWN if command else found[0]) if text is None else shlex.join(text.split())

    return _EXPANSION.sub(value, line)


def is_unexpanded(words: Iterable[str]) -> bool:
    return any(re.match(r"(?:-[DI])?\$(?!\{?ORIGIN)", each) for each in words)


def looks_around(text: str) -> bool:
    return bool(_LOOKS_AROUND.search(text))


def files_named(makefiles: str, folders: Iterable[Path]) -> set[str]:
    """Those that `$(shell …)` and the like may read, also through a variable or a script. They need not exist."""
    texts = _LOOKS_AROUND.findall(re.sub(r"\\\r?\n", " ", makefiles))
    names = set(re.findall(r"\$[({](\w+)[)}]", "\n".join(texts)))
    texts += (value for name, value in re.findall(r"(?m)^\s*(\w+)[ \t]*[:?+]*=(.*)", makefiles) if name in names)
    found: set[str] = set()
    folders = list(folders)
    for depth in range(3):
        words = {word.lstrip("/") for text in texts for word in _WORD.findall(text) if not word.startswith("-")}
        paths = (os.path.normpath(folder / word) for word in sorted(words) for folder in folders)
        paths = (one for each in paths for one in (islice(glob.iglob(each), MAX_FILES) if "*" in each else [each]))
        # A source's text has no say in its flags, and an absent file counts only if the Makefile itself names it.
        new = [
            each
            for each in paths
            if each not in found
            and not each.lower().endswith((".cu", *HEADER_SUFFIXES, *HOST_SUFFIXES))
            and (os.path.isfile(each) or (not depth and not os.path.exists(each)))
        ]
        found.update(new)
        texts = [text for text in map(text_of, islice(filter(os.path.isfile, new), MAX_FILES)) if "\0" not in text]
    return found
