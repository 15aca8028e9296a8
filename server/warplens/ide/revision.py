"""Compare one analysis, or one text, with the one before."""

from itertools import pairwise

from warplens.analysis.result import Analysis, Status
from warplens.checks.judge import needs_ptxas
from warplens.ide.linemap import line_map, moved
from warplens.model import Code, Diagnostic
from warplens.source.document import Document
from warplens.source.table import Kind
from warplens.structs import replace

_COMPILED_KINDS = (Kind.ARCH, Kind.FLAGS, Kind.VARIANT, Kind.INSTANCE, Kind.KERNEL)


def only_checks_differ(a: Document, b: Document) -> bool:
    """Whether all that differs is comments that the compiler takes nothing from, and blanks."""
    return a is b or _compiled_words(a) == _compiled_words(b)


def _compiled_words(document: Document) -> list[object]:
    code, text = document.lexed.code, document.text
    directives = (each for each in document.directives if each.kind in _COMPILED_KINDS or each.spec.name == "TUNE")
    # Whether a token touches the one before it tells `&&` from `& &`.
    words = [(text[each.start : each.end], each.start == before.end) for before, each in pairwise([*code[:1], *code])]
    return [*words, *((each.name, each.argument) for each in directives)]


def directives_differ(a: Document, b: Document) -> bool:
    def written(document: Document) -> list[str]:
        return [document.lines.line(each.line)[each.span.column - 1 :] for each in document.directives]

    return written(a) != written(b)


def same_code(a: Analysis, b: Analysis) -> bool:
    return [each.ptx.lines for each in a.built] == [each.ptx.lines for each in b.built]


def waiting_lines(analysis: Analysis) -> set[int]:
    """The lines of the checks that wait for ptxas or nvdisasm."""
    if analysis.is_final:
        return set()
    judged = {verdict.directive for result in analysis.results for verdict in result.verdicts}
    unsettled = {each.kernel for each in analysis.results if each.kernel and each.status is not Status.SKIPPED}
    return {check.line for kernel in unsettled for check in kernel.checks if needs_ptxas(check) and check not in judged}


def with_earlier_findings(analysis: Analysis, earlier: Analysis) -> Analysis:
    """What ptxas and the checks behind it said last time stands until they have spoken again."""
    if analysis.is_final or analysis is earlier or not analysis.document or not earlier.document:
        return analysis
    before = {each.path: each for each in earlier.headers}
    headers = tuple(with_earlier_findings(each, before.get(each.path, each)) for each in analysis.headers)
    old, new, waiting = earlier.document.lines, analysis.document.lines, waiting_lines(analysis)
    kept: list[Diagnostic] = []
    for each in earlier.diagnostics:
        is_own = each.path == analysis.path
        if (each.code == Code.PTXAS and not analysis.is_assembled) or (
            each.code == Code.CHECK_FAILED and line_map(old, new).to_new(each.span.line) in waiting
        ):
            notes = (replace(n, span=moved(n.span, old, new)) if n.path == analysis.path else n for n in each.notes)
            span = moved(each.span, old, new) if is_own else each.span
            kept.append(replace(each, span=span, notes=tuple(notes), fixes=()))
    return replace(analysis, diagnostics=(*analysis.diagnostics, *kept), headers=headers)
