"""Run the planned tests in one `ctest -V`, so that fixtures, dependencies and every test property hold."""

from __future__ import annotations

import os
import re
import tempfile

from .channel import Channel
from .ctest_tests import find_tests, without_choice
from .mailbox import Message
from .program import Program, echo, without_options

# CTest puts its test's number before each line that a test prints, so no test can forge the other forms.
_PRINTED = re.compile(rb"\d+: ")
_START = re.compile(r" +Start +(\d+): ")
_OPENS_RESULT = re.compile(r" *(?:\d+/\d+ +)?(?:Test|MemCheck) +#")
_RESULT = re.compile(_OPENS_RESULT.pattern + r"(\d+): .* \.*(?:   (Passed)|\*\*\*((?s:.*?))) *[\d.]+ sec$", re.DOTALL)
_PREAMBLE_END = b"Test timeout computed to be:"
_CAUSES = ("Unable to find", "Failed test dependencies", "Test not available", "Failed to change working directory")
_OVERRIDDEN = (
    re.compile(r"-(Q|V+)|--(quiet|verbose|extra-verbose|debug|progress|output-on-failure|stop-on-failure)"),
    re.compile(r"--no-tests"),
)
_REPEAT = re.compile(r"(?:^| )--repeat[- =](until-fail|until-pass|after-timeout)[ :=](\d+)")
_REPEATED = {"until-fail": ["passed"], "until-pass": ["failed", "timeout", "skipped"], "after-timeout": ["timeout"]}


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
    """A result counts once CTest has moved on, since --repeat may try its test again."""
    in_preamble, continued, cause, result = False, False, "", ""
    last: dict[int, Message] = {}

    def report(but: int | None = None) -> None:
        for number in last.keys() - {but}:
            outcome = last.pop(number)
            if test := planned.pop(number, None):
                channel.report(**outcome, path=test.get("path"), line=test.get("line"), libraries=program.libraries())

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
            report(but=int(start[1]))
            in_preamble, cause = True, ""
            last.clear()
            channel.begin(planned.get(int(start[1]), {}).get("id"))
        elif text.startswith(_CAUSES):
            cause = text
        elif result or _OPENS_RESULT.match(text):
            # The result runs over several lines when it quotes a pattern.
            result += text
            if found := _RESULT.match(result):
                result = ""
                report(but=int(found[1]))
                last[int(found[1])] = _outcome(found[2] or found[3], cause)
        elif text.startswith(("CMake Error", "Errors while", "No tests")):
            echo(line)
    report()


def _with_setups(planned: dict[int, Message], tests: dict[int, Message]) -> list[int]:
    """What a setup started has ended with the world in which it ran."""
    numbers = {test["id"]: number for number, test in tests.items()}
    chosen = dict(planned)
    for test in (queue := list(planned.values())):
        for number in {numbers[setup] for setup in test["setups"]} - chosen.keys():
            chosen[number] = tests[number]
            queue.append(tests[number])
    return list(chosen)


def main() -> int:
    channel = Channel()
    for name in ("CTEST_PROGRESS_OUTPUT", "CTEST_OUTPUT_ON_FAILURE", "CLICOLOR_FORCE"):
        os.environ.pop(name, None)
    os.chdir(channel.options["paths"][0])
    ctest = [channel.options["program"], *without_options(channel.options["args"], *_OVERRIDDEN)]
    tests, has_ranks = find_tests(ctest), bool(channel.options["ranks"])
    if has_ranks and (repeat := _REPEAT.search(" ".join(ctest))):
        # A rank can start MPI only once, so each try needs a launch of its own.
        ctest = without_options(ctest, re.compile("$^"), re.compile("--repeat(-until-fail)?"))
        for test in tests.values():
            test.update(tries=int(repeat[2]), repeated=_REPEATED[repeat[1]])
    plan = set(channel.offer(tests.values()))
    planned = {number: test for number, test in tests.items() if test["id"] in plan}
    with tempfile.NamedTemporaryFile("w", dir=channel.options["scratch"]) as chosen:
        print(0, 0, 0, *(planned if has_ranks else _with_setups(planned, tests)), sep=",", file=chosen, flush=True)
        ours = ["-V", "-j1", "--no-tests=error", "-FA", ".*", "-I", chosen.name]
        program = Program(channel, [*without_choice(ctest), *ours], piped=True)
        _follow(channel, program, planned)
        return 0 if channel.failed else program.wait() & 0xFF
