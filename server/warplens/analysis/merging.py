"""Report each result once, though several files may build a header's kernel."""

import os
from collections.abc import Sequence
from functools import reduce

from warplens.analysis.bodies import combined
from warplens.analysis.result import Analysis, Result
from warplens.code.canonical import canonical
from warplens.model import Code
from warplens.structs import replace


def _outcome(result: Result) -> tuple[object, ...]:
    kernel = result.name, result.line, result.ptx and result.ptx.name.parameters
    return *kernel, str(result.variant), result.status, result.reason, *(each.message for each in result.failures)


def distinct(results: Sequence[Result]) -> Sequence[Result]:
    """Of one kernel. Includers that make the same code of it, with the same verdicts, count as one."""
    if len({each.variant.main for each in results}) < 2:
        return results
    kept: dict[object, Result] = {}
    for each in results:
        code = tuple(line.key for line in canonical(each.built.ptx, each.built.module)) if each.built else ()
        kept.setdefault((_outcome(each), code, each.resources), each)
    return list(kept.values())


def reported(analyses: Sequence[Analysis]) -> list[Analysis]:
    """Each analysis, then those of its headers that say anything new. None of them has headers left."""
    seen: set[object] = set()

    def unseen(analysis: Analysis) -> Analysis:
        real, kept = os.path.realpath(analysis.path), []
        for result in analysis.results:
            if (key := (real, _outcome(result))) not in seen:
                seen.add(key)
                kept.append(result)
        return replace(analysis, results=tuple(kept), headers=())

    def news(header: Analysis) -> Analysis:
        header, real = unseen(header), os.path.realpath(header.path)
        failing = {failure.span for result in header.results for failure in result.failures}
        said = [each for each in header.diagnostics if (real, each.span, each.code) not in seen or each.span in failing]
        seen.update((real, each.span, each.code) for each in said)
        return replace(header, diagnostics=tuple(said))

    folded = [_folded(each) for each in analyses]
    own = [unseen(each) for each in folded]
    seen.update((os.path.realpath(each.path), said.span, said.code) for each in own for said in each.diagnostics)
    # A header's check that one file has no instance for is not idle if another runs it.
    parts = [part for each in analyses for part in (each, *each.headers)]
    seen.update(
        (real, verdict.directive.span, Code.NOT_RUN)
        for part in (parts if len(parts) > len(analyses) else ())
        for real in [os.path.realpath(part.path)]
        for result in part.results
        for verdict in result.verdicts
    )
    return [
        each
        for first, whole in zip(own, folded, strict=True)
        for each in (first, *(new for new in map(news, whole.headers) if new.results or new.diagnostics))
    ]


def _folded(analysis: Analysis) -> Analysis:
    """One result for a kernel whose checks stand in several files, and none for a header's that has no checks."""
    if not analysis.headers:
        return analysis
    files = [list(analysis.results), *([each for each in one.results if each.is_checked] for one in analysis.headers)]
    groups: dict[object, list[tuple[int, Result]]] = {}
    for file, results in enumerate(files):
        for each in results:
            groups.setdefault((each.ptx, each.variant) if each.ptx else id(each), []).append((file, each))
    kept: list[list[Result]] = [[] for _ in files]
    for group in groups.values():
        # A KERNEL line that only asks for an instance leaves the result to the header.
        checked = [each for each in group if each[1].is_checked or not _is_stand_in(each[1])] or group
        checked.sort(key=lambda each: not (each[1].built and each[1].built.document))
        kept[checked[0][0]].append(reduce(combined, (result for _, result in checked)))
    own, *headers = (
        replace(each, results=tuple(new)) for each, new in zip((analysis, *analysis.headers), kept, strict=True)
    )
    return replace(own, headers=tuple(headers))


def _is_stand_in(result: Result) -> bool:
    return result.kernel is not None and result.kernel.item.shape is None
