"""The compilers' own messages as diagnostics."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from warplens.analysis.places import Places
from warplens.code.names import name_of
from warplens.code.occupancy import MAX_STATIC_SHARED
from warplens.code.targets import Target
from warplens.model import Diagnostic, Note, Severity, Span
from warplens.source.text import readable
from warplens.toolchain.messages import Message, read_ptxas_messages
from warplens.toolchain.unit import Assembled, Compiled

_MANGLED = re.compile(r"\b(?:__nv_static_\w+|_Z\w+)")
_MOST_NOTES = 12


def compiler_diagnostics(compiled: Compiled, places: Places) -> Iterator[Diagnostic]:
    for message in compiled.messages:
        path, span = places.of_message(message)
        notes = [Note(*places.of_message(note), _text(note.text)) for note in message.notes]
        if len(notes) > _MOST_NOTES:  # The last of a backtrace is the user's own line.
            del notes[_MOST_NOTES // 2 : -_MOST_NOTES // 2]
        notes += _included_from(message.path, compiled, places)
        yield Diagnostic(path, span, message.severity, "nvcc", _text(message.text), tuple(notes))


def _included_from(path: str | None, compiled: Compiled, places: Places) -> list[Note]:
    line = compiled.includes.get(path or "")
    return [Note(places.document.path, places.document.lines.whole(line), "included from here")] if line else []


def _text(text: str) -> str:
    return readable(_MANGLED.sub(lambda found: str(name_of(found[0])), text))


def ptxas_messages(assembled: Assembled) -> list[Message]:
    messages = list(read_ptxas_messages(assembled.log, failed=assembled.cubin is None))
    if assembled.relocatable:  # ptxas leaves this to the linker.
        messages += (
            Message(
                Severity.ERROR,
                f"Entry function '{symbol}' uses too much shared data ({used.smem} bytes, {MAX_STATIC_SHARED} max)",
            )
            for symbol, used in assembled.resources.items()
            if used.smem > MAX_STATIC_SHARED
        )
    return messages


def ptxas_diagnostics(
    messages: Sequence[Message], compiled: Compiled, places: Places, names: Mapping[str, Span], toolkit: str
) -> Iterator[Diagnostic]:
    """`names` says where each entry's name stands, and `toolkit` is the folder of NVIDIA's own headers."""
    document = places.document
    for message in messages:
        function, index = compiled.module.places.get(message.line, (None, 0))
        origins = function.origins[index] if function else ()
        # An intrinsic that the target lacks is the fault of the line that calls it.
        origins = tuple(each for each in origins if not os.path.realpath(each.path).startswith(toolkit)) or origins
        if origins:
            path, span = places.path(origins[0].path), places.of_line(*origins[0])
            notes = [places.note("inlined here", [each], span) for each in origins[1:_MOST_NOTES]]
            notes += _included_from(origins[0].path, compiled, places)
        else:
            symbols = [function.symbol] if function else re.findall(r"(?:'|entry )([\w$]+)", message.text)
            named = [names[symbol] for symbol in symbols if symbol in names] or [
                *names.values(),
                document.lines.whole(1),
            ]
            path, span, notes = document.path, named[0], []
        yield Diagnostic(path, span, message.severity, "ptxas", _text(message.text), tuple(notes))


def once(by_target: Mapping[Target, Iterable[Diagnostic]], targets: Sequence[Target]) -> list[Diagnostic]:
    """Each message once, however many targets repeat it. One that only some give names those."""
    seen: dict[object, tuple[Diagnostic, dict[Target, None]]] = {}
    for target, diagnostics in by_target.items():
        for each in diagnostics:
            key = each.path, each.span, each.severity, each.message.replace(str(target), "")
            seen.setdefault(key, (each, {}))[1][target] = None
    return [
        each
        if (len(givers) == len(targets) and not (len(givers) > 1 and "sm_" in each.message))
        or (len(givers) == 1 and str(next(iter(givers))) in each.message)
        else replace(each, message=f"{each.message} ({', '.join(map(str, givers))})")
        for each, givers in seen.values()
    ]
