"""What is wrong with a kernel's directives, as far as can be told with no compile."""

from collections.abc import Collection, Iterator, Sequence

from warplens.checks.matching import CHAINED, is_positive
from warplens.checks.patterns import compile_pattern
from warplens.code.names import Name
from warplens.code.targets import Target
from warplens.model import Fix
from warplens.source.attach import Kernel
from warplens.source.budgets import SCOPED, parse_budget
from warplens.source.directives import Directive, Mistake, mistake_in, selector_mistake
from warplens.source.document import Document
from warplens.source.instances import takes_instances
from warplens.source.parameters import parse_parameter
from warplens.source.scopes import extent_of
from warplens.source.selectors import CheckScope, is_argument_list
from warplens.source.spelling import Misspelling, closest
from warplens.source.table import PATTERN_KINDS, Kind


def mistakes(
    kernel: Kernel, document: Document, declared: Sequence[Target], variants: Collection[str] | None = None
) -> Iterator[tuple[Directive, Mistake]]:
    """`declared` are the targets of the file's ARCH lines, and `variants` the names of its variants, if known."""
    anchored: set[bool] = set()
    in_tuning: dict[Directive, Mistake] = {}
    if kernel.of_kind(Kind.TUNE):
        from warplens.source.tuning.mistakes import tune_mistakes

        in_tuning = dict(tune_mistakes(kernel, document))
    for directive in kernel.directives:
        mistake = directive.mistake or _malformed(directive, kernel, document) or in_tuning.get(directive)
        if not mistake and directive.kind in CHAINED and directive.spec.on_sass not in anchored:
            plain = directive.spec.name.rpartition("-")[0]
            fix = Fix(f"Change to {plain}", directive.name_span, plain)
            mistake = Mistake(f"{directive.name} has no positive check above it; put a {plain} first", fix)
        if not mistake and declared and not any(map(directive.selector.fits_target, declared)):
            targets = ", ".join(map(str, declared))
            mistake = Mistake(f"this selector fits none of the file's targets, {targets}; change it or the ARCH line")
        if not mistake and variants is not None:
            mistake = next(
                (
                    _no_variant(directive, each, variants)
                    for each in directive.selector.variants
                    if each not in variants
                ),
                None,
            )
        if directive.kind in PATTERN_KINDS and is_positive(directive):
            anchored.add(directive.spec.on_sass)
        if mistake:
            yield directive, mistake


def _no_variant(directive: Directive, name: str, variants: Collection[str]) -> Mistake:
    if meant := closest(name.lower(), CheckScope, 1):
        return selector_mistake(directive, Misspelling(f"'{name}' is no scope", name, meant))
    if variants:
        return Mistake(f"this file has no variant '{name}'; it has {', '.join(variants)}")
    forms = f"write [sm_90], [sm_90+], [<float>] or [loop], or add a line such as '// VARIANT: {name} = -DN=4'"
    return Mistake(f"malformed selector: '{name}' is neither a target nor an instance nor a variant; {forms}")


def _malformed(directive: Directive, kernel: Kernel, document: Document) -> Mistake | None:
    argument, scope = directive.argument, directive.selector.scope
    try:
        if directive.kind in PATTERN_KINDS:
            compile_pattern(argument)
        elif directive.kind is Kind.BUDGET:
            whole = [each.name for each in parse_budget(argument) if each.name not in SCOPED]
            if whole and scope:
                return Mistake(f"only a whole kernel has {whole[0]}; a [{scope}] has {', '.join(SCOPED)}")
        elif directive.spec.name == "TUNE":
            parse_parameter(directive)
        elif scope:
            return Mistake(f"{directive.name} compares whole kernels; remove its [{scope}]")
        if scope:
            extent_of(document, directive)
    except ValueError as error:
        return mistake_in(directive, error)
    if directive.kind is Kind.KERNEL and kernel.item.shape is not None:
        return Mistake(f"KERNEL stands inside '{kernel.item.name}'; move it, with its checks, outside any function")
    if directive.kind is Kind.INSTANCE:
        if not is_argument_list(argument):
            inner = (Name.parse(argument).arguments[1:] or argument).removesuffix(">")
            fix = Fix(f"Change to <{inner}>", directive.argument_span, f"<{inner}>")
            problem = "INSTANCE takes one list of template arguments in angle brackets, such as <float, 4>"
            return Mistake(problem, fix if is_argument_list(fix.text) else None)
        if not takes_instances(kernel.item):
            return Mistake(f"'{kernel.item.name}' is not a template, so it takes no INSTANCE; remove this line")
    return None
