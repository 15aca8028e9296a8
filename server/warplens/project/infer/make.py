"""Flags from a Makefile, by make's own dry run."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.process import Cancel
from warplens.project.command import parse_command
from warplens.project.files import HOST_SUFFIXES, is_header
from warplens.project.infer import shell
from warplens.project.infer.inquiry import Inferred, Inquiry
from warplens.project.infer.survey import RETRY_SECONDS, Lookup, Survey, look_up, new_basis, row_of, run_tool
from warplens.project.infer.switches import is_on, turns_cuda_on
from warplens.project.infer.tree import text_of
from warplens.project.programs import which
from warplens.structs import replace

SECONDS = 30
MAX_GOALS = 200
_MOST_SUBSTITUTIONS, _SUBSTITUTION_SECONDS = 8, 10
NAMES = ("GNUmakefile", "makefile", "Makefile")
_SOURCE = lazy_pattern(rf"""(?<![^\s/"'])[^\s/"']+(?:\.cu|{"|".join(map(re.escape, HOST_SUFFIXES))})(?![\w.])""")
_FOLDER = lazy_pattern(r"(?:# )?\S*make(?:\[\d+\])?: (Entering|Leaving) directory [`'](.*)'")
_RULES = lazy_pattern(r"^# Make data base, printed on .*?^# Finished Make data base on ", re.MULTILINE | re.DOTALL)
_RULE = lazy_pattern(r"^([^\s#:=]+)::? ([^=\n]*\.cu\b[^=\n]*)$", re.MULTILINE)
_VARIABLE = lazy_pattern(r"\$+[({]?(\w+)|\b(\w+)[ \t]*[?+]=|\bifn?def[ \t]+(\w+)")
_DEFAULT = lazy_pattern(r"^(\w+)[ \t]*\?=[ \t]*(\S*)[ \t\r]*$", re.MULTILINE)
_NAME_WITH_VARIABLE = lazy_pattern(r"(?<![^\s=])([\w./-]*)\$[({](\w+)[)}]([\w./-]*\.cu)\b")
_REQUEST = lazy_pattern(r"\b[Ss]et ([A-Z]\w*)(?: to(?: one of:?)? |=)((?:[A-Z\d]|sm_)\w*(?:(?:,? or |, | ?\| ?)\w+)*)")
_CONDITION = lazy_pattern(r"(?m)^[ \t]*(?:else +)?(?:ifeq *\( *\$[({](\w+)[)}] *, *(\w+) *\)|ifdef +(\w+))")
_OF_THE_MOMENT = ("_", "PWD", "OLDPWD", "SHLVL", "PATH", "TERM", "MAKEFLAGS", "MAKELEVEL")


def build_files(inquiry: Inquiry) -> list[Path]:
    """The outermost first, since it may hand variables down to the others."""
    found = (next(filter(os.path.isfile, (folder / name for name in NAMES)), None) for folder in inquiry.folders[::-1])
    return [each for each in found if each and not _only_calls_cmake(each)]


def _only_calls_cmake(makefile: Path) -> bool:
    if not os.path.isfile(makefile.with_name("CMakeLists.txt")):
        return False
    text = re.sub("#.*", "", text_of(makefile)).lower()
    return "cmake" in text and "nvcc" not in text


def from_makefile(makefile: Path, inquiry: Inquiry) -> Inferred:
    settings: list[str] = []
    inputs: list[str] = []

    def dry_run(*goals: str) -> Lookup:
        title, words = f"Asking make about {inquiry.shown(makefile)}", [*settings, *goals]
        found = look_up(inquiry, makefile, words, title, lambda cancel: _dry_run(makefile, words, inquiry, cancel))
        inputs.extend(found.inputs)
        return found

    found = first = dry_run()
    if not found.rows and (asked := _asked_for(found.problem, inquiry.shown(inquiry.path))):
        settings.append(asked)
        found = dry_run()
    if not found.rows and (switches := _switches(makefile)) and (switched := dry_run(*switches)).rows:
        settings += switches
        found = switched
    if not found.rows and (goals := _goals(found.facts, makefile.parent, inquiry.path)):
        found = dry_run(*goals)
    if not found.rows and (choice := _choice(makefile, inquiry.path)):
        settings.append(choice)
        found = dry_run()
    inferred = replace(first, rows=found.rows, inputs=inputs).inferred(makefile, inquiry)
    if any(shell.is_unexpanded(each.words) for each in inferred.entries):
        return replace(inferred, doubt="a part of its command is known only to the build's shell")
    return replace(inferred, doubt=f"it builds this file only with {' '.join(settings)}" * bool(settings))


def _asked_for(problem: str, name: str) -> str:
    """From an error such as "set GPU to H100 or B200": the value that is in the file's name, else the first."""
    if not (found := _REQUEST.search(problem)):
        return ""
    values = [each for each in re.findall(r"\w+", found[2]) if each != "or"]
    return f"{found[1]}={next((each for each in values if each.lower() in name.lower()), values[0])}"


def _switches(makefile: Path) -> list[str]:
    """The assignments that turn CUDA on, as the Makefile's own conditions spell them."""
    tested = ((name or bare, value or "1") for name, value, bare in _CONDITION.findall(text_of(makefile)))
    wanted = (each for each in tested if each[1].lower() == "cuda" or (turns_cuda_on(each[0]) and is_on(each[1])))
    return ["=".join(each) for each in dict(wanted).items()]


def _choice(makefile: Path, path: Path) -> str:
    """The assignment that picks the file, where a Makefile builds one of many: `step_$(N).cu`, or `SRC ?= a.cu`."""
    text, source = re.sub("#.*", "", text_of(makefile)), os.path.relpath(path, makefile.parent)
    defaults = dict(_DEFAULT.findall(text))
    if path.suffix != ".cu" or not re.fullmatch(r"[\w./+-]+", source):
        return ""
    for before, name, after in _NAME_WITH_VARIABLE.findall(text):
        is_open = name in defaults or (before and not before.endswith("/"))
        if is_open and (found := re.fullmatch(f"{re.escape(before)}([^/]+){re.escape(after)}", source)):
            return f"{name}={found[1]}"
    return next((f"{name}={source}" for name, value in defaults.items() if value.endswith(".cu")), "")


def _goals(rules: dict[str, list[str]], folder: Path, path: Path) -> list[str]:
    """Those that may build a file which the default goal doesn't: by name, or else by a pattern."""
    plain = {goal: sources for goal, sources in rules.items() if "%" not in goal}
    source = os.path.relpath(path, folder)
    named = [goal for goal, each in plain.items() if any(os.path.normpath(folder / one) == str(path) for one in each)]
    by_pattern = [
        goal.replace("%", found[1], 1)
        for goal, sources in rules.items()
        for pattern in sources
        for spelling in (source, str(path))
        if "%" in pattern and (found := re.fullmatch("(.+)".join(map(re.escape, pattern.split("%", 1))), spelling))
    ]
    goals = [*plain] if is_header(path) else named or by_pattern or [*plain]
    return [goal for goal in dict.fromkeys(goals) if "=" not in goal and not goal.startswith(".P")][:MAX_GOALS]


def _dry_run(makefile: Path, goals: Sequence[str], inquiry: Inquiry, cancel: Cancel) -> Survey:
    basis, folder, read = new_basis(inquiry), makefile.parent, {str(makefile)}
    if not (make := which("make") or which("gmake")):
        basis.files.add_read(read, by_contents=True)
        return Survey(basis, problem="needs make, which isn't installed")
    # Every command, also those whose target is up to date or follows a failure; then the rules.
    words = ["--dry-run", "--always-make", "--keep-going", "--print-directory", "--print-data-base"]
    done = run_tool([make, *words, f"--old-file={makefile.name}", "--", *goals], folder, inquiry, SECONDS, cancel)
    output = to_text(done.stdout)
    databases = _RULES.findall(output)
    for each in databases:
        where = re.search(r"(?m)^CURDIR := (.*)", each)
        for names in re.findall(r"(?m)^MAKEFILE_LIST := (.*)", each):
            read.update(filter(os.path.isfile, (os.path.join(where[1] if where else folder, n) for n in names.split())))
    text = "\n".join(map(text_of, read))
    included = " ".join(re.findall(r"(?m)^[ \t]*[-s]?include[ \t]+([^$#\0\n]+)$", text)).split()
    basis.files.add_read(read, by_contents=True).add_looked_at({str(folder / name) for name in included} - read)
    basis.files.add_looked_at(shell.files_named(text, {Path(each).parent for each in read} | {folder}) - read)
    if shell.looks_around(text):  # At what is installed, too.
        basis.expires_ns = time.time_ns() + RETRY_SECONDS * 10**9
    basis.add_variables({"".join(each) for each in _VARIABLE.findall(text)}.difference(_OF_THE_MOMENT))
    if done.timed_out:
        return Survey(basis, problem=f"kept make's dry run busy for more than {SECONDS} s")
    rules: dict[str, list[str]] = {}
    for goal, sources in _RULE.findall(databases[-1] if databases else ""):
        rules.setdefault(goal, []).extend(each for each in sources.split() if each.endswith(".cu"))

    @cache
    def output_of(where: Path, command: str) -> str | None:
        if output_of.cache_info().currsize >= _MOST_SUBSTITUTIONS or not os.path.isdir(where):
            return None
        ran = run_tool(["/bin/sh", "-c", command], where, inquiry, _SUBSTITUTION_SECONDS, cancel)
        return None if ran.status or ran.timed_out else to_text(ran.stdout)

    rows = list(_rows(_RULES.sub("", output), folder, output_of))
    errors = [line for line in to_text(done.stderr).splitlines() if "***" in line and "No targets" not in line]
    problem = f"fails in make's dry run ({errors[0].replace('*** ', '').strip()[:300]})" if errors else ""
    return Survey(basis, rows, problem, {goal: sources for goal, sources in rules.items() if sources})


def _rows(output: str, start: Path, output_of: Callable[[Path, str], str | None]) -> Iterator[dict[str, Any]]:
    folders = [start]
    for line in output.replace("\\\n", " ").split("\n"):
        if moved := _FOLDER.fullmatch(line):
            folders = [*folders, Path(moved[2])] if moved[1] == "Entering" else folders[:-1] or [start]
        elif not line.startswith("#") and re.search(r"nvcc|\.cu\b|-x ?cu", line):
            line = shell.expanded(line, partial(output_of, folders[-1])) if "nvcc" in line else line
            for name in dict.fromkeys(_SOURCE.findall(line)):
                with suppress(ValueError):
                    call = parse_command(line, Path(name), folders[-1])
                    files = [word for word in call.words if word.endswith(name)] if call and call.makes_code else []
                    yield from (row_of(replace(call, file=call.folder / each)) for each in files if call)
