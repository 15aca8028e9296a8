"""Give the pure finder of scopes the files that line info names."""

import os
from functools import cache, lru_cache
from pathlib import Path

from warplens.project.files import read_source
from warplens.scopes.regions import Regions
from warplens.scopes.ties import Atlas
from warplens.source.document import Document, read_document
from warplens.source.text import Unreadable

_read_header = lru_cache(maxsize=64)(read_document.__wrapped__)


def regions_in(document: Document) -> Regions:
    """Other files are read only if a loop was made of them."""
    # The compiler writes a ? for each byte of a path that isn't UTF-8.
    spellings = {str(document.path), str(document.path).encode(errors="replace").decode()}
    real = os.path.realpath(document.path)

    @cache
    def is_own(path: str) -> bool:
        return path in spellings or os.path.realpath(path) == real

    def read(path: str) -> Document | None:
        try:
            return document if is_own(path) else _read_header(Path(path), read_source(Path(path)))
        except Unreadable:
            return None

    return Regions(document, is_own, Atlas(read))
