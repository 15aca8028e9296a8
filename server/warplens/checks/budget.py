"""Judge CHECK-BUDGET."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod

from warplens.checks.verdict import Evidence, NoValue, Subject, Verdict, in_doubt
from warplens.code.instructions import Instruction
from warplens.code.names import name_of
from warplens.code.occupancy import occupancy
from warplens.code.region import Region, spilled_bytes
from warplens.code.resources import Resources
from warplens.scopes.regions import NoRegion
from warplens.source.budgets import ACCESSES, COUNTED, Limit, parse_budget
from warplens.source.directives import Directive
from warplens.structs import replace

_DRIVER_FUNCTIONS = ("vprintf", "malloc", "free", "__assertfail")
_MOST_SHOWN = 3
_COUNTERS: dict[str, Callable[[Region], Sequence[Instruction]]] = {
    "instructions": lambda region: region.instructions,
    "loops": lambda region: [loop.latches[-1].instructions[-1] for loop in region.loops],
    "branches": lambda region: region.branches,
}


def judge_budget(check: Directive, subject: Subject) -> Verdict:
    measured, broken, evidence = [], [], list[Evidence]()
    try:
        if subject.resources is None:
            raise NoValue("ptxas reported no resources for this kernel")
        for limit in parse_budget(check.argument):
            value: int | Fraction
            if limit.name in ACCESSES:
                from warplens.checks.accesses import measure_accesses

                value, text, shown = measure_accesses(limit, check, subject)
            elif check.selector.scope or limit.name in COUNTED:
                value, text, shown = _on_regions(limit, subject.regions(check, on_sass=True), subject.resources)
            else:
                (value, text), shown = _measure(limit, subject, subject.resources), []
            measured.append(text)
            if not limit.holds(value):
                broken.append(f"{text}, budget {limit.text[limit.text.index(limit.comparison) :]}")
                evidence += shown
    except (NoValue, NoRegion) as reason:
        return Verdict(check, False, f"this budget can't be evaluated: {reason}")
    return Verdict(check, not broken, "; ".join(broken or measured), evidence=tuple(evidence))


def _on_regions(limit: Limit, regions: Sequence[Region], resources: Resources) -> tuple[int, str, list[Evidence]]:
    """The value on the first region that breaks the limit, or else the greatest."""
    values = [(_count(limit.name, each, resources), each) for each in regions]
    value, region = next((each for each in values if not limit.holds(each[0])), max(values, key=lambda each: each[0]))
    for least, each in values:
        most = _count(limit.name, each.widest, resources)
        if len({limit.holds(count) for count in range(least, most + 1)}) > 1:
            raise NoValue(in_doubt(f"{limit.name} is between {least} and {most}"))
    shown = _COUNTERS[limit.name](region)[:_MOST_SHOWN] if limit.name in ("loops", "branches") else ()
    return value, f"{limit.name}: {value}", [Evidence(f"found: {each.text}", each.origins) for each in shown]


def _count(name: str, region: Region, resources: Resources) -> int:
    if name != "spill_loads":
        return len(_COUNTERS[name](region))
    return spilled_bytes(region.reloads) if resources.spill_loads else 0


def _measure(limit: Limit, subject: Subject, resources: Resources) -> tuple[int | Fraction, str]:
    if subject.relocatable and (callee := _linked_callee(subject)):
        raise NoValue(f"this is relocatable code that calls '{callee}', so only the linker knows its resources")
    if limit.name == "stack" and _is_recursive(subject):
        raise NoValue("the kernel recurses, so its stack has no fixed size")
    if limit.name == "stack" and (why := _grows_its_stack(subject)):
        raise NoValue(f"the kernel {why}, so its stack has no size that ptxas knows")
    if resources.most_smem is not None and limit.name in ("smem", "occupancy"):
        least, most = (replace(resources, smem=each, most_smem=None) for each in (resources.smem, resources.most_smem))
        (value, text), (other, _) = _measure(limit, subject, least), _measure(limit, subject, most)
        if limit.holds(value) != limit.holds(other):
            between = f"between {least.smem} and {most.smem} bytes"
            raise NoValue(f"this is relocatable code, whose shared memory the linker lays out in {between}")
        return value, text
    if limit.name != "occupancy":
        used: int = getattr(resources, limit.name)
        return used, f"{limit.name}: {used}"

    if limit.dynamic_bytes is None and subject.module.uses_dynamic_shared(subject.function):
        raise NoValue(f"the kernel uses dynamic shared memory; write occupancy({limit.threads}, BYTES)")
    for kind in subject.function.attributes.keys() & ("maxntid", "reqntid"):
        bound = prod(subject.function.extents(kind))
        if limit.threads > bound or (kind == "reqntid" and limit.threads != bound):
            raise NoValue(f"the kernel's launch bound of {bound} threads forbids a block of {limit.threads}")
    if not (found := occupancy(subject.target.cc, resources, limit.threads, limit.dynamic_bytes or 0)):
        raise NoValue(f"the limits of {subject.target} are not known to this version of warplens")
    cause = f" (limited by {found.limited_by})" if found.percent < 100 else ""
    return found.percent, f"occupancy({limit.threads}): {float(found.percent):.4g}%{cause}"


def _linked_callee(subject: Subject) -> str | None:
    called = (each.callee for each in subject.function.instructions if each.callee)
    return next((str(name_of(symbol)) for symbol in called if symbol not in _DRIVER_FUNCTIONS), None)


def _grows_its_stack(subject: Subject) -> str | None:
    for function in (subject.function, *subject.module.callees(subject.function)):
        for each in function.instructions:
            if each.op == "alloca":
                return "calls alloca"
            if (each.callee or "").startswith("%"):
                return "makes a virtual or indirect call"
    return None


def _is_recursive(subject: Subject) -> bool:
    module = subject.module
    return any(
        callee.symbol in each.symbols
        for callee in module.callees(subject.function)
        for each in (callee, *module.callees(callee))
    )
