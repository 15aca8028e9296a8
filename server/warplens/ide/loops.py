"""What became of each loop of the source, for an inlay hint and a hover."""

from collections.abc import Iterator, Sequence
from itertools import islice
from weakref import WeakKeyDictionary

from msgspec import Struct

from warplens.analysis.result import BuiltKernel
from warplens.code.function import Function
from warplens.code.listing import used_labels
from warplens.code.region import Region
from warplens.ide.linemap import line_map
from warplens.ide.markdown import code, counted, fenced
from warplens.ide.view import Snapshot, View
from warplens.scopes.regions import NoRegion, Regions
from warplens.scopes.summary import described, in_brief, the_main
from warplens.source.body import SourceLoop, bodies_on
from warplens.source.scopes import Extent
from warplens.source.selectors import CheckScope

_MOST_KERNELS = 6
_MOST_LINES = 120
_MOST_HINTS = 200
"""In one answer. An editor asks for what is in sight."""


class _Fate(Struct, frozen=True):
    """Of one source loop in one kernel."""

    kernel: BuiltKernel
    label: str
    region: Region
    others: tuple[str, ...] = ()


class LoopHint(Struct, frozen=True):
    line: int
    label: str
    markdown: str


_known = WeakKeyDictionary[Snapshot, dict[SourceLoop, list[_Fate]]]()


def loop_hints(view: View, first: int, last: int, sass_language: str) -> Iterator[LoopHint]:
    """For the loops that start from one line to another."""
    if not (built := view.built) or not built.analysis.document or built.analysis.document.is_renumbered:
        return
    regions = built.regions
    lines, known = line_map(built.lines, view.lines), _known.setdefault(built, {})
    span = range(lines.near_old(first), lines.near_old(last) + 1)
    bodies = bodies_on(regions.document, span.start, span.stop - 1)[:_MOST_HINTS]
    loops = (loop for body in bodies for loop in body.loops if loop.line in span)
    for loop in islice(loops, _MOST_HINTS):
        if not (line := lines.to_new(loop.line)) or not first <= line <= last:
            continue
        if loop not in known:
            known[loop] = list(_fates(built, regions, loop))
        if fates := known[loop]:
            label = fates[0].label
            if len({each.label for each in fates}) > 1:
                label += f" ({_told_from(fates[0].kernel, [each.kernel for each in fates])})"
            markdown = "\n\n".join(_paragraphs(fates, sass_language))
            yield LoopHint(line, label + " (stale)" * view.is_stale(built), markdown)


def _fates(built: Snapshot, regions: Regions, loop: SourceLoop) -> Iterator[_Fate]:
    for kernel in filter(None, (each.built for each in built.users_of(loop.range.lines)[:_MOST_KERNELS])):
        functions = kernel.functions(on_sass=kernel.sass is not None)
        if tied := next(((each, ties) for each in functions if (ties := regions.ties_to(loop, each))), None):
            main = the_main(tied[1])
            others = tuple(described(each) for each in tied[1] if each is not main)
            yield _Fate(kernel, described(main), Region.of_loop(tied[0], main.loop), others)
        elif not regions.is_in_doubt(loop, functions):
            try:
                region = regions.of(Extent(CheckScope.HERE, loop.range.lines), functions)[0]
            except NoRegion:
                continue
            yield _Fate(kernel, f"fully unrolled · {in_brief(region.instructions)}", region)


def _told_from(kernel: BuiltKernel, kernels: Sequence[BuiltKernel]) -> str:
    name = kernel.name.arguments if len({each.name.qualified for each in kernels}) == 1 else str(kernel.name)
    parts = [name] * (len({each.name for each in kernels}) > 1)
    parts += [str(kernel.variant)] * (len({each.variant for each in kernels}) > 1)
    text = ", ".join(parts)
    return text if len(text) <= 40 else f"{text[:39]}…"


def _paragraphs(fates: Sequence[_Fate], sass_language: str) -> Iterator[str]:
    for fate in fates:
        kind = "SASS" if fate.region.function.is_sass else "PTX"
        yield f"**Loop** · {kind} · {code(str(fate.kernel.name))} · {code(str(fate.kernel.variant))}: {fate.label}"
        if fate.others:
            yield f"Also made into {counted(len(fate.others), 'loop')}: {'; '.join(fate.others[:3])}"
    function = fates[0].region.function
    lines = list(_with_labels(function, sorted(fates[0].region.lines)))
    more = [f"// and {len(lines) - _MOST_LINES} more lines"] * (len(lines) > _MOST_LINES)
    yield fenced([*lines[:_MOST_LINES], *more], sass_language if function.is_sass else "ptx")


def _with_labels(function: Function, indexes: Sequence[int]) -> Iterator[str]:
    labels = {at: name for name, at in used_labels(function).items()}
    for index in indexes:
        if index in labels:
            yield f"{labels[index]}:"
        if (line := " ".join(function.lines[index].split())) and not line.startswith("//"):
            yield line if line.endswith(":") else f"  {line}"
