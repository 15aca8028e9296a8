"""The edits on offer for some lines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from warplens.ide.cursor import kernel_for, unchanged_line
from warplens.ide.instances import instance_offers
from warplens.ide.linemap import line_map
from warplens.ide.pinning import pinned
from warplens.ide.view import Snapshot, View
from warplens.model import Code, Diagnostic, Fix, Span
from warplens.source.attach import Kernel
from warplens.source.table import Kind

PIN = "Pin this kernel"


@dataclass(frozen=True, slots=True)
class Action:
    fix: Fix
    mends: Diagnostic | None = None


def actions(view: View, first: int, last: int, is_asked: bool = True) -> Iterator[Action]:
    """A fix is offered only while its line is as it was when it was worked out.

    Unasked, a kernel's body is offered only fixes, or a light bulb would stand on its every line.
    """
    if not (latest := view.latest):
        return
    lines = line_map(latest.lines, view.lines)
    own = [each for each in latest.analysis.diagnostics if each.path == view.path]
    for diagnostic in (each for each in own if first <= (lines.to_new(each.span.line) or 0) <= last):
        for fix in diagnostic.fixes:
            if (line := lines.to_new(fix.span.line)) and unchanged_line(view, latest, line):
                yield Action(replace(fix, span=replace(fix.span, line=line)), diagnostic)
    kernel = kernel_for(view, latest, first)
    if not kernel or lines.near_new(min([kernel.item.first_line, *(each.line for each in kernel.directives)])) > last:
        return
    if not is_asked and first > lines.near_new(kernel.item.name_span.line):
        return
    missing = next((each for each in own if each.code == Code.NO_INSTANCE and each.span == kernel.item.name_span), None)
    for arguments, remark in instance_offers(latest.analysis, kernel, latest.results[kernel]):
        added = [*filter(None, [remark]), f"INSTANCE: {arguments}"]
        yield from (Action(fix, missing) for fix in _above(view, latest, kernel, f"Add INSTANCE: {arguments}", added))
    if not view.is_stale(latest) and (checks := pinned(latest.analysis, kernel, latest.results[kernel])):
        yield from map(Action, _above(view, latest, kernel, PIN, checks))


def _above(view: View, latest: Snapshot, kernel: Kernel, title: str, directives: list[str]) -> Iterator[Fix]:
    """Insert lines right above a kernel, unless it shares its first line with other code."""
    old = kernel.item.first_line
    lead = latest.lines.text[latest.lines.start(old) : kernel.item.start]
    # A new check between a CHECK above the kernel and a CHECK-THEN inside it would take over that chain.
    if any(each.kind in (Kind.THEN, Kind.NEXT) and each.line >= old for each in kernel.directives):
        old = min(old, kernel.directives[0].line)
    line = line_map(latest.lines, view.lines).to_new(old)
    if line and (not lead.strip() or kernel.item.shape is None):
        indent = lead[: len(lead) - len(lead.lstrip())]
        yield Fix(title, Span(line), "".join(f"{indent}// {each}\n" for each in directives))
