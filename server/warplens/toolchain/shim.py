"""Build shim.c and fork_point.c with the machine's own compiler, and preload them."""

import os
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from warplens.encoding import to_bytes, to_text
from warplens.process import run, scratch_folder
from warplens.project.cache import DiskCache, key_of
from warplens.project.programs import which
from warplens.project.stamps import stamp
from warplens.toolchain.faults import MAX_PREPROCESSED_BYTES, MAX_PREPROCESSOR_MEMORY
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Unit

_SOURCES = Path(__file__).with_name("shim.c"), Path(__file__).with_name("preamble") / "fork_point.c"
_lock = threading.Lock()
_loaded: list[str] = []


@cache
def sources() -> bytes:
    return b"".join(each.read_bytes() for each in _SOURCES)


def load(steps: Plan, disk: DiskCache | None = None) -> str:
    """The library's path, or "" if it can't be built. It is in memory, since /tmp may be mounted noexec."""
    with _lock, suppress(OSError):
        if not _loaded:
            compiler = which("cc") or steps.commands[0][0]
            key = key_of("shim", sources(), repr(stamp(compiler)))
            if not (library := disk and disk.get(key)):
                with scratch_folder() as scratch:
                    (scratch / "shim.c").write_bytes(sources())
                    words = ["-x", "c", "-shared", "-fPIC", "-pipe", "shim.c", "-o", "shim.so", "-ldl"]
                    run([compiler, *words], cwd=scratch, env=steps.env, timeout=60)
                    library = (scratch / "shim.so").read_bytes()
                if disk:
                    disk.put(key, library)
            file = os.memfd_create("warplens") if hasattr(os, "memfd_create") else _unnamed_file()
            os.write(file, library)
            _loaded.append(f"/proc/{os.getpid()}/fd/{file}")
    return _loaded[0] if _loaded else ""


def _unnamed_file() -> int:
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def preloaded(steps: Plan) -> dict[str, str]:
    return {**steps.env, "LD_PRELOAD": f"{load(steps)} {steps.env.get('LD_PRELOAD', '')}".strip()}


def environment(steps: Plan, scratch: Path) -> dict[str, str]:
    """For a preprocessor that finds its overlays in `scratch`, and leaves its trace there."""
    limits = {"WARPLENS_MOST_OUTPUT": str(MAX_PREPROCESSED_BYTES), "WARPLENS_MOST_MEMORY": str(MAX_PREPROCESSOR_MEMORY)}
    return {**preloaded(steps), **limits, "WARPLENS_FOLDER": str(scratch), "TMPDIR": str(scratch)}


def write_overlays(unit: Unit, scratch: Path) -> None:
    for path, target in unit.links:
        with suppress(FileExistsError):
            _overlay(str(path), scratch).symlink_to(target or "/dev/null/nowhere")
    for path, text in unit.overlays:
        _overlay(os.path.realpath(path), scratch).write_bytes(to_bytes(text))


def _overlay(path: str, scratch: Path) -> Path:
    place = Path(f"{scratch}/overlay{path}")
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def read_trace(scratch: Path, folder: Path) -> dict[str, str]:
    """Each path, with its last mark."""
    with suppress(FileNotFoundError):
        entries = to_text((scratch / "trace").read_bytes()).split("\0")[:-1]
        return {each[1:] if each[1:2] == "/" else f"{folder}/{each[1:]}": each[0] for each in entries}
    return {}
