"""Read what the preprocessor, the front end and ptxas say."""

import os
import re
from collections.abc import Iterator

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.model import Severity
from warplens.structs import replace

_KIND = r"(?i:(?:fatal |catastrophic |internal )?error|warning|note|remark)"
_FRONT_END = re.compile(
    rf"(?P<path>\S.*?)\((?P<line>[0-9]+)\): (?P<kind>{_KIND})(?: #(?P<number>[0-9]+)(?:-D)?)?: (?P<text>.*)"
)
_PREPROCESSOR = re.compile(
    rf"(?P<path>\S.*?):(?P<line>[0-9]+):(?:(?P<column>[0-9]+):)? (?P<kind>{_KIND}): (?P<text>.*)"
)
_PLACELESS = lazy_pattern(
    rf"(?:(?:<command.line>|[\w.+-]+|At end of source) ?: )?(?P<kind>{_KIND})[^:]{{0,12}}: (?P<text>.*)"
)
_PTXAS = lazy_pattern(r"ptxas (?:.*?, line (?P<line>[0-9]+); )?(?P<kind>error|fatal|warning|info) *: (?P<text>.*)")
_CARET = lazy_pattern(r"\s*\^")
_REFERENCE = lazy_pattern(r"(.*?) (?:\(declared )?at line ([0-9]+)(?: of (.+?))?\)?")
_OUR_DOING = ("#pragma once in main file", "Ptx assembly aborted", "#pragma system_header ignored outside")


class Message(Struct, frozen=True):
    severity: Severity
    text: str
    path: str | None = None
    line: int = 0
    """For ptxas, a line of the PTX."""
    byte_column: int = 0
    """The preprocessor's."""
    echo: str = ""
    """The front end's copy of the line, as preprocessed."""
    caret: int = 0
    """An index into `echo`."""
    notes: tuple["Message", ...] = ()


def read_messages(log: str, folder: str, failed: bool) -> tuple[Message, ...]:
    """A compile that failed has at least one error, whatever it printed."""
    messages: list[Message] = []
    for is_note, message in _blocks(log.split("\n"), folder):
        if is_note and messages:
            messages[-1] = replace(
                messages[-1], notes=(*messages[-1].notes, replace(message, notes=()), *message.notes)
            )
        else:
            messages.append(message)
    kept = [message for message in messages if not any(text in message.text for text in _OUR_DOING)]
    return _with_an_error(kept, log) if failed else tuple(kept)


def _with_an_error(messages: list[Message], log: str) -> tuple[Message, ...]:
    if any(message.severity is Severity.ERROR for message in messages):
        return tuple(messages)
    said = " ".join(log.split())[-500:] or "it gave no reason"
    return (*messages, Message(Severity.ERROR, f"the compiler failed: {said}"))


def _blocks(lines: list[str], folder: str) -> Iterator[tuple[bool, Message]]:
    index = 0
    while index < len(lines):
        line, index = lines[index], index + 1
        if not line:
            continue
        places = [found for form in (_FRONT_END, _PREPROCESSOR) if (found := form.fullmatch(line[:20000]))]
        if not (found := min(places, key=lambda each: each.end("path"), default=None) or _PLACELESS.fullmatch(line)):
            continue
        parts, kind = found.groupdict(), found["kind"].lower()
        path = parts.get("path")
        message = Message(
            severity=Severity.ERROR if "error" in kind else Severity.WARNING if kind == "warning" else Severity.INFO,
            text=found["text"].strip()
            + (f" [#{parts['number']}]" if parts.get("number") and kind == "warning" else ""),
            path=os.path.join(folder, path) if path and not path.startswith("<") else None,
            line=int(parts.get("line") or 0),
            byte_column=int(parts.get("column") or 0),
        )
        start = index
        while index < len(lines) and lines[index].startswith(" "):
            index += 1
        if not line.startswith("Remark: "):
            yield (
                kind == "note",
                message if found.re is _PREPROCESSOR else _with_details(message, lines[start:index], folder),
            )


def _with_details(message: Message, details: list[str], folder: str) -> Message:
    caret = next((index for index, line in enumerate(details) if index and _CARET.fullmatch(line)), None)
    if caret is not None:
        message = replace(message, echo=details[caret - 1], caret=len(details[caret]) - 1)
        details = details[: caret - 1] + details[caret + 1 :]
    notes = []
    for detail in map(str.strip, details):
        text = detail.removeprefix("detected during").lstrip(": ")
        if reference := _REFERENCE.fullmatch(text):
            path = os.path.join(folder, reference[3]) if reference[3] else message.path
            notes.append(Message(Severity.INFO, reference[1], path, int(reference[2])))
        elif text:
            notes.append(replace(message, severity=Severity.INFO, text=text))
    return replace(message, notes=tuple(notes))


def read_ptxas_messages(log: str, failed: bool) -> tuple[Message, ...]:
    messages = [
        Message(
            Severity.WARNING if found["kind"] == "warning" else Severity.ERROR,
            found["text"],
            line=int(found["line"] or 0),
        )
        for line in log.split("\n")
        if (found := _PTXAS.fullmatch(line))
        and (found["kind"] != "info" or "Performance Loss" in line)
        and not any(text in line for text in _OUR_DOING)
    ]
    messages = [
        replace(each, severity=Severity.WARNING) if "Performance Loss" in each.text else each for each in messages
    ]
    return _with_an_error(messages, log) if failed else tuple(messages)
