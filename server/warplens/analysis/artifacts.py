"""Take one variant of a file through the toolchain. Each step gives new Artifacts."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import IntEnum, auto
from typing import TypeVar

from msgspec import Struct, field

from warplens.analysis.inputs import Inputs, Request, load
from warplens.code.linking import linked_registers, with_linked_shared
from warplens.code.occupancy import MAX_STATIC_SHARED
from warplens.code.ptx import Module
from warplens.code.resources import Resources
from warplens.lazy import cached_property
from warplens.model import Severity
from warplens.project.flags import Flag
from warplens.source.instances import Instantiated, instantiate
from warplens.source.text import Unreadable
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job, NotCached
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.messages import Message, read_ptxas_messages
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Assembled, Compiled, Unit, Variant

T = TypeVar("T")
R = TypeVar("R")


class Stage(IntEnum):
    """The last step that was tried."""

    COMPILED = auto()
    ASSEMBLED = auto()
    DISASSEMBLED = auto()


class Artifacts(Struct, frozen=True, eq=False, dict=True):
    unit: Unit
    stage: Stage = Stage.COMPILED
    compiled: Compiled | None = None
    bad_requests: Mapping[int, Message] = field(default_factory=dict)
    """By line, the INSTANCE and KERNEL requests that don't compile, and were left out."""
    assembled: Assembled | None = None
    refusal: Refused | MissingTool | None = None
    """Why the compiler or ptxas gave no answer."""
    sass: Module | None = None
    no_sass: str = ""

    @property
    def has_ptx(self) -> bool:
        return self.compiled is not None and self.compiled.ptx is not None

    @property
    def module(self) -> Module:
        return self.compiled.module if self.compiled else Module({})

    @cached_property
    def resources(self) -> Mapping[str, Resources]:
        if not self.assembled or not self.assembled.relocatable:
            return self.assembled.resources if self.assembled else {}
        linked, module = linked_registers(self.assembled.cubin) if self.assembled.cubin else {}, self.module
        reported = {
            symbol: replace(used, regs=max(used.regs, linked.get(symbol, 0)))
            for symbol, used in self.assembled.resources.items()
        }
        return {
            each.symbol: with_linked_shared(reported[each.symbol], each, module)
            for each in module.entries
            if each.symbol in reported
        }

    @cached_property
    def ptxas_messages(self) -> tuple[Message, ...]:
        if not (assembled := self.assembled):
            return ()
        # In relocatable code, ptxas leaves this to the linker.
        too_large = (
            f"Entry function '{symbol}' uses too much shared data ({used.smem} bytes, {MAX_STATIC_SHARED} max)"
            for symbol, used in (self.resources.items() if assembled.relocatable else ())
            if used.smem > MAX_STATIC_SHARED
        )
        said = read_ptxas_messages(assembled.log, failed=assembled.cubin is None)
        return *said, *(Message(Severity.ERROR, text) for text in too_large)

    @property
    def is_rejected(self) -> bool:
        return any(each.severity is Severity.ERROR for each in self.ptxas_messages)


def in_parallel(work: Callable[[T], R], inputs: Iterable[T], workers: int) -> list[R]:
    inputs = list(inputs)
    if len(inputs) < 2 or workers < 2:
        return [work(each) for each in inputs]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(workers, len(inputs)))
    try:
        return list(pool.map(work, inputs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def compile_variants(inputs: Inputs, builder: Builder, job: Job) -> dict[Variant, Artifacts]:
    made = in_parallel(lambda each: _compile(inputs, each, builder, job), inputs.variants, builder.jobs)
    return dict(zip(inputs.variants, made, strict=True))


def _compile(inputs: Inputs, variant: Variant, builder: Builder, job: Job) -> Artifacts:
    files = dict.fromkeys((inputs.compiled_for(variant), inputs))
    unit, bad = _unit(inputs, variant, {each: each.source for each in files}), {}
    try:
        if variant.main and not inputs.request.overlays and _is_as_saved(inputs):
            with suppress(NotCached):
                return Artifacts(unit, compiled=_whole(builder.compile(unit, replace(job, cached_only=True))))
            unit = replace(unit, overlays=())  # So that all its headers share the includer's one compile.
        compiled = builder.compile(unit, job)
        # One mistyped instance must not stop the checks of all other kernels.
        suspects = {each: _bad_requests(compiled, each) for each in files}
        if any(suspects.values()):
            fewer = _unit(inputs, variant, {each: each.instantiated(without) for each, without in suspects.items()})
            if (again := builder.compile(fewer, job)).ptx is not None:
                compiled, bad = again, suspects[inputs]
    except (Refused, MissingTool) as problem:
        return Artifacts(unit, refusal=problem)
    return Artifacts(unit, compiled=compiled, bad_requests=bad)


def _whole(compiled: Compiled) -> Compiled:
    if compiled.ptx is None:
        raise NotCached
    return compiled


def _unit(inputs: Inputs, variant: Variant, sources: Mapping[Inputs, Instantiated]) -> Unit:
    main = inputs.compiled_for(variant)
    macros = dict.fromkeys(macro for each in sources.values() for macro in each.macros)
    overlays = {path: text for path, text in inputs.request.overlays.items() if path != main.document.path}
    if main is not inputs:
        overlays[inputs.document.path] = sources[inputs].cache_text
    return Unit(
        nvcc=main.nvcc,
        path=main.document.path,
        text=sources[main].text,
        cache_text=sources[main].cache_text,
        flags=(*variant.flags, *(Flag("-D", macro, "TUNE") for macro in macros)),
        target=variant.ptx_target,
        timeout=main.build.timeout,
        primed=main.build.primed,
        overlays=tuple(overlays.items()),
        links=tuple(inputs.request.links.items()),
        machine=variant.virtual and variant.target,
    )


def _is_as_saved(inputs: Inputs) -> bool:
    """Whether the compiler may as well read the file from disk."""
    try:
        saved = load(Request(inputs.document.path))
    except Unreadable:
        return False
    return not inputs.source.tags and instantiate(saved, {}).cache_text == inputs.source.cache_text


def _bad_requests(compiled: Compiled, inputs: Inputs) -> dict[int, Message]:
    lines, own = {tag.directive.line for tag in inputs.source.tags}, os.path.realpath(inputs.document.path)
    errors = [message for message in compiled.messages if message.severity is Severity.ERROR]
    places = ((each, error) for error in reversed(errors) for each in (error, *error.notes) if each.line in lines)
    return {each.line: error for each, error in places if each.path and os.path.realpath(each.path) == own}


def assemble(artifacts: Artifacts, builder: Builder, job: Job) -> Artifacts:
    artifacts = replace(artifacts, stage=Stage.ASSEMBLED)
    if not artifacts.compiled or not artifacts.has_ptx:
        return artifacts
    try:
        return replace(artifacts, assembled=builder.assemble(artifacts.unit, artifacts.compiled, job))
    except (Refused, MissingTool) as problem:
        return replace(artifacts, refusal=problem)


def disassemble(artifacts: Artifacts, builder: Builder, job: Job) -> Artifacts:
    compiled, cubin = artifacts.compiled, artifacts.assembled and artifacts.assembled.cubin
    if artifacts.sass or not artifacts.assembled:
        return artifacts
    try:
        sass = builder.disassemble(artifacts.unit, compiled, cubin, job) if compiled and cubin else None
    except (Refused, MissingTool) as problem:
        return replace(artifacts, stage=Stage.DISASSEMBLED, no_sass=str(problem))
    return replace(artifacts, stage=Stage.DISASSEMBLED, sass=sass, no_sass="")
