"""All that an analysis stands on, read once before anything is compiled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from warplens.analysis.file_options import FileOptions, read_file_options
from warplens.code.targets import Target
from warplens.encoding import to_bytes
from warplens.project.build import Build, Choices, build_for
from warplens.project.files import read_source
from warplens.source.document import Document, read_document
from warplens.source.text import decode
from warplens.toolchain.locate import Nvcc, find_nvcc
from warplens.toolchain.unit import Variant


@dataclass(frozen=True, slots=True)
class Request:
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
    """The files that are open in an editor."""


@dataclass(frozen=True, slots=True)
class Inputs:
    request: Request
    document: Document
    build: Build
    nvcc: Nvcc
    options: FileOptions
    variants: tuple[Variant, ...]


def load(request: Request) -> Document:
    """Parse, with no compile. Raises Unreadable."""
    text = read_source(request.path) if request.text is None else decode(to_bytes(request.text))
    return read_document(request.path, text)


def read_inputs(request: Request, document: Document | None = None) -> Inputs:
    """Raises Unreadable, and UserError for unusable settings or no toolchain."""
    document = document or load(request)
    build = build_for(request.path, request.choices)
    options = FileOptions() if build.filecheck and not request.own_checks else read_file_options(document)
    targets = request.targets or options.targets or build.targets
    variants = tuple(Variant(None, target, (*build.flags_for(target), *options.flags)) for target in targets)
    return Inputs(request, document, build, find_nvcc(build.nvcc, build.nvcc_origin), options, variants)
