"""Find the project's own line in a stack, a traceback or a failed assertion."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from warplens.lazy import lazy_pattern
from warplens.runs.results import Place

_THREAD = lazy_pattern(r"^(?=(?:Current thread|Thread|Stack) .*most recent call first)", re.MULTILINE)
_STACK_FRAME = lazy_pattern(r'File "(.+)", line (\d{1,9}) in ')
_TRACEBACK_FRAME = lazy_pattern(r'File "(.+)", line (\d{1,9})(?:, in |$)', re.MULTILINE)
_PYTEST_FRAME = lazy_pattern(r"^(\S.*\.py):(\d{1,9}): ", re.MULTILINE)
_ALARMING = lazy_pattern(r"assert|panicked|error|fail|^#\d| --> ", re.IGNORECASE)
_FILE_LINE = lazy_pattern(r"(?<![^\s:'\"(\[])([^\s:'\"(\[]+\.\w+)[:(](\d{1,9})")
_ESCAPE = lazy_pattern(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_HARNESS = lazy_pattern(
    r'^(  File ".*/(_pytest|pluggy|warplens/runs/workers)/.*|  File "<frozen .*|Extension modules: .*)\n?', re.MULTILINE
)
MAX_LINE = 2000


def without_harness(stack: str) -> str:
    """A Python stack, less the frames of pytest and of our workers."""
    rest = _HARNESS.sub("", stack)
    return "" if rest.endswith("first):\n") and rest.count("\n") == 1 else rest


def find_place(text: str, folder: Path, own: Path | None) -> Place | None:
    """The innermost line in the test's own file, or else in the project. Relative paths start at `folder`."""
    places = [Place(Path(os.path.normpath(folder / name)), int(line)) for name, line in dict.fromkeys(_mentions(text))]
    mine = (place for place in places if place.path == own)
    ours = (place for place in places if _in_project(place.path, folder))
    return next(mine, None) or next(ours, None)


def _mentions(text: str) -> Iterator[tuple[str, str]]:
    """Likeliest first."""
    text = "\n".join(line[:MAX_LINE] for line in text.split("\n"))
    # The thread that crashed is marked. Otherwise the main thread matters most, and it is printed last.
    for thread in sorted(_THREAD.split(text), key=lambda block: block.startswith("Current"))[::-1]:
        for name, line in _STACK_FRAME.findall(thread):
            yield _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)), name), line
    yield from reversed(_TRACEBACK_FRAME.findall(text))
    yield from reversed(_PYTEST_FRAME.findall(text))
    for line in filter(_ALARMING.search, text.split("\n")):
        yield from _FILE_LINE.findall(line)


def _in_project(path: Path, folder: Path) -> bool:
    is_library = "site-packages" in path.parts or path.is_relative_to(Path(__file__).parent)
    return path.is_relative_to(folder) and not is_library and os.path.isfile(path)
