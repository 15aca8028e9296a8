"""Markdown as plain text, for an editor that can't draw it."""

from functools import cache
from typing import TYPE_CHECKING

from lsprotocol import types

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode


def markup(markdown: str, is_plain: bool) -> types.MarkupContent:
    if not is_plain:
        return types.MarkupContent(types.MarkupKind.Markdown, markdown)
    from markdown_it.tree import SyntaxTreeNode

    return types.MarkupContent(types.MarkupKind.PlainText, _text(SyntaxTreeNode(_parser().parse(markdown))))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table")


def _text(node: "SyntaxTreeNode") -> str:
    match node.type:
        case "root" | "blockquote":
            return "\n\n".join(filter(None, map(_text, node.children)))
        case "bullet_list" | "ordered_list":
            return "\n".join(f"- {_text(item)}" for item in node.children)
        case "table":
            rows = [
                [_text(cell).rstrip("\u2003\u200b") for cell in row.children]
                for part in node.children
                for row in part.children
            ]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        case "softbreak" | "hardbreak":
            return "\n"
        case _:
            return "".join(map(_text, node.children)) if node.children else node.content.rstrip("\n")
