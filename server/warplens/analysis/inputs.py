"""All that an analysis stands on, read once before anything is compiled."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field

from warplens.analysis.file_options import FileOptions, read_file_options
from warplens.code.targets import Target
from warplens.encoding import to_bytes
from warplens.lazy import cached_property
from warplens.project.build import Build, Choices, build_for
from warplens.project.entries import Recipe
from warplens.project.files import read_source
from warplens.project.flags import Flag
from warplens.source.document import Document, read_document
from warplens.source.instances import Instantiated, instantiate
from warplens.source.text import decode
from warplens.structs import replace
from warplens.toolchain.locate import Nvcc, find_nvcc
from warplens.toolchain.unit import Variant


class Request(Struct, frozen=True):
    path: Path
    """Absolute. The file need not exist if `text` is given."""
    text: str | None = None
    """An editor's; None reads the file."""
    choices: Choices = field(default_factory=Choices)
    kernels: tuple[str, ...] = ()
    """Judge only the kernels of these names."""
    sass: bool = False
    """Disassemble every kernel, even if no check needs it."""
    targets: tuple[Target, ...] = ()
    """These beat even the file's ARCH lines."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """Values of TUNE parameters."""
    own_checks: bool = False
    """Analyse kernel by kernel even a file that FileCheck would judge."""
    texts: Mapping[Path, str] = field(default_factory=dict)
    """The files that are open in an editor. An includer among them comes first, with this text."""
    overlays: Mapping[Path, str] = field(default_factory=dict)
    """Texts that count in place of these files, be they included or includers."""
    links: Mapping[Path, str] = field(default_factory=dict)
    """As a Unit's."""
    build: Build | None = None
    """Compile this very file so, whatever the settings on disk say."""
    folder: Path | None = None
    """The workspace or working folder, which is the project where there is no repository."""
    variants: tuple[str, ...] = ()
    """Compile only the variants of these names."""
    alone: bool = False
    """Take only the file's first variant, and neither its includers nor the checks of what it includes."""


class Inputs(Struct, frozen=True, eq=False, dict=True):
    request: Request
    document: Document
    build: Build
    nvcc: Nvcc
    options: FileOptions
    every_variant: tuple[Variant, ...]
    includers: Mapping[Path, "Inputs"] = field(default_factory=dict)
    """The files that are compiled in this one's place."""

    @cached_property
    def variants(self) -> tuple[Variant, ...]:
        """Those that were asked for."""
        wanted = self.request.variants or (self.variant_names[:1] if self.request.alone else ())
        return tuple(each for each in self.every_variant if not wanted or each.name in wanted)

    @cached_property
    def variant_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.name for each in self.every_variant if each.name))

    @cached_property
    def source(self) -> Instantiated:
        return self.instantiated()

    def instantiated(self, without: Collection[int] = ()) -> Instantiated:
        return instantiate(self.document, self.request.parameters, without, bool(self.includers))

    def compiled_for(self, variant: Variant) -> "Inputs":
        return self.includers.get(variant.main, self) if variant.main else self

    def fault(self, variant: Variant) -> str:
        """Set if the code that was asked for can't be made, so that no check may pass."""
        main = self.compiled_for(variant)
        return self.options.fault or (main.options.fault and f"in {main.document.path.name}, {main.options.fault}")

    def through(self, includers: Iterable["Inputs"]) -> "Inputs":
        mains = {each.document.path: each for each in includers}
        variants = (replace(variant, main=path) for path, each in mains.items() for variant in each.every_variant)
        build = replace(next(iter(mains.values())).build, filecheck=None)
        return replace(self, build=build, every_variant=tuple(variants), includers=mains)


def load(request: Request) -> Document:
    """Parse, with no compile. Raises Unreadable."""
    text = read_source(request.path) if request.text is None else decode(to_bytes(request.text))
    return read_document(request.path, text)


def read_inputs(request: Request, document: Document | None = None, header: FileOptions | None = None) -> Inputs:
    """Raises Unreadable, and UserError for unusable settings or no toolchain.

    `header` are the options of the file that this one is compiled for, which count where it states none.
    """
    document = document or load(request)
    build = request.build or build_for(request.path, request.choices)
    options = FileOptions() if build.filecheck and not request.own_checks else read_file_options(document)
    chosen = request.targets or options.targets or (header.targets if header else ())
    named = options.variants or (header.variants if header else {}) or build.variants
    variants: list[Variant] = []
    for target in chosen or build.targets:
        recipes = build.recipes(target)
        ways: list[tuple[str | None, Recipe, tuple[Flag, ...]]] = [(each, recipes[0], named[each]) for each in named]
        for name, recipe, further in ways or [(each.name, each, ()) for each in recipes]:
            base = Variant(name, target, (*recipe.flags, *options.flags, *further), is_sole=len(named) == 1)
            machines = (target,) if chosen else recipe.machines
            variants += (base if each == target else replace(base, target=each, virtual=target) for each in machines)
    return Inputs(request, document, build, find_nvcc(build.nvcc, build.nvcc_origin), options, tuple(variants))
