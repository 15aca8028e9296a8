"""Tell whether a stored winner is still the thing that was measured. Changing a digest here makes every store stale."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import astuple
from functools import lru_cache
from math import prod
from pathlib import Path

from warplens.project.stamps import Stamp, read_limited, stamp
from warplens.source.document import Document
from warplens.source.table import Kind
from warplens.source.text import MAX_SOURCE_BYTES, normalise
from warplens.source.tokens import PreprocessorLine, Token, lex
from warplens.source.tuning.mistakes import review_specs
from warplens.source.tuning.spec import Instance, TuneSpec
from warplens.tune.building import KernelCode
from warplens.tune.header import OPENING
from warplens.tune.limits import Shape
from warplens.tune.store import Fingerprint, Winner
from warplens.tune.worker.messages import Call, Launch

_NOT_THE_PROJECTS = ("/site-packages/", "/_deps/")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _words(code: Iterable[Token | PreprocessorLine]) -> list[object]:
    return [each.text if isinstance(each, Token) else [each.name, *_words(each.tokens)] for each in code]


def file_digest(path: Path) -> str:
    """Line endings don't count, nor in a header do comments and blanks. "" if it can't be read."""
    return _file_digest(path, stamp(path))


@lru_cache(maxsize=1024)
def _file_digest(path: Path, taken: Stamp | None) -> str:
    try:
        text = normalise(read_limited(path, MAX_SOURCE_BYTES).decode(errors="replace"))
    except (OSError, ValueError):
        return ""
    if text.startswith(OPENING):  # Our own header changes with every run.
        return "generated"
    return _digest(text if path.suffix == ".py" else _words(lex(text).code))


def source_digest(document: Document, main: TuneSpec, winner: str) -> str:
    """Of the code but for the other kernels, and of the lines that say how the winner is built and launched."""
    rivals = (each.what for each in main.rivals if isinstance(each.what, Instance))
    own = [main, *(each.spec for each in rivals if winner == each.name or winner.startswith(f"{each.name}["))]
    others = [spec.kernel.item for spec in reversed(review_specs(document).specs) if spec not in own]
    code = []
    for each in document.lexed.code:
        while others and others[-1].end <= each.start:
            others.pop()
        if isinstance(each, PreprocessorLine) or not others or each.start < others[-1].start:
            code.append(each)
    names = ("TUNE-LAUNCH", "TUNE-ARGS", "INSTANCE", "KERNEL")
    lines = [
        *document.of_kind(Kind.FLAGS),
        *document.of_kind(Kind.VARIANT),
        *(d for spec in own for d in spec.kernel.directives if d.spec.name in names),
    ]
    return _digest([_words(code), ["".join(each.argument.split()) for each in lines]])


def _arguments_digest(call: Call) -> str:
    return _digest(
        [
            [each.name, each.kind, each.scalar, each.shape, each.bounds, each.values]
            + ([each.maker.label, file_digest(Path(each.maker.path))] if each.maker else [])
            + ([astuple(each.tensor_map)] if each.tensor_map else [])
            + ([astuple(each.record)] if each.record and not each.maker else [])
            for each in call.arguments
        ]
    )


def _code_digest(call: Call, code: KernelCode | None) -> str:
    return code.digest() if isinstance(call, Launch) and code else file_digest(Path(call.function.path))  # type: ignore[union-attr]


def shape_of(call: Call) -> Shape | None:
    """With three extents each, so that `256` and `(256, 1)` are one launch."""
    if not isinstance(call, Launch):
        return None
    grid, block, cluster = ((*each, 1, 1)[:3] for each in (call.grid, call.block, call.cluster))
    return Shape(grid, block, call.smem, cluster if prod(cluster) > 1 else ())


def fingerprint(call: Call, code: KernelCode | None, source: str, root: Path) -> Fingerprint:
    """`root` is the store's folder."""
    included = [*(code.includes if code else ()), *([] if isinstance(call, Launch) else [call.function.path])]
    real_root = os.path.realpath(root)
    headers = {
        os.path.relpath(path, real_root): file_digest(Path(path))
        for path in sorted(map(os.path.realpath, included))
        if path.startswith(f"{real_root}/") and not any(part in path[len(real_root) :] for part in _NOT_THE_PROJECTS)
    }
    return Fingerprint(_code_digest(call, code), _arguments_digest(call), source, headers)


def what_changed(winner: Winner, call: Call, code: KernelCode | None) -> str | None:
    """Why a winner is stale, given how it would be built and launched today."""
    changes = {
        "its launch": shape_of(call) != winner.launch,
        "its arguments": _arguments_digest(call) != winner.fingerprint.arguments,
        "its PTX" if code else "its Python file": _code_digest(call, code) != winner.fingerprint.code,
    }
    changed = [name for name, differs in changes.items() if differs]
    return f"{' and '.join(changed)} changed" if changed else None


def looks_stale(winner: Winner, document: Document, spec: TuneSpec, root: Path) -> bool:
    """With no compile. An edit that leaves the PTX as it was counts too."""
    marks = winner.fingerprint
    return marks.source != source_digest(document, spec, winner.id) or any(
        file_digest(root / path) != digest for path, digest in marks.headers.items()
    )
