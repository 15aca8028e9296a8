"""A script that cleans up after warplens, even after a SIGKILL.

It reads lines that add (`+`) or remove (`-`) an entry: `group NUMBER SECONDS` or `folder HEX`. When its input closes,
which the kernel sees to however warplens ends, it ends the process groups still listed, each within its seconds. Then
it removes the folders still listed, and the scratch folder named by its argument.
"""

import os
import sys


def main() -> None:
    entries: set[bytes] = set()
    for line in sys.stdin.buffer:
        (entries.add if line.startswith(b"+") else entries.discard)(line[1:])

    import shutil
    import signal
    import time

    listed = [entry.decode().split() for entry in entries]
    groups = sorted((float(words[2]), int(words[1])) for words in listed if words[0] == "group")
    # A launcher that gets TERM first can still take down ranks that left its group.
    for _, group in groups:
        _signal(group, signal.SIGTERM)
    began = time.monotonic()
    for seconds, group in groups:
        while _signal(group, 0) and time.monotonic() < began + seconds:
            time.sleep(0.02)
        _signal(group, signal.SIGKILL)
    time.sleep(0.3 if groups else 0)
    for folder in (sys.argv[1], *(os.fsdecode(bytes.fromhex(words[1])) for words in listed if words[0] == "folder")):
        shutil.rmtree(folder, ignore_errors=True)


def _signal(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    main()
