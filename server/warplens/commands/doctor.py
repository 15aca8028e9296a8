"""`warplens doctor`: what was found, and where."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warplens import __version__
from warplens.analysis.file_options import FileOptions, read_file_options
from warplens.analysis.includers import compile_file
from warplens.analysis.inputs import load, read_inputs
from warplens.commands.compiling import CompileOptions
from warplens.commands.context import Context, Json
from warplens.devices import describe, find_devices
from warplens.encoding import to_text
from warplens.model import UserError
from warplens.process import run as run_program
from warplens.project.build import Build, build_for
from warplens.project.cache import MAX_BYTES, DiskCache, cache_folder
from warplens.runs.launchers import find_launchers
from warplens.runs.suites import read_suites
from warplens.source.text import Unreadable
from warplens.toolchain.assemble import ptxas_plan
from warplens.toolchain.builder import Job
from warplens.toolchain.compile import compile_plainly, compile_plan
from warplens.toolchain.locate import MissingTool, find_filecheck, find_nvcc, find_tool
from warplens.toolchain.preamble.selftest import self_test
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Unit

OPTIONS = CompileOptions
_PROBE = "__global__ void probe(int* p) { *p = 1; }\n"


class Fact(Struct, frozen=True):
    section: str
    name: str
    value: str
    origin: str = ""
    is_fatal: bool = False
    """No check can run until this is put right."""


class DoctorReport(Struct, frozen=True):
    facts: tuple[Fact, ...]

    @property
    def ok(self) -> bool:
        return not any(each.is_fatal for each in self.facts)


def run(asked: CompileOptions, context: Context) -> DoctorReport:
    options = asked.resolve(context)
    path = options.paths[0] if options.paths else context.folder
    if not os.path.exists(path):
        raise UserError(f"{context.shown(path)}: no such file or folder")
    file = None if path.is_dir() else path
    build = build_for(file or path / "warplens-probe.cu", options.choices, may_infer=file is not None)
    try:
        written = read_file_options(load(options.request(file, context))) if file else FileOptions()
    except Unreadable as problem:
        raise UserError(f"{context.shown(path)}: {problem}") from None
    if file and build.provenance.may_add:  # Only a compile tells what the file lacks.
        with suppress(UserError):
            build = compile_file(
                read_inputs(options.request(file, context)), options.builder(context), Job(context.cancel)
            ).inputs.build
    facts = (
        Fact("toolchain", "warplens", __version__),
        *_toolchain(build, written, context, options.no_cache),
        Fact("machine", "cache", f"{cache_folder()}, at most {MAX_BYTES >> 20} MiB"),
        Fact("machine", "GPUs", _gpus(context)),
        *(Fact("launchers", name, found or "not found") for name, found in find_launchers().items()),
        *_project(build, written),
    )
    return DoctorReport(facts)


def _gpus(context: Context) -> str:
    try:
        return describe(find_devices(cancel=context.cancel))
    except UserError as error:
        return str(error)


def _toolchain(build: Build, written: FileOptions, context: Context, no_cache: bool) -> Iterator[Fact]:
    name = "nvcc"
    try:
        nvcc = find_nvcc(build.nvcc, build.nvcc_origin)
        said = to_text(run_program([nvcc.path, "--version"], timeout=60).stdout)
        version = re.search(r"V([0-9.]+)", said)
        yield Fact("toolchain", name, f"{nvcc.path}, version {version[1] if version else 'unknown'}", nvcc.origin)
        name = "compiling"
        target = next(iter(written.targets or build.targets))
        flags = tuple(
            each for each in build.flags_for(target) if each.name in ("-ccbin", "-allow-unsupported-compiler")
        )
        unit = Unit(nvcc, Path("/warplens-probe.cu"), _PROBE, _PROBE, flags, target, build.timeout)
        steps = compile_plan(unit)
        yield Fact("toolchain", "toolkit", os.path.dirname(os.path.realpath(steps.folder)))
        yield Fact("toolchain", "host compiler", steps.commands[0][0])
        if errors := [each.text for each in compile_plainly(unit, steps, context.cancel).messages]:
            raise Refused(errors[0])
        name = "ptxas"
        yield Fact("toolchain", name, ptxas_plan(unit).command(0, Path())[0])
    except (UserError, Refused, MissingTool, OSError) as problem:
        yield Fact("toolchain", name, str(problem), is_fatal=True)
        return
    yield _optional("nvdisasm", lambda: find_tool("nvdisasm", steps.folder))
    yield _optional("cuobjdump", lambda: find_tool("cuobjdump", steps.folder))
    yield _optional("FileCheck", find_filecheck)
    disk = None if no_cache else DiskCache(cache_folder())
    why_not = self_test(unit, steps, disk, context.cancel) if build.primed else "`primed` is false in the settings"
    yield Fact("toolchain", "primed compiler", f"off: {why_not}" if why_not else "on: it passed its self-test")


def _optional(name: str, find: Callable[[], str]) -> Fact:
    try:
        return Fact("toolchain", name, find())
    except MissingTool as problem:
        return Fact("toolchain", name, str(problem))


def _project(build: Build, written: FileOptions) -> Iterator[Fact]:
    yield Fact("project", "settings", str(build.settings.path or "no warplens.toml"))
    yield from (Fact("project", "suite", suite.name) for suite in read_suites(build.settings))
    yield Fact("project", "flags from", build.provenance.summary)
    if build.entry:
        yield Fact(
            "project",
            "command" if build.provenance.may_add else "database entry",
            f"{build.entry.file}, built by {build.entry.compiler}",
        )
    if build.filecheck:
        yield Fact("project", "judged by", f"FileCheck, on cuobjdump's {build.filecheck.output}")
    declared = {target: f"ARCH on line {span.line}" for target, span in written.targets.items()}
    targets = declared or dict.fromkeys(build.targets, build.targets_origin)
    yield from (Fact("project", "target", str(target), origin) for target, origin in targets.items())
    flags = {
        (str(flag), flag.origin): None for target in targets for flag in (*build.flags_for(target), *written.flags)
    }
    yield from (Fact("project", "flag", *each) for each in flags)
    named = written.variants or build.variants
    yield from (Fact("project", "variant", f"{name} = {' '.join(map(str, own))}") for name, own in named.items())
    yield from (Fact("project", severity.value, text) for severity, text in build.notes)
    yield from (Fact("project", "error", f"line {each.span.line}: {each.message}") for each in written.diagnostics)


def to_json(report: DoctorReport, context: Context) -> Json:
    rows = [
        {"section": each.section, "name": each.name, "value": each.value, "origin": each.origin or None}
        for each in report.facts
    ]
    return {"version": 1, "ready": report.ok, "findings": rows}
