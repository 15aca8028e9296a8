"""Compile one source as one side has it."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from warplens.analysis.file_options import read_file_options
from warplens.analysis.host_errors import despite_host_errors
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.analysis.result import Analysis
from warplens.code.instructions import Origin
from warplens.diff.builds import pointed_back
from warplens.diff.kernel import MachineCode, SideKernel, side_kernel
from warplens.diff.linking import exports
from warplens.diff.roles import is_for_people
from warplens.diff.sides import Side
from warplens.encoding import to_text
from warplens.model import Code, Diagnostic, Note, Severity, Span
from warplens.project.build import Build
from warplens.structs import replace
from warplens.toolchain.assemble import ptxas_plan
from warplens.toolchain.builder import Builder, Job

_ABOUT_THE_CODE = (Code.NVCC, Code.PTXAS, Code.TOOLCHAIN, Code.UNREADABLE, Code.SETTINGS, Code.BAD_INSTANCE)
_MOST_ERRORS = 4


class SideCode(Struct, frozen=True):
    kernels: Sequence[SideKernel] = ()
    error: Diagnostic | None = None
    """With one, the kernels are those of a text with no failing host code, which may lack instances."""
    warnings: Sequence[Diagnostic] = ()
    included: Collection[str] = ()
    variant_names: Collection[str] = ()


def compile_side(
    side: Side, name: str, read: set[str], build: Build, asked: Request, builder: Builder, job: Job
) -> SideCode:
    """`read` are the files that it is expected to read. Fewer overlays let more compiles come from the cache.

    `asked` has the user's choices.
    """
    path = Path(os.path.normpath(side.root / name))
    text = to_text(side.read(name)) if name in side.differs else None

    def request(names: Collection[str]) -> Request:
        overlay = side.overlay({*names} - {name})
        own = replace(build, primed=build.primed and not overlay.texts)  # A preamble is read from the disk.
        return replace(asked, path=path, text=text, overlays=overlay.texts, links=overlay.links, build=own)

    def attempt(names: Collection[str]) -> Analysis:
        return analyse(request(names), builder, job)

    analysis = attempt(read)
    if analysis.build and (found := pointed_back(analysis.build)).flags != analysis.build.flags:
        build = replace(pointed_back(build), flags=found.flags)
        analysis = attempt(read)
    if not analysis.artifacts and analysis.variant_names:
        return SideCode(variant_names=analysis.variant_names)
    seen = {os.path.relpath(each, side.root) for each in analysis.includes} - {name}
    if not (seen & side.differs) <= read or _is_missing(analysis, side.differs - read):
        analysis = attempt(read := read | {each for each in side.differs if not is_for_people(each)})
    # A header that git neither tracks nor ignores, and that the revision can't do without, was generated.
    while lacking := _is_missing(analysis, (read & side.checkout.listing.untracked) - side.listing.blobs.keys()):
        analysis = attempt(read := read - lacking)
    if errors := _errors(analysis):
        notes = tuple(Note(each.path, each.span, each.message) for each in errors[:_MOST_ERRORS])
        partial = despite_host_errors(request(read), analysis, builder, job)
        kernels = list(_kernels(partial)) if partial and _is_assembled(partial) else []
        outcome = (
            "only its kernels that differ without the failing host code are listed"
            if kernels
            else "it was not compared"
        )
        problem = f"{name} doesn't compile in {side.title}, so {outcome}: {errors[0].message}"
        return SideCode(kernels, Diagnostic(path, Span(1), Severity.ERROR, Code.NOT_COMPARED, problem, notes))
    warnings = [
        each for each in analysis.diagnostics if each.code is Code.SETTINGS and each.severity is Severity.WARNING
    ]
    if analysis.no_sass:
        problem = f"instructions are counted in PTX, and machine code is not compared: {analysis.no_sass}"
        warnings.append(Diagnostic(side.root, Span(1), Severity.WARNING, Code.TOOLCHAIN, problem))
    included = {str(each) for each in analysis.includes} - {str(path)}
    return SideCode(
        list(_kernels(analysis)),
        None,
        [replace(each, span=Span(1)) for each in warnings],
        included,
        analysis.variant_names,
    )


def _errors(analysis: Analysis) -> list[Diagnostic]:
    options = read_file_options(analysis.document) if analysis.document else None
    errors = [each for each in analysis.diagnostics if each.is_error and each.code in _ABOUT_THE_CODE]
    errors += options.diagnostics if options and options.fault else ()
    made = analysis.artifacts.values()
    if not errors and not _is_assembled(analysis):
        cause = next((str(each.refusal) for each in made if each.refusal), "the compiler gave no code")
        errors.append(Diagnostic(analysis.path, Span(1), Severity.ERROR, Code.TOOLCHAIN, cause))
    return errors


def _is_assembled(analysis: Analysis) -> bool:
    made = analysis.artifacts.values()
    return bool(made) and all(each.assembled and each.assembled.cubin for each in made)


def _is_missing(analysis: Analysis, names: Collection[str]) -> set[str]:
    """Those of these files that the preprocessor may have looked for in vain."""
    logs = (each.compiled.log for each in analysis.artifacts.values() if each.compiled and not each.has_ptx)
    lines = [line for log in logs for line in log.splitlines() if "No such file" in line or "file not found" in line]
    return {name for name in names for line in lines if os.path.basename(name) in line.partition("error")[2]}


def _kernels(analysis: Analysis) -> Iterator[SideKernel]:
    machines = {}
    for variant, made in analysis.artifacts.items():
        assert made.assembled and made.assembled.cubin
        machines[variant] = machine = MachineCode(made.assembled.cubin, made.sass, ptxas_plan(made.unit).identity)
        if made.assembled.relocatable:
            blank = SideKernel(
                "",
                analysis.path,
                Origin(str(analysis.path), 1),
                variant.name,
                variant.target,
                made.module,
                machine,
                None,
            )
            yield from exports(blank)
    yield from (side_kernel(each, analysis.path, machines[each.variant]) for each in analysis.built)
