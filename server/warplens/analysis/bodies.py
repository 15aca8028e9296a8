"""Checks inside device functions and lambdas: which kernels they are for, and one result for each of those."""

from collections.abc import Iterator, Mapping, Sequence

from warplens.analysis.result import Result, Skip, Status
from warplens.code.function import Function
from warplens.code.ptx import Module
from warplens.scopes.regions import Regions
from warplens.source.attach import Kernel
from warplens.structs import replace

_GRAVEST_FIRST = (Status.FAILED, Status.PENDING, Status.PASSED, Status.SKIPPED)


def users(bodies: Sequence[Kernel], module: Module, regions: Regions) -> Iterator[tuple[Kernel, Function]]:
    """Each body with each entry that has code from it, inlined or called."""
    for entry in module.entries if bodies and not regions.document.is_renumbered else ():
        functions = [entry, *module.callees(entry)]
        yield from ((each, entry) for each in bodies if each.body and regions.has_code(each.body.lines, functions))


def folded(results: Mapping[Kernel, Sequence[Result]]) -> tuple[Result, ...]:
    """What was judged for a body goes into the result of the kernel that it was judged on."""
    flat = [each for kernel, own in results.items() if not kernel.body for each in own]
    places = {(each.ptx, each.variant): index for index, each in enumerate(flat)}
    for each in (each for kernel, own in results.items() if kernel.body for each in own):
        index = places.setdefault((each.ptx, each.variant), len(flat)) if each.ptx else len(flat)
        flat[index : index + 1] = [combined(flat[index], each) if index < len(flat) else each]
    return tuple(flat)


def combined(own: Result, more: Result) -> Result:
    status = min(own.status, more.status, key=_GRAVEST_FIRST.index)
    return replace(
        own,
        status=status,
        skip=(more.skip if own.skip is Skip.NO_CHECKS else own.skip) if status is Status.SKIPPED else None,
        problem=own.problem or more.problem,
        failures=(*own.failures, *more.failures),
        verdicts=(*own.verdicts, *more.verdicts),
        waiting=(*own.waiting, *more.waiting),
    )
