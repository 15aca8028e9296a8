"""Run the planned tests in one `ctest -V`, so that fixtures, dependencies and every test property hold."""

from __future__ import annotations

import json
import os
import re
import tempfile

from .channel import Channel
from .mailbox import Message
from .program import Program, echo, printed_by

_REQUIREMENTS = {"requires-gpu-nvidia": "nvidia", "requires-gpu-amd": "amd", "requires-multiple-devices": "gpus>=2"}
_NUMBERED = re.compile(r"^ *Test +#(\d+): ", re.MULTILINE)
# CTest puts its test's number before each line that a test prints, so no test can forge the other two forms.
_PRINTED = re.compile(rb"\d+: ")
_START = re.compile(r" +Start +(\d+): ")
_RESULT = re.compile(r" *\d+/\d+ Test +#(\d+): .* \.*(?:   (Passed)|\*\*\*((?s:.*?))) *[\d.]+ sec$", re.DOTALL)
_OPENS_RESULT = re.compile(r" *\d+/\d+ Test +#")
_PREAMBLE_END = b"Test timeout computed to be:"
_CAUSES = ("Unable to find", "Failed test dependencies", "Test not available", "Failed to change working directory")


def _find_tests(ctest: list[str]) -> dict[int, Message]:
    """Tests by CTest's number for them, which its JSON lacks."""
    printed = printed_by([*ctest, "--show-only=json-v1"])
    model = json.loads(printed[printed.index("{") :])
    numbers = _NUMBERED.findall(printed_by([*ctest, "-N"]))
    if len(numbers) != len(model["tests"]):
        raise SystemExit("ctest -N and ctest --show-only list different tests")
    tests: dict[int, Message] = {}
    names: set[str] = set()
    for position, found in enumerate(model["tests"]):
        name, number = found["name"], int(numbers[position])
        properties = {each["name"]: each["value"] for each in found.get("properties", ())}
        labels = properties.get("LABELS", [])
        tests[number] = {
            "id": f"{name} #{number}" if name in names else name,
            "name": name,
            "labels": labels,
            "requires": [_REQUIREMENTS[label] for label in labels if label in _REQUIREMENTS],
            **_definition(model["backtraceGraph"], found.get("backtrace")),
            **({"status": "skipped", "reason": "disabled in CTest"} if properties.get("DISABLED") else {}),
        }
        names.add(name)
    return tests


def _definition(graph: Message, index: int | None) -> Message:
    """The outermost call, which is the user's own where a function wraps add_test."""
    place: Message = {}
    while index is not None:
        node = graph["nodes"][index]
        if "line" in node:
            place = {"path": graph["files"][node["file"]], "line": node["line"]}
        index = node.get("parent")
    return place


def _outcome(verdict: str, cause: str) -> Message:
    verdict = " ".join(verdict.split())
    if verdict == "Passed":
        return {"status": "passed"}
    if verdict.startswith("Skipped"):
        return {"status": "skipped", "reason": "the test gave its SKIP_RETURN_CODE or SKIP_REGULAR_EXPRESSION"}
    if verdict.startswith("Timeout"):
        return {"status": "timeout", "reason": "CTest ended it at its TIMEOUT"}
    return {
        "status": "crashed" if verdict.startswith("Exception") else "failed",
        "reason": f"CTest: {cause or verdict}",
    }


def _follow(channel: Channel, program: Program, planned: dict[int, Message]) -> None:
    in_preamble, continued, cause, result = False, False, "", ""
    for line in program.lines():
        printed = _PRINTED.match(line)
        if continued or printed:
            if not in_preamble:
                echo(line[printed.end() :] if printed and not continued else line)
            in_preamble &= _PREAMBLE_END not in line
            continued = not line.endswith(b"\n")
            continue
        text = line.decode("utf-8", "surrogateescape").rstrip("\n")
        if start := _START.match(text):
            in_preamble, cause = True, ""
            channel.begin(planned.get(int(start[1]), {}).get("id"))
        elif text.startswith(_CAUSES):
            cause = text
        elif result or _OPENS_RESULT.match(text):
            # The result runs over several lines when it quotes a pattern.
            result += text
            if found := _RESULT.match(result):
                result = ""
                if test := planned.pop(int(found[1]), None):
                    place: Message = {"path": test.get("path"), "line": test.get("line")}
                    channel.report(**_outcome(found[2] or found[3], cause), **place, libraries=program.libraries())
        elif text.startswith(("CMake Error", "Errors while", "No tests")):
            echo(line)


def main() -> int:
    channel = Channel()
    for name in ("CTEST_PROGRESS_OUTPUT", "CTEST_OUTPUT_ON_FAILURE", "CLICOLOR_FORCE"):
        os.environ.pop(name, None)
    os.chdir(channel.options["paths"][0])
    ctest = [channel.options["program"], *(word for word in channel.options["args"] if word != "--output-on-failure")]
    tests = _find_tests(ctest)
    plan = set(channel.offer(tests.values()))
    planned = {number: test for number, test in tests.items() if test["id"] in plan}
    with tempfile.NamedTemporaryFile("w", dir=channel.options["scratch"]) as chosen:
        print(0, 0, 0, *planned, sep=",", file=chosen, flush=True)
        program = Program(channel, [*ctest, "-V", "-j1", "--no-tests=error", "-I", chosen.name], piped=True)
        _follow(channel, program, planned)
        return 0 if channel.failed else program.wait() & 0xFF
