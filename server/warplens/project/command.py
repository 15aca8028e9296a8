"""Find the compiler's call in a build's command line."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from msgspec import Struct

from warplens.lazy import lazy_pattern

_NVCC = lazy_pattern(r"nvcc(?:[-_.][\w.]+)?")
_BAZELS_NVCC = "crosstool_wrapper_driver_is_not_gcc"
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache", "env")
_ASSIGNMENT = lazy_pattern(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_TOKEN = lazy_pattern(r"""\d?>[>&]?|[;&|]+|(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|>])+""", re.DOTALL | re.ASCII)


class CompileCommand(Struct, frozen=True):
    file: Path
    folder: Path
    compiler: str
    words: tuple[str, ...]
    """After the compiler."""
    env: tuple[tuple[str, str], ...] = ()
    """The variables that the command sets."""

    @property
    def is_nvcc(self) -> bool:
        return bool(_NVCC.fullmatch(os.path.basename(self.compiler)))

    @property
    def runs_nvcc(self) -> bool:
        return self.is_nvcc or os.path.basename(self.compiler) == _BAZELS_NVCC

    @property
    def is_cuda(self) -> bool:
        language = self.value_of("-x", "--x") or ("cuda" if "-xcuda" in self.words else None)
        return language in ("cu", "cuda", "hip") if language else self.file.suffix in (".cu", ".hip")

    @property
    def makes_code(self) -> bool:
        """Not a pass that only lists dependencies or preprocesses."""
        return {"-M", "-MM", "-E", "--generate-dependencies", "--preprocess"}.isdisjoint(self.words)

    def value_of(self, *names: str) -> str | None:
        found = [value for name, value in pairwise(self.words) if name in names]
        found += (value for name, _, value in (word.partition("=") for word in self.words) if name in names and value)
        return found[-1] if found else None


def parse_command(command: str | Sequence[str], file: Path, folder: Path) -> CompileCommand | None:
    """A shell's line, or arguments. None if it compiles nothing, like Ninja's empty ones. Raises ValueError."""
    calls: list[CompileCommand] = []
    for words in _simple_commands(command) if isinstance(command, str) else [list(command)]:
        if words[:1] == ["cd"]:
            folder /= words[-1]
        elif len(words) == 3 and os.path.basename(words[0]) in ("sh", "bash") and words[1] == "-c":
            calls += filter(None, [parse_command(words[2], file, folder)])
        elif call := _call(words, file, folder):
            calls.append(call)
    return max(calls, key=lambda each: (each.is_nvcc, each.makes_code, file.name in str(each.words)), default=None)


def _simple_commands(line: str) -> Iterator[list[str]]:
    if not re.search("[;&|>]", line):
        yield shlex.split(line)
        return
    for is_operator, tokens in groupby(_TOKEN.findall(line), lambda token: token[0] in ";&|"):
        if not is_operator:
            pairs = pairwise(["", *tokens])
            yield shlex.split(" ".join(pair[1] for pair in pairs if not any(re.match(r"\d?>", each) for each in pair)))


def _call(words: list[str], file: Path, folder: Path) -> CompileCommand | None:
    names = [os.path.basename(word) for word in words]
    head = next((index for index, word in enumerate(words) if word.startswith("-") and word not in ("-E", "--")), None)
    programs = [index for index, word in enumerate(words[:head]) if names[index] not in _LAUNCHERS and "=" not in word]
    if not programs:
        return None
    start = next((index for index in programs if _NVCC.fullmatch(names[index])), programs[0])
    if not re.search(r"cc|\+\+|cxx|clang(?!-format|-tidy)", names[start]) and "-c" not in words[start:]:
        return None
    env = tuple((found[1], found[2]) for word in words[:start] if (found := _ASSIGNMENT.fullmatch(word)))
    # Bazel's way to keep the working folder out of its outputs.
    rest = tuple(word.replace("/proc/self/cwd", str(folder)) for word in words[start + 1 :])
    return CompileCommand(file, folder, words[start], rest, env)
