"""This process's descendants, found through /proc because a rank may have no psutil."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_SEGMENT = re.compile(r" (/dev/shm/(?:mpich_|nccl-)\w+)$", re.MULTILINE)


def adopt_orphans() -> None:
    """Keep as descendants even those that turn themselves into daemons."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> dict[int, int]:
    """Each living descendant, with its parent."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(name))
    found: dict[int, int] = {}
    queue = [os.getpid()]
    for pid in queue:
        found.update(dict.fromkeys(children.get(pid, ()), pid))
        queue += children.get(pid, ())
    return found


def end_descendants(grace: float) -> None:
    """TERM comes first, so that a launcher which a test started can end its own job."""
    segments = _shared_segments() if _has_children() else set()
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, 1.0)):
        deadline = time.monotonic() + seconds
        told: set[int] = set()
        while _has_children() and time.monotonic() < deadline:
            for pid in descendants().keys() - told:
                told.add(pid)
                with suppress(OSError):
                    os.kill(pid, number)
            time.sleep(0.005)
    for path in segments:
        with suppress(OSError):
            os.unlink(path)


def _shared_segments() -> set[str]:
    """Memory that MPICH and NCCL free only in an orderly exit. Left behind, it can spoil a later job."""
    found: set[str] = set()
    for pid in descendants():
        with suppress(OSError), open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
            found.update(_SEGMENT.findall(maps.read()))
    return found


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
