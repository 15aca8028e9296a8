"""Start a program that can't change a folder or reach the network, as far as the kernel lets a user arrange that.

A script: confine.py FOLDER SCRATCH KEPT PROGRAM [ARGUMENT…]. What the program writes to KEPT and SCRATCH stays.
It keeps a build file's side effects out of a project. It is no defence against one that is hostile.
"""

import ctypes
import os
import signal
import struct
import sys

_NEW_USERS, _NEW_MOUNTS, _NEW_NETWORK = 0x10000000, 0x20000, 0x40000000
_BIND_TREE = 0x1000 | 0x4000
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITES = 0x1FF2
"""Landlock's rights to write a file, and to make or remove any kind of entry."""
_REFER, _TRUNCATE, _CONNECT = 1 << 13, 1 << 14, 2
_NO_NEW_PRIVILEGES = 38

libc = ctypes.CDLL(None)


def _enter_namespaces() -> bool:
    user, group = os.getuid(), os.getgid()
    if libc.unshare(_NEW_USERS | _NEW_MOUNTS | _NEW_NETWORK):
        return False
    try:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    except OSError:
        return False
    return True


def overlay(folder: str, scratch: str, kept: str) -> bool:
    """Writes to the folder succeed, and vanish with the program."""
    if not _enter_namespaces():
        return False
    os.mkdir(layers := f"{scratch}/layers")
    if libc.mount(b"tmpfs", os.fsencode(layers), b"tmpfs", 0, None):
        return False
    for name in ("upper", "work"):
        os.mkdir(f"{layers}/{name}")
    # By descriptor, since mount's options have no way to quote a path.
    paths = folder, f"{layers}/upper", f"{layers}/work", scratch, kept
    lower, upper, work, *own = (f"/proc/self/fd/{os.open(each, os.O_PATH)}" for each in paths)
    options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr"
    if libc.mount(b"overlay", os.fsencode(folder), b"overlay", 0, options.encode()):
        return False
    for real, path in zip(own, (scratch, kept), strict=True):
        libc.mount(real.encode(), os.fsencode(path), None, _BIND_TREE, None)
    os.chdir(os.getcwd())
    return True


def landlock(writable: list[str]) -> None:
    """Writes to any other folder fail."""
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    writes = _WRITES | _REFER * (version >= 2) | _TRUNCATE * (version >= 3)
    handled = struct.pack("QQ", writes, _CONNECT * (version >= 4))
    if (rules := libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)) >= 0:
        for path in writable:
            libc.syscall(_ADD_RULE, rules, 1, struct.pack("=Qi", writes, os.open(path, os.O_PATH)), 0)
        libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        libc.syscall(_RESTRICT_SELF, rules, 0)


def main(folder: str, scratch: str, kept: str, *command: str) -> None:
    if not overlay(folder, scratch, kept):
        landlock([scratch, kept, "/dev"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
