"""The `kernel<<<grid, block, smem>>>(arguments)` calls of a file."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct
from tree_sitter import Node

from warplens.source.body import Body, bodies_of
from warplens.source.constants import Constants
from warplens.source.document import Document
from warplens.source.syntax import captured, text_of
from warplens.source.text import Range


class LaunchSite(Struct, frozen=True):
    """Each part is as written, on one line."""

    body: Body
    range: Range
    kernel: str
    """Maybe qualified, with no template arguments."""
    template_arguments: tuple[str, ...]
    grid: str
    block: str
    smem: str
    """"0" where none is given."""
    arguments: tuple[str, ...]

    def constants(self, given: Mapping[str, str] | None = None) -> Constants:
        """What the names mean here: `site.constants().dimensions(site.block)`."""
        return Constants(self.body.document, self.range.start, given)


@lru_cache(maxsize=32)
def launches_in(document: Document) -> tuple[LaunchSite, ...]:
    bodies = (body for body in bodies_of(document) if "<<<" in document.text[body.start : body.end])
    found = (_site(body, node) for body in bodies for node in captured("launches", body.root).get("launch", []))
    return tuple(filter(None, found))


def launches_of(document: Document, kernel: str) -> list[LaunchSite]:
    """`kernel` is a qualified name, with no template arguments."""
    return [each for each in launches_in(document) if f"::{kernel}".endswith(f"::{each.kernel.removeprefix('::')}")]


def _site(body: Body, call: Node) -> LaunchSite | None:
    brackets = next(each for each in call.children if each.type == "kernel_call_syntax")
    shape = [
        f"{{{text[1:-1]}}}" if body.document.text[body.offset(node.start_byte)] == "{" else text
        for node, text in zip(brackets.named_children, _parts(brackets), strict=True)
    ]
    function = inner = call.child_by_field_name("function")
    while inner and inner.type == "qualified_identifier":
        inner = inner.child_by_field_name("name")
    if len(shape) < 2 or call.has_error:
        return None
    template = inner and inner.child_by_field_name("arguments")
    name = "".join(text_of(function).removesuffix(text_of(template)).split())
    arguments = _parts(call.child_by_field_name("arguments"))
    return LaunchSite(
        body, body.range_of(call), name, _parts(template), shape[0], shape[1], (*shape, "0")[2], arguments
    )


def _parts(node: Node | None) -> tuple[str, ...]:
    return tuple(" ".join(text_of(each).split()) for each in node.named_children) if node else ()
