"""Read the preprocessor's output and its list of include folders."""

import os
import re

from msgspec import Struct

from warplens.code.ptx import unescape
from warplens.encoding import to_text
from warplens.lazy import lazy_pattern

_MARKER = lazy_pattern(rb'\n# ([0-9]+) "((?:[^"\\\n]++|\\.)*+)"( 1| 2)?[^\n]*')
_SEARCH_LIST = lazy_pattern(
    r'^#include "\.\.\." search starts here:\n(.*?)^End of search list\.\n', re.MULTILINE | re.DOTALL
)
_IGNORED = lazy_pattern(r'^ignoring (?:nonexistent|duplicate) directory "(.*)"\n(?:  as it is .*\n)?', re.MULTILINE)


class Preprocessed(Struct, frozen=True):
    includes: dict[str, int]
    expanded: dict[int, str]
    headers: dict[str, dict[int, str]]


def line_directive(line: int, path: str) -> bytes:
    quoted = re.sub(rb'[^ -~]|["\\?]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path))
    return b'#line %d "%s"\n' % (line, quoted)


def read_preprocessed(output: bytes, source: str, folder: str) -> Preprocessed:
    includes: dict[str, int] = {}
    expanded: dict[int, str] = {}
    output = b"\n" + output
    markers = list(_MARKER.finditer(output))
    paths: dict[bytes, str] = {}
    stretches: dict[str, list[tuple[int, int, int]]] = {}
    depth = including_line = 0
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        if (path := paths.get(marker[2])) is None:
            name = unescape(os.fsdecode(marker[2]))
            path = paths[marker[2]] = "" if name.startswith("<") else os.path.join(folder, name)
        if marker[3] == b" 1":
            depth += 1
            if path:
                includes.setdefault(path, including_line)
        elif marker[3] == b" 2":
            depth -= 1
        stretch = int(marker[1]), marker.end(), following.start() if following else len(output)
        if depth <= 0 and path == source:
            including_line = _add_lines(expanded, output, *stretch)
        else:
            stretches.setdefault(path, []).append(stretch)
    headers: dict[str, dict[int, str]] = {}
    for path, own in stretches.items():
        if any(output.find(b"((global))", start, end) >= 0 for _, start, end in own):
            for stretch in own:
                _add_lines(headers.setdefault(path, {}), output, *stretch)
    return Preprocessed(includes, expanded, headers)


def _add_lines(expanded: dict[int, str], output: bytes, first: int, start: int, end: int) -> int:
    """Returns the number of the line that follows."""
    lines = to_text(output[start:end]).split("\n")[1:]
    for number, line in enumerate(lines, first):
        if line.strip():
            expanded[number] = f"{expanded[number]} {line}" if number in expanded else line
    return first + len(lines)


def split_search_list(log: str) -> tuple[list[str] | None, str]:
    """The folders that `-v` lists, those that don't exist too, and the rest of the log."""
    if not (found := _SEARCH_LIST.search(log)):
        return None, log
    folders = [line[1:] for line in found[1].split("\n") if line.startswith(" ")] + _IGNORED.findall(log)
    return folders, _IGNORED.sub("", log[: found.start()] + log[found.end() :])
