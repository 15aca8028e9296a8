"""Take one variant of a file through the toolchain. Each step gives new Artifacts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import TypeVar

from warplens.analysis.inputs import Inputs
from warplens.code.occupancy import MAX_STATIC_SHARED
from warplens.code.ptx import Module
from warplens.model import Severity
from warplens.project.flags import Flag
from warplens.source.instances import Instantiated, instantiate
from warplens.toolchain.builder import Builder, Job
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


@dataclass(frozen=True, eq=False)
class Artifacts:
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
    def ptxas_messages(self) -> tuple[Message, ...]:
        if not (assembled := self.assembled):
            return ()
        # In relocatable code, ptxas leaves this to the linker.
        too_large = (
            f"Entry function '{symbol}' uses too much shared data ({used.smem} bytes, {MAX_STATIC_SHARED} max)"
            for symbol, used in (assembled.resources.items() if assembled.relocatable else ())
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


def compile_variant(inputs: Inputs, source: Instantiated, variant: Variant, builder: Builder, job: Job) -> Artifacts:
    unit, bad = _unit(inputs, source, variant), {}
    try:
        compiled = builder.compile(unit, job)
        # One mistyped instance must not stop the checks of all other kernels.
        if suspects := _bad_requests(compiled, source, str(inputs.document.path)):
            fewer = instantiate(inputs.document, inputs.request.parameters, without=suspects)
            if (again := builder.compile(_unit(inputs, fewer, variant), job)).ptx is not None:
                compiled, bad = again, suspects
    except (Refused, MissingTool) as problem:
        return Artifacts(unit, refusal=problem)
    return Artifacts(unit, compiled=compiled, bad_requests=bad)


def _unit(inputs: Inputs, source: Instantiated, variant: Variant) -> Unit:
    flags, build = (*variant.flags, *(Flag("-D", macro, "TUNE") for macro in source.macros)), inputs.build
    path, target = inputs.document.path, variant.target
    return Unit(inputs.nvcc, path, source.text, source.cache_text, flags, target, build.timeout, primed=build.primed)


def _bad_requests(compiled: Compiled, source: Instantiated, path: str) -> dict[int, Message]:
    lines = {tag.directive.line for tag in source.tags}
    errors = [message for message in compiled.messages if message.severity is Severity.ERROR]
    places = ((each, error) for error in reversed(errors) for each in (error, *error.notes))
    return {each.line: error for each, error in places if each.path == path and each.line in lines}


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
