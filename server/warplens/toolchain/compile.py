"""Compile a Unit to PTX with nvcc's own two steps: the host's preprocessor, then cicc."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from warplens.encoding import to_bytes, to_text
from warplens.lazy import lazy_pattern
from warplens.process import Cancel, Finished, run, scratch_folder
from warplens.project.dependencies import Dependencies, is_volatile
from warplens.project.files import is_saved
from warplens.project.flags import Flag, Route
from warplens.project.options import PLAIN_VALUE
from warplens.structs import replace
from warplens.toolchain import shim
from warplens.toolchain.faults import having_read, refuse_if_faulty, refuse_if_runaway
from warplens.toolchain.locate import Nvcc
from warplens.toolchain.preprocessed import Preprocessed, line_directive, read_preprocessed, split_search_list
from warplens.toolchain.steps import STEM, Plan, Refused, plan
from warplens.toolchain.unit import Compiled, Unit

_LISTS = ("-D", "-I", "-isystem", "-include")
_HOST_PATHS = ("-iquote", "-idirafter")
_HOST = "-DWARPLENS_HOST"
_PLACEHOLDER = lazy_pattern(r"(?:-I)?WARPLENS_LIST([0-9])")


def nvcc_words(flags: Sequence[Flag]) -> list[str]:
    """The flags that nvcc itself may see. Of an option that is given twice, the last counts."""
    words: dict[object, str] = {}
    for flag in flags:
        if flag.name not in (*_LISTS, "-U", *_HOST_PATHS) and not _is_odd(flag):
            key = flag if flag.name.startswith(("-X", "-diag", "-Werror")) else flag.name
            words.pop(key, None)
            words[key] = flag.name if flag.value is None else f"{flag.name}={flag.value}"
    return [*words.values(), "-Wno-deprecated-gpu-targets"]


def _is_odd(flag: Flag) -> bool:
    return flag.name == "-Xcompiler" and not (PLAIN_VALUE.fullmatch(flag.value or "") and "," not in (flag.value or ""))


def compile_plan(unit: Unit) -> Plan:
    """Raises Refused."""
    lists = [f"{name}=WARPLENS_LIST{number}" for number, name in enumerate(_LISTS)]
    words = [
        f"-arch={unit.target}",
        *["-lineinfo"] * unit.line_info,
        *nvcc_words(unit.flags),
        *lists,
        f"-Xcompiler={_HOST}",
    ]
    found = plan(unit.nvcc, ["-ptx", *words, f"{STEM}.cu", "-o", f"{STEM}.ptx"])
    programs = [os.path.basename(command[0]) for command in found.commands]
    # For some targets nvcc ends by having ptxas verify the PTX, which our own run of ptxas does too.
    if programs[1:] not in (["cicc"], ["cicc", "ptxas"]) or found.commands[0][-2] != "-o":
        raise Refused(f"with these flags nvcc would run {', '.join(programs)}, and not a preprocessor and then cicc")
    return found


def cuda_version(nvcc: Nvcc) -> int:
    """The major one; that of today's wheels if nvcc doesn't say."""
    with suppress(Refused):
        steps = plan(nvcc, ["-ptx", f"{STEM}.cu"])
        if found := re.search(r"__CUDACC_VER_MAJOR__=(\d+)", " ".join(steps.commands[0])):
            return int(found[1])
    return 13


def preprocessor_command(unit: Unit, steps: Plan, scratch: Path) -> list[str]:
    """It reads the source from standard input and writes to standard output."""
    words: list[str] = []
    own = [flag for flag in unit.flags if flag.route is Route.NVCC]
    for word in steps.command(0, scratch)[:-2]:
        if found := _PLACEHOLDER.fullmatch(word):
            name = _LISTS[int(found[1])]
            if not word.startswith("-I"):
                words.pop()
            flags = _macros(own) if name == "-D" else [flag for flag in own if flag.name == name]
            words += _spelled(flags)
        elif word == _HOST:
            words += (flag.value or "" for flag in unit.flags if _is_odd(flag))
            words += _spelled(flag for flag in unit.flags if flag.route is Route.HOST)
        else:
            words.append("-" if word == f"{STEM}.cu" else word)
    words += _spelled(flag for flag in unit.flags if flag.route is Route.PREPROCESSOR)
    if unit.folder != unit.path.parent:  # Only overlays can be there.
        words[1:1] = ["-iquote", str(unit.path.parent)]
    # From version 11, gcc counts columns on the screen, by reading the file on disk.
    is_recent_gcc = any(re.fullmatch(r"--gnu_version=(1[1-9]|[2-9][0-9])[0-9]{4}", word) for word in steps.commands[1])
    # Headers that include each other are an error at a depth of 200, but gcc would go on to try every way round.
    return [*words, "-Wp,-v", *["-fdiagnostics-column-unit=byte"] * is_recent_gcc, *["-fmax-errors=20"] * is_gcc(steps)]


def is_gcc(steps: Plan) -> bool:
    return not any(word.startswith("--clang") for word in steps.commands[1])


def _spelled(flags: Iterable[Flag]) -> list[str]:
    return [part for flag in flags for part in (flag.name, flag.value or "")]


def _macros(flags: Sequence[Flag]) -> list[Flag]:
    """-D and -U in their order. A definition that a later one replaces is dropped, as it would only cause a warning."""
    last: dict[tuple[str, str], Flag] = {}
    for flag in flags:
        if flag.name in ("-D", "-U"):
            key = flag.name, re.split("[=(]", flag.value or "")[0]
            last.pop(key, None)
            last[key] = flag
    return list(last.values())


def cicc_command(unit: Unit, steps: Plan, scratch: Path) -> list[str]:
    """It reads `scratch`/input.ii and writes `scratch`/output.ptx."""
    preprocessed = steps.command(0, scratch)[-1]
    words = steps.command(1, scratch)
    files = {preprocessed: str(scratch / "input.ii"), f"{STEM}.ptx": str(scratch / "output.ptx")}
    names = {"--orig_src_file_name": unit.path.name, "--orig_src_path_name": os.path.realpath(unit.path)}
    return [names.get(before) or files.get(word, word) for before, word in zip(["", *words], words, strict=False)]


def run_step(
    command: Sequence[str], unit: Unit, steps: Plan, scratch: Path, cancel: Cancel, low_priority: bool
) -> Finished:
    """Raises Refused if the step gives no answer, which says nothing about the source."""
    done = _run(command, unit, {**steps.env, "TMPDIR": str(scratch)}, cancel, low_priority)
    refuse_if_faulty(os.path.basename(command[0]), done, unit, scratch)
    return done


def _run(
    command: Sequence[str], unit: Unit, env: Mapping[str, str], cancel: Cancel, low_priority: bool, **files: IO[bytes]
) -> Finished:
    try:
        return run(
            command, cwd=unit.folder, env=env, timeout=unit.timeout, cancel=cancel, low_priority=low_priority, **files
        )
    except OSError as error:
        raise Refused(f"{os.path.basename(command[0])} can't be started: {error.strerror}") from None


def includes_itself(unit: Unit, includes: Iterable[str]) -> bool:
    namesakes = (path for path in includes if path.endswith(f"/{unit.path.name}"))
    return any(os.path.realpath(path) == os.path.realpath(unit.path) for path in namesakes)


def write_source(unit: Unit, text: bytes, scratch: Path) -> Path:
    path = scratch / "source.cu"
    path.write_bytes(line_directive(1, str(unit.path)) + text)
    return path


def trace_into(dependencies: Dependencies, scratch: Path, unit: Unit, steps: Plan, search: Iterable[str]) -> bool:
    """Add what a preprocessor read and looked for, and its include folders. False if it left no trace."""
    trace, toolkit = shim.read_trace(scratch, unit.folder), os.path.dirname(os.path.realpath(steps.folder or "/"))
    installed = "/usr/include/", "/usr/lib/gcc/", f"{steps.folder}/../", f"{toolkit}/targets/"
    dependencies.add_trace(trace, (os.path.join(unit.folder, each) for each in search), installed)
    return bool(trace)


def preprocess(
    unit: Unit,
    steps: Plan,
    scratch: Path,
    is_from_disk: bool,
    cancel: Cancel,
    low_priority: bool,
    further: Sequence[str] = (),
) -> tuple[Finished, Preprocessed, Dependencies]:
    command, source = preprocessor_command(unit, steps, scratch), write_source(unit, to_bytes(unit.text), scratch)
    command += further
    if is_from_disk:
        command = [str(unit.path) if word == "-" else word for word in command]
    texts = [unit.text, *(flag.value or "" for flag in unit.flags), *(text for _, text in unit.overlays)]
    dependencies = Dependencies(is_repeatable=not any(is_volatile(to_bytes(text)) for text in texts))
    shim.write_overlays(unit, scratch)
    with having_read(dependencies), source.open("rb") as stdin, (scratch / "stdout").open("wb") as output:
        done = _run(command, unit, shim.environment(steps, scratch), cancel, low_priority, stdin=stdin, output=output)
        is_traced = trace_into(dependencies, scratch, unit, steps, split_search_list(to_text(done.stderr))[0] or ())
        refuse_if_runaway(done, scratch)
        refuse_if_faulty(os.path.basename(command[0]), done, unit, scratch)
    done = replace(done, stdout=(scratch / "stdout").read_bytes())
    read = read_preprocessed(done.stdout, str(unit.path), str(unit.folder))
    if not is_traced:
        if unit.links or any(not is_saved(path, text) for path, text in unit.overlays):
            raise Refused(f"{command[0]} can't be made to read a header that isn't saved; save it first")
        dependencies.add_read(filter(os.path.isfile, read.includes)).is_repeatable = False
    dependencies.is_repeatable &= not done.status
    return done, read, dependencies


def compile_plainly(unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool = False) -> Compiled:
    with scratch_folder() as scratch:
        done, read, dependencies = preprocess(unit, steps, scratch, False, cancel, low_priority)
        # `#pragma once` can break a cycle of includes only if the preprocessor reads the file itself.
        if includes_itself(unit, read.includes) and is_saved(unit.path, unit.text):
            done, read, dependencies = preprocess(unit, steps, scratch, True, cancel, low_priority)
            read.includes[str(unit.path)] = 0
        log, ptx = split_search_list(to_text(done.stderr))[1], None
        if not done.status:
            with having_read(dependencies):
                ptx, said = compile_preprocessed(done.stdout, unit, steps, scratch, cancel, low_priority)
            log += said
    compiled = Compiled(str(unit.folder), ptx, log, read.includes, read.expanded, dependencies, read.headers)
    # A failure that names no line is the machine's, such as a full disk.
    dependencies.is_repeatable &= ptx is not None or any(message.path for message in compiled.messages)
    return compiled


def compile_preprocessed(
    text: bytes, unit: Unit, steps: Plan, scratch: Path, cancel: Cancel, low_priority: bool
) -> tuple[str | None, str]:
    """The PTX, and what cicc said."""
    (scratch / "input.ii").write_bytes(text)
    done = run_step(cicc_command(unit, steps, scratch), unit, steps, scratch, cancel, low_priority)
    return read_output(scratch, done.status), to_text(done.stdout + done.stderr)


def read_output(scratch: Path, status: int) -> str | None:
    with suppress(FileNotFoundError):
        return None if status else to_text((scratch / "output.ptx").read_bytes())
    return None
