"""Run LLVM's FileCheck, and read its complaints."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from warplens.encoding import to_bytes, to_text
from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import Cancel, run, scratch_folder
from warplens.toolchain.locate import find_filecheck
from warplens.toolchain.steps import Refused

MAX_SECONDS = 60
# Any other could make it exit 0 without judging, as --version does, or judge another input.
_OPTION = lazy_pattern(
    r"""--?(?: match-full-lines | strict-whitespace | ignore-case | enable-var-scope | allow-empty
             | allow-unused-prefixes | allow-deprecated-dag-overlap )(?:=true|=false)?
      | --?(?: implicit-check-not | comment-prefixes | check-prefix | check-prefixes )=.+ | -D.+=.*""",
    re.VERBOSE,
)
_TAKES_VALUE = lazy_pattern(r"--?(?:implicit-check-not|comment-prefixes|check-prefix|check-prefixes)")
_REPORT = lazy_pattern(
    r"^(?:(checks|dump|command line):([0-9]+):([0-9]+): )?(?:FileCheck )?(error|note): (.*)(?:\n(.*))?", re.MULTILINE
)


class Complaint(Struct, frozen=True):
    text: str
    line: int
    """0 if it isn't about a line of the checks."""
    byte_column: int
    notes: tuple[str, ...]


def filecheck(
    checks: str, dump: str, prefixes: Sequence[str], options: Sequence[str], cancel: Cancel
) -> list[Complaint]:
    """No complaint means that the checks hold. Raises MissingTool, Refused and UserError."""
    words = [*_vetted(options), *(f"--check-prefix={prefix}" for prefix in prefixes)]
    env = {name: value for name, value in os.environ.items() if name not in ("FILECHECK_OPTS", "LD_LIBRARY_PATH")}
    with scratch_folder() as scratch:
        (scratch / "checks").write_bytes(to_bytes(checks))
        (scratch / "dump").write_bytes(to_bytes(dump))
        command = [find_filecheck(), "checks", "--input-file=dump", "--dump-input=never", *words]
        done = run(command, cwd=scratch, env=env, timeout=MAX_SECONDS, cancel=cancel)
    if done.timed_out:
        raise Refused(f"FileCheck ran longer than the limit of {MAX_SECONDS} s")
    return read_complaints(to_text(done.stderr)) if done.status else []


def _vetted(options: Sequence[str]) -> list[str]:
    rest = iter(options)
    words = [f"{word}={next(rest, '')}" if _TAKES_VALUE.fullmatch(word) else word for word in rest]
    words = [word for word in words if not word.lstrip("-").startswith("dump-input")]
    for word in words:
        if not _OPTION.fullmatch(word):
            raise UserError(
                f"warplens.toml: [[filecheck]]: 'options' has {word!r}, which is no matching option of FileCheck"
            )
    return words


def read_complaints(log: str) -> list[Complaint]:
    found: list[tuple[str, int, int, list[str]]] = []
    for line in re.finditer(r"(?m)^.*$", log):
        if not (report := _REPORT.match(log, line.start())):
            continue
        file, number, column, kind, text, echo = report.groups()
        if kind == "error":
            found.append((text, int(number) if file == "checks" else 0, int(column or 1), []))
        elif found:
            found[-1][3].append(
                f"{text}: {' '.join(echo.split())[:200]}"
                if file == "dump" and echo and not text.startswith("with ")
                else text
            )
    complaints = [Complaint(text, line, column, tuple(notes)) for text, line, column, notes in found]
    return complaints or [Complaint(f"FileCheck failed: {' '.join(log.split())[:500]}", 0, 1, ())]
