"""Show an early analysis, which has a few kernels only, beside what is known of the others from before."""

from collections.abc import Sequence

from warplens.analysis.result import Analysis
from warplens.ide.lenses import Lens, placed, verdict_lenses
from warplens.ide.linemap import line_map, moved
from warplens.ide.revision import waiting_lines
from warplens.ide.view import View
from warplens.model import Code, Diagnostic
from warplens.structs import replace

_MARK = " (early: of this kernel compiled on its own; the whole file follows)"
_NO_PASS_YET = "no failure so far, with this kernel compiled on its own; only the whole file can pass"


def with_the_rest(early: Analysis, earlier: Analysis) -> Analysis:
    """What was said before stands, but for the failures of checks that the early analysis has judged."""
    assert early.document and earlier.document
    old, new, waiting = earlier.document.lines, early.document.lines, waiting_lines(early)
    judged = {verdict.directive.line for result in early.results for verdict in result.verdicts} - waiting
    said = [replace(each, message=each.message + _MARK, fixes=()) for each in early.diagnostics]
    failing = {each.span.line for each in said}

    def followed(each: Diagnostic) -> Diagnostic:
        notes = (replace(n, span=moved(n.span, old, new)) if n.path == early.path else n for n in each.notes)
        return replace(
            each,
            span=moved(each.span, old, new) if each.path == early.path else each.span,
            notes=tuple(notes),
            fixes=(),
        )

    own = [range(each.item.first_line, each.item.last_line + 1) for each in early.kernels]
    for each in map(followed, earlier.diagnostics):
        if each.code == Code.NVCC and each.path == early.path and any(each.span.line in lines for lines in own):
            continue
        if (
            each.path != early.path
            or each.code not in (Code.CHECK_FAILED, Code.PENDING)
            or each.span.line not in judged
        ):
            said.append(each)
        elif each.span.line not in failing:
            said.append(early.document.info(each.span, Code.PENDING, _NO_PASS_YET))
    return replace(early, diagnostics=tuple(said), headers=earlier.headers)


def with_early_lenses(view: View, lenses: Sequence[Lens]) -> Sequence[Lens]:
    if not (alone := view.early_alone) or not alone.latest:
        return lenses
    own = [
        replace(each, title=f"(early) {each.title}" + f" · {each.kernel}" * ("<" in each.kernel))
        for each in placed(alone, alone.latest, list(verdict_lenses(alone.latest, None)))
    ]
    lines = {each.line for each in own}
    return sorted(
        [*own, *(each for each in lenses if each.line not in lines or not each.target)], key=lambda each: each.line
    )


def is_early_line(view: View, line: int) -> bool:
    """Whether a line of the text in the editor is a directive of a kernel that has an early analysis."""
    if not view.early:
        return False
    old = line_map(view.early.lines, view.lines).to_old(line)
    return any(each.line == old for kernel in view.early.results for each in kernel.checks)
