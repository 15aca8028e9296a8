"""All that parsing alone tells of a file."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from warplens.code.names import Name
from warplens.lazy import lazy_pattern
from warplens.model import Code, Diagnostic, Fix, Severity, Span
from warplens.source.directives import Directive, Mistake, lacks_its_form, looks_like_a_pattern, read_directive
from warplens.source.items import Item, Role, read_item
from warplens.source.macros import Macros, read_macros
from warplens.source.outline import MAX_NESTING, TooDeep, outline
from warplens.source.selectors import Selector, is_argument_list
from warplens.source.table import Kind
from warplens.source.text import Lines, Unreadable
from warplens.source.tokens import Lexed, PreprocessorLine, Token, lex
from warplens.structs import replace

_SLASHES = re.compile(r"\s*(//+!?)<?\s*")
_BLOCK_MARGIN = re.compile(r"[\s/*!]*")
_LOWER_CASE_NAME = lazy_pattern(r"(?i)(check[\w+-]*(?=[:\[])|arch(?=: *sm_)|instance(?=: *<)|flags(?=: *-))")
_BULLET = lazy_pattern(r"(?:[-*+@>\u2022]|[0-9]+[.)])\s*(?=CHECK)")
_DIRECTIVE = lazy_pattern(
    rb"//[/ \t<\x80-\xff]{0,80}(?:[A-Z]{2}|[A-Z\x80-\xff]{4}[^\n]{0,60}:|[Cc]heck[-:\[])|CHECK[-:\[]"
)
_NAMES_ONE = lazy_pattern(r"(?i)check|arch|instance|flags|variant|TUNE|LAUNCH|ALLOW")
_SUBJECTS = {"VARIANT": "a variant", "LAUNCH": "a launch", "ALLOW": "a finding to allow"}
_KERNEL_NAME = lazy_pattern(r"((?:::)?(?:[^\W\d]\w*::)*[^\W\d]\w*)\s*(<.*>)?")


class Document(Struct, frozen=True, eq=False):
    path: Path
    text: str
    lines: Lines
    lexed: Lexed
    macros: Macros
    items: tuple[Item, ...]
    directives: tuple[Directive, ...]
    warnings: tuple[Diagnostic, ...]
    """On comments that look like directives and are none."""

    def of_kind(self, kind: Kind) -> list[Directive]:
        return [directive for directive in self.directives if directive.kind is kind]

    @property
    def has_checks(self) -> bool:
        """Mistyped ones count."""
        return any(directive.spec.is_check for directive in self.directives)

    def preprocessor_lines(self) -> Iterator[PreprocessorLine]:
        return (line for line in self.lexed.code if isinstance(line, PreprocessorLine))

    @property
    def is_renumbered(self) -> bool:
        """After a #line of the user's own, the compiler's line numbers are no longer the file's."""
        return _is_renumbered(self)

    def offset(self, span: Span) -> int:
        return self.lines.start(span.line) + span.column - 1

    def error(self, span: Span, code: Code, message: str, *fixes: Fix) -> Diagnostic:
        return Diagnostic(self.path, span, Severity.ERROR, code, message, fixes=fixes)

    def warning(self, span: Span, code: Code, message: str, *fixes: Fix) -> Diagnostic:
        return Diagnostic(self.path, span, Severity.WARNING, code, message, fixes=fixes)

    def info(self, span: Span, code: Code, message: str) -> Diagnostic:
        return Diagnostic(self.path, span, Severity.INFO, code, message)


@lru_cache(maxsize=32)
def _is_renumbered(document: Document) -> bool:
    return any(line.name == "line" or line.name.isdigit() for line in document.preprocessor_lines())


@lru_cache(maxsize=32)
def read_document(path: Path, text: str) -> Document:
    """`text` is normalised. Raises Unreadable."""
    lines, lexed = Lines(text), lex(text)
    macros = read_macros(lexed.code)
    try:
        items = [read_item(piece, lines, macros) for piece in outline(lexed.code, macros)]
    except TooDeep as error:
        line = lines.number(error.args[0])
        raise Unreadable(
            f"namespaces or #if lines nest deeper than the limit of {MAX_NESTING} at line {line}"
        ) from None
    directives = _without_prose(list(_directives(lexed.comments, lines)))
    stand_ins = [_stand_in(each, lines) for each in directives if each.kind is Kind.KERNEL]
    ordered = tuple(sorted([*items, *stand_ins], key=lambda item: item.start))
    document = Document(path, text, lines, lexed, macros, ordered, tuple(directives), ())
    return replace(document, warnings=tuple(_warnings(document)))


def may_hold_a_directive(data: bytes) -> bool:
    """If not, the file needn't be parsed to know that it has none."""
    return _DIRECTIVE.search(data.replace(b"\0", b"")) is not None


def _comment_lines(comment: Token, margin: re.Pattern[str], lines: Lines) -> Iterator[tuple[re.Match[str], str, Span]]:
    """Each line of a comment that opens with `margin`. A backslash can make a `//` comment several lines long."""
    offset = comment.start
    for line in comment.text.split("\n"):
        if found := margin.match(line):
            text = line[found.end() :].rstrip()
            yield found, text, lines.span(offset + found.end(), offset + found.end() + len(text))
        offset += len(line) + 1


def _directives(comments: Sequence[Token], lines: Lines) -> Iterator[Directive]:
    for comment in comments:
        if comment.text.startswith("//"):
            for margin, text, span in _comment_lines(comment, _SLASHES, lines):
                if margin[1] in ("//", "///") and (directive := read_directive(text, span)):
                    yield directive


def _without_prose(directives: list[Directive]) -> list[Directive]:
    """Mark each `KERNEL:` that names nothing. With no directive right above, it is a heading in prose."""
    kept: list[Directive] = []
    for directive in directives:
        if directive.kind is Kind.KERNEL and not directive.mistake:
            found = _KERNEL_NAME.fullmatch(directive.argument)
            if not found or (found[2] and not is_argument_list(found[2])):
                is_prose = " " in Name.parse(directive.argument).qualified
                if is_prose and not (kept and kept[-1].line == directive.line - 1):
                    continue
                directive = directive.mistaken("KERNEL takes one kernel's name, such as lib::copy<float4>")
        kept.append(directive)
    return kept


def _stand_in(directive: Directive, lines: Lines) -> Item:
    line = directive.line
    start = lines.start(line) + directive.span.column - 1
    name = directive.argument.removeprefix("::")
    return Item(name, directive.argument_span, start, lines.end(line), line, line, None, Role.KERNEL)


def _warnings(document: Document) -> Iterator[Diagnostic]:
    """Right above a kernel, what could be a directive is taken for one. Elsewhere it must be unmistakable."""
    starts = [token.start for token in document.lexed.code if isinstance(token, Token)]
    kernels = {item.start for item in document.items if item.guess is Role.KERNEL}
    taken = {directive.line for directive in document.directives}
    for comment in document.lexed.comments:
        is_block, following = comment.text.startswith("/*"), bisect_left(starts, comment.end)
        if not _NAMES_ONE.search(comment.text) or (not is_block and document.lines.number(comment.start) in taken):
            continue
        is_above = comment.opens_line and following < len(starts) and starts[following] in kernels
        for margin, text, span in _comment_lines(comment, _BLOCK_MARGIN if is_block else _SLASHES, document.lines):
            is_put_aside = is_block and "//" in margin[0]
            found = _slip(
                text.removesuffix("*/").rstrip() if is_block else text, span, is_block or margin[1] not in ("//", "///")
            )
            if found and (is_above or (_is_unmistakable(found[0]) and not is_put_aside)):
                yield document.warning(span, Code.NOT_A_DIRECTIVE, found[1].message, *filter(None, [found[1].fix]))
            elif not is_block and (spec := lacks_its_form(text)):
                message = f"this line is not run: {_SUBJECTS[spec.name]} is written as '{spec.name}: {spec.example}'"
                yield document.warning(span, Code.NOT_A_DIRECTIVE, message)


def _slip(text: str, span: Span, is_in_the_wrong_comment: bool) -> tuple[Directive, Mistake] | None:
    """The directive that a comment would be, and why it is none."""
    written = read_directive(text, span)
    if is_in_the_wrong_comment:
        if written and not written.mistake and written.kind is not Kind.KERNEL:
            return written, Mistake(
                f"this {written.name} is not run: a directive is a comment that opens with // or ///"
            )
    elif not written and (found := _BULLET.match(text)):
        if (meant := read_directive(text[found.end() :], span)) and not meant.mistake and _is_unmistakable(meant):
            fix = Fix(f"Remove '{found[0].strip()}'", replace(span, end=span.column + found.end()), "")
            return meant, Mistake(f"this {meant.name} is not run: a directive stands first in its comment", fix)
    elif not written and (found := _LOWER_CASE_NAME.match(text)):
        name = found[0].upper()
        if (meant := read_directive(name + text[found.end() :], span)) and not meant.mistake:
            fix = Fix(f"Change to {name}", meant.name_span, name)
            return meant, Mistake(f"this line is not run: a directive is written in capitals, as {name}", fix)
    return None


def _is_unmistakable(meant: Directive) -> bool:
    if not meant.spec.is_check:
        return meant.argument.startswith(("sm_", "<", "-")) or meant.kind is Kind.VARIANT
    return "-" in meant.name or meant.selector != Selector() or looks_like_a_pattern(meant.argument)
