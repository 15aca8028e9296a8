"""What may come next in a directive."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from msgspec import Struct

from warplens.analysis.result import Result
from warplens.checks.patterns import literal
from warplens.code.function import Function
from warplens.code.occupancy import MULTIPROCESSORS
from warplens.code.region import Region
from warplens.ide.cursor import comment_start, kernel_for
from warplens.ide.linemap import line_map
from warplens.ide.markdown import code
from warplens.ide.opcodes import meaning, opcodes
from warplens.ide.tuning import other_kernels, words_after
from warplens.ide.view import View
from warplens.lazy import lazy_pattern
from warplens.model import FINDINGS, Span
from warplens.scopes.regions import NoRegion
from warplens.source.budgets import COUNTED, EXAMPLES, HELP, SCOPED
from warplens.source.directives import Directive, read_directive
from warplens.source.pairs import split_list
from warplens.source.scopes import device_body_at
from warplens.source.selectors import CheckScope
from warplens.source.table import PATTERN_KINDS, SPECS, Kind
from warplens.source.text import Position
from warplens.structs import replace

_NAME = lazy_pattern(r"[\w+-]*")
_IN_SELECTOR = lazy_pattern(r"CHECK[\w+-]*\[(?:[^\]<]*(?:<[^\]]*>)?, *)?((?:<[^\]]*|[\w+-]*))")
_WELL_FORMED = {"VARIANT": "x =", "LAUNCH": "x = 1", "ALLOW": FINDINGS[0]}
"""With any other argument, these are prose."""
_HEAD = lazy_pattern(r"[\w+-]+(?:\[.*?\])?: *")
_OLDEST_TARGET = 75
_FLAGS = ("--use_fast_math", "-maxrregcount=64", "-std=c++20", "-fmad=false", "-ftz=true", "-rdc=true", "-DNAME=1")


class Sort(Enum):
    DIRECTIVE = auto()
    INSTRUCTION = auto()
    VALUE = auto()


class Choice(Struct, frozen=True):
    label: str
    sort: Sort = Sort.VALUE
    detail: str = ""
    markdown: str = ""
    text: str = ""
    """What is inserted, if not the label."""


def complete(view: View, place: Span, is_asked: bool = True) -> tuple[Span, list[Choice]]:
    """What to replace, and with what, the best first. Unasked, a comment of prose is offered nothing."""
    line = view.lines.line(place.line)
    start = comment_start(line[: place.column - 1])
    if start is None:
        return place, []
    before, after = line[start : place.column - 1], line[place.column - 1 :]
    typed, choices = "", list[Choice]()
    if _NAME.fullmatch(before):
        if before.isupper() or before.lower().startswith(("check", "tune")) or is_asked:
            typed, choices = before, list(_names(before.upper(), has_colon=bool(re.match(r"[\w+-]*[:\[]", after))))
    elif found := _IN_SELECTOR.fullmatch(before):
        has_scope = not set(CheckScope).isdisjoint(re.findall(r"\w+", before.removesuffix(found[1])))
        scopes = [] if has_scope else [Choice(each, markdown=each.help) for each in CheckScope]
        typed, choices = found[1], [*_selectors(view, place.line), *scopes]
    elif (head := _HEAD.match(before)) and (
        directive := read_directive(head[0] + _WELL_FORMED.get(head[0].partition(":")[0], "x"), Span(place.line))
    ):
        typed, choices = _argument(view, directive, before[head.end() :])
    return Span(place.line, place.column - len(typed), place.column), choices


def _names(typed: str, has_colon: bool) -> Iterator[Choice]:
    for spec in SPECS.values():
        name = f"{spec.name}-1" if spec.kind is Kind.COUNT else spec.name
        if name.startswith(typed):
            example = code(f"// {name}: {spec.example}")
            yield Choice(name, Sort.DIRECTIVE, "", f"{spec.help}\n\n{example}", name if has_colon else f"{name}: ")


def _results(view: View, line: int) -> Sequence[Result]:
    kernel = view.built and kernel_for(view, view.built, line)
    return view.built.results[kernel] if view.built and kernel else ()


def _targets() -> Iterator[str]:
    for cc in (each for each in MULTIPROCESSORS if each >= _OLDEST_TARGET):
        yield from (f"sm_{cc}{suffix}" for suffix in ["", *"a" * (cc >= 90), *"f" * (cc >= 100)])


def _selectors(view: View, line: int) -> Iterator[Choice]:
    own = view.built.analysis.targets if view.built else ()
    choices = {str(each): "a target of this file" for each in own}
    choices |= {f"sm_{each.cc}+": "this and all later targets" for each in own}
    choices |= dict.fromkeys(view.built.analysis.variant_names if view.built else (), "a variant of this file")
    for result in _results(view, line):
        if result.ptx and result.ptx.name.arguments:
            choices[next(iter(result.spellings), result.ptx.name.arguments)] = "an instance of this kernel"
    # A selector that fits none of the file's ARCH lines would be an error.
    if not (view.built and view.built.analysis.document and view.built.analysis.document.of_kind(Kind.ARCH)):
        choices |= {each: "" for each in _targets() if each not in choices}
    return (Choice(label, detail=detail) for label, detail in choices.items())


def _argument(view: View, directive: Directive, before: str) -> tuple[str, list[Choice]]:
    def last(pattern: str) -> str:
        found = re.match(pattern, before[::-1])
        return found[0][::-1] if found else ""

    if directive.kind in PATTERN_KINDS:
        typed = last(r"[\w.:\\]*")
        return re.sub(r"^.*\\[a-zA-Z]", "", typed), list(_instructions(view, directive, escapes="\\." in typed))
    if directive.kind is Kind.BUDGET:
        is_at_a_name = re.fullmatch(r" *\w*", before.rpartition(",")[2]) and before.count("(") == before.count(")")
        return last(r"\w*"), list(_budgets(view, directive)) if is_at_a_name else []
    if directive.kind is Kind.EQUALS:
        return before, [Choice(name) for name in other_kernels(view, directive.line)]
    if directive.kind is Kind.ARCH:
        return last(r"\w*"), [Choice(each) for each in _targets() if each not in re.split("[ ,]", before)[:-1]]
    if directive.kind in (Kind.FLAGS, Kind.VARIANT):
        return last(r"\S*"), [Choice(each) for each in _FLAGS]
    if directive.kind is Kind.ALLOW and "(" not in before:
        return last(r"[\w-]*"), [Choice(each) for each in FINDINGS]
    if directive.kind is Kind.LAUNCH and re.fullmatch(r" *\w*", split_list(before)[-1]):
        kernel = view.built and kernel_for(view, view.built, directive.line)
        written = kernel.item.signature.parameters() if kernel and kernel.item.signature else ()
        names = ("block", "grid", "smem", *(each.name for each in written if each.name and "*" not in each.declaration))
        return last(r"\w*"), [Choice(each) for each in names]
    if directive.kind is Kind.TUNE:
        words = words_after(view, directive, before.removesuffix(last(r"\w*")))
        return last(r"\w*"), [Choice(word, markdown=text) for word, text in words.items()]
    return "", []


def _code(view: View, directive: Directive, on_sass: bool) -> Iterator[tuple[Function, Region | None]]:
    """Each kernel that the check would be judged on, with the part that its scope covers."""
    if not (built := view.built) or not built.analysis.document:
        return
    selector, line = directive.selector, line_map(built.lines, view.lines).near_old(directive.line)
    # A line that is new stands above the next one that was there.
    old = replace(directive, span=Span(line, built.lines.whole(line).end if _follows_code(view, directive) else 1))
    results = _results(view, directive.line)
    is_in_kernel = any(each.kernel and each.kernel.item.first_line <= line for each in results)
    if not is_in_kernel and (body := device_body_at(built.analysis.document, Position(line, 1))) and body.lines:
        results = built.users_of(body.lines)
    for each in results:
        if each.built and (function := each.sass if on_sass else each.ptx) and each.fits(selector):
            try:
                yield function, built.subject(each.built).regions(old, on_sass)[0] if selector.scope else None
            except (NoRegion, ValueError):
                yield function, None


def _follows_code(view: View, directive: Directive) -> bool:
    return not view.lines.line(directive.line).lstrip().startswith("//")


def _instructions(view: View, directive: Directive, escapes: bool) -> Iterator[Choice]:
    """Those that the kernel has, where the selector fits: the most frequent first, and the routine last."""
    on_sass = directive.spec.on_sass
    counts = [
        Counter[str](each.opcode for each in region.instructions) if region else opcodes(function)
        for function, region in _code(view, directive, on_sass)
    ]
    total = sum(counts, Counter[str]())
    routine = ("ld.param", "cvta", "mov", "ret", "NOP", "MOV", "BRA", "EXIT")
    for opcode in sorted(total, key=lambda each: (each.startswith(routine), -total[each], each)):
        found = [each[opcode] for each in counts if opcode in each]
        detail = f"×{found[0]}" if min(found) == max(found) else f"×{min(found)}–{max(found)}"
        detail += f", in {len(found)} of {len(counts)} instances and targets" * (len(found) < len(counts))
        known = meaning(opcode, on_sass)
        text = re.escape(opcode) if escapes else literal(opcode)
        yield Choice(opcode, Sort.INSTRUCTION, detail, known.markdown(opcode) if known else "", text)


def _budgets(view: View, directive: Directive) -> Iterator[Choice]:
    """Each as a comparison that holds today."""
    used = [each.resources for each in _results(view, directive.line) if each.resources]
    regions = [region or Region.whole(function) for function, region in _code(view, directive, on_sass=True)]
    for name in SCOPED if directive.selector.scope else HELP:
        if name in EXAMPLES:
            yield Choice(name, markdown=HELP[name], text=EXAMPLES[name])
            continue
        if name in COUNTED:
            most = max((len(getattr(each, name)) for each in regions), default=None)
        else:
            most = max((getattr(each, name) for each in used if hasattr(each, name)), default=None)
        whole = f"{name} <= " if most is None else f"{name} <= {most}" if most else f"{name} == 0"
        yield Choice(name, detail="" if most is None else f"now {most}", markdown=HELP[name], text=whole)
