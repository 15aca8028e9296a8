"""Run a crate's tests, each through a `cargo test` of its own, so that a crash or a hang costs one test."""

from __future__ import annotations

import json
import os
import re
import tomllib
from functools import cache
from pathlib import Path

from .channel import Channel
from .mailbox import Message
from .program import Program, echo, printed_by

_TARGET_FLAGS = ("--lib", "--bins", "--tests", "--examples", "--benches", "--all-targets", "--doc")
_NAMED_KINDS = ("bin", "test", "example", "bench")
_TOTALS = re.compile(r"test result: \w+\. (\d+) passed; \d+ failed; (\d+) ignored")
_FUNCTION = re.compile(r"\bfn\s+(\w+)")
_DOC = ("--doc",)
Selector = tuple[str, ...]


class Crate:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        words: list[str] = channel.options["args"]
        cut = words.index("--") if "--" in words else len(words)
        self.given, self.harness_args = words[:cut], words[cut + 1 :]
        self.cargo = [channel.options["program"], "test", "--color=never"]
        self.common = _without_targets(self.given)
        self._has_doc_tests = False
        self.commands: dict[str, tuple[list[str], bool]] = {}
        """For each test, its command and whether libtest reports on it."""

    def find_tests(self) -> list[Message]:
        tests = []
        targets = self._targets()
        for selector, (source, has_harness) in targets.items():
            prefix = ":".join(selector).removeprefix("--")
            if not has_harness:
                self.commands[prefix] = self._command(selector), False
                tests.append({"id": prefix, "name": selector[-1].removeprefix("--"), "path": str(source), "line": 1})
                continue
            ignored = self._list(selector, "--ignored") if self._shows_ignored() else []
            for name in self._list(selector):
                test = {"id": f"{prefix}::{name}", "name": name, **_definition(source, name)}
                tests.append({**test, "status": "skipped", "reason": "ignored"} if name in ignored else test)
                self.commands[test["id"]] = self._command(selector, "--exact", name, "--nocapture"), True
        # Each documentation test is a process of its own, and a launch lets only one process of a rank start MPI.
        whole = self.given == self.common and ("--lib",) in targets and not self.channel.options["ranks"]
        if ("--doc" in self.given or (whole and self._has_doc_tests)) and self._list(_DOC):
            self.commands["doc"] = self._command(_DOC), True
            tests.append({"id": "doc", "name": "documentation tests"})
        return tests

    def _targets(self) -> dict[Selector, tuple[Path, bool]]:
        """Builds the tests. Returns each target's source, and whether it has libtest's harness."""
        targets = {}
        build = [*self.cargo, *self.given, "--no-run", "--message-format=json-render-diagnostics"]
        for line in printed_by(build).splitlines() if "--doc" not in self.given else ():
            built = json.loads(line) if line.startswith("{") else {}
            if built.get("executable") and built["profile"]["test"]:
                name, kind = built["target"]["name"], built["target"]["kind"][0]
                manifest = tomllib.loads(Path(built["manifest_path"]).read_text("utf-8-sig"))
                if kind in _NAMED_KINDS:
                    selector: Selector = (f"--{kind}", name)
                    table: Message = next((each for each in manifest.get(kind, ()) if each.get("name") == name), {})
                else:
                    selector, table = ("--lib",), manifest.get("lib", {})
                    self._has_doc_tests |= built["target"].get("doctest", False)
                targets[selector] = Path(built["target"]["src_path"]), table.get("harness", True)
        return dict(sorted(targets.items()))

    def _shows_ignored(self) -> bool:
        return self.channel.options["listing"] and not {"--ignored", "--include-ignored"} & set(self.harness_args)

    def _command(self, selector: Selector, *words: str) -> list[str]:
        more = [word for word in words if not (word.startswith("--") and word in self.harness_args)]
        return [*self.cargo, *self.common, *selector, "--", *self.harness_args, *more]

    def _list(self, selector: Selector, *words: str) -> list[str]:
        lines = printed_by(self._command(selector, "--list", *words)).splitlines()
        return [line.removesuffix(": test") for line in lines if line.endswith(": test")]

    def run(self, test: str) -> None:
        command, has_harness = self.commands[test]
        program = Program(self.channel, command, piped=True)
        passed = ignored = 0
        why_ignored, panic, cause = "ignored", "", ""
        for line in program.lines():
            echo(line)
            text = line.decode("utf-8", "surrogateescape").strip()
            if totals := _TOTALS.match(text):
                passed, ignored = passed + int(totals[1]), ignored + int(totals[2])
            elif " ... ignored" in text:
                why_ignored = text.partition(" ... ")[2]
            elif panic and not cause:
                cause = text
            elif " panicked at " in text:
                panic = text
            elif "(signal: " in text and not cause:
                cause = "crashed with " + text.rpartition("(signal: ")[2].rstrip(")").partition(", ")[2]
        outcome = program.outcome()
        if outcome["status"] != "passed":
            outcome.update(reason=cause or outcome["reason"], details=panic)
        elif has_harness and not passed:
            nothing = {"status": "failed", "reason": "cargo exited with status 0 without reporting on the test"}
            outcome = {"status": "skipped", "reason": why_ignored} if ignored else nothing
        self.channel.report(**outcome, libraries=program.libraries())


def _without_targets(words: list[str]) -> list[str]:
    named = [f"--{kind}" for kind in _NAMED_KINDS]
    return [
        word
        for position, word in enumerate(words)
        if word not in _TARGET_FLAGS
        and word.partition("=")[0] not in named
        and not (position and words[position - 1] in named)
    ]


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
    crate = Crate(channel)
    for test in channel.offer(crate.find_tests()):
        channel.begin(test)
        crate.run(test)
    return 0
