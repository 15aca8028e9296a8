"""Run a workspace's tests, each in a process of its own, so that a crash or a hang costs one test."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .cargo_targets import CargoTarget, find_targets
from .channel import Channel, make_distinct
from .mailbox import Message
from .program import Program, echo, printed_by, without_options

_TOTALS = re.compile(r"test result: \w+\. (\d+) passed; \d+ failed; (\d+) ignored")
_LISTED = re.compile(r"^(.*): (?:test|bench|benchmark)$", re.MULTILINE)
_PANIC = re.compile(r" panicked at (?:'.*', )?(.+):(\d+):\d+:?$")
_FUNCTION = re.compile(r"\bfn\s+(\w+)")
_REPORTING = re.compile(r"-q|--(quiet|no-?capture|show-output)"), re.compile(r"--(format|color|logfile)")
_VALUED = ("--test-threads", "--shuffle-seed", "-Z")
_NO_DOC_TESTS = "documentation tests were not run, since they can't be under 'ranks'"


def _tests_of(target: CargoTarget, is_listing: bool) -> Iterator[tuple[Message, list[str]]]:
    """Each with its command."""
    if target.is_doc or not target.has_harness:
        if not target.is_doc or _list(target, "--test-args", "--list"):
            test = {"id": target.id, "name": target.name, "path": str(target.source), "line": 1}
            yield test, [*target.program, *target.arguments]
        return
    arguments = without_options(target.arguments, *_REPORTING)
    runs_ignored = {"--ignored", "--include-ignored"} & set(arguments)
    ignored = _list(target, *arguments, "--list", "--ignored") if is_listing and not runs_ignored else []
    # A filter would let in more than the one test.
    options = without_options(arguments, re.compile("--exact"), re.compile("--skip"))
    options = [
        word for before, word in zip(["", *options], options, strict=False) if word[:1] == "-" or before in _VALUED
    ]
    for name in _list(target, *arguments, "--list"):
        test = {"id": f"{target.id}::{name}", "name": name, **_definition(target.source, name)}
        if name in ignored:
            test.update(status="skipped", reason="ignored")
        yield test, [*target.program, *options, "--exact", name, "--nocapture"]


def _list(target: CargoTarget, *arguments: str) -> list[str]:
    return _LISTED.findall(printed_by([*target.program, *arguments], target.surroundings))


def _run(channel: Channel, target: CargoTarget, command: list[str]) -> Message:
    program = Program(channel, command, piped=True, surroundings=target.surroundings)
    passed = ignored = 0
    why_ignored, panic, cause = "ignored", "", ""
    for line in program.lines():
        echo(line)
        text = line.decode("utf-8", "surrogateescape").strip()
        if totals := _TOTALS.match(text):
            # A test may run a test program itself, whose totals come before its own. rustdoc prints several.
            earlier = (passed, ignored) if target.is_doc else (0, 0)
            passed, ignored = earlier[0] + int(totals[1]), earlier[1] + int(totals[2])
        elif " ... ignored" in text:
            why_ignored = text.partition(" ... ")[2]
        elif panic and not cause:
            cause = text
        elif " panicked at " in text and not panic:
            panic = text
    outcome = program.outcome()
    if outcome["status"] != "passed":
        reason = outcome["reason"] if outcome["status"] == "crashed" else cause or outcome["reason"]
        outcome.update(reason=reason, details=panic, **_place_of(panic, target))
    elif target.has_harness and not passed:
        nothing = {"status": "failed", "reason": "it exited with status 0 without reporting on the test"}
        outcome = {"status": "skipped", "reason": why_ignored} if ignored else nothing
    return {**outcome, "libraries": program.libraries()}


def _place_of(panic: str, target: CargoTarget) -> Message:
    """Its path starts at the workspace, which is the package or a folder above it."""
    if (found := _PANIC.search(panic)) and not target.is_doc and not os.path.isabs(found[1]):
        for folder in (target.package, *target.package.parents):
            if (folder / found[1]).is_file():
                return {"path": os.path.normpath(folder / found[1]), "line": int(found[2])}
    return {}


def _definition(source: Path, name: str) -> Message:
    """libtest gives no lines, so look for the function in the file of its innermost module that has one."""
    *modules, function = name.split("::")
    for depth in range(len(modules), -1, -1):
        stem = source.parent.joinpath(*modules[:depth])
        for path in (stem.with_suffix(".rs"), stem / "mod.rs") if depth else (source,):
            if line := _functions(path).get(function):
                return {"path": str(path), "line": line}
    return {"path": str(source)}


@cache
def _functions(path: Path) -> dict[str, int]:
    lines = path.read_text(errors="surrogateescape").split("\n") if path.is_file() else []
    return {found[1]: number for number, line in enumerate(lines, 1) if (found := _FUNCTION.search(line))}


def main() -> int:
    channel = Channel()
    os.chdir(channel.options["paths"][0])
    found = [
        (test, target, command)
        for target in find_targets(channel.options["program"], channel.options["args"])
        for test, command in _tests_of(target, channel.options["listing"])
    ]
    # Each documentation test is a process of its own, and a launch lets only one process of a rank start MPI.
    kept = [each for each in found if not (each[1].is_doc and channel.options["ranks"])]
    make_distinct([test for test, _, _ in kept])
    commands = {test["id"]: (target, command) for test, target, command in kept}
    for name in channel.offer((test for test, _, _ in kept), [_NO_DOC_TESTS] * (len(kept) < len(found))):
        channel.begin(name)
        channel.report(**_run(channel, *commands[name]))
    return 0
