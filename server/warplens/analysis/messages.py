"""The compilers' own messages as diagnostics."""

import re
from collections.abc import Iterable, Iterator, Mapping

from warplens.analysis.artifacts import Artifacts
from warplens.analysis.binding import Binding
from warplens.analysis.inputs import Inputs
from warplens.analysis.places import Places
from warplens.code.names import name_of
from warplens.lazy import lazy_pattern
from warplens.model import Code, Diagnostic, Note, Severity, Span
from warplens.structs import replace
from warplens.toolchain.steps import UnknownTarget
from warplens.toolchain.unit import Compiled, Variant

_MANGLED = lazy_pattern(r"\b(?:__nv_static_\w+|_Z\w+)")
_MOST_NOTES = 12


def compiler_diagnostics(made: Artifacts, places: Places) -> Iterator[Diagnostic]:
    for message in made.compiled.messages if made.compiled else ():
        path, span = places.of_message(message)
        notes = [Note(*places.of_message(note), _text(note.text)) for note in message.notes]
        if len(notes) > _MOST_NOTES:  # The last of a backtrace is the user's own line.
            del notes[_MOST_NOTES // 2 : -_MOST_NOTES // 2]
        notes += _included_from(message.path, made, places)
        yield Diagnostic(path, span, message.severity, Code.NVCC, _text(message.text), tuple(notes))


def _included_from(path: str | None, made: Artifacts, places: Places) -> list[Note]:
    line, main = made.compiled and made.compiled.includes.get(path or ""), made.unit.path
    return [Note(main, places.of_line(str(main), line), "included from here")] if line else []


def _text(text: str) -> str:
    return _MANGLED.sub(lambda found: str(name_of(found[0])), text)


def toolchain_diagnostics(inputs: Inputs, binding: Binding, artifacts: Mapping[Variant, Artifacts]) -> list[Diagnostic]:
    found = once({variant: _of_variant(inputs, binding, variant, made) for variant, made in artifacts.items()})
    # An includer's warnings are its own affair.
    return [each for each in found if each.is_error or not inputs.includers or each.path == inputs.document.path]


def _of_variant(inputs: Inputs, binding: Binding, variant: Variant, made: Artifacts) -> Iterator[Diagnostic]:
    said = list(compiler_diagnostics(made, binding.places))
    if made.compiled and not made.has_ptx:
        from warplens.analysis.causes import with_causes

        said = with_causes(said, inputs.compiled_for(variant), made)
    yield from said
    if made.refusal:
        is_target = isinstance(made.refusal, UnknownTarget)
        span = inputs.options.targets.get(variant.target) if is_target else None
        origin = f" (from {inputs.compiled_for(variant).build.targets_origin})" if is_target and not span else ""
        yield inputs.document.error(span or inputs.document.lines.whole(1), Code.TOOLCHAIN, f"{made.refusal}{origin}")
    if made.compiled and made.ptxas_messages:
        items = (kernel.item for kernel in binding.attached.kernels)
        names = {entry.symbol: item.name_span for item in items for entry in binding.entries(item, variant)}
        yield from _ptxas_diagnostics(made, made.compiled, binding.places, names)


def _ptxas_diagnostics(
    made: Artifacts, compiled: Compiled, places: Places, names: Mapping[str, Span]
) -> Iterator[Diagnostic]:
    """`names` says where each entry's name stands."""
    document = places.document
    for message in made.ptxas_messages:
        function, index = compiled.module.places.get(message.line, (None, 0))
        origins = function.origins[index] if function else ()
        # An intrinsic that the target lacks is the fault of the line that calls it.
        origins = tuple(each for each in origins if not compiled.is_nvidias(each.path)) or origins
        if origins:
            path, span = places.path(origins[0].path), places.of_line(origins[0].path, origins[0].line)
            notes = [places.note("inlined here", [each], span) for each in origins[1:_MOST_NOTES]]
            notes += _included_from(origins[0].path, made, places)
        else:
            symbols = [function.symbol] if function else re.findall(r"(?:'|entry )([\w$]+)", message.text)
            if (
                made.unit.path != document.path
                and message.severity is not Severity.ERROR
                and not names.keys() & symbols
            ):
                continue
            named = [names[symbol] for symbol in symbols if symbol in names] or [
                *names.values(),
                document.lines.whole(1),
            ]
            path, span, notes = document.path, named[0], []
        yield Diagnostic(path, span, message.severity, Code.PTXAS, _text(message.text), tuple(notes))


def once(by_variant: Mapping[Variant, Iterable[Diagnostic]]) -> list[Diagnostic]:
    """Each message once, however many variants repeat it. One that only some give names those."""
    seen: dict[object, tuple[Diagnostic, dict[Variant, None]]] = {}
    for variant, diagnostics in by_variant.items():
        for each in diagnostics:
            key = each.path, each.span, each.severity, each.message.replace(str(variant.target), "")
            seen.setdefault(key, (each, {}))[1][variant] = None
    return [
        each
        if (len(givers) == len(by_variant) and not (len(givers) > 1 and "sm_" in each.message))
        or (len(givers) == 1 and str(next(iter(givers))) in each.message)
        else replace(each, message=f"{each.message} ({', '.join(dict.fromkeys(map(str, givers)))})")
        for each, givers in seen.values()
    ]
