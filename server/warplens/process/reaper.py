"""A script that cleans up after warplens, even after a SIGKILL.

It reads `+GROUP` and `-GROUP` lines. When its input closes, which the kernel sees to however warplens ends,
it kills the process groups still listed and removes the scratch folder named by its argument.
"""

import os
import sys


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin.buffer:
        (groups.add if line.startswith(b"+") else groups.discard)(int(line[1:]))

    import contextlib
    import shutil
    import signal
    import time

    # A launcher that gets TERM first can still take down ranks that left its group.
    for number in (signal.SIGTERM, signal.SIGKILL) if groups else ():
        for group in groups:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        time.sleep(0.3)
    shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
