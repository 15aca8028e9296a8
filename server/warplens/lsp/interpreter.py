"""Set Python up for a process that lives for days, and answers requests while its other threads analyse."""

import ctypes
import gc
import sys

_SWITCH_SECONDS = 0.0005
"""How long a request may have to wait each time that an analysis holds the interpreter. Python's default is 5 ms."""
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def prepare() -> None:
    """Call this after the imports, and before any thread is started."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A collection stops every thread. These keep it short and rare.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    # Compiles pass megabytes through many threads. Left alone, glibc keeps that much for each of its arenas.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)
