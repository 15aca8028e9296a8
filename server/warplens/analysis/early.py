"""Judge the kernels that an edit touched, compiled on their own. That may not be the build's code: none passes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from warplens.analysis.artifacts import Artifacts, assemble, disassemble
from warplens.analysis.binding import Binding
from warplens.analysis.bodies import folded
from warplens.analysis.inputs import Inputs, Request, read_inputs
from warplens.analysis.judge import judge_kernel, settle
from warplens.analysis.kernel_diagnostics import kernel_diagnostics
from warplens.analysis.pipeline import with_sass
from warplens.analysis.result import Analysis, Result, Status
from warplens.checks.judge import needs_sass
from warplens.checks.mistakes import mistakes
from warplens.code.ptx import TAG_PREFIX
from warplens.lazy import lazy_pattern
from warplens.model import Code
from warplens.source.attach import FILE_KINDS, Kernel
from warplens.source.document import Document
from warplens.source.instances import Instantiated
from warplens.source.items import Item
from warplens.source.table import Kind
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.sliced import Wanted
from warplens.toolchain.unit import Variant

MOST_KERNELS = 3
_FUNCTION_ADDRESS = lazy_pattern(r"(&[\w:]+)\([^()]*\)")
"""As an argument of a template, it is demangled with its parameters."""
_LEAST_PTX_BYTES = 12_000
_LEAST_INCLUDES = 300
"""With less of both, the whole compile is about as quick. The runtime alone is some 200 files."""


class Focus(Struct, frozen=True):
    """What a save is likely to be about."""

    built: Analysis
    """The file's last analysis with code."""
    since: Document | None = None
    """A later text than that, which was saved too."""
    in_view: Result | None = None
    """One of `built`."""


def is_worth_it(made: Artifacts) -> bool:
    if not made.compiled or made.compiled.ptx is None or not made.unit.primed:
        return False
    return len(made.compiled.ptx) >= _LEAST_PTX_BYTES or len(made.compiled.includes) >= _LEAST_INCLUDES


def prepare(request: Request, built: Analysis, builder: Builder, job: Job, in_view: Result | None = None) -> None:
    """Get ready for an early analysis of the next edit, in two variants at most. Raises as `early_stages` does."""
    ranked = _ranked([each for each in built.with_code if _is_fit(each)], in_view)
    if not ranked or not built.document or built.document.is_renumbered:
        return
    inputs, failing = read_inputs(request, built.document), (each for each in ranked if each.status is Status.FAILED)
    for variant in dict.fromkeys(each.variant for each in [ranked[0], *islice(failing, 1)]):
        wanted = _asked(inputs, _one_of_each([each for each in ranked if each.variant == variant]))[1]
        builder.slicer.prepare(built.artifacts[variant].unit, built.text, wanted, job.cancel)


def early_stages(request: Request, focus: Focus, builder: Builder, job: Job) -> Iterator[Analysis]:
    """As `stages`, of a few kernels in one variant; or nothing. Raises as `stages` and the builder do."""
    inputs, old = read_inputs(request), focus.built.document
    document = inputs.document
    if not old or inputs.build.filecheck or document.is_renumbered or _options(old) != _options(document):
        return
    chosen = _chosen(document, old, focus)
    for variant in dict.fromkeys(each.variant for each in chosen):
        wanted = _one_of_each([each for each in chosen if each.variant == variant])[:MOST_KERNELS]
        source, asked = _asked(inputs, wanted)
        unit = focus.built.artifacts[variant].unit
        if (variant.main or variant in inputs.variants) and builder.slicer.is_prepared(unit, document.path):
            if compiled := builder.slicer.compile(unit, asked, job.cancel):
                yield from _judged(inputs, source, variant, Artifacts(unit, compiled=compiled), builder, job)
            return


def with_early_sass(early: Analysis, builder: Builder, job: Job) -> Analysis:
    """Raises Cancelled."""
    artifacts = {variant: assemble(made, builder, job) for variant, made in early.artifacts.items()}
    return with_sass(replace(early, artifacts=artifacts, headers=()), builder, job)


def _options(document: Document) -> list[tuple[str, str]]:
    found = (each for each in document.directives if each.kind in FILE_KINDS or each.spec.name == "TUNE")
    return [(each.name, each.argument) for each in found]


def _is_fit(result: Result) -> bool:
    return result.built is not None and is_worth_it(result.built.artifacts)


def _ranked(results: Sequence[Result], in_view: Result | None) -> list[Result]:
    def rank(result: Result) -> tuple[bool, ...]:
        is_stub = bool(result.built and result.built.is_stub)
        return result is not in_view, result.status is not Status.FAILED, not result.verdicts, is_stub

    return sorted(results, key=rank)


def _chosen(document: Document, old: Document, focus: Focus) -> list[Result]:
    """The instances of the edited kernels; else some that use an edited function; else the one in view."""
    edited = (focus.since and _edited(document, focus.since)) or _edited(document, old)
    known = _ranked([each for each in focus.built.with_code if _is_fit(each)], focus.in_view)
    names = {each.name for each in edited}
    own = [(each.kernel.item.name, each) for each in known if each.kernel and _is_own(each, old)]
    if touched := [each for name, each in own if name in names]:
        return touched
    users = _users(document, edited)
    if user := next((name for name, _ in own if name in users), None):
        return [each for name, each in own if name == user]
    spans = [range(each.first_line, each.last_line + 1) for each in old.items if each.name in names]
    for result in known if spans else ():
        assert result.built
        functions = (result.built.ptx, *result.built.module.callees(result.built.ptx))
        origins = {origin for each in functions for chain in set(each.origins) for origin in chain}
        if any(path in focus.built.own_paths and line in span for path, line in origins for span in spans):
            return [each for each in known if each.name == result.name]
    # An edited constant or host function may be what gives a template its arguments.
    sure = [each for each in known if each.built and (each.spellings or not each.built.name.arguments)]
    return [each for each in sure if each.name == sure[0].name]


def _users(document: Document, used: Sequence[Item]) -> set[str]:
    """The names of the definitions that mention one of these, also through others."""
    mentioning = defaultdict(list)
    for item in document.items if used else ():
        for word in set(re.findall(r"\w+", document.text[item.start : item.end])):
            mentioning[word].append(item)
    found = list(used)
    for item in found:
        found += mentioning.pop(item.plain_name, ())
    return {each.name for each in found}


def _is_own(result: Result, document: Document) -> bool:
    return result.built is not None and result.built.document is document


def _edited(new: Document, old: Document) -> list[Item]:
    known = {old.text[each.start : each.end] for each in old.items}
    return [each for each in new.items if new.text[each.start : each.end] not in known]


def _one_of_each(results: Sequence[Result]) -> list[Result]:
    first: dict[object, Result] = {}
    for each in results:
        first.setdefault(each.kernel or each.name, each)
    return list(first.values())


def _asked(inputs: Inputs, results: Sequence[Result]) -> tuple[Instantiated, Wanted]:
    """An instance is asked for by its INSTANCE line, whose arguments may have new values, and else by its name."""
    document, tags, kept, requests = inputs.document, inputs.source.tags, set[int](), list[str]()
    definitions, asking = defaultdict(list), defaultdict(list)
    for item in document.items:
        definitions[item.name, item.shape].append(item)
    for each in tags:
        asking[each.item.name].append(each)
    for result in results:
        assert result.built
        name, known = result.built.name, result.built.item
        namesakes, own = (definitions[known.name, known.shape], asking[known.name]) if known else ([], [])
        if own and result.spellings:
            tag = next((each for each in own if each.arguments in result.spellings), own[0])
            kept.add(tag.directive.line)
        else:
            is_overloaded = len({each.signature and each.signature.declarator for each in namesakes}) > 1
            spelled = _FUNCTION_ADDRESS.sub(r"\1", str(name))
            cast = f"(void (*){name.parameters})" * is_overloaded
            requests.append(f"__attribute__((device)) void* {TAG_PREFIX}00{len(requests)} = (void*){cast}{spelled};")
    source = inputs.instantiated({tag.directive.line for tag in tags} - kept)
    return source, Wanted(document.path, source.text, "\n".join(requests))


def _judged(
    inputs: Inputs, source: Instantiated, variant: Variant, made: Artifacts, builder: Builder, job: Job
) -> Iterator[Analysis]:
    document, slow = inputs.document, set[str]()
    binding = Binding(document, {variant: made}, source.tags)
    results: dict[Kernel, list[Result]] = {}
    for kernel in (each for each in binding.judged if binding.entries(each.item, variant)):
        # The other kernels aren't there to compare with, and a mistaken check is for the whole analysis to name.
        left_out = {*kernel.of_kind(Kind.EQUALS), *dict(mistakes(kernel, document, [], None))}
        kernel = replace(kernel, directives=tuple(each for each in kernel.directives if each not in left_out))
        results[kernel] = [each for each in judge_kernel(inputs, binding, kernel, {}, slow) if each.built]

    def analysis() -> Analysis:
        said = (each for kernel, own in results.items() for each in kernel_diagnostics(document, kernel, own))
        return Analysis(
            path=document.path,
            text=document.text,
            document=document,
            results=tuple(
                replace(each, status=Status.PENDING) if each.status is Status.PASSED else each
                for each in folded(results)
            ),
            diagnostics=tuple(each for each in said if each.code == Code.CHECK_FAILED),
            build=inputs.build,
            kernels=tuple(each for each in results if not each.body),
            artifacts={variant: made},
            is_final=False,
            own_paths=binding.own_paths,
        )

    yield analysis()
    on_sass = any(needs_sass(each) for kernel in results for each in kernel.checks)
    for step in (assemble, disassemble) if on_sass else (assemble,):
        made = step(made, builder, job)
        if made.refusal or made.is_rejected:
            return
        results = {kernel: [settle(each, made, binding, slow) for each in own] for kernel, own in results.items()}
        yield analysis()
