"""Compile a file by itself if it stands alone, and else through the files that include it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from warplens.analysis.artifacts import Artifacts, compile_variants, in_parallel
from warplens.analysis.binding import Binding
from warplens.analysis.guessing import compile_inferring
from warplens.analysis.inputs import Inputs, read_inputs
from warplens.analysis.result import IncluderSearch, Result, Skip, Status
from warplens.model import Code, Note, Severity, Span
from warplens.project.files import is_header, read_source
from warplens.source.attach import attach
from warplens.source.table import Kind
from warplens.source.text import Unreadable
from warplens.source.tokens import PreprocessorLine
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.unit import Variant

MAX_INCLUDERS = 8
HEAVY_PTX_BYTES = 2 << 20
_MOST_RANKED = 200
"""So many of the nearest sources are read for the kernels' names, and watched."""


class Compilation(Struct, frozen=True):
    inputs: Inputs
    binding: Binding
    search: IncluderSearch | None = None
    unbuilt: tuple[Result, ...] = ()
    """A skip for each includer that doesn't compile."""
    is_complete: bool = True
    """No includer was left out."""


def compile_file(inputs: Inputs, builder: Builder, job: Job) -> Compilation:
    """Raises as `read_inputs` and the builder do."""

    def alone() -> Compilation:
        return _bound(*compile_inferring(inputs, lambda each: compile_variants(each, builder, job), builder, job))

    if inputs.request.alone or inputs.request.build or not _may_be_included(inputs):
        return alone()
    first = None if _cannot_stand_alone(inputs) else alone()
    if first and _stands_alone(first.binding):
        return first
    candidates, looked_at = _candidates(inputs)
    found, rest = _compile_includers(inputs, candidates, builder, job)
    tried = [*found.values(), first.binding.artifacts if first else {}]
    files = (*looked_at, *(path for main in found for path in (main.document.path, *main.build.inputs)))
    search = IncluderSearch(
        files, tuple(made for each in tried for made in each.values()), tuple(main.document for main in found)
    )

    found = {main: made for main, made in found.items() if _may_include(made, inputs)}
    broken = {main: made for main, made in found.items() if not any(each.has_ptx for each in made.values())}
    if len(broken) == len(found):
        first = first or alone()
        if not found or _will_do(first):
            shown = broken if _has_ptx(first.binding) else {}
            return _with_notes(first, search, shown, rest)
        broken = {}
    # An error that passes through this file may well be its fault, unless the build leaves that includer out.
    has_build = any(main.build.entry for main in found if main not in broken)
    broken = {
        main: made
        for main, made in broken.items()
        if (has_build and not main.build.entry) or not _fails_in(made, inputs)
    }
    kept = {main: made for main, made in found.items() if main not in broken}
    artifacts = {variant: each for made in kept.values() for variant, each in made.items()}
    return _with_notes(_bound(inputs.through(kept), artifacts), search, broken, rest)


def _bound(inputs: Inputs, artifacts: Mapping[Variant, Artifacts]) -> Compilation:
    others = (each.document for each in inputs.includers.values())
    return Compilation(inputs, Binding(inputs.document, artifacts, inputs.source.tags, others))


def _may_be_included(inputs: Inputs) -> bool:
    document, build = inputs.document, inputs.build
    if is_header(document.path) or build.through:
        return True
    return build.entry is None and not any(item.name == "main" for item in document.items)


def _cannot_stand_alone(inputs: Inputs) -> bool:
    """As far as that is sure with no compile: the build says so, or nothing in it names one of its templates."""
    document = inputs.document
    if not is_header(document.path):
        return bool(inputs.build.through)
    lines = (each.tokens if isinstance(each, PreprocessorLine) else (each,) for each in document.lexed.code)
    words = [token.text for tokens in lines for token in tokens]
    asked = " ".join(each.argument for each in document.of_kind(Kind.KERNEL))
    return "#" not in words and any(
        kernel.item.is_template
        and not kernel.of_kind(Kind.INSTANCE)
        and kernel.item.plain_name not in asked
        and words.count(kernel.item.plain_name) == 1
        for kernel in attach(document).kernels
    )


def _has_ptx(binding: Binding) -> bool:
    return any(each.has_ptx for each in binding.artifacts.values())


def _stands_alone(binding: Binding) -> bool:
    artifacts, have_code = binding.artifacts.values(), [binding.has_code(each.item) for each in binding.judged]
    if any(each.refusal for each in artifacts):  # No includer would fare better.
        return True
    if not is_header(binding.document.path):
        return any(have_code) or not have_code
    return _has_ptx(binding) and all(each.has_ptx and not each.bad_requests for each in artifacts) and all(have_code)


def _will_do(alone: Compilation) -> bool:
    """Whether a file's own compile says more than its includers' errors would."""
    binding, inputs = alone.binding, alone.inputs
    if not is_header(inputs.document.path):
        return not inputs.build.through
    checked = [each for each in binding.judged if each.checks]
    have_code = [binding.has_code(each.item) for each in checked or binding.judged]
    return bool(have_code) and (all(have_code) if checked else any(have_code))


def _candidates(inputs: Inputs) -> tuple[list[Path], list[Path]]:
    """The likely includers, the best first; and the sources that could become one."""
    from warplens.project.include_graph import IncludeGraph

    request, path = inputs.request, inputs.document.path
    if inputs.build.through and not is_header(path):
        return list(inputs.build.through), []
    graph = IncludeGraph(path, request.folder, request.texts)

    def distance(file: Path) -> tuple[bool, int, int, Path]:
        return file not in request.texts, -len(os.path.commonpath([file, path])), len(file.parts), file

    def is_silent(file: Path) -> bool:
        with suppress(Unreadable):
            text = read_source(file)
            return not any(each.item.plain_name in text for each in kernels)
        return True

    found = sorted(dict.fromkeys((*graph.includers(), *inputs.build.through)), key=distance)
    if len(found) > MAX_INCLUDERS:  # One that names a kernel likely builds it.
        kernels = attach(inputs.document).kernels
        found[:_MOST_RANKED] = sorted(
            found[:_MOST_RANKED], key=lambda each: each not in request.texts and 1 + is_silent(each)
        )
    return found, [Path(each) for each in graph.sources[:_MOST_RANKED] if each != str(path)]


def _compile_includers(
    inputs: Inputs, candidates: Sequence[Path], builder: Builder, job: Job
) -> tuple[dict[Inputs, dict[Variant, Artifacts]], Sequence[Path]]:
    """With the candidates that are left. One that turns out not to include the file makes room for another."""

    def compile_through(main: Inputs) -> tuple[Inputs, dict[Variant, Artifacts]]:
        def compile_one(each: Inputs) -> dict[Variant, Artifacts]:
            return compile_variants(inputs.through([each]), builder, job)

        return compile_inferring(main, compile_one, builder, job, has_targets=bool(inputs.options.targets))

    found: dict[Inputs, dict[Variant, Artifacts]] = {}
    left = list(candidates)

    def take(most: int) -> dict[Variant, Artifacts]:
        most = min(most, MAX_INCLUDERS - sum(_may_include(made, inputs) for made in found.values()))
        batch, left[:most] = list(_read(inputs, left[:most])), []
        found.update(in_parallel(compile_through, batch, builder.jobs))
        return {variant: each for made in found.values() for variant, each in made.items()}

    # With no check to judge, the code is only for looking at, and a heavy includer takes minutes.
    while len(left) > 2 and not inputs.document.has_checks:
        before, made = len(left), take(max(1, len(found), sum(each in inputs.request.texts for each in left)))
        if len(left) == before:
            break
        if any(each.refusal for each in made.values()):
            return found, left
        if found and _builds_a_kernel(_bound(inputs.through(found), made).binding):
            if any(len((each.compiled and each.compiled.ptx) or "") >= HEAVY_PTX_BYTES for each in made.values()):
                return found, left
            break
    for _ in range(2):
        take(MAX_INCLUDERS)
    return found, left


def _builds_a_kernel(binding: Binding) -> bool:
    return not binding.judged or any(binding.has_code(each.item) for each in binding.judged)


def _read(inputs: Inputs, paths: Sequence[Path]) -> Iterator[Inputs]:
    request = inputs.request
    for path in paths:
        with suppress(Unreadable):
            asked = replace(request, path=path, text={**request.texts, **request.overlays}.get(path), own_checks=False)
            yield read_inputs(asked, header=inputs.options)


def _may_include(artifacts: Mapping[Variant, Artifacts], inputs: Inputs) -> bool:
    """A compile that failed may not have got so far."""
    own, name = os.path.realpath(inputs.document.path), f"/{inputs.document.path.name}"
    if not all(each.has_ptx for each in artifacts.values()):
        return True
    included = {path for each in artifacts.values() if each.compiled for path in each.compiled.includes}
    return any(os.path.realpath(path) == own for path in sorted(included, key=lambda path: not path.endswith(name)))


def _fails_in(artifacts: Mapping[Variant, Artifacts], inputs: Inputs) -> bool:
    own = os.path.realpath(inputs.document.path)
    messages = (message for each in artifacts.values() if each.compiled for message in each.compiled.messages)
    errors = (each for error in messages if error.severity is Severity.ERROR for each in (error, *error.notes))
    return any(each.path and os.path.realpath(each.path) == own for each in errors)


def _first_error(artifacts: Mapping[Variant, Artifacts]) -> Iterator[Note]:
    """Why a file doesn't compile."""
    for each in artifacts.values():
        errors = [one for one in (each.compiled.messages if each.compiled else ()) if one.severity is Severity.ERROR]
        if each.refusal or errors:
            path, line = (errors and errors[0].path) or each.unit.path, errors[0].line if errors else 1
            yield Note(Path(path), Span(max(line, 1)), str(each.refusal or errors[0].text))
            return


def _with_notes(
    compilation: Compilation,
    search: IncluderSearch,
    broken: Mapping[Inputs, Mapping[Variant, Artifacts]],
    rest: Sequence[Path],
) -> Compilation:
    inputs, document = compilation.inputs, compilation.inputs.document
    top, said, unbuilt = document.lines.whole(1), [], []
    for main, artifacts in broken.items():
        name, variant = main.document.path.name, next(iter(artifacts))
        problem = f"{name} doesn't compile, so what it builds of this file is neither shown nor checked"
        tell = document.warning if document.has_checks else document.info
        said.append(replace(tell(top, Code.NOT_RUN, problem), notes=tuple(_first_error(artifacts))))
        unbuilt.append(Result(name, 1, variant.target, Status.SKIPPED, Skip.NOT_BUILT, variant=variant))
    if rest:
        names = ", ".join(each.name for each in rest[:4]) + ", …" * (len(rest) > 4)
        count = min(len(search.documents), MAX_INCLUDERS)
        problem = (
            f"only {count} includer{'s are' if count > 1 else ' is'} compiled, and {len(rest)} more left out: {names}"
        )
        said.append(document.info(top, Code.NOT_RUN, f"{problem}; open or check one to judge this file there"))
    for flags in document.of_kind(Kind.FLAGS) if inputs.includers else ():
        problem = "these FLAGS are not used: this file doesn't stand alone, so it has the flags of its includers"
        said.append(document.warning(flags.span, Code.SETTINGS, problem))
    return replace(
        compilation,
        search=replace(search, notes=tuple(said)),
        unbuilt=tuple(unbuilt) if document.has_checks else (),
        is_complete=not broken and not rest,
    )
