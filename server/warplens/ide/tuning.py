"""Help with the TUNE directives: the words that each takes, and what a line comes to."""

import re
from collections.abc import Iterator
from math import prod

from warplens.ide.cursor import directives_around, kernel_for
from warplens.ide.markdown import code, counted, table
from warplens.ide.view import View
from warplens.source.directives import Directive
from warplens.source.parameters import parameters_in
from warplens.source.tuning.lines import MODES, read_sizes

Words = dict[str, str]
"""Each with what it means, in Markdown."""

_EXPRESSION = {
    "cdiv": "`cdiv(a, b)` divides and rounds up.",
    "min": "The smallest of its arguments.",
    "max": "The largest of its arguments.",
    "sizeof": "The bytes of a type.",
    "mode": "The math mode of this row, as in `mode == fp16`.",
    "cc": "The device's compute capability: 90 for 9.0.",
    "sms": "How many multiprocessors the device has.",
    "smem_limit": "The most shared memory that a block may have on the device, in bytes.",
}
_LAUNCH = {
    "grid": "The number of blocks: one value, or up to three in brackets.",
    "block": "The threads of a block: one value, or up to three in brackets.",
    "smem": "Dynamic shared memory, in bytes.",
    "cluster": "The blocks of a cluster: one value, or up to three in brackets.",
}
_BUFFERS = {
    "output": "`output(n)` is poisoned before each launch, and compared with the reference's.",
    "random": "`random(n, lo = -1, hi = 1)` is a seeded input.",
    "inout": "`inout(n)` is random, restored before each launch, and compared.",
    "zeros": "`zeros(n)` is cleared before each launch, and compared.",
    "scratch": "`scratch(n)` is working space, which is not compared.",
    "tensor_map": "`tensor_map(a, box = (64, 64), swizzle = 128)` is a `CUtensorMap` over the buffer `a`.",
    "null": "A null pointer.",
}
_MODES = {
    name: (
        "Integers: the result must equal the reference's."
        if name == "exact"
        else f"A candidate may compute in no format narrower than {name}. By default rtol = {rtol:g}, atol = {atol:g}."
    )
    for name, (rtol, atol) in MODES.items()
}
_TOLERANCES = {"rtol": "The error allowed, as a share of the right value.", "atol": "The error allowed besides."}


def words_after(view: View, directive: Directive, before: str) -> Words:
    """The words that may come next on a TUNE line, whose argument so far is `before`."""
    part = re.sub(r"\([^()]*\)", "", re.sub(r"\([^()]*\)", "", before))
    is_name = "(" not in part and "=" not in part.rpartition(",")[2]
    match directive.spec.name:
        case "TUNE":
            return {}
        case "TUNE-REFERENCE" | "TUNE-RIVAL":
            return dict.fromkeys(other_kernels(view, directive.line), "A kernel of this file.")
        case "TUNE-MODE":
            return _MODES if "," not in before else _TOLERANCES if is_name else {}
        case "TUNE-APPROVE" if "where" not in before:
            return {"where": "Only the candidates that meet this condition."} if before.strip() else _MODES
        case "TUNE-LAUNCH" if is_name:
            return {key: text for key, text in _LAUNCH.items() if not re.search(rf"\b{key} *=", before)}
        case "TUNE-ARGS" | "TUNE-SIZE" if is_name and (directive.spec.name == "TUNE-ARGS" or "=" not in before):
            return {
                name: text for name, text in _arguments(view, directive.line) if not re.search(rf"\b{name} *=", before)
            }
        case "TUNE-ARGS" if before.rstrip().endswith("=") and "(" not in part:
            return _BUFFERS | _names(view, directive.line)
    return _names(view, directive.line) | _EXPRESSION


def other_kernels(view: View, line: int) -> list[str]:
    snapshot = view.built or view.latest
    own = snapshot and kernel_for(view, snapshot, line)
    results = snapshot.analysis.results if snapshot else ()
    return list(dict.fromkeys(each.name for each in results if each.kernel and each.kernel is not own))


def _arguments(view: View, line: int) -> Iterator[tuple[str, str]]:
    kernel = view.latest and kernel_for(view, view.latest, line)
    for each in kernel.item.signature.parameters() if kernel and kernel.item.signature else ():
        if each.name and each.name.isidentifier():
            yield each.name, f"The kernel's argument {code(each.declaration)}."


def _names(view: View, line: int) -> Words:
    around = list(directives_around(view.lines, line))
    names = {each.name: f"A parameter: {code(', '.join(each.values))}." for each in parameters_in(around)}
    for each in around:
        if each.spec.name == "TUNE-SIZE":
            names |= dict.fromkeys(_size_names(each), f"A problem size: {code(each.argument)}.")
    return names


def _size_names(directive: Directive) -> tuple[str, ...]:
    try:
        return read_sizes(directive).names
    except ValueError:
        return ()


def tune_hover(view: View, directive: Directive, index: int) -> Iterator[str]:
    """`index` is the pointer's in the directive's argument."""
    words = re.finditer(r"\w+", directive.argument)
    if word := next((each for each in words if each.start() <= index < each.end()), None):
        known = _names(view, directive.line) | _MODES | words_after(view, directive, directive.argument[: word.start()])
        if word[0] in known:
            yield f"**{code(word[0])}** {known[word[0]]}"
            return
    if directive.spec.name in ("TUNE", "TUNE-WHERE"):
        around = sorted([directive, *directives_around(view.lines, directive.line)], key=lambda each: each.line)
        if parameters := parameters_in(around):
            yield table(
                ("parameter", "values"), ((code(each.name), code(", ".join(each.values))) for each in parameters)
            )
            is_narrowed = any(each.spec.name == "TUNE-WHERE" for each in around)
            yield (
                counted(prod(len(each.values) for each in parameters), "configuration")
                + " before TUNE-WHERE" * is_narrowed
            )
    else:
        yield f"For example: {code(f'// {directive.spec.name}: {directive.spec.example}')}"
