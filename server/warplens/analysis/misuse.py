"""All that is wrong or doubtful about a kernel's directives, whatever their verdicts."""

from collections.abc import Callable, Iterator, Sequence

from warplens.analysis.binding import Binding
from warplens.analysis.inputs import Inputs
from warplens.checks.mistakes import mistakes
from warplens.checks.vacuous import never_fails
from warplens.code.names import Name
from warplens.model import Code, Diagnostic, Note
from warplens.source.attach import Kernel, mistake_error
from warplens.source.directives import Directive, Mistake
from warplens.source.document import Document
from warplens.source.instances import Tag
from warplens.source.items import Item
from warplens.source.parameters import parameters_in
from warplens.structs import replace
from warplens.toolchain.unit import Variant


def directive_errors(
    inputs: Inputs, binding: Binding, kernel: Kernel, is_complete: bool
) -> dict[Directive, Diagnostic]:
    """These fail the kernel in every variant. `is_complete` says that all which builds the kernel was compiled."""
    is_own = binding.document is inputs.document
    declared, variants = (list(inputs.options.targets), inputs.variant_names) if is_own else ([], None)
    is_complete &= len(inputs.variants) == len(inputs.every_variant)
    item, found = kernel.item, dict(mistakes(kernel, binding.document, declared, variants))
    instances = [
        (function.name.arguments, *binding.spellings(item, function, variant))
        for variant in binding.artifacts
        for function in binding.entries(item, variant)
    ]
    lines = [tag.directive.line for tag in binding.tags(item)]
    is_complete &= all(
        each.has_ptx and each.bad_requests.keys().isdisjoint(lines) for each in binding.artifacts.values()
    )
    # A tuned kernel has other instances than the one that is compiled now.
    for check in kernel.checks if instances and is_complete and not parameters_in(kernel.directives) else ():
        if check not in found and not any(map(check.selector.fits_instance, instances)):
            known = ", ".join(list(dict.fromkeys(filter(None, (each[-1] for each in instances))))[:8])
            hint = f"its instances are {known}" if known else "it is not a template"
            found[check] = Mistake(f"this selector fits no instance of '{item.name}'; {hint}")
    return {directive: mistake_error(binding.document, directive, mistake) for directive, mistake in found.items()}


def bad_requests(binding: Binding, item: Item, variant: Variant) -> Iterator[tuple[Tag, Diagnostic]]:
    """The INSTANCE and KERNEL lines that gave no instance of this kernel in this variant."""
    made, document = binding.artifacts[variant], binding.document
    symbols = {function.symbol for function in binding.entries(item, variant)}
    for tag in binding.tags(item) if made.has_ptx else ():
        span, name = tag.directive.argument_span, f"{item.name}{tag.arguments}"
        if message := made.bad_requests.get(tag.directive.line):
            error = document.error(span, Code.BAD_INSTANCE, f"'{name}' doesn't compile: {message.text}")
            notes = [Note(*binding.places.of_message(m), m.text) for m in (message, *message.notes[:8])]
            yield tag, replace(error, notes=tuple(note for note in notes if note.span != span))
        elif made.module.tags.get(tag.symbol) not in symbols and not binding.is_left_out(item, variant):
            problem = "is not a kernel" if item.shape is None else "is not made from this definition, but from another"
            yield tag, document.error(span, Code.BAD_INSTANCE, f"'{name}' {problem}")


def idle_warnings(binding: Binding, checks: Sequence[Directive]) -> Iterator[Diagnostic]:
    for check in checks:
        if found := never_fails(check, lambda: binding.words):
            yield binding.document.warning(check.span, Code.NEVER_FAILS, found.message, *filter(None, [found.fix]))


def uncovered(
    document: Document,
    kernels: Sequence[Kernel],
    templates: Sequence[tuple[Document, Kernel]],
    specialized_by: Callable[[Item], Sequence[Name]] = lambda macro: (),
) -> Iterator[Diagnostic]:
    """A warning for each explicit specialization with no checks, of a template that has some."""
    for kernel in kernels:
        if kernel.checks or not templates:
            continue
        if (signature := kernel.item.signature) and signature.is_specialization:
            made = [(kernel.item.name, Name.parse(signature.declarator.partition("(")[0]).arguments)]
        else:
            made = [(each.qualified, each.arguments) for each in specialized_by(kernel.item)]
        notes = [
            Note(home.path, check.span, "the template's check")
            for name, arguments in made
            for home, template in templates
            if Name.parse(template.item.name).answers_to(name)
            for check in template.checks
            if not arguments or check.selector.fits_instance([arguments])
        ]
        if notes:
            problem = "this specialization has a body of its own, which its template's checks don't cover"
            warning = document.warning(kernel.item.name_span, Code.UNCOVERED, f"{problem}; give it checks of its own")
            yield replace(warning, notes=tuple(notes[:1]))
