"""The findings that a kernel has now and didn't have before."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from warplens.analysis.headers import read_header
from warplens.analysis.result import BuiltKernel
from warplens.code.instructions import Origin
from warplens.lints.findings import kernel_findings
from warplens.lints.rule import Finding
from warplens.lints.sources import Sources
from warplens.model import Code

_PHRASES = {
    Code.LOCAL_MEMORY: "keeps an array in local memory",
    Code.SPILL_IN_LOOP: "spills in a loop",
    Code.DOUBLE_MATH: "computes in double",
    Code.SLOW_DIVISION: "divides integers in a loop",
    Code.GENERIC_ACCESS: "has a generic access in a loop",
    Code.UNCOALESCED: "has an uncoalesced access",
    Code.BANK_CONFLICT: "has a bank conflict",
    Code.SERIALIZED_MMA: "has serialised wgmma instructions",
}


def new_findings(old: BuiltKernel, new: BuiltKernel) -> Iterator[tuple[str, Origin]]:
    """A line may have been moved or rewritten, so each old finding accounts for the new one that is most like it."""
    fresh = _findings(new)
    for known in _findings(old) if fresh else ():
        if alike := [each for each in fresh if each.code is known.code]:
            words = known.line.words
            fresh.remove(max(alike, key=lambda each: SequenceMatcher(None, words, each.line.words).ratio()))
    return ((_PHRASES[each.code], Origin(str(each.line.document.path), each.line.number)) for each in fresh)


def _findings(kernel: BuiltKernel) -> list[Finding]:
    """On its side's own texts, which may not be those on disk."""
    unit = kernel.artifacts.unit
    functions = (kernel.ptx, *kernel.module.callees(kernel.ptx))
    names = {origin.path.rpartition("/")[2] for each in functions for chain in {*each.origins} for origin in chain}
    texts = [*unit.overlays, *[(unit.path, unit.text)] * (not kernel.document or kernel.document.path != unit.path)]
    documents = (read_header(path, False, text) for path, text in texts if path.name in names)
    return kernel_findings(kernel, Sources(kernel, filter(None, documents)))
