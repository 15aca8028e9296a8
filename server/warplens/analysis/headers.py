"""Find the project's headers whose kernels or checks a compiled file answers for."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from warplens.analysis.artifacts import Artifacts
from warplens.analysis.inputs import Inputs
from warplens.analysis.places import plain_path
from warplens.encoding import to_bytes
from warplens.lazy import lazy_pattern
from warplens.model import Code
from warplens.project.build import filecheck_suite
from warplens.project.files import is_installed, project_root, read_source
from warplens.project.settings import find_settings
from warplens.project.stamps import version
from warplens.source.document import Document, may_hold_a_directive, read_document
from warplens.source.text import Unreadable, decode
from warplens.structs import replace
from warplens.toolchain.unit import Compiled, Variant

if TYPE_CHECKING:
    from warplens.project.include_graph import IncludeGraph

_THREE_WORDS = lazy_pattern(r"[A-Za-z']+,? +[A-Za-z']+,? +[A-Za-z]")


def project_headers(inputs: Inputs, artifacts: Mapping[Variant, Artifacts]) -> Iterator[Document]:
    """Those that define a kernel, and those that have checks, even with no code: those may be lost."""
    main, found = inputs.document.path, dict[str, tuple[str, bool]]()
    for compiled in (each.compiled for each in artifacts.values() if each.compiled and each.has_ptx):
        defining = {each.defined_at.path for each in compiled.module.entries if each.defined_at}
        for path in dict.fromkeys((*compiled.headers, *compiled.module.files.values(), *_checked(compiled, main))):
            if path != str(main) and not is_installed(path, main) and not compiled.is_nvidias(path):
                real = os.path.realpath(path)
                found[real] = path, path in defining or found.get(real, ("", False))[1]
    found.pop(os.path.realpath(main), None)
    overlays = {os.path.realpath(path): text for path, text in inputs.request.overlays.items()}
    for path, defines in found.values():
        text = overlays.get(os.path.realpath(path)) if overlays else None
        if document := read_header(plain_path(path), not defines, text):
            yield document


def _checked(compiled: Compiled, main: Path) -> list[str]:
    toolkit = tuple(os.path.dirname(each) for each in compiled.includes if each.endswith("/cuda_runtime.h"))
    own = (each for each in compiled.includes if not each.startswith(toolkit) and not is_installed(each, main))
    return [each for each in own if _has_checks(each, version(each))]


@lru_cache(maxsize=16384)
def _has_checks(path: str, version: object) -> bool:
    return _read.__wrapped__(Path(path), version, True, None) is not None


@lru_cache(maxsize=256)
def without_remarks(header: Document) -> Document:
    """`// CHECK: is x ever negative?` in a header that was never meant for us must not fail its includers."""
    remarks = [each for each in header.directives if each.name == "CHECK" and _is_a_sentence(each.argument)]
    if not remarks:
        return header
    problem = "this CHECK reads as a remark, so it is not run for the files that include this one"
    warnings = (header.warning(each.span, Code.NOT_A_DIRECTIVE, problem) for each in remarks)
    kept = tuple(each for each in header.directives if each not in remarks)
    return replace(header, directives=kept, warnings=(*header.warnings, *warnings))


def _is_a_sentence(text: str) -> bool:
    return bool(_THREE_WORDS.match(text)) and "inline asm" not in text


class CheckedHeaders:
    """Tells with no compile which files with checks a source may include. Safe to share between threads."""

    def __init__(self, workspace: Path, texts: Mapping[Path, str]) -> None:
        self._workspace, self._texts = workspace, texts
        self._graphs: dict[Path, IncludeGraph] = {}

    def of(self, source: Path) -> Iterator[Document]:
        from warplens.project.include_graph import IncludeGraph

        root = project_root(source, self._workspace)
        graph = self._graphs.setdefault(root, IncludeGraph(source, self._workspace, self._texts))
        reached = (each for each in graph.reached_from(source) if not is_installed(str(each), source))
        yield from filter(None, (read_header(each, checked_only=True) for each in reached))


def read_header(path: Path, checked_only: bool, text: str | None = None) -> Document | None:
    """None too for one that can't be read, or that FileCheck judges."""
    document = _read(path, version(path), checked_only, text)
    return None if document and filecheck_suite(path, find_settings(path.parent)) else document


@lru_cache(maxsize=1024)
def _read(path: Path, version: object, checked_only: bool, text: str | None) -> Document | None:
    try:
        text = read_source(path) if text is None else decode(to_bytes(text))
        if checked_only and ("CHECK" not in text or not may_hold_a_directive(to_bytes(text))):
            return None
        document = read_document(path, text)
    except Unreadable:
        return None
    return document if document.has_checks or not checked_only else None
