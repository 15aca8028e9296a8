"""Flags from the settings of clangd and of VS Code's C/C++ extension."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.project.cache import key_of
from warplens.project.command import CompileCommand
from warplens.project.database import FILE_NAME, load_database
from warplens.project.dialects import in_nvccs_words
from warplens.project.infer.inquiry import Inferred, Inquiry
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.survey import entries_building
from warplens.project.infer.tree import text_of
from warplens.project.options import OPTIONS, Use
from warplens.structs import replace

_WITH_A_VALUE = lazy_pattern(r"(-[DUI]|-isystem|-iquote|-idirafter|-include)=?(.*)", re.DOTALL)
_FOR_THE_INDEXER = lazy_pattern(r"__(?!CUDA_NO_)|(?:thread|block)Idx|(?:block|grid)Dim")
"""Macros that make an editor take the file for device code. The compiler defines its own."""
_COMPILERS_OWN = lazy_pattern(r"/usr/(?:local/)?include(?:/c\+\+.*|/[\w-]+-linux-gnu.*)?/?|.*/lib/(?:gcc|clang)/.*")
_DATABASE = "--compile-commands="
"""Among the words that are read, this stands before the path of a database."""
_OLD_STANDARD = lazy_pattern(r"--?std=(?!(?:c|gnu)\+\+(?:17|2))")


class _Configuration(msgspec.Struct, rename="camel"):
    name: str = ""
    include_path: list[str] = []
    defines: list[str] = []
    forced_include: list[str] = []
    compiler_args: list[str] = []
    cpp_standard: str = ""
    compile_commands: str | list[str] = []


class _Properties(msgspec.Struct):
    configurations: list[_Configuration] = []
    env: dict[str, Any] = {}


class _Condition(msgspec.Struct, rename="pascal"):
    path_match: str | list[str] = ".*"
    path_exclude: str | list[str] = []


class _FlagEdits(msgspec.Struct, rename="pascal"):
    add: str | list[str] = []
    remove: str | list[str] = []
    compilation_database: str = ""


class _Fragment(msgspec.Struct):
    condition: _Condition | None = msgspec.field(default=None, name="If")
    edits: _FlagEdits | None = msgspec.field(default=None, name="CompileFlags")


def _compile_flags(file: Path, source: Path) -> list[str]:
    return [line.strip() for line in text_of(file).splitlines() if line.strip()]


def _clangd(file: Path, source: Path) -> list[str]:
    import regex
    import yaml

    def fits(patterns: str | list[str]) -> bool:
        return any(regex.fullmatch(each, os.path.relpath(source, file.parent), timeout=1) for each in _list(patterns))

    words = _compile_flags(file.with_name("compile_flags.txt"), source)
    try:
        for part in msgspec.convert(list(filter(None, yaml.load_all(text_of(file), yaml.BaseLoader))), list[_Fragment]):
            condition = part.condition or _Condition()
            if part.edits and fits(condition.path_match) and not fits(condition.path_exclude):
                starts = tuple(each[:-1] for each in _list(part.edits.remove) if each.endswith("*"))
                words = [each for each in words if each not in _list(part.edits.remove) and not each.startswith(starts)]
                words += _list(part.edits.add)
                if (named := part.edits.compilation_database) not in ("", "None", "Ancestors"):
                    words.append(f"{_DATABASE}{named}/{FILE_NAME}")
    except (yaml.YAMLError, regex.error, TimeoutError) as error:
        raise ValueError(error) from None
    return words


def _list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _properties(file: Path, source: Path) -> list[str]:
    import json5

    properties = msgspec.convert(json5.loads(text_of(file)), _Properties)
    chosen = min(properties.configurations, key=lambda each: "linux" not in each.name.lower(), default=_Configuration())
    folder = str(file.parent.parent)
    known = {**os.environ, **properties.env, "workspaceFolder": folder, "workspaceRoot": folder}

    def expanded(texts: list[str], depth: int = 0) -> Iterator[str]:
        for text in texts[:1000]:
            if not (found := re.search(r"\$\{(?:env[:.])?(.*?)\}", text)):
                yield text
            elif found[1] in known and depth < 4:
                values = [text.replace(found[0], str(each)) for each in _list(known[found[1]])]
                yield from expanded(values[: 1000 if not depth else 4], depth + 1)

    return [
        *(f"-I{os.path.normpath(each.rstrip('*'))}" for each in expanded(chosen.include_path) if each.rstrip("*")),
        *(f"-D{each}" for each in expanded(chosen.defines)),
        *(f"-include={each}" for each in expanded(chosen.forced_include)),
        *([f"-std={chosen.cpp_standard}"] if "++" in chosen.cpp_standard else []),
        *expanded(chosen.compiler_args),
        *(_DATABASE + each for each in expanded(_list(chosen.compile_commands)) if each),
    ]


_READERS: dict[str, Callable[[Path, Path], list[str]]] = {
    ".clangd": _clangd,
    "compile_flags.txt": _compile_flags,
    ".vscode/c_cpp_properties.json": _properties,
}
NAMES = tuple(_READERS)


def from_named_databases(inquiry: Inquiry) -> Iterator[Inferred]:
    """Those that stand where we wouldn't look."""
    for _, folder, words, _ in _settings(inquiry):
        for place in (folder / each.removeprefix(_DATABASE) for each in words if each.startswith(_DATABASE)):
            found = Inferred(origin=inquiry.shown(os.path.normpath(place)), inputs=(place,))
            try:
                entries = entries_building(inquiry.path, load_database(place)) if os.path.isfile(place) else []
                yield replace(found, entries=tuple(entries))
            except UserError as error:
                yield replace(found, notes=(str(error),))


def from_editors(inquiry: Inquiry) -> Iterator[Inferred]:
    for origin, folder, words, problem in _settings(inquiry):
        if problem:
            yield Inferred((), origin, notes=(f"{origin} can't be read ({problem}), so its flags aren't used",))
        elif flags := tuple(each for each in words if not each.startswith(_DATABASE)):
            yield Inferred((CompileCommand(inquiry.path, folder, "nvcc", flags),), origin)


def _settings(inquiry: Inquiry) -> Iterator[tuple[str, Path, list[str], str]]:
    """Each file's name, folder, words and problem. The nearest first."""
    for folder, name in ((folder, name) for folder in inquiry.folders for name in NAMES):
        if not os.path.isfile(file := folder / name):
            continue
        key, origin = key_of("editor", str(file), str(inquiry.path)), inquiry.shown(file)
        if not (kept := recall(key, list, inquiry.since_ns)):
            basis = Basis().add_variables(re.findall(r"\$\{(?:env[:.])?(\w+)", text_of(file)))
            basis.files.add_looked_at([str(file), str(folder / "compile_flags.txt")])
            try:
                kept = keep(key, list(_for_nvcc(_READERS[name](file, inquiry.path), folder)), basis)
            except (ValueError, TypeError, RecursionError) as error:
                yield origin, folder, [], " ".join(str(error).split())[:200] or type(error).__name__
                continue
        yield origin, folder, kept.value, ""


def _for_nvcc(words: list[str], folder: Path) -> Iterator[str]:
    """These settings serve an indexer, so much in them is no flag of the build."""
    yield from (each for each in words if each.startswith(_DATABASE))
    rest = in_nvccs_words([each for each in words if not each.startswith(_DATABASE)])
    for word in rest:
        option = OPTIONS.get(word.partition("=")[0])
        if found := _WITH_A_VALUE.fullmatch(word):
            name, value = found[1], found[2].strip() or next(rest, "")
            if name in ("-D", "-U"):
                yield from [name + re.sub(r'([\\,"])', r"\\\1", value)] * (not _FOR_THE_INDEXER.match(value))
            elif not _is_compilers_own(folder / value):
                yield from (name, f'"{value}"' if name in ("-I", "-isystem", "-include") else value)
        elif option and option.use in (Use.SAFE, Use.TARGET):
            whole = f"{word}={next(rest, '')}" if option.takes_value and "=" not in word else word
            yield from [whole] * (not _OLD_STANDARD.match(whole))


def _is_compilers_own(path: Path) -> bool:
    return bool(_COMPILERS_OWN.fullmatch(str(path))) or any(
        os.path.exists(each / "cuda_runtime.h") for each in (path, path.parent)
    )
