"""What `cargo test` would start: each program with its arguments, folder and environment, by cargo's own account.

Asking cargo for one package or target would change the features that it builds with, and so what is tested.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .mailbox import Message
from .program import Surroundings, ending, printed_by, without_options

_NAMED_KINDS = ("bin", "test", "example", "bench")
_WORD = r"(?:[^'\\\s`]|\\.|'[^']*')*"
_RUNNING = re.compile(rf"^ +Running `((?:[\w-]+={_WORD} )*)(.*)", re.MULTILINE)
_ARGUMENTS = re.compile(rf"(?: {_WORD})*(?=`$)", re.MULTILINE)
_REPORTING = re.compile(r"-[qv]+|--(quiet|verbose|no-fail-fast)"), re.compile(r"--(color|message-format)")
_NO_RUNNER = "/bin/true"
_RUNTOOL = re.compile("--(test-)?runtool")


@dataclass(frozen=True)
class CargoTarget:
    id: str
    name: str
    package: Path
    source: Path
    program: list[str]
    """With the project's runner before it, if it has one."""
    surroundings: Surroundings
    arguments: list[str]
    has_harness: bool = True
    is_doc: bool = False


def find_targets(cargo: str, words: list[str]) -> list[CargoTarget]:
    """Builds the tests."""
    cut = words.index("--") if "--" in words else len(words)
    command = [cargo, "test", "--color=never", *without_options(words[:cut], *_REPORTING)]
    built = {} if "--doc" in command else _executables(command)
    # With --list libtest runs nothing. A program of another kind must not be started at all.
    is_harmless = all(map(_has_harness, built.values()))
    targets = []
    for env, started in _commands(_account(command, words[cut + 1 :], is_harmless)):
        if executable := next((word for word in started if word in built), None):
            targets.append(_test_target(built[executable], started[:-1], env))
        elif "--test-args" in started:
            targets.append(_doc_target(started, env))
    if sum(not each.is_doc for each in targets) != len(built):
        raise SystemExit("cargo did not say how it starts each of its test programs")
    uses = Counter(each.id for each in targets)
    return [replace(each, id=f"{each.package.name}:{each.id}") if uses[each.id] > 1 else each for each in targets]


def _executables(command: list[str]) -> dict[str, Message]:
    lines = printed_by([*command, "--no-run", "--message-format=json-render-diagnostics"]).split("\n")
    messages = (json.loads(line) for line in lines if line.startswith("{"))
    return {each["executable"]: each for each in messages if each.get("executable") and each["profile"]["test"]}


def _account(command: list[str], harness_args: list[str], is_harmless: bool) -> str:
    runner = [] if is_harmless else ["--config", f'target."cfg(all())".runner="{_NO_RUNNER}"']
    asked = [*command, *runner, "-vv", "--no-fail-fast", "--", *harness_args, "--list"]
    done = subprocess.run(asked, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    said = done.stderr.decode("utf-8", "surrogateescape")
    if runner and "several matching instances" in said:  # The project has a runner of its own.
        return _account(command, harness_args, True)
    if done.returncode and not _RUNNING.search(said):
        raise SystemExit(f"{said}cargo {ending(done.returncode)}")
    return said


def _commands(account: str) -> Iterator[tuple[dict[str, str], list[str]]]:
    """cargo quotes variables and arguments as for a shell, but not the program, whose path may have spaces."""
    for found in _RUNNING.finditer(account):
        beginnings = (found[2][: space.start()] for space in re.finditer(" ", found[2]))
        program = max(filter(shutil.which, beginnings), key=len, default="")
        if program and (arguments := _ARGUMENTS.match(account, found.start(2) + len(program))):
            words = [program, *shlex.split(arguments[0])]
            if _NO_RUNNER in words:
                ours = words.index(_NO_RUNNER)
                del words[ours - bool(ours and _RUNTOOL.fullmatch(words[ours - 1])) : ours + 1]
            yield dict(each.split("=", 1) for each in shlex.split(found[1])), words


def _has_harness(built: Message) -> bool:
    name, kind = built["target"]["name"], built["target"]["kind"][0]
    manifest = tomllib.loads(Path(built["manifest_path"]).read_text("utf-8-sig"))
    tables = [each for each in manifest.get(kind, ()) if each.get("name") == name] if kind in _NAMED_KINDS else None
    return all(table.get("harness", True) for table in ([manifest.get("lib", {})] if tables is None else tables))


def _test_target(built: Message, started: list[str], env: dict[str, str]) -> CargoTarget:
    name, kind = built["target"]["name"], built["target"]["kind"][0]
    package, cut = Path(built["manifest_path"]).parent, started.index(built["executable"]) + 1
    return CargoTarget(
        id=f"{kind}:{name}" if kind in _NAMED_KINDS else "lib",
        name=name if kind in _NAMED_KINDS else "lib",
        package=package,
        source=Path(built["target"]["src_path"]),
        program=started[:cut],
        surroundings=Surroundings(str(package), {"CARGO_MANIFEST_DIR": str(package), **env}),
        arguments=started[cut:],
        has_harness=_has_harness(built),
    )


def _doc_target(started: list[str], env: dict[str, str]) -> CargoTarget:
    """rustdoc runs in the workspace's folder, which is where the path of its source starts."""
    package = Path(env.get("CARGO_MANIFEST_DIR", os.getcwd()))
    source = next(word for word in started if word.endswith(".rs"))
    folder = next((each for each in (package, *package.parents) if (each / source).is_file()), package)
    listing = len(started) - started[::-1].index("--list") - 2
    program = started[:listing] + started[listing + 2 :]
    return CargoTarget(
        "doc", "documentation tests", package, folder / source, program, Surroundings(str(folder), env), [], is_doc=True
    )
