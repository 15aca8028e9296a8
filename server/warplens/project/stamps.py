"""Tell whether a file has changed, without reading it."""

import os
import stat
import time
from pathlib import Path

Stamp = tuple[int, int, int, int]
"""Change time, modification time, size and inode. No program can set the change time back."""

_CLOCK_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def stamp(path: str | Path) -> Stamp | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def is_settled(taken: Stamp, moment_ns: int) -> bool:
    """Whether the file last changed so long before the moment that any change since gives another stamp."""
    changed = taken[0]
    return changed < moment_ns - (_CLOCK_TICK_NS if changed % 1_000_000_000 else _COARSE_TICK_NS)


def version(path: str | Path) -> object:
    """A key for what is remembered of a file. That of a file which has only just changed equals no other."""
    taken, now = stamp(path), time.time_ns()
    return taken if taken and is_settled(taken, now) else now


def read_limited(path: str | Path, most: int) -> bytes:
    """Up to `most` + 1 bytes of a plain file. A pipe or a device is refused, since reading one may never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(0, "not a plain file", str(path))
        with open(descriptor, "rb", closefd=False) as file:
            return file.read() if found.st_size <= most else file.read(most + 1)
    finally:
        os.close(descriptor)
