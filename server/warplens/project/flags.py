"""Read nvcc's arguments into flags that we understand, whoever wrote them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from warplens.code.targets import Target, not_a_target, parse_target
from warplens.project.options import (
    LIST_OPTIONS,
    OPTIONS,
    PATH_OPTIONS,
    PLAIN_VALUE,
    SAFE_FOR_PTXAS,
    SHAPING_HOST_FLAG,
    Option,
    Use,
)
from warplens.project.stamps import read_limited

MAX_OPTIONS_FILES = 64
MAX_OPTIONS_FILE_BYTES = 1 << 20
_MACRO = re.compile(r"[^\W\d][\w$]*(?:\([\w\s,.]*\))?(?:=[^\n\r]*)?")
_LIST_ITEM = re.compile(r'(?:\\.|"[^"]*"|[^,])+')
_GLUED = re.compile(r"-(isystem|[DUIOLl])(.+)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Flag:
    """`name` is nvcc's short one. A path is absolute, and a value is one literal item."""

    name: str
    value: str | None = None
    origin: str = field(default="", compare=False)

    def __str__(self) -> str:
        glue = "" if len(self.name) == 2 else "="
        return self.name if self.value is None else f"{self.name}{glue}{self.value}"


class Source(Enum):
    DIRECTIVE = auto()
    """Only the safe flags are allowed."""
    USER = auto()
    """Settings or the command line: values are literal, and what we don't know is passed on."""
    DATABASE = auto()
    """A build's command: values are split as nvcc splits them, and what can't shape device code is dropped."""


@dataclass(slots=True)
class ReadFlags:
    flags: list[Flag] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Not on the safe list, as written."""
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The options files that were read."""


def read_flags(words: Sequence[str], folder: Path, origin: str, source: Source, trusted: bool) -> ReadFlags:
    """Relative paths start at `folder`."""
    reader = _Reader(folder, origin, source, trusted and source is not Source.DIRECTIVE)
    reader.read(words)
    return reader.found


@dataclass(slots=True)
class _Reader:
    folder: Path
    origin: str
    source: Source
    trusted: bool
    found: ReadFlags = field(default_factory=ReadFlags)

    def read(self, words: Sequence[str]) -> None:
        rest = iter(words)
        for word in rest:
            option, value = _recognise(word)
            if "\0" in word:
                self.found.faults.append(f"{word!r} holds a NUL character")
            elif word in ("-dc", "--device-c"):
                self._add("-rdc", "true")
            elif option is None:
                self._unknown(word, rest)
            elif option.takes_value and value is None and (value := next(rest, None)) is None:
                self.found.faults.append(f"{word} needs a value")
            elif self.source is Source.DATABASE and option.name in LIST_OPTIONS:
                for item in _LIST_ITEM.findall(value or ""):
                    self._take(option, word, _unlisted(item, option))
            else:
                self._take(option, word, value)

    def _take(self, option: Option, word: str, value: str | None) -> None:
        is_database = self.source is Source.DATABASE
        if self.source is Source.DIRECTIVE and option.use is not Use.SAFE:
            self.found.refused.append(word.partition("=")[0])
        elif option.use is Use.OUTPUT or (option.use is Use.NOISE and is_database):
            return
        elif option.use is Use.TARGET:
            self._target(value or "")
        elif option.use is Use.OPTIONS_FILE:
            self._options_file(value or "")
        elif option.name == "-G" and is_database:
            self.found.notes.append("-G is left out, since it turns off the optimiser that the checks are about")
        elif option.name == "-O" and is_database and not (value or "").isdigit():
            return  # A host compiler's, such as -Os.
        elif option.name == "-std" and is_database:
            self._add(option.name, (value or "").replace("gnu", "c").replace("2a", "20"))
        elif option.name == "-Xcompiler":
            self._host(iter(self._split(value or "")))
        elif option.name == "-Xptxas":
            self._ptxas(self._split(value or ""))
        elif option.name == "-Xcudafe" and is_database:
            for number in re.findall(r"diag_suppress=(\w+)", value or ""):
                self._add("-diag-suppress", number)
        elif option.use is not Use.SAFE and not self.trusted:
            self.found.refused.append(word.partition("=")[0])
        else:
            self._add(option.name, value)

    def _add(self, name: str, value: str | None) -> None:
        if value is not None:
            if name in PATH_OPTIONS or (name == "-ccbin" and "/" in value):
                path = os.path.join(self.folder, value)
                # A forced include that isn't here is looked for on the include path; gcc reads `@name` as a file.
                value = value if name == "-include" and not os.path.exists(path) and value[:1] not in "@-" else path
            if problem := _value_problem(name, value):
                self.found.faults.append(f"{name} {value!r}: {problem}")
                return
        self.found.flags.append(Flag(name, value, self.origin))

    def _split(self, text: str) -> list[str]:
        """The words of a value that nvcc hands on to another program."""
        if self.source is not Source.DATABASE and text.startswith(("-D", "-I")) and not re.search("[ ,]-", text):
            return [text]
        try:
            return shlex.split(re.sub(r"(?<!\\),", " ", text))
        except ValueError as error:
            self.found.faults.append(f"{text!r} can't be split into words: {error}")
            return []

    def _unknown(self, word: str, rest: Iterator[str]) -> None:
        if self.source is Source.DATABASE:
            if word.startswith("@"):
                self._options_file(word[1:])
            else:
                self._host_word(word, rest)  # As -forward-unknown-to-host-compiler has it.
        elif self.trusted and word.startswith("-") and PLAIN_VALUE.fullmatch(word):
            self._add(word, None)
        elif self.trusted:
            self.found.faults.append(f"{word!r} is no flag of nvcc; join a value to its flag with =")
        elif word.startswith("-") or not self.found.refused:
            self.found.refused.append(word)

    def _host(self, words: Iterator[str]) -> None:
        for word in words:
            self._host_word(word, words)

    def _host_word(self, word: str, rest: Iterator[str]) -> None:
        if found := re.fullmatch(r"(-[DUI]|-isystem|-iquote|-idirafter|-include)=?(.*)", word, re.DOTALL):
            self._add(found[1], found[2] or next(rest, ""))
        elif SHAPING_HOST_FLAG.fullmatch(word) or (self.trusted and self.source is Source.USER):
            self.found.flags.append(Flag("-Xcompiler", word, self.origin))
        elif self.source is Source.USER:
            self.found.refused.append(f"-Xcompiler {word}")

    def _ptxas(self, words: list[str]) -> None:
        for word in re.sub(r" (?=[^-])", "=", " ".join(words)).replace("-O=", "-O").split():
            if word in ("-v", "--verbose") or (self.source is Source.DATABASE and re.search("(?i)error|^-g$", word)):
                continue
            if SAFE_FOR_PTXAS.fullmatch(word) or self.trusted:
                self._add("-Xptxas", word)
            else:
                self.found.refused.append(f"-Xptxas {word}")

    def _target(self, value: str) -> None:
        if value in ("native", "all", "all-major"):
            self.found.notes.append(f"-arch={value} names no single target; set `arch` in warplens.toml or write ARCH")
            return
        # The PTX is made for the virtual architecture, whichever machines it is then assembled for.
        virtual = re.search(r"arch=[\"']?(\w+)", value)
        name = re.sub(r"^(compute|lto)_", "sm_", virtual[1] if virtual else value)
        if target := parse_target(name):
            self.found.targets.append(target)
        else:
            self.found.faults.append(not_a_target(name))

    def _options_file(self, name: str) -> None:
        path = self.folder / name
        self.found.files.append(path)
        if len(self.found.files) > MAX_OPTIONS_FILES:
            self.found.faults.append(f"more than {MAX_OPTIONS_FILES} options files are read; does {path} name itself?")
            return
        try:
            data = read_limited(path, MAX_OPTIONS_FILE_BYTES)
            if len(data) > MAX_OPTIONS_FILE_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_OPTIONS_FILE_BYTES >> 20} MiB")
            words = shlex.split(data.decode("utf-8-sig", "surrogateescape"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.found.faults.append(f"the options file {path} can't be read: {cause}")
        else:
            self.read(words)


def _recognise(word: str) -> tuple[Option | None, str | None]:
    name, equals, value = word.partition("=")
    if (option := OPTIONS.get(name)) and (option.takes_value or not equals):
        return option, value if equals else None
    if glued := _GLUED.fullmatch(word):
        return OPTIONS[f"-{glued[1]}"], glued[2]
    return None, None


def _unlisted(item: str, option: Option) -> str:
    """One item of a list, as nvcc reads it."""
    item = re.sub(r'\\([,"\\])', r"\1", item)
    return item if option.name == "-D" else item.strip('"')


def _value_problem(name: str, value: str) -> str | None:
    if "\0" in value or not value:
        return "the value is empty or holds a NUL character"
    if name in ("-D", "-U"):
        return None if _MACRO.fullmatch(value) else "write NAME or NAME=VALUE"
    if name in PATH_OPTIONS:
        return None
    if name == "-ccbin":
        return (
            'nvcc would hand this path to a shell; use one without $ ` " \\' if re.search(r'[$`"\\\n]', value) else None
        )
    if name in ("-Xcicc", "-Xcudafe"):
        value = value.replace(" ", ",")
    elif name != "-Xptxas" and value.startswith("-"):
        return "this is another flag, not a value"
    return None if PLAIN_VALUE.fullmatch(value) else "this value has characters that the option never takes"
