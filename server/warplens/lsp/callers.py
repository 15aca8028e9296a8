"""The files that may launch the kernels of a header that was compiled without them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from warplens.analysis.includers import MAX_INCLUDERS
from warplens.analysis.inputs import Request, load
from warplens.lsp.session import Session
from warplens.project.files import is_header
from warplens.source.document import Document
from warplens.source.text import Unreadable


def callers_of(session: Session, path: Path) -> Iterator[Document]:
    """They are read, and not compiled."""
    from warplens.project.include_graph import IncludeGraph

    if is_header(path):
        texts = {each.path: each.checked.written for each in session.buffers}
        for each in IncludeGraph(path, session.buffers.folder_of(path), texts).includers()[:MAX_INCLUDERS]:
            with suppress(Unreadable):
                yield load(Request(each, texts.get(each)))
