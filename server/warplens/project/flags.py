"""Read nvcc's arguments into flags that we understand, whoever wrote them."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct, field

from warplens.code.targets import Target, not_a_target, parse_target
from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.model import Severity
from warplens.project import quoting
from warplens.project.dialects import in_nvccs_words
from warplens.project.options import (
    HOST_ONLY_FLAG,
    LINK_TIME,
    OPTIONS,
    PATH_OPTIONS,
    PLAIN_VALUE,
    SAFE_FOR_PTXAS,
    SHAPING_HOST_FLAG,
    Option,
    Use,
)
from warplens.project.stamps import read_limited
from warplens.structs import Keyed

MAX_OPTIONS_FILES = 64
MAX_OPTIONS_FILE_BYTES = 1 << 20
_MACRO = lazy_pattern(r"[^\W\d][\w$]*(?:\([\w\s,.]*\))?(?:=[^\n\r]*)?")
_PREPROCESSOR = lazy_pattern(
    r"(-[DUI]|-isystem|-iquote|-idirafter|-include|-imacros|-isysroot|--sysroot)=?(.*)", re.DOTALL
)
_RELOCATABLE = {"-dc": "true", "--device-c": "true", "-dw": "false", "--device-w": "false"}
_DRAFTS = {"gnu": "c", "0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23"}
_NO_ONE_TARGET = ("native", "all", "all-major")
_GLUED = lazy_pattern(r"-(isystem|[DUIOLl])(.+)", re.DOTALL)


class Route(Enum):
    """How a macro or a path reaches the preprocessor, which gets them in this order, whatever order they came in."""

    HOST = auto()
    """Through -Xcompiler."""
    NVCC = auto()
    PREPROCESSOR = auto()
    """Through -Wp, or a variable such as CPATH."""


class Flag(Keyed, frozen=True):
    """`name` is nvcc's short one. A path is absolute, and a value is one literal item."""

    name: str
    value: str | None = None
    origin: str = ""
    route: Route = Route.NVCC

    @property
    def key(self) -> object:
        return self.name, self.value, self.route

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
    FOREIGN = auto()
    """Likewise, of another compiler than nvcc: values are literal."""


class ReadFlags(Struct):
    flags: list[Flag] = field(default_factory=list)
    target_words: list[tuple[str, str]] = field(default_factory=list)
    """Each -arch, -code and -gencode, with its value."""
    refused: list[str] = field(default_factory=list)
    """Not on the safe list, as written."""
    faults: list[str] = field(default_factory=list)
    notes: list[tuple[Severity, str]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The options files that were read."""

    @property
    def machines(self) -> dict[Target, tuple[Target, ...]]:
        """The real targets of each virtual one. Of several -arch, the last counts, with every -code."""
        last = dict(self.target_words).get("-arch")
        codes = " ".join(value for name, value in self.target_words if name == "-code")
        found: dict[Target, tuple[Target, ...]] = {}
        for name, value in self.target_words:
            if name != "-code" and (name != "-arch" or value == last) and (virtual := parse_target(_virtual(value))):
                real = re.findall(
                    r"\bsm_\w+", re.sub(r"arch=\W?\w+", "", codes if name.endswith("arch") and codes else value)
                )
                found[virtual] = tuple(dict.fromkeys((*found.get(virtual, ()), *filter(None, map(parse_target, real)))))
        return found

    @property
    def targets(self) -> list[Target]:
        return list(self.machines)


def read_flags(words: Sequence[str], folder: Path, origin: str, source: Source, trusted: bool) -> ReadFlags:
    """Relative paths start at `folder`."""
    reader = _Reader(folder, origin, source, trusted and source is not Source.DIRECTIVE)
    reader.read(words)
    if reader.found.refused:
        reader.found.refused += reader.dropped
    elif reader.dropped:
        problem = "may reach device code and is left out, so the code that is judged may not be the build's"
        reader.found.notes.append((Severity.WARNING, f"{shlex.join(dict.fromkeys(reader.dropped))} {problem}"))
    return reader.found


class _Reader(Struct):
    folder: Path
    origin: str
    source: Source
    trusted: bool
    found: ReadFlags = field(default_factory=ReadFlags)
    dropped: list[str] = field(default_factory=list)
    forwarded_from: int | None = None
    """Where the flags begin that nvcc doesn't know, which the host compiler gets after all of -Xcompiler's."""
    waiting: str = ""
    """A host compiler's option whose value comes with the next -Xcompiler."""

    @property
    def is_build(self) -> bool:
        return self.source in (Source.DATABASE, Source.FOREIGN)

    def read(self, words: Sequence[str]) -> None:
        rest = in_nvccs_words(words) if self.source is Source.FOREIGN else iter(words)
        for word in rest:
            option, value = _recognise(word)
            if "\0" in word:
                self.found.faults.append(f"{word!r} holds a NUL character")
            elif word in _RELOCATABLE:
                self._add("-rdc", _RELOCATABLE[word])
            elif option is None:
                self._unknown(word, rest)
            elif option.takes_value and value is None and (value := next(rest, None)) is None:
                self.found.faults.append(f"{word} needs a value")
            else:
                for item in self._items(option, value):
                    self._take(option, word, item)

    def _items(self, option: Option, value: str | None) -> Sequence[str | None]:
        if self.source is Source.DATABASE and value and option.name in ("-D", "-U"):
            return quoting.macro_items(value)
        if self.source is Source.DATABASE and value and option.name in (*PATH_OPTIONS, "-optf", "-ccbin"):
            return quoting.path_items(value)
        return [value]

    def _warn(self, text: str) -> None:
        self.found.notes.append((Severity.WARNING, text))

    def _take(self, option: Option, word: str, value: str | None) -> None:
        if self.is_build and option.use in (Use.OUTPUT, Use.TARGET) and LINK_TIME.fullmatch(value or word):
            self._warn("this build optimises at link time, so its final machine code may not be the one that is judged")
        if self.source is Source.DIRECTIVE and option.use is not Use.SAFE:
            self.found.refused.append(word.partition("=")[0])
        elif option.use is Use.OUTPUT or (option.use is Use.NOISE and self.is_build):
            return
        elif option.use is Use.TARGET:
            self._target(option.name, value or "")
        elif option.use is Use.OPTIONS_FILE:
            self.read(self._options_file(value or "", quoting.options_file_words))
        elif option.name == "-Xcompiler":
            flags = self.found.flags
            later = [] if self.forwarded_from is None else flags[self.forwarded_from :]
            del flags[len(flags) - len(later) :]
            for each in self._split(value or ""):
                self._host(each)
            self.forwarded_from = len(flags) if later else None
            flags += later
        elif option.name == "-Xptxas":
            self._ptxas(self._split(value or ""))
        elif self.is_build and self._adapted(option, value or ""):
            return
        elif option.use is not Use.SAFE and not self.trusted:
            self.found.refused.append(word.partition("=")[0])
        else:
            self._add(option.name, value)

    def _adapted(self, option: Option, value: str) -> bool:
        """Whether this is one of a build's options that can't be taken as it stands."""
        if option.use is Use.UNUSUAL:
            self.dropped.append(option.name)
        elif option.name == "-G":
            self._warn("-G is left out, since it turns off the optimiser that the checks are about")
        elif option.name == "-std":
            self._add(option.name, re.sub("|".join(_DRAFTS), lambda found: _DRAFTS[found[0]], value))
        elif option.name == "-Xcudafe":
            for number in re.findall(r"diag_suppress=(\w+)", value):
                self._add("-diag-suppress", number)
            flags = (each for each in self._split(value) if each.startswith("-"))
            self.dropped += (f"-Xcudafe={each}" for each in flags if not re.search("diag|error|warning|remarks", each))
        else:
            return option.name == "-O" and not value.isdigit()  # A host compiler's, such as -Os.
        return True

    def _add(self, name: str, value: str | None, route: Route = Route.NVCC) -> None:
        if value is not None:
            if name in PATH_OPTIONS or (name == "-ccbin" and "/" in value):
                path = os.path.join(self.folder, value)
                # A forced include that isn't here is looked for on the include path; gcc reads `@name` as a file.
                value = value if name == "-include" and not os.path.exists(path) and value[:1] not in "@-" else path
            if problem := _value_problem(name, value):
                self.found.faults.append(f"{name} {value!r}: {problem}")
                return
        self.found.flags.append(Flag(name, value, self.origin, route))

    def _split(self, text: str) -> list[str]:
        """The words of a value that nvcc hands on to another program."""
        if not self.is_build and text.startswith(("-D", "-I")) and not re.search("[ ,]-", text):
            return [text]
        try:
            return quoting.handed_on(text)
        except ValueError as error:
            self.found.faults.append(f"{text!r} can't be split into words: {error}")
            return []

    def _unknown(self, word: str, rest: Iterator[str]) -> None:
        if self.source is Source.FOREIGN and word.startswith("@"):
            self.read(self._options_file(word[1:], shlex.split))
        elif self.is_build:
            # As -forward-unknown-to-host-compiler has it. Any other word is an input.
            if word.startswith(("-", "@")):
                self.forwarded_from = len(self.found.flags) if self.forwarded_from is None else self.forwarded_from
                self._host(word)
            if self.waiting and word.startswith("-"):
                self._host(next(rest, ""))
        elif self.trusted and word.startswith("-") and PLAIN_VALUE.fullmatch(word):
            self._add(word, None)
        elif self.trusted:
            self.found.faults.append(f"{word!r} is no flag of nvcc; join a value to its flag with =")
        elif word.startswith("-") or not self.found.refused:
            self.found.refused.append(word)

    def _host(self, word: str, route: Route = Route.HOST) -> None:
        found = _PREPROCESSOR.fullmatch(word)
        if name := self.waiting:
            self.waiting = ""
            if name == "-Xpreprocessor":
                self._host(word, Route.PREPROCESSOR)
            else:
                self._preprocessor(name, word, route)
        elif word == "-Xpreprocessor" or (found and not found[2]):
            self.waiting = found[1] if found else word
        elif found:
            self._preprocessor(found[1], found[2], route)
        elif word.startswith("-Wp,"):
            for each in word.split(",")[1:]:
                self._host(each, Route.PREPROCESSOR)
        elif word.startswith("@") and self.is_build:
            for each in self._options_file(word[1:], shlex.split):
                self._host(each, route)
        elif SHAPING_HOST_FLAG.fullmatch(word) or (self.trusted and self.source is Source.USER):
            self.found.flags.append(Flag("-Xcompiler", word, self.origin))
        elif self.source is Source.USER:
            self.found.refused.append(f"-Xcompiler {word}")
        elif word.startswith("-") and not HOST_ONLY_FLAG.fullmatch(word):
            self.dropped.append(word)

    def _preprocessor(self, name: str, value: str, route: Route) -> None:
        if not name.endswith("sysroot"):
            self._add("-include" if name == "-imacros" else name, value, route)
        elif self.trusted:
            self.found.flags.append(Flag("-Xcompiler", f"--sysroot={self.folder / value}", self.origin))
        else:
            self.found.refused.append(name)

    def _ptxas(self, words: list[str]) -> None:
        for word in re.sub(r" (?=[^-])", "=", " ".join(words)).replace("-O=", "-O").split():
            if word in ("-v", "--verbose") or (self.is_build and "error" in word.lower()):
                continue
            if self.is_build and word in ("-g", "--device-debug"):
                self.dropped.append(f"-Xptxas={word}")
            elif SAFE_FOR_PTXAS.fullmatch(word) or self.trusted:
                self._add("-Xptxas", word)
            else:
                self.found.refused.append(f"-Xptxas {word}")

    def _target(self, name: str, value: str) -> None:
        if value in _NO_ONE_TARGET:
            advice = f"-arch={value} names no single target; set `arch` in warplens.toml or write ARCH"
            self.found.notes.append((Severity.INFO, advice))
        elif name != "-code" and not parse_target(_virtual(value)):
            self.found.faults.append(not_a_target(_virtual(value)))
        # In the settings, each -arch is one more target.
        self.found.target_words.append(("-cuda-gpu-arch" if name == "-arch" and not self.is_build else name, value))

    def _options_file(self, name: str, split: Callable[[str], list[str]]) -> list[str]:
        path = self.folder / name
        self.found.files.append(path)
        if len(self.found.files) > MAX_OPTIONS_FILES:
            self.found.faults.append(f"more than {MAX_OPTIONS_FILES} options files are read; does {path} name itself?")
            return []
        try:
            data = read_limited(path, MAX_OPTIONS_FILE_BYTES)
            if len(data) > MAX_OPTIONS_FILE_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_OPTIONS_FILE_BYTES >> 20} MiB")
            return split(to_text(data).removeprefix("\ufeff"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.found.faults.append(f"the options file {path} can't be read: {cause}")
            return []


def _virtual(value: str) -> str:
    """The PTX is made for the virtual architecture, whichever machines it is then assembled for."""
    found = re.search(r"arch=[\"']?(\w+)", value)
    return re.sub(r"^(compute|lto)_", "sm_", found[1] if found else value.strip('"'))


def _recognise(word: str) -> tuple[Option | None, str | None]:
    name, equals, value = word.partition("=")
    if (option := OPTIONS.get(name)) and (option.takes_value or not equals):
        return option, value if equals else None
    if glued := _GLUED.fullmatch(word):
        return OPTIONS[f"-{glued[1]}"], glued[2]
    return None, None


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
