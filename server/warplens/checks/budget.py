"""Judge CHECK-BUDGET."""

from fractions import Fraction
from math import prod

from warplens.checks.verdict import Subject, Verdict
from warplens.code.names import name_of
from warplens.code.occupancy import occupancy
from warplens.code.resources import Resources
from warplens.source.budgets import Limit, parse_budget
from warplens.source.directives import Directive

_DRIVER_FUNCTIONS = ("vprintf", "malloc", "free", "__assertfail")


class _Unknown(Exception):
    """A value can't be measured, for the reason given."""


def judge_budget(check: Directive, subject: Subject) -> Verdict:
    measured, broken = [], []
    try:
        if subject.resources is None:
            raise _Unknown("ptxas reported no resources for this kernel")
        for limit in parse_budget(check.argument):
            value, text = _measure(limit, subject, subject.resources)
            measured.append(text)
            if not limit.holds(value):
                broken.append(f"{text}, budget {limit.text[limit.text.index(limit.comparison) :]}")
    except _Unknown as reason:
        return Verdict(check, False, f"this budget can't be evaluated: {reason}")
    return Verdict(check, not broken, "; ".join(broken or measured))


def _measure(limit: Limit, subject: Subject, resources: Resources) -> tuple[int | Fraction, str]:
    if subject.relocatable and (callee := _linked_callee(subject)):
        raise _Unknown(f"this is relocatable code that calls '{callee}', so only the linker knows its resources")
    if limit.name == "stack" and _is_recursive(subject):
        raise _Unknown("the kernel recurses, so its stack has no fixed size")
    if limit.name != "occupancy":
        value: int = getattr(resources, limit.name)
        return value, f"{limit.name}: {value}"

    if limit.dynamic_bytes is None and subject.module.uses_dynamic_shared(subject.function):
        raise _Unknown(f"the kernel uses dynamic shared memory; write occupancy({limit.threads}, BYTES)")
    for kind in subject.function.attributes.keys() & ("maxntid", "reqntid"):
        bound = prod(subject.function.extents(kind))
        if limit.threads > bound or (kind == "reqntid" and limit.threads != bound):
            raise _Unknown(f"the kernel's launch bound of {bound} threads forbids a block of {limit.threads}")
    if not (found := occupancy(subject.target.cc, resources, limit.threads, limit.dynamic_bytes or 0)):
        raise _Unknown(f"the limits of {subject.target} are not known to this version of warplens")
    cause = f" (limited by {found.limited_by})" if found.percent < 100 else ""
    return found.percent, f"occupancy({limit.threads}): {float(found.percent):.4g}%{cause}"


def _linked_callee(subject: Subject) -> str | None:
    called = (each.callee for each in subject.function.instructions if each.callee)
    return next((str(name_of(symbol)) for symbol in called if symbol not in _DRIVER_FUNCTIONS), None)


def _is_recursive(subject: Subject) -> bool:
    module = subject.module
    return any(
        callee.symbol in each.symbols
        for callee in module.callees(subject.function)
        for each in (callee, *module.callees(callee))
    )
