"""Flags from a CMake project that has no database, by a configure into the cache folder."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.process import Cancel
from warplens.project.cache import cache_folder, key_of
from warplens.project.database import FILE_NAME
from warplens.project.infer.inquiry import Inferred, Inquiry
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.survey import Lookup, Survey, look_up, new_basis, run_tool
from warplens.project.infer.switches import is_on, only_adds, turns_cuda_on
from warplens.project.infer.tree import read_tree, text_of
from warplens.project.programs import which
from warplens.structs import replace

NAME = "CMakeLists.txt"
MAX_FOLDERS = 32
"""How many configured folders the cache keeps."""
MAX_PROJECTS = 60
_PROJECT = lazy_pattern(r"(?im)^[ \t]*project[ \t]*\(")
_ALWAYS = (
    "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    "-DFETCHCONTENT_FULLY_DISCONNECTED=ON",
    # CMake 4 refuses older projects without it.
    "-DCMAKE_POLICY_VERSION_MINIMUM=3.5",
    # CUTLASS, which many projects hold, would spend minutes on generating its library's sources.
    "-DCUTLASS_ENABLE_LIBRARY=OFF",
    "-DCUTLASS_ENABLE_PROFILER=OFF",
)
_VARIABLES = ("CUDAARCHS", "CUDAFLAGS", "CUDAHOSTCXX", "CXX", "CXXFLAGS", "CMAKE_BUILD_TYPE", "CMAKE_PREFIX_PATH")
_ENTRY = lazy_pattern(r"^([\w.+-]+):(\w+)=(.*)$", re.MULTILINE)
_PARTS = {"TEST": "TEST|TESTS|TESTING", "EXAMPLE": "EXAMPLES?", "SAMPLE": "SAMPLES?", "BENCH": "BENCH|BENCHMARKS?"}


def build_files(inquiry: Inquiry) -> list[Path]:
    """The outermost first. A list with no project() of its own is only a part of another."""
    found = (folder / NAME for folder in inquiry.folders[::-1])
    return [each for each in found if _PROJECT.search(text_of(each))]


def from_lists(lists: Sequence[Path], inquiry: Inquiry) -> Iterator[Inferred]:
    """The outermost first, unless it gathers so many projects that it would take minutes."""
    if len(lists) > 1 and (count := _projects_below(lists[0])) > MAX_PROJECTS:
        alone = from_cmake(lists[-1], inquiry)
        doubt = f"it was configured alone, and not as one of the {count} projects of {inquiry.shown(lists[0])}"
        yield from [replace(alone, doubt=alone.doubt or doubt)] * bool(alone.entries)
    yield from (from_cmake(each, inquiry) for each in lists)


def _projects_below(lists: Path) -> int:
    if known := recall(key := key_of("projects", str(lists)), int):
        return known.value
    basis = Basis()
    basis.files.add_read([str(lists)], by_contents=True)
    found = (each for each in _cmake_files(lists.parent) if each.endswith(NAME) and each != str(lists))
    return keep(key, sum(bool(_PROJECT.search(text_of(each))) for each in found), basis).value


def from_cmake(lists: Path, inquiry: Inquiry) -> Inferred:
    def configure(options: Sequence[str]) -> Lookup:
        title = f"Configuring {inquiry.shown(lists)}"
        return look_up(inquiry, lists, options, title, lambda cancel: _configure(lists, options, inquiry, cancel))

    found, options = configure(()), []
    if not found.rows and (options := _other_options(found, inquiry.path.relative_to(lists.parent))):
        more = configure(options)
        found = replace(more if more.rows or not more.problem else found, inputs=[*found.inputs, *more.inputs])
    # Leaving the tests out changes no other file's flags, but for a file that is off by default there may be many ways.
    turned_on = " ".join(each for each in options if not each.endswith("=OFF"))
    doubt = f"it builds this file only with an option, such as {turned_on}" if turned_on and found.rows else ""
    unnamed = found.facts.get("default target", [])
    names_target = not any(word in str(found.rows) for word in unnamed)
    return replace(found.inferred(lists, inquiry), doubt=doubt, names_target=names_target)


def _other_options(found: Lookup, file: Path) -> list[str]:
    """Turn on CUDA and the part that holds the file; and if the configure failed, turn off the other parts."""
    options = [f"-D{name}=ON" for name in found.facts.get("off", []) if turns_cuda_on(name)]
    options += found.facts.get("backends", [])
    for names in _PARTS.values():
        holds_it = any(re.fullmatch(names, part.upper()) for part in file.parent.parts)
        if holds_it or found.problem:
            candidates = (name for name in found.facts.get("off" if holds_it else "on", []))
            value = "ON" if holds_it else "OFF"
            options += (f"-D{name}={value}" for name in candidates if re.search(f"(?:^|_)(?:{names})$", name.upper()))
    return options


def _configure(lists: Path, options: Sequence[str], inquiry: Inquiry, cancel: Cancel) -> Survey:
    basis, source = new_basis(inquiry), lists.parent
    read = {str(lists), *_cmake_files(inquiry.root)}
    text = "\n".join(map(text_of, read))
    basis.files.add_read(read, by_contents=True)
    basis.add_variables([*_VARIABLES, *(set(re.findall(r"ENV\{(\w+)", text)) - {"PATH", "PWD"})])
    if not re.search(r"(?i)cuda|\.cu\b", text):
        return Survey(basis)
    if not (cmake := which("cmake")):
        return Survey(basis, problem="needs CMake, which isn't installed")
    caches = sorted(each for start in ("build", "cmake-build") for each in source.glob(f"{start}*/CMakeCache.txt"))
    basis.files.add_looked_at(map(str, caches)).add_prefixes(str(source / each) for each in ("build", "cmake-build"))
    try:
        build = _empty_folder(key_of(str(lists), str(inquiry.nvcc), str(inquiry.python), *options)[:16])
    except OSError as error:
        return Survey(basis, problem=f"can't be configured in {cache_folder()} ({error.strerror})")
    words = [cmake, "-S", str(source), "-B", str(build), "-G", "Unix Makefiles" if which("make") else "Ninja"]
    words += [*_users_options(caches, source), *_ALWAYS, *options]
    words += [f"-DCMAKE_CUDA_COMPILER={inquiry.nvcc}"] if inquiry.nvcc else []
    done = run_tool(words, source, inquiry, inquiry.configure_seconds, cancel, build)
    if done.timed_out:
        limit = f"{inquiry.configure_seconds:g} s (`configure-timeout` in warplens.toml raises that)"
        return Survey(basis, problem=f"wasn't configured within {limit}")
    rows = []
    # A library that is missing fails the last step, by when the commands have been written.
    with suppress(OSError, ValueError):
        rows = [each for each in json.loads(to_text((build / FILE_NAME).read_bytes())) if "nvcc" in each["command"]]
        basis.files.add_place(str(build / FILE_NAME))
    entries = _ENTRY.findall(text_of(build / "CMakeCache.txt"))
    facts: dict[str, list[str]] = {"on": [], "off": [], "backends": []}
    for name, kind, value in entries:
        if kind == "BOOL" and only_adds(name):
            facts["on" if is_on(value) else "off"].append(name)
        elif name.endswith("-STRINGS"):
            choices = (each for each in value.split(";") if each.lower() == "cuda")
            facts["backends"] += (f"-D{name.removesuffix('-STRINGS')}={each}" for each in choices)
        elif name == "CMAKE_CUDA_ARCHITECTURES" and value.isdigit() and value not in text + str(words):
            facts["default target"] = [f"arch=compute_{value},"] * ("CUDAARCHS" not in os.environ)
    problem = f"fails to configure ({_first_error(to_text(done.stderr))})" if done.status and not rows else ""
    return Survey(basis, rows, problem, facts)


def _cmake_files(root: Path) -> Iterator[str]:
    builds: tuple[str, ...] = ()
    for folder, names in read_tree(root).files.items():
        builds += (f"{folder}/",) * ("CMakeCache.txt" in names and NAME not in names)
        if not f"{folder}/".startswith(builds):
            yield from (f"{folder}/{name}" for name in names if name == NAME or name.endswith((".cmake", ".in")))


def _users_options(caches: Sequence[Path], source: Path) -> list[str]:
    """Those of a build folder that was configured with no database."""
    for cache in caches:
        entries = _ENTRY.findall(text_of(cache))
        if any(name == "CMAKE_HOME_DIRECTORY" and Path(value) == source for name, _, value in entries):
            return [
                f"-D{name}:{kind}={value}"
                for name, kind, value in entries
                if kind not in ("INTERNAL", "STATIC", "FILEPATH") and str(cache.parent) not in value
            ]
    return []


def _empty_folder(name: str) -> Path:
    """It outlasts the configure, since the commands name generated headers in it."""
    parent = cache_folder() / "configured"
    (parent / name).mkdir(parents=True, exist_ok=True)
    by_age = sorted(parent.iterdir(), key=os.path.getmtime, reverse=True)
    for each in (parent / name, *by_age[MAX_FOLDERS:]):
        shutil.rmtree(each, ignore_errors=True)
    (parent / name).mkdir(exist_ok=True)
    return parent / name


def _first_error(log: str) -> str:
    found = re.search(r"(?ms)^CMake Error:? ?(.*?)(?:\n\n\n|\nCall Stack|\nCMake |\Z)", log)
    said = " ".join((found[1] if found else log).split())
    return (said if len(said) <= 300 else f"{said[:300]}…") or "CMake gave no reason"
