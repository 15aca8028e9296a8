"""The tests of a CTest build that its arguments choose, in the order in which it would run them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .channel import make_distinct
from .mailbox import Message
from .program import printed_by, without_options

_REQUIREMENTS = {"requires-gpu-nvidia": "nvidia", "requires-gpu-amd": "amd", "requires-multiple-devices": "gpus>=2"}
_CHOOSING = (
    re.compile(r"-U|--union|--rerun-failed"),
    re.compile(
        r"-([RELI]|LE|F[ASC])|--((tests|exclude|label)-regex|label-exclude|tests-information|(tests|exclude)-from-file"
        r"|fixture-exclude-(any|setup|cleanup))"
    ),
)


def without_choice(words: list[str]) -> list[str]:
    """Filters change what CTest's numbers for its tests mean, so a run names its tests by number alone."""
    return without_options(words, *_CHOOSING)


def find_tests(ctest: list[str]) -> dict[int, Message]:
    """By CTest's number for them."""
    model = _model(ctest)
    everything = model if without_choice(ctest) == ctest else _model(without_choice(ctest))
    numbered = enumerate(everything["tests"], 1)
    tests: dict[int, Message] = {}
    properties: dict[int, Message] = {}
    names: dict[str, int] = {}
    for found in model["tests"]:
        number = next(number for number, each in numbered if _identity(each) == _identity(found))
        name, properties[number] = found["name"], _properties(found)
        labels = properties[number].get("LABELS", [])
        tests[number] = {
            "id": name if names.setdefault(name, number) == number else f"{name} #{number}",
            "name": name,
            "labels": labels,
            "requires": [_REQUIREMENTS[label] for label in labels if label in _REQUIREMENTS],
            **_definition(model["backtraceGraph"], found.get("backtrace")),
            **({"status": "skipped", "reason": "disabled in CTest"} if properties[number].get("DISABLED") else {}),
        }
    make_distinct(list(tests.values()))
    _tie_fixtures(tests, properties)
    return {number: tests[number] for number in _in_order(properties, names)}


def _model(ctest: list[str]) -> Message:
    printed = printed_by([*ctest, "--show-only=json-v1"])
    model: Message = json.JSONDecoder().raw_decode(printed, printed.index("{"))[0]
    return model


def _properties(found: Message) -> Message:
    return {each["name"]: each["value"] for each in found.get("properties", ())}


def _identity(found: Message) -> object:
    """Tests in two folders may have one name."""
    properties = _properties(found)
    return found["name"], found.get("command"), properties.get("WORKING_DIRECTORY"), properties.get("LABELS")


def _definition(graph: Message, index: int | None) -> Message:
    """The outermost call, which is the user's own where a function wraps add_test."""
    place: Message = {}
    while index is not None:
        node = graph["nodes"][index]
        if "line" in node:
            place = {"path": graph["files"][node["file"]], "line": node["line"]}
        index = node.get("parent")
    return place


def _tie_fixtures(tests: dict[int, Message], properties: dict[int, Message]) -> None:
    for key, role in (("setups", "FIXTURES_SETUP"), ("cleanups", "FIXTURES_CLEANUP")):
        members: dict[str, list[str]] = {}
        for number, test in tests.items():
            for fixture in properties[number].get(role, ()):
                members.setdefault(fixture, []).append(test["id"])
        for number, test in tests.items():
            required = properties[number].get("FIXTURES_REQUIRED", ())
            test[key] = [member for fixture in required for member in members.get(fixture, ())]


def _in_order(properties: dict[int, Message], names: dict[str, int]) -> Iterator[int]:
    """The costliest first, but each after those that it depends on. CTest has added its fixtures to those."""
    seen: set[int] = set()
    stack = [(number, False) for number in sorted(properties, key=lambda each: -properties[each].get("COST", 0))][::-1]
    while stack:
        number, is_ready = stack.pop()
        if is_ready:
            yield number
        elif number not in seen:
            seen.add(number)
            earlier = {names[name] for name in properties[number].get("DEPENDS", ()) if name in names}
            stack += [(number, True), *((each, False) for each in sorted(earlier, reverse=True))]
