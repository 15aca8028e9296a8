"""Take a file through the toolchain for each of its targets."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from warplens.code.ptx import Module
from warplens.code.targets import Target
from warplens.model import Severity
from warplens.project.build import Build
from warplens.project.flags import Flag
from warplens.source.document import Document
from warplens.source.instances import Tag, instantiate
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import MissingTool, Nvcc
from warplens.toolchain.messages import Message
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Assembled, Compiled, Unit

T = TypeVar("T")
R = TypeVar("R")


@dataclass(slots=True)
class Made:
    """What the toolchain has made for one target so far."""

    unit: Unit
    compiled: Compiled | None = None
    bad_requests: dict[int, Message] = field(default_factory=dict)
    """By line, the INSTANCE and KERNEL requests that don't compile, and were left out."""
    assembled: Assembled | None = None
    refusal: str = ""
    """Why the compiler or ptxas gave no answer."""
    sass: Module | None = None
    no_sass: str = ""

    @property
    def has_ptx(self) -> bool:
        return self.compiled is not None and self.compiled.ptx is not None

    @property
    def toolkit_headers(self) -> str:
        """The real folder of NVIDIA's own headers, which is that of the one that nvcc always includes."""
        included = self.compiled.includes if self.compiled else ()
        runtime = next((path for path in included if path.endswith("/cuda_runtime.h")), "/nowhere/cuda_runtime.h")
        return os.path.realpath(runtime).removesuffix("cuda_runtime.h")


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


class Making:
    def __init__(
        self,
        document: Document,
        build: Build,
        nvcc: Nvcc,
        flags: Iterable[Flag],
        parameters: Mapping[str, str],
        builder: Builder,
        job: Job,
    ) -> None:
        self._document, self._build, self._nvcc = document, build, nvcc
        self._parameters, self._builder, self._job = parameters, builder, job
        self._text = instantiate(document, parameters)
        self._flags = (*flags, *(Flag("-D", macro, "TUNE") for macro in self._text.macros))
        self.made: dict[Target, Made] = {}

    @property
    def tags(self) -> tuple[Tag, ...]:
        return self._text.tags

    def compile(self, targets: Iterable[Target]) -> None:
        for target in targets:
            flags = self._build.flags_for(target) + self._flags
            self.made[target] = Made(
                Unit(
                    self._nvcc,
                    self._document.path,
                    self._text.text,
                    self._text.essence,
                    flags,
                    target,
                    self._build.timeout,
                    primed=self._build.primed,
                )
            )
        self._each(self._compile)

    def assemble(self) -> None:
        self._each(self._assemble)

    def disassemble(self) -> None:
        self._each(self._disassemble)

    def _each(self, step: Callable[[Made], None]) -> None:
        def attempt(made: Made) -> None:
            try:
                step(made)
            except (Refused, MissingTool) as problem:
                made.refusal = str(problem)

        in_parallel(attempt, self.made.values(), self._builder.jobs)

    def _compile(self, made: Made) -> None:
        made.compiled = self._builder.compile(made.unit, self._job)
        # One mistyped instance must not stop the checks of all other kernels.
        if bad := self._bad_requests(made.compiled):
            text = instantiate(self._document, self._parameters, without=bad)
            unit = replace(made.unit, text=text.text, essence=text.essence)
            if (compiled := self._builder.compile(unit, self._job)).ptx is not None:
                made.compiled, made.bad_requests = compiled, bad

    def _bad_requests(self, compiled: Compiled) -> dict[int, Message]:
        lines = {tag.directive.line for tag in self.tags}
        bad: dict[int, Message] = {}
        for message in compiled.messages:
            if message.severity is Severity.ERROR:
                for each in (message, *message.notes):
                    if each.path == str(self._document.path) and each.line in lines:
                        bad.setdefault(each.line, message)
        return bad

    def _assemble(self, made: Made) -> None:
        if made.compiled and made.has_ptx:
            made.assembled = self._builder.assemble(made.unit, made.compiled, self._job)

    def _disassemble(self, made: Made) -> None:
        if made.compiled and made.assembled and made.assembled.cubin:
            try:
                made.sass = self._builder.disassemble(made.unit, made.compiled, made.assembled.cubin, self._job)
            except (Refused, MissingTool) as problem:
                made.no_sass = str(problem)
