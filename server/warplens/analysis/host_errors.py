"""The kernels of a file that doesn't compile only because of its host code.

The host statements with errors are blanked, and the rest is compiled. That isn't the text which the build compiles, so
the code is for looking at: no check passes on it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from warplens.analysis.inputs import Request, load
from warplens.analysis.pipeline import analyse
from warplens.analysis.result import Analysis, Result, Status
from warplens.lazy import lazy_pattern
from warplens.model import Code, Severity
from warplens.project.infer.headers import missing_header
from warplens.source.body import Body, bodies_on
from warplens.source.document import Document
from warplens.source.items import Role
from warplens.source.outline import ItemKind
from warplens.source.text import Unreadable
from warplens.source.tokens import Token, is_macro_name
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.messages import Message
from warplens.toolchain.unit import Compiled

MAX_ROUNDS = 6
_BY_STATEMENT = 3
"""After so many rounds, a function with an error is emptied whole."""
_MAY_REACH_THE_DEVICE = lazy_pattern(r"__(?:global|device|constant|managed|shared)__|const(?:expr|eval)")


def despite_host_errors(
    request: Request, failed: Analysis, builder: Builder, job: Job, before_compiling: Callable[[], None] = lambda: None
) -> Analysis | None:
    """`failed` with code for its kernels; None if it has code, or if device code has errors. Raises as `analyse`."""
    if not failed.document or not any(each.is_error and each.code is Code.NVCC for each in failed.diagnostics):
        return None
    if (failed.build and failed.build.filecheck and not request.own_checks) or any(
        each.built for each in failed.results
    ):
        return None
    analysis, texts = failed, {**request.overlays, request.path: failed.text}
    for number in range(MAX_ROUNDS):
        by_file: dict[Path, list[Message]] = {}
        before = dict(texts)
        for compiled, each in _errors(analysis):
            header = Path(missing_header(each.text) or "..")
            # An empty one serves all the files that include it, where blanking would take a round for each.
            if compiled.nvidias_folder and not header.is_absolute() and ".." not in header.parts:
                texts[compiled.nvidias_folder / header] = ""
            else:
                by_file.setdefault(_spelled(each.path or "", texts), []).append(each)
        for path, errors in by_file.items():
            if (text := _without(errors, path, texts.get(path, request.texts.get(path)), number)) is None:
                return None
            texts[path] = text
        if texts == before:
            return None
        if not number:
            before_compiling()
        overlays = {path: text for path, text in texts.items() if path != request.path}
        analysis = analyse(replace(request, text=texts[request.path], overlays=overlays), builder, job)
        if any(each.has_ptx for each in analysis.artifacts.values()):
            return _marked(analysis, failed) if analysis.with_code else None
    return None


def _errors(analysis: Analysis) -> Iterator[tuple[Compiled, Message]]:
    compiled = (each.compiled for each in analysis.artifacts.values() if each.compiled)
    return ((each, message) for each in compiled for message in each.messages if message.severity is Severity.ERROR)


def _spelled(path: str, known: dict[Path, str]) -> Path:
    real = Path(path).resolve()
    return next((each for each in known if each.resolve() == real), real)


def _without(errors: Sequence[Message], path: Path, text: str | None, number: int) -> str | None:
    """With lines and columns as they were."""
    try:
        document = load(Request(path, text))
    except Unreadable:
        return None
    letters = list(document.text)
    directives = {index for line in document.preprocessor_lines() for index in range(line.start, line.end)}
    for error in errors:
        if not 0 < error.line <= len(document.lines):
            return None
        if missing_header(error.text):
            start, end = document.lines.start(error.line), document.lines.end(error.line)
            letters[start:end] = " " * (end - start)
            continue
        if not (cuts := list(_cuts(document, error.line, number))):
            return None
        for start, end, filler in cuts:
            # An #if may open or close in the middle.
            for index in (each for each in range(start, end) if each not in directives and letters[each] != "\n"):
                letters[index] = filler if index == end - 1 else " "
    return "".join(letters)


def _cuts(document: Document, line: int, number: int) -> Iterator[tuple[int, int, str]]:
    """What to blank for an error on a line, and what to end that with. Nothing if it may be device code."""
    offset, bodies = document.lines.offset, bodies_on(document, line)
    for body in bodies if all(_is_host(document, each) for each in bodies) else ():
        around = [each for each in body.statements if line in each.range.lines and each.range != body.range]
        inner = [each for each in around if not any(one is not each and each.range.holds(one.range) for one in around)]
        if inner and number < _BY_STATEMENT and all(each.is_sound for each in inner):
            yield from ((offset(each.range.start), offset(each.range.end), ";") for each in inner)
        elif line > body.range.start.line:
            yield body.start + 1, body.end - 1, " "
        else:
            yield body.head[0].start, body.end, " "
    for item in () if bodies else (each for each in document.items if each.first_line <= line <= each.last_line):
        text = document.text[item.start : item.end]
        if item.guess is not Role.KERNEL and item.shape and not _MAY_REACH_THE_DEVICE.search(text.partition("{")[0]):
            yield from [(item.start, item.end, " ")] * (item.shape is not ItemKind.CLASS or "__device__" not in text)
    if not bodies and not any(each.first_line <= line <= each.last_line for each in document.items):
        for start, end in _declarations_on(document, line):
            yield from [(start, end, ";")] * (not _MAY_REACH_THE_DEVICE.search(document.text, start, end))


def _declarations_on(document: Document, line: int) -> Iterator[tuple[int, int]]:
    """Those that end with a semicolon, from however many lines above to however many below."""
    first, last, start = document.lines.start(line), document.lines.end(line), None
    for each in document.lexed.code:
        if not isinstance(each, Token) or each.text in ("{", "}"):
            start = None
        elif each.text != ";":
            start = each.start if start is None else start
        else:
            if start is not None and start < last and each.start >= first:
                yield start, each.start + 1
            if each.start >= last:
                return
            start = None


def _is_host(document: Document, body: Body) -> bool:
    """A macro before the name may stand for __device__."""
    words = [each.text for each in body.head if isinstance(each, Token)]
    before = words[: max(words.index("(") - 1, 0)] if "(" in words else words
    after_template = before[len(before) - before[::-1].index(">") :] if ">" in before else before
    has_macro = any(
        is_macro_name(each) and re.search("DEVICE|INLINE|GLOBAL|KERNEL|HD|FUNC|CUDA", each) for each in after_template
    )
    return body.item.guess is not Role.KERNEL and not has_macro and not _MAY_REACH_THE_DEVICE.search(" ".join(before))


def _marked(analysis: Analysis, failed: Analysis) -> Analysis:
    def unjudged(result: Result) -> Result:
        if not result.kernel or not result.kernel.checks:
            return result
        problem = f"the file doesn't compile for {result.variant}"
        return replace(result, status=Status.FAILED, skip=None, problem=problem, failures=(), verdicts=(), waiting=())

    def of(each: Analysis) -> Analysis:
        return replace(each, results=tuple(map(unjudged, each.results)), diagnostics=(), is_partial=True)

    headers = tuple(map(of, analysis.headers))
    return replace(of(analysis), text=failed.text, diagnostics=failed.diagnostics, headers=headers)
