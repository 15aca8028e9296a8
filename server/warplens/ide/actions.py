"""The edits on offer for some lines."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from msgspec import Struct

from warplens.ide.cursor import kernel_for, unchanged_line
from warplens.ide.drafting import can_draft, draft
from warplens.ide.instances import instance_offers
from warplens.ide.linemap import line_map
from warplens.ide.pinning import above_kernel, pin_kernel, pin_loop
from warplens.ide.scoping import scopings
from warplens.ide.view import Snapshot, View
from warplens.model import Code, Diagnostic, Fix
from warplens.source.attach import Kernel
from warplens.source.body import SourceLoop, bodies_on
from warplens.structs import replace

PIN, PIN_LOOP, DRAFT = "Pin this kernel", "Pin this loop", "Draft TUNE lines"
_pins = WeakKeyDictionary[Snapshot, dict[Kernel | SourceLoop, list[Fix]]]()
"""Editors ask at each move of the cursor, and a pin judges many checks."""


class Action(Struct, frozen=True):
    fix: Fix
    mends: Diagnostic | None = None
    further: tuple[Fix, ...] = ()
    """The edits on other lines that belong to it."""


def actions(view: View, first: int, last: int, is_asked: bool = True) -> Iterator[Action]:
    """A fix is offered only while its line is as it was when it was worked out.

    Unasked, a kernel's body is offered only fixes, or a light bulb would stand on its every line.
    """
    if not (latest := view.latest):
        return
    lines = line_map(latest.lines, view.lines)
    own = [each for each in latest.analysis.diagnostics if each.path == view.path]
    for snapshot in filter(None, (latest, view.linted)):
        yield from _fixes(view, snapshot, first, last)
    if (document := latest.analysis.document) and not view.is_stale(latest):
        for check in (each for each in document.directives if each.line == first):
            yield from (Action(fix, further=tuple(rest)) for fix, *rest in scopings(document, check))
        loops = [each for body in bodies_on(document, first) for each in body.loops]
        loops = [each for each in loops if first in (each.range.lines if is_asked else each.head.lines)]
        yield from _pinned(latest, loops[-1], PIN_LOOP) if loops and not document.is_renumbered else ()
    kernel = kernel_for(view, latest, first)
    if not kernel or lines.near_new(min([kernel.item.first_line, *(each.line for each in kernel.directives)])) > last:
        return
    if not is_asked and first > lines.near_new(kernel.item.name_span.line):
        return
    missing = next((each for each in own if each.code == Code.NO_INSTANCE and each.span == kernel.item.name_span), None)
    for arguments, remark in instance_offers(latest.analysis, kernel, latest.results[kernel]):
        added = [*filter(None, [remark]), f"INSTANCE: {arguments}"]
        for fix in above_kernel(latest.lines, kernel, f"Add INSTANCE: {arguments}", added):
            if line := lines.to_new(fix.span.line):
                yield Action(replace(fix, span=replace(fix.span, line=line)), missing)
    if not view.is_stale(latest):
        yield from _pinned(latest, kernel, PIN)
        yield from _drafted(latest, kernel)


def _drafted(latest: Snapshot, kernel: Kernel) -> Iterator[Action]:
    analysis, lines = latest.analysis, latest.lines
    if analysis.document and can_draft(kernel, analysis.document):
        made = draft(kernel, analysis.document, analysis.kernels, analysis.search.documents if analysis.search else ())
        further = tuple(above_kernel(lines, made.reference, DRAFT, made.reference_lines)) if made.reference else ()
        for fix in above_kernel(lines, kernel, DRAFT, made.lines):
            yield Action(fix, further=further if made.reference_lines else ())


def _pinned(latest: Snapshot, subject: Kernel | SourceLoop, title: str) -> Sequence[Action]:
    known = _pins.setdefault(latest, {})
    if subject not in known:
        known[subject] = pin_kernel(latest, subject) if isinstance(subject, Kernel) else pin_loop(latest, subject)
    fixes = known[subject]
    return [Action(replace(fixes[0], title=title), further=tuple(fixes[1:]))] if fixes else []


def _fixes(view: View, snapshot: Snapshot, first: int, last: int) -> Iterator[Action]:
    lines = line_map(snapshot.lines, view.lines)
    own = (each for each in snapshot.analysis.diagnostics if each.path == view.path)
    for diagnostic in (each for each in own if first <= (lines.to_new(each.span.line) or 0) <= last):
        for fix in diagnostic.fixes:
            if (line := lines.to_new(fix.span.line)) and unchanged_line(view, snapshot, line):
                yield Action(replace(fix, span=replace(fix.span, line=line)), diagnostic)
