"""What is wrong with a file's TUNE lines, as far as can be told with no compile."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from warplens.source.attach import Kernel
from warplens.source.directives import Directive, Mistake, mistake_in
from warplens.source.document import Document
from warplens.source.table import Kind
from warplens.source.tuning.expressions import Expression
from warplens.source.tuning.fit import misfit, namesake, not_given, not_taken, written_parameters
from warplens.source.tuning.lines import BUFFERS, unknown_word
from warplens.source.tuning.space import LineError, check_limits, empty_space, first_config, problem_sizes
from warplens.source.tuning.spec import DEVICE_NAMES, Instance, TuneSpec, read_specs
from warplens.source.tuning.types import element_of

_Found = Iterator[tuple[Directive, str | ValueError]]
_QUICK_COMBINATIONS = 100_000
"""Whether a larger space is empty may take seconds to tell, and is left to `tune`."""


class FileSpecs(Struct, frozen=True):
    specs: tuple[TuneSpec, ...]
    mistakes: Mapping[Directive, Mistake]


def tune_mistakes(kernel: Kernel, document: Document) -> Iterator[tuple[Directive, Mistake]]:
    """At most one for each of the kernel's TUNE lines."""
    for directive in kernel.of_kind(Kind.TUNE):
        if mistake := review_specs(document).mistakes.get(directive):
            yield directive, mistake


@lru_cache(maxsize=8)
def review_specs(document: Document) -> FileSpecs:
    specs, defined = read_specs(document), _redefinitions(document)
    mistakes: dict[Directive, Mistake] = {}
    for spec in filter(lambda each: each.directives, specs):
        found = [*spec.unread.items(), *_parameters(spec, defined)]
        # A line that can't be read may be what names or defines the thing that seems to be missing.
        if not any(each.unread for each in (spec, *spec.users)):
            found += (*_names(spec), *_arguments(spec), *_signature(spec, document), *_completeness(spec))
        for directive, problem in found or _space(spec):
            mistakes.setdefault(directive, directive.mistake or mistake_in(directive, problem))
    return FileSpecs(tuple(specs), mistakes)


def _redefinitions(document: Document) -> dict[str, int]:
    """The first line on which each macro is defined or undefined whether or not it has a value already."""
    lines: dict[str, int] = {}
    depth = 0
    for line in document.preprocessor_lines():
        depth += line.name.startswith("if") - (line.name == "endif")
        # A #define under any #if may be left out; if it is not, the preprocessor reports it to `tune`.
        if line.tokens and (line.name == "undef" or (line.name == "define" and not depth)):
            lines.setdefault(line.tokens[0].text, document.lines.number(line.start))
    return lines


def _parameters(spec: TuneSpec, defined: Mapping[str, int]) -> _Found:
    item = spec.kernel.item
    in_instances = {word for each in spec.instances() for word in re.findall(r"\w+", each.arguments)}
    of_template = re.findall(r"(\w+)\s*(?:=[^,>]*)?[,>]", item.signature.template if item.signature else "")
    for name, parameter in spec.parameters.items():
        if name in in_instances:
            continue
        if name in of_template:
            problem = f"{name} is a parameter of the template; name it in a line such as '// INSTANCE: <{name}>'"
            yield parameter.directive, problem
        elif defined.get(name, item.last_line + 1) <= item.last_line:
            problem = f"line {defined[name]} redefines {name}, so every candidate would be the same"
            yield parameter.directive, f"{problem}; put its default between '#ifndef {name}' and '#endif'"


def _names(spec: TuneSpec) -> _Found:
    sizes: list[str] = []
    for line in spec.sizes:
        for expression in (each for shape in line.shapes for each in shape):
            yield from _unknown(line.directive, expression, [*sizes, *DEVICE_NAMES], ())
        sizes += line.names
    words = spec.words
    for mode in spec.modes.values():
        for expression in (mode.rtol, mode.atol):
            yield from _unknown(mode.directive, expression, [*sizes, "mode", *DEVICE_NAMES], words)
    for user in [spec] * spec.is_tuned + spec.users:
        known = [*spec.parameters, *user.size_names, "mode", *DEVICE_NAMES]
        if user.reference and isinstance(user.reference.what, Instance) and user.reference.what.spec is spec:
            known += user.parameters
        for directive, expression in spec.expressions():
            yield from _unknown(directive, expression, known, words)
    modes = {name for user in (spec, *spec.users) for name in user.modes}
    for approval in spec.approvals:
        if approval.mode not in modes:
            yield approval.directive, f"no TUNE-MODE line names the mode {approval.mode}"


def _unknown(directive: Directive, expression: Expression, known: list[str], words: Collection[str]) -> _Found:
    for name in sorted(expression.names.difference(known, words)):
        yield directive, unknown_word(f"unknown name '{name}'", name, tuple(known))


def _arguments(spec: TuneSpec) -> _Found:
    for each in spec.arguments.values():
        outer = (each.name[: mark.start()] for mark in re.finditer(r"[.\[]", each.name))
        if whole := next((name for name in outer if name in spec.arguments), None):
            yield each.directive, f"'{whole}' is given whole, so its member '{each.name}' can't be given too"
        parameter = spec.parameters.get(each.type)
        for text in filter(None, parameter.values if parameter else [each.type]):
            if not element_of(text):
                yield each.directive, f"type takes a built-in number such as float or __half, and not '{text}'"
        for user in spec.users or [spec] if each.tiling else ():
            offered = (user.arguments | spec.arguments).items()
            buffers = tuple(name for name, given in offered if given.kind in (*BUFFERS, "made"))
            if each.tiling and (name := each.tiling.buffer) not in buffers:
                yield each.directive, unknown_word(f"no TUNE-ARGS line makes a buffer '{name}'", name, buffers)


def _signature(spec: TuneSpec, document: Document) -> _Found:
    if (types := written_parameters(spec.kernel.item, document)) is None:
        return
    name = spec.kernel.item.name
    for user in [spec] * (spec.is_tuned and bool(spec.arguments)) + [each for each in spec.users if each.arguments]:
        named_at = [other.directive for other in user.others if getattr(other.what, "spec", None) is spec]
        blamed = (spec.lines("TUNE-ARGS") or named_at)[-1]
        given = user.arguments | spec.arguments
        offered = {*(each.root for each in given.values()), *user.size_names}
        missing = [each for each in types if each not in offered]
        if user is not spec:  # Which members its structs have, and so what it may borrow, only the compile tells.
            plain = (each for each in missing if types[each].element or types[each].is_pointer)
            missing = [each for each in plain if not namesake(each, user.arguments)]
        for each in (each for each in spec.arguments.values() if each.name not in spec.mapped):
            if each.root not in types and not _may_be_a_symbol(each.root, document, bool(missing)):
                yield each.directive, not_taken(each.root, name, tuple(types))
            elif each.root != each.name and each.root in types and types[each.root].element:
                yield each.directive, f"'{each.root}' is a {types[each.root].text}, so it is given whole"
        for each_name, wanted in types.items():
            kind = given[each_name].kind if each_name in given else "scalar"
            if each_name in missing:
                yield blamed, not_given(each_name, name, wanted)
            elif each_name in (*given, *user.size_names) and (problem := misfit(each_name, kind, wanted)):
                own = spec.arguments.get(each_name)
                yield own.directive if own else blamed, problem if own else f"in '{name}', {problem}"


def _may_be_a_symbol(name: str, document: Document, is_another_missing: bool) -> bool:
    if re.search(rf"__(?:constant|device)__[^;]{{0,400}}?\b{name}\s*[\[=;,]", document.text):
        return True
    headers = (document.text[line.start : line.end] for line in document.preprocessor_lines() if line.name == "include")
    return not is_another_missing and any('"' in each or "/" in each for each in headers)


def _completeness(spec: TuneSpec) -> _Found:
    if spec.launch and (missing := [key for key in ("grid", "block") if key not in spec.launch]):
        yield spec.lines("TUNE-LAUNCH")[0], f"the launch has no {missing[0]}; write 'grid = …, block = …'"
    for other in spec.others:
        if isinstance(other.what, Instance) and not other.what.spec.lines("TUNE-LAUNCH"):
            yield other.directive, f"'{other.what.name}' needs a TUNE-LAUNCH line of its own, above it"
    for mode in spec.modes.values():
        for each in (mode.rtol, mode.atol):
            try:
                if not each.names and each.number({}) < 0:
                    yield mode.directive, f"a tolerance can't be negative, as {each.text} is"
            except ValueError as error:
                yield mode.directive, str(error)


def _space(spec: TuneSpec) -> _Found:
    """What depends on the device, the size or the mode is left to `tune`."""
    free = spec.parameters.keys() | spec.words.keys()
    conditions = [each for each in spec.conditions if each.expression.names <= free]
    try:
        check_limits(spec)
        if not any(each.names.intersection(DEVICE_NAMES) for line in spec.sizes for s in line.shapes for each in s):
            problem_sizes(spec, {})
        if spec.combinations <= _QUICK_COMBINATIONS and not first_config(spec, conditions, {}):
            raise empty_space(spec, conditions, {})
    except LineError as error:
        yield error.directive, str(error)
