"""A bounded store on disk, shared by all warplens processes. Whatever goes wrong with it is a miss."""

import hashlib
import os
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from warplens import __version__

MAX_BYTES = 512 << 20
_SHARDS = 16
"""One for each first digit of a key, so that a write has only a sixteenth to look through."""
_FORMAT = 3
_DIGEST_BYTES = 32
_BLOCK_BYTES = 4096


def cache_folder() -> Path:
    if chosen := os.environ.get("WARPLENS_CACHE"):
        return Path(chosen).absolute()
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "warplens")


def key_of(*parts: str | bytes) -> str:
    digest = hashlib.sha256(f"{__version__} {_FORMAT}".encode())
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode("utf-8", "surrogatepass")
        digest.update(b"%d:%s" % (len(data), data))
    return digest.hexdigest()


class DiskCache:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self.folder = folder
        self._shard_bytes = max_bytes // _SHARDS

    def _path(self, key: str) -> Path:
        return self.folder / f"entries-{key[0]}" / key

    def get(self, key: str) -> bytes | None:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        packed = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] != _seal(key, packed):
            return None
        with suppress(OSError):
            os.utime(self._path(key))
        return zlib.decompress(packed)

    def put(self, key: str, data: bytes) -> None:
        path, packed = self._path(key), zlib.compress(data, 1)
        partial = path.with_name(f"{key}.{os.getpid()}.{threading.get_ident()}")
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            partial.write_bytes(_seal(key, packed) + packed)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()
        with suppress(OSError):
            self._trim(path.parent)

    def _trim(self, shard: Path) -> None:
        """Drop the entries that were used longest ago, and with them what a killed writer left."""
        entries = []
        for entry in os.scandir(shard):
            with suppress(FileNotFoundError):
                found = entry.stat()
                entries.append((found.st_mtime_ns, max(found.st_size, _BLOCK_BYTES), entry.path))
        room = self._shard_bytes
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0:
                with suppress(FileNotFoundError):
                    os.unlink(path)


def _seal(key: str, packed: bytes) -> bytes:
    return hashlib.sha256(key.encode() + packed).digest()
