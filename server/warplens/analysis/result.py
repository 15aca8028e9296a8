"""What is known of one text: the value that the command line and every editor feature read."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from warplens.analysis.artifacts import Artifacts
from warplens.analysis.places import plain_path
from warplens.analysis.regions import regions_in
from warplens.checks.verdict import Verdict
from warplens.code.function import Function
from warplens.code.names import Name
from warplens.code.ptx import Module
from warplens.code.resources import Resources
from warplens.code.targets import DEFAULT_TARGET, Target
from warplens.lazy import cached_property
from warplens.model import Code, Diagnostic
from warplens.project.build import Build
from warplens.scopes.regions import Regions
from warplens.source.attach import Kernel
from warplens.source.directives import Directive
from warplens.source.document import Document
from warplens.source.items import Item
from warplens.source.selectors import Selector
from warplens.structs import replace
from warplens.toolchain.messages import Message
from warplens.toolchain.unit import Variant

if TYPE_CHECKING:
    from warplens.access.launch import KernelSource
    from warplens.access.model import AccessModel

COMPILER_CODES = (Code.NVCC, Code.PTXAS)
PARTIAL = "host code with errors left out"
"""Marks the code of a partial analysis."""
NO_VARIANT = Variant(None, DEFAULT_TARGET, ())
"""Of a result for which nothing was compiled."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    PENDING = "pending"
    """Nothing has failed so far, and ptxas or nvdisasm is still to run."""


class Skip(StrEnum):
    EXCLUDED = "excluded by --kernel"
    NO_CHECKS = "no checks"
    LEFT_OUT = "left out by the preprocessor"
    STUB = "only a stub is left by the preprocessor"
    NOT_BUILT = "it doesn't compile, so the checks of what it includes were not run there"
    NO_VARIANT = "excluded by --variant"
    NO_CHECK_LEFT = "no check is for this target or instance"
    FILECHECK = "judged by FileCheck"


class BuiltKernel(Struct, frozen=True):
    """One kernel instance in one variant. What ptxas and nvdisasm make is None until they have run."""

    ptx: Function
    variant: Variant
    artifacts: Artifacts
    document: Document | None = None
    """The file that defines it; None for a library's kernel."""
    kernel: Kernel | None = None
    is_stub: bool = False
    callers: tuple[Document, ...] = ()
    """The includers that it is built through, which may launch it."""

    @property
    def name(self) -> Name:
        return self.ptx.name

    @property
    def item(self) -> Item | None:
        return self.kernel.item if self.kernel else None

    @property
    def target(self) -> Target:
        return self.variant.target

    @property
    def module(self) -> Module:
        return self.artifacts.module

    @property
    def sass(self) -> Function | None:
        return self.artifacts.sass.functions.get(self.ptx.symbol) if self.artifacts.sass else None

    @property
    def resources(self) -> Resources | None:
        return self.artifacts.resources.get(self.ptx.symbol)

    def functions(self, on_sass: bool) -> list[Function]:
        """Its own code, then that of each function that it calls and that stands apart."""
        made = (self.artifacts.sass or Module({})) if on_sass else self.module
        symbols = (each.symbol for each in (self.ptx, *self.module.callees(self.ptx)))
        return [made.functions[each] for each in symbols if each in made.functions]

    @property
    def source(self) -> "KernelSource":
        from warplens.access.launch import KernelSource

        macros = tuple(each.value for each in self.artifacts.unit.flags if each.name == "-D" and each.value)
        return KernelSource(self.ptx, self.document, self.kernel, self.callers, macros)

    def accesses(self) -> "AccessModel | None":
        """None with no SASS."""
        from warplens.access.model import model_of

        return model_of(self.sass, self.source, self.target.cc) if self.sass and self.sass.lines else None

    @property
    def messages(self) -> list[Message]:
        """What ptxas said of it, by name or by line."""
        places, quoted = self.module.places, f"'{self.ptx.symbol}'"
        said = self.artifacts.ptxas_messages
        return [each for each in said if quoted in each.text or self.ptx in places.get(each.line, ())]


class Result(Struct, frozen=True):
    """One kernel instance in one variant, or one file where no kernel can be named."""

    name: str
    line: int
    target: Target = DEFAULT_TARGET
    status: Status = Status.FAILED
    skip: Skip | None = None
    problem: str = ""
    """Why it fails other than through `failures`."""
    failures: tuple[Diagnostic, ...] = ()
    """Its failed checks and mistaken directives."""
    kernel: Kernel | None = None
    spellings: tuple[str, ...] = ()
    """Its template arguments, as its INSTANCE lines write them."""
    verdicts: tuple[Verdict, ...] = ()
    waiting: tuple[Directive, ...] = ()
    """Its checks that need ptxas or nvdisasm, and have no verdict yet."""
    built: BuiltKernel | None = None
    variant: Variant = NO_VARIANT

    @property
    def reason(self) -> str:
        """For people to read."""
        return str(self.skip or self.problem)

    @property
    def ptx(self) -> Function | None:
        return self.built.ptx if self.built else None

    @property
    def sass(self) -> Function | None:
        return self.built.sass if self.built else None

    @property
    def resources(self) -> Resources | None:
        return self.built.resources if self.built else None

    @property
    def is_checked(self) -> bool:
        return bool((self.kernel and self.kernel.checks) or self.verdicts or self.waiting or self.failures)

    @property
    def place(self) -> tuple[Path, int] | None:
        """Where a kernel with code is defined."""
        if self.built and self.built.document:
            return self.built.document.path, self.line
        origin = self.ptx and self.ptx.defined_at
        return (plain_path(origin.path), origin.line) if origin else None

    def fits(self, selector: Selector) -> bool:
        arguments = (self.built.name.arguments, *self.spellings) if self.built else ()
        return self.fits_build(selector) and selector.fits_instance(arguments)

    def fits_build(self, selector: Selector) -> bool:
        fits_target = selector.fits_target(self.target) or selector.fits_target(self.variant.ptx_target)
        return fits_target and selector.fits_variant(self.variant.name)

    def answers_to(self, wanted: str) -> bool:
        """Whether this is the kernel of a plain, qualified, instance or mangled name."""
        if self.ptx:
            return wanted == self.ptx.symbol or self.ptx.name.answers_to(wanted, self.spellings)
        name = Name.parse(self.name)
        # Which instances a broken file would have is unknown, so any of them may be the one wanted.
        return name.answers_to(wanted if name.arguments else Name.parse(wanted).qualified)


class IncluderSearch(Struct, frozen=True):
    """What the choice of includers stands on."""

    files: tuple[Path, ...] = ()
    tried: tuple[Artifacts, ...] = ()
    documents: tuple[Document, ...] = ()
    """Of the includers, whether they compile or not."""
    notes: tuple[Diagnostic, ...] = ()
    """On the includers that were left out."""


class Analysis(Struct, frozen=True, dict=True):
    path: Path
    text: str
    """The normalised text that all this is about."""
    document: Document | None
    """None if the text can't be read."""
    results: tuple[Result, ...]
    """By kernel, then instance, then variant."""
    diagnostics: tuple[Diagnostic, ...]
    """Some may stand in other files, which then have a note on the `#include` line."""
    build: Build | None = None
    kernels: tuple[Kernel, ...] = ()
    artifacts: Mapping[Variant, Artifacts] = field(default_factory=dict)
    is_final: bool = True
    """False while ptxas, or the SASS that a check needs, is still to come."""
    headers: tuple["Analysis", ...] = ()
    """Of each of the project's files that this one includes and builds a kernel of, on the same artifacts."""
    own_paths: frozenset[str] = frozenset()
    """Each way in which the code's origins spell `path`."""
    variant_names: tuple[str, ...] = ()
    """Of all that it has, compiled or not."""
    search: IncluderSearch | None = None
    """Set if the file doesn't stand alone."""
    is_partial: bool = False
    """The file doesn't compile, and this is the code that its kernels have with the faulty host code left out."""
    includer_builds: Mapping[Path | None, Build] = field(default_factory=dict)

    def build_of(self, variant: Variant) -> Build | None:
        return self.includer_builds.get(variant.main, self.build)

    @cached_property
    def with_code(self) -> tuple[Result, ...]:
        """A result for every kernel instance of every variant: its own, its headers', then those of libraries.

        Of what an includer builds, only the kernels that have code from this file count.
        """
        judged = [each for analysis in (self, *self.headers) for each in analysis.results if each.built]
        known: dict[object, Result] = {}
        for result in judged:
            first = known.setdefault((result.ptx, result.variant), result)
            if result.built and result.built.document and not (first.built and first.built.document):
                known[result.ptx, result.variant] = result
        names = {(result.name, str(result.variant)) for result in judged if result.variant.main}
        for variant, made in self.artifacts.items():
            for entry in (each for each in made.module.entries if (each, variant) not in known):
                name, line = str(entry.name), entry.defined_at.line if entry.defined_at else 1
                if variant.main and ((name, str(variant)) in names or not self._has_code_in(entry, made.module)):
                    continue
                names.add((name, str(variant)))
                blank = Result(name, line, variant.target, Status.SKIPPED, Skip.NO_CHECKS, variant=variant)
                known[entry, variant] = replace(blank, built=BuiltKernel(entry, variant, made))
        return tuple(known.values())

    def _has_code_in(self, entry: Function, module: Module) -> bool:
        chains = {chain for function in (entry, *module.callees(entry)) for chain in function.origins}
        return any(origin.path in self.own_paths for chain in chains for origin in chain)

    @property
    def built(self) -> tuple[BuiltKernel, ...]:
        return tuple(each.built for each in self.with_code if each.built)

    @property
    def has_checks(self) -> bool:
        """In the file, or on a kernel of a header that it builds."""
        own = self.document is not None and self.document.has_checks
        return own or any(each.is_checked for header in self.headers for each in header.results)

    @property
    def includers(self) -> tuple[Path, ...]:
        """The files that were compiled in this one's place."""
        return tuple(dict.fromkeys(variant.main for variant in self.artifacts if variant.main))

    def regions(self) -> Regions:
        """A finder of the code that the text's loops and statements made. It keeps what it finds."""
        assert self.document is not None
        return regions_in(self.document)

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(dict.fromkeys(variant.target for variant in self.artifacts))

    @property
    def is_compiled(self) -> bool:
        return all(each.has_ptx for each in self.artifacts.values())

    @property
    def is_assembled(self) -> bool:
        return any(each.assembled for each in self.artifacts.values())

    @property
    def no_sass(self) -> str:
        """Why SASS that was asked for is missing."""
        return next((each.no_sass for each in self.artifacts.values() if each.no_sass), "")

    @cached_property
    def includes(self) -> dict[Path, int]:
        """Each included file, with the line of this one that brought it in; 0 for a forced include."""
        compiled = filter(None, (each.compiled for each in self.artifacts.values()))
        return {Path(path).resolve(): line for each in compiled for path, line in each.includes.items()}
