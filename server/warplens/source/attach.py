"""Give each directive to its kernel."""

from collections.abc import Callable

from msgspec import Struct

from warplens.lazy import cached_property
from warplens.model import Code, Diagnostic
from warplens.source.directives import Directive, Mistake
from warplens.source.document import Document
from warplens.source.items import Item, Role
from warplens.source.outline import ItemKind
from warplens.source.scopes import DeviceBody, device_body_at
from warplens.source.table import Kind
from warplens.source.text import Position

FILE_KINDS = (Kind.ARCH, Kind.FLAGS, Kind.VARIANT)
_UNATTACHED = (*FILE_KINDS, Kind.ALLOW)


class Kernel(Struct, frozen=True, eq=False, dict=True):
    """A kernel as it is written: a template, or a macro that makes several, is one."""

    item: Item
    directives: tuple[Directive, ...]
    body: DeviceBody | None = None
    """Set for a device function or lambda, which stands for each kernel that has code from it."""

    @cached_property
    def checks(self) -> list[Directive]:
        return [directive for directive in self.directives if directive.spec.is_check]

    def of_kind(self, kind: Kind) -> list[Directive]:
        return [directive for directive in self.directives if directive.kind is kind]


class Attached(Struct, frozen=True):
    kernels: tuple[Kernel, ...]
    diagnostics: tuple[Diagnostic, ...]
    """An error for each directive that has no kernel, and warnings for those that may have the wrong one."""
    bodies: tuple[Kernel, ...] = ()
    """The device functions and lambdas that have checks inside."""


def attach(document: Document, role_of: Callable[[Item], Role] = lambda item: item.guess) -> Attached:
    kernels: list[Kernel] = []
    diagnostics: list[Diagnostic] = []
    left = [directive for directive in reversed(document.directives) if directive.kind not in _UNATTACHED]
    waiting: list[Directive] = []
    bodies: dict[DeviceBody, list[Directive]] = {}
    prototype: Item | None = None
    for item in document.items:
        while left and document.offset(left[-1].span) < item.end:
            waiting.append(left.pop())
        role = role_of(item)
        if role is Role.KERNEL:
            if waiting:
                diagnostics += _doubts(document, waiting[0], item, kernels[-1].item if kernels else None, prototype)
            kernels.append(Kernel(item, tuple(waiting)))
        elif role is Role.FUNCTION:
            for each in waiting:
                if each.spec.is_check and (body := device_body_at(document, Position(each.line, each.span.column))):
                    bodies.setdefault(body, []).append(each)
                else:
                    diagnostics.append(_orphan(document, each, item))
        elif role is Role.INSTANTIATION:
            diagnostics += (_above_an_instance(document, each, item) for each in waiting)
        else:
            if waiting and prototype is None and item.shape is ItemKind.PROTOTYPE:
                prototype = item
            continue
        waiting, prototype = [], None
    diagnostics += (_orphan(document, directive, None) for directive in [*waiting, *reversed(left)])
    inside = (Kernel(_item_of(document, body), tuple(checks), body) for body, checks in bodies.items())
    return Attached(tuple(kernels), tuple(diagnostics), tuple(inside))


def _item_of(document: Document, body: DeviceBody) -> Item:
    lines, (start, end) = document.lines, (body.braces.start, body.braces.end)
    place = lines.offset(start), lines.offset(end), start.line, end.line
    return Item(body.name, lines.whole(start.line), *place, ItemKind.FUNCTION, Role.FUNCTION)


def mistake_error(document: Document, directive: Directive, mistake: Mistake) -> Diagnostic:
    return document.error(directive.span, Code.BAD_DIRECTIVE, mistake.message, *filter(None, [mistake.fix]))


def _orphan(document: Document, directive: Directive, function: Item | None) -> Diagnostic:
    if directive.mistake:
        return mistake_error(document, directive, directive.mistake)
    if function is None:
        problem = f"no kernel follows this {directive.name}"
    elif document.offset(directive.span) > function.start:
        problem = f"this {directive.name} stands inside '{function.name}', which is not a kernel"
    else:
        problem = f"the next definition after this {directive.name} is '{function.name}', which is not a kernel"
    inside = ", or into the body of a device function or lambda" if directive.spec.is_check and function else ""
    if not function and directive.kind is Kind.TUNE and document.of_kind(Kind.KERNEL):
        inside = ", or above the KERNEL line that it is for"
    say = document.warning if directive.kind is Kind.LAUNCH else document.error
    return say(directive.span, Code.NO_KERNEL, f"{problem}; move it above a __global__ function{inside}")


def _above_an_instance(document: Document, directive: Directive, item: Item) -> Diagnostic:
    problem = (
        f"this {directive.name} stands above '{item.name}', which instantiates or declares a kernel, and defines none"
    )
    advice = "move it above the definition, with a selector such as [<double>], or put a KERNEL line below it"
    say = document.warning if directive.kind is Kind.LAUNCH else document.error
    return say(directive.span, Code.NO_KERNEL, f"{problem}; {advice}")


def _doubts(
    document: Document, first: Directive, item: Item, previous: Item | None, prototype: Item | None
) -> list[Diagnostic]:
    if previous and previous.last_line == first.line and item.first_line > first.line:
        problem = f"stands after the end of '{previous.name}'"
    elif prototype and prototype.plain_name != item.plain_name:
        problem = f"stands above a mere declaration of '{prototype.name}'"
    else:
        return []
    message = f"this {first.name} {problem}, so it belongs to the next kernel, '{item.name}'"
    return [document.warning(first.span, Code.DISTANT_KERNEL, message)]
