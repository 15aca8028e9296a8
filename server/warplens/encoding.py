"""Bytes as text and back: UTF-8, with each other byte kept as one lone surrogate, so that none is lost.

Each kind of output has one escape for those: a backslash on a terminal and in XML, `\\udcNN` in JSON, and a
question mark for an editor, which keeps the columns.
"""


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
