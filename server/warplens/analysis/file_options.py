"""A file's ARCH, FLAGS and VARIANT lines."""

import re
import shlex

from msgspec import Struct, field

from warplens.code.targets import Target, guess_target, not_a_target, parse_target
from warplens.model import Code, Diagnostic, Fix, Span
from warplens.project.entries import MAX_VARIANTS
from warplens.project.flags import Flag, Source, read_flags
from warplens.source.attach import FILE_KINDS, mistake_error
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.selectors import variant_name_problem
from warplens.source.table import Kind
from warplens.structs import replace

_ALLOWED = (
    "-D, -U, -I, -isystem, -std, -O, the math flags, -maxrregcount, -rdc, --expt-… and ptxas's optimisation options"
)


class FileOptions(Struct):
    targets: dict[Target, Span] = field(default_factory=dict)
    flags: list[Flag] = field(default_factory=list)
    variants: dict[str, tuple[Flag, ...]] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    fault: str = ""
    """Set if the code that the file asks for can't be made, so that no check may pass."""


def read_file_options(document: Document) -> FileOptions:
    options = FileOptions()
    for directive in document.directives:
        if directive.kind not in FILE_KINDS:
            continue
        if directive.mistake:
            errors = [mistake_error(document, directive, directive.mistake)]
        else:
            errors = _READERS[directive.kind](directive, document, options)
        options.diagnostics += errors
        if errors and directive.kind is not Kind.ARCH:
            options.fault = f"the {directive.spec.name} on line {directive.line} can't be used"
    if not options.targets and (lines := document.of_kind(Kind.ARCH)):
        options.fault = f"the ARCH on line {lines[0].line} names no target"
    return options


def _arch(directive: Directive, document: Document, options: FileOptions) -> list[Diagnostic]:
    errors = []
    column = directive.argument_span.column
    for word in re.finditer(r"[^\s,]+|\A[\s,]+\Z", directive.argument):
        span = Span(directive.line, column + word.start(), column + word.end())
        if target := parse_target(word[0]):
            options.targets.setdefault(target, span)
        else:
            fixes = [Fix(f"Change to {guess}", span, guess) for guess in filter(None, [guess_target(word[0])])]
            errors.append(document.error(span, Code.BAD_DIRECTIVE, not_a_target(word[0]), *fixes))
    return errors


def _flags(directive: Directive, document: Document, options: FileOptions) -> list[Diagnostic]:
    flags, errors = _read(directive, directive.argument_span, document)
    options.flags += flags
    return errors


def _variant(directive: Directive, document: Document, options: FileOptions) -> list[Diagnostic]:
    name, _, rest = map(str.strip, directive.argument.partition("="))
    span, problem = directive.argument_span, variant_name_problem(name)
    if name in options.variants:
        problem = f"there is a variant '{name}' already; give all its flags on one line"
    elif len(options.variants) == MAX_VARIANTS:
        problem = f"this file has more variants than the limit of {MAX_VARIANTS}"
    if problem:
        return [document.error(span, Code.BAD_DIRECTIVE, problem)]
    options.variants[name], errors = _read(directive, replace(span, column=span.end - len(rest)), document)
    return errors


def _read(directive: Directive, span: Span, document: Document) -> tuple[tuple[Flag, ...], list[Diagnostic]]:
    name = directive.name
    try:
        # From the text itself, where a byte that isn't UTF-8 is still that byte.
        words = shlex.split(document.lines.line(span.line)[span.column - 1 : span.end - 1])
    except ValueError as error:
        return (), [document.error(span, Code.BAD_DIRECTIVE, f"{name} can't be split into words: {str(error).lower()}")]
    found = read_flags(words, document.path.parent, f"{name} on line {directive.line}", Source.DIRECTIVE, trusted=False)
    problems = list(found.faults)
    if found.refused:
        is_target = any(word.lstrip("-").startswith(("arch", "gencode", "gpu-arch")) for word in found.refused)
        hint = "targets go on an ARCH line" if is_target else f"it takes {_ALLOWED}; others go in warplens.toml"
        problems.append(f"{name} refuses {', '.join(found.refused)}: {hint}")
    return tuple(found.flags), [document.error(span, Code.BAD_DIRECTIVE, "; ".join(problems))] if problems else []


_READERS = {Kind.ARCH: _arch, Kind.FLAGS: _flags, Kind.VARIANT: _variant}
