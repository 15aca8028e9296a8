"""tree-sitter's CUDA grammar, and the queries in grammars/queries."""

from functools import cache
from pathlib import Path

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from warplens.encoding import to_bytes, to_text

_LANGUAGE = Language(tree_sitter_cuda.language())


def parse(text: str) -> Node:
    return Parser(_LANGUAGE).parse(to_bytes(text)).root_node


def captured(query: str, root: Node) -> dict[str, list[Node]]:
    """The nodes under each name of a query, in the order of the text, and outer ones before inner ones."""
    found = QueryCursor(_query(query)).captures(root)
    return {name: sorted(set(nodes), key=lambda n: (n.start_byte, -n.end_byte)) for name, nodes in found.items()}


def text_of(node: Node | None) -> str:
    return to_text(node.text or b"") if node else ""


@cache
def _query(name: str) -> Query:
    package = Path(__file__).parent.parent
    # A wheel carries the queries inside the package; a checkout has them in grammars/.
    folder = package / "queries" if (package / "queries").is_dir() else package.parent.parent / "grammars" / "queries"
    return Query(_LANGUAGE, (folder / f"{name}.scm").read_text())
