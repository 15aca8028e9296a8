"""What the pointer is on: a directive, a kernel's name, or a line that made code."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from msgspec import Struct

from warplens.analysis.result import Result, Status
from warplens.code.function import Function
from warplens.code.names import name_of
from warplens.ide.cursor import directive_on
from warplens.ide.directive_hover import directive_hover
from warplens.ide.early import is_early_line
from warplens.ide.lenses import MARKS, changes, tally
from warplens.ide.linemap import line_map
from warplens.ide.loops import loop_hints
from warplens.ide.markdown import code, counted, listing, table
from warplens.ide.occupancy import occupancies, occupancy_cell, occupancy_note
from warplens.ide.opcodes import mix, opcodes
from warplens.ide.view import EDITED, Excerpt, Snapshot, View
from warplens.model import Span
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.text import Lines

_MOST_FUNCTIONS = 6
_MOST_LINES = 40
_MOST_KERNEL_LINES = 120
_MOST_ROWS = 24
_EARLY = "⚠ *Early: this kernel was compiled on its own, and the whole file, which follows, may give other code.*"


class Hover(Struct, frozen=True):
    span: Span
    markdown: str


def hover(view: View, place: Span, sass_language: str = "sass", callers: Iterable[Document] = ()) -> Hover | None:
    """`callers` are further files that may launch a kernel. They are taken only if nothing else gives its block."""
    directive = directive_on(view.lines, place.line)
    if (
        (alone := view.early_alone)
        and (not directive or is_early_line(view, place.line))
        and (found := hover(alone, place, sass_language, callers))
    ):
        return Hover(found.span, f"{_EARLY}\n\n{found.markdown}")
    if directive and directive.span.column <= place.column:
        return Hover(directive.span, "\n\n".join(directive_hover(view, directive, place.column, sass_language)))
    if not (built := view.built) or not (line := line_map(built.lines, view.lines).to_old(place.line)):
        return None
    kernel = built.kernel_from(line)
    if kernel and kernel.item.name_span.line == line and (name := _name_under(view, built, kernel, place)):
        span, parts = name, list(_kernel(view, built, kernel, sass_language, callers))
    else:
        span, parts = (
            view.lines.whole(place.line),
            [*_accesses(built, line), *_line(built.excerpts(line), built.analysis.own_paths, sass_language)],
        )
        parts += (each.markdown for each in loop_hints(view, place.line, place.line, sass_language))
    return Hover(span, "\n\n".join([*view.stale_notice(built), *parts])) if parts else None


def _accesses(built: Snapshot, line: int) -> Iterator[str]:
    if any(each.sass for each in built.analysis.artifacts.values()):  # Which spares the server's start NumPy's import.
        from warplens.ide.accesses import access_hover

        yield from access_hover(built, line)


def header_hover(
    view: View, saved: Lines, place: Span, users: Sequence[tuple[Snapshot, str]], sass_language: str = "sass"
) -> Hover | None:
    """A header's inline functions have code only in its `users`, made of its `saved` text. Each has a path for it."""
    line = line_map(saved, view.lines).to_old(place.line) or 0
    made = (
        (built, parts)
        for built, path in users
        if (parts := list(_line(built.excerpts(line, path), [path], sass_language)))
    )
    if not (first := next(made, None)):
        return None
    notice = [EDITED] * (saved.text != view.lines.text)
    heading = f"As compiled in {code(first[0].analysis.path.name)}"
    return Hover(view.lines.whole(place.line), "\n\n".join([*notice, heading, *first[1]]))


def _name_under(view: View, built: Snapshot, kernel: Kernel, place: Span) -> Span | None:
    old, line = kernel.item.name_span, view.lines.line(place.line)
    name = built.lines.line(old.line)[old.column - 1 : old.end - 1]
    start = line.find(name, max(0, place.column - 1 - len(name)), place.column - 1 + len(name))
    beside = line[max(0, start - 1) : start] + line[start + len(name) :][:1]
    is_a_word = start >= 0 and not re.search(r"\w", beside)
    return Span(place.line, start + 1, start + 1 + len(name)) if is_a_word else None


def _line(excerpts: Sequence[Excerpt], own: Collection[str], sass_language: str) -> Iterator[str]:
    """Targets that have the same code share a block."""
    blocks: dict[str, dict[tuple[bool, str], list[Excerpt]]] = {}
    for each in excerpts:
        # A label belongs to the code after it, whichever line the compiler's line info leaves it with.
        lines = [index for index in each.lines if not each.function.lines[index].rstrip().endswith(":")]
        if lines and (each.function.symbol in blocks or len(blocks) < _MOST_FUNCTIONS):
            text = listing(each.function, lines, _MOST_LINES, sass_language)
            blocks.setdefault(each.function.symbol, {}).setdefault((each.function.is_sass, text), []).append(each)
    for shown in blocks.values():
        for (is_sass, text), group in sorted(shown.items(), key=lambda block: block[0][0]):
            builds = ", ".join(dict.fromkeys(each.build for each in group))
            label = f"{code(str(group[0].function.name))} · {builds}"
            yield f"**SASS** · {label}" if is_sass else f"**PTX** · {label}{_inlined(group[0], own)}"
            yield text
    rest = list(dict.fromkeys(each.function.symbol for each in excerpts if each.function.symbol not in blocks))
    if rest and len(blocks) == _MOST_FUNCTIONS:
        names = [code(str(name_of(symbol))) for symbol in rest[:8]]
        yield f"Also in {len(rest)} more: {', '.join(names)}{', …' * (len(rest) > len(names))}"


def _inlined(excerpt: Excerpt, own: Collection[str]) -> str:
    chains = (excerpt.function.origins[index] for index in excerpt.lines)
    files = dict.fromkeys(chain[0].path for chain in chains if chain[0].path not in own)
    names = [code(path.rpartition("/")[2]) for path in list(files)[:3]]
    return f" · inlined from {', '.join(names)}" if names else ""


def _kernel(
    view: View, built: Snapshot, kernel: Kernel, sass_language: str, callers: Iterable[Document]
) -> Iterator[str]:
    results = built.results[kernel]
    yield f"**{code(kernel.item.name)}**"
    has_instances = any(each.name != kernel.item.name for each in results)
    if not results:
        return
    head = ["instance"] * has_instances + [
        "target",
        "checks",
        "regs",
        "spills",
        "stack",
        "smem",
        "occupancy",
        "PTX",
        "SASS",
    ]
    further = cache(lambda: tuple(callers))
    rows = [(each, occupancies(each.built, further) if each.built else []) for each in results[:_MOST_ROWS]]
    is_stale = view.is_stale(built)
    yield table(
        head,
        (
            [code(each.name)] * has_instances + _row(each, occupancy_cell(found), built, is_stale)
            for each, found in rows
        ),
    )
    note = occupancy_note([each for _, found in rows for each in found])
    yield (
        f"*Sizes are in bytes, code in instructions.{note}*"
        + (f" {len(results) - _MOST_ROWS} more rows are left out." if len(results) > _MOST_ROWS else "")
    )
    problems = dict.fromkeys(
        problem
        for each in results
        if each.status is Status.FAILED
        for problem in [failure.message for failure in each.failures] or [each.reason]
    )
    if problems:
        yield "\n".join(f"- ✗ {code(each)}" for each in list(problems)[:8])
    if shown := next((each for each in results if each.ptx), None):
        assert shown.ptx is not None
        label = f"{code(shown.name)} · {shown.variant.label}"
        if changed := changes([shown], built, view.previous):
            yield f"**Since the last save** · {changed}"
        yield f"**Instruction mix** · {label}"
        yield " · ".join(f"{kind} {count}" for kind, count in mix(shown.ptx))
        yield ", ".join(f"{code(opcode)} ×{count}" for opcode, count in opcodes(shown.ptx).most_common(6))
        yield f"**PTX** · {label} · {counted(len(shown.ptx.instructions), 'instruction')}"
        yield listing(shown.ptx, _body(shown.ptx), _MOST_KERNEL_LINES, sass_language)
    if built.analysis.no_sass:
        yield f"No SASS: {code(built.analysis.no_sass)}"


def _body(function: Function) -> list[int]:
    lines = range(function.body, len(function.lines) - 1)
    return [index for index in lines if not function.lines[index].lstrip().startswith(".reg")]


def _row(result: Result, occupancy: str, built: Snapshot, is_stale: bool) -> list[str]:
    used = result.resources
    sizes = [used.regs, used.spills, used.stack, used.smem, occupancy] if used else ["–"] * 5
    sass = result.sass and sum(each.opcode != "NOP" for each in result.sass.instructions)
    lengths = [len(result.ptx.instructions) if result.ptx else "–", sass or "–"]
    return [
        result.variant.label,
        f"{'was:' if is_stale else MARKS[result.status]} {tally([result], built.analysis)}",
        *map(str, sizes),
        *map(str, lengths),
    ]
