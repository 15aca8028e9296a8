"""Warn of a check that passes over a `#define` or an `#include` with a kernel in it, on its way to another kernel."""

from bisect import bisect_left
from collections.abc import Iterator

from warplens.analysis.binding import Binding
from warplens.model import Code, Diagnostic
from warplens.project.files import is_installed
from warplens.source.attach import Kernel
from warplens.source.document import Document
from warplens.source.items import Item
from warplens.source.tokens import PreprocessorLine


def slide_warnings(binding: Binding, kernel: Kernel) -> Iterator[Diagnostic]:
    document, item, checks = binding.document, kernel.item, kernel.checks
    if not checks or kernel.body or item.shape is None:
        return
    code = document.lexed.code
    first, last = (
        bisect_left(code, at, key=lambda each: each.start) for at in (document.offset(checks[0].span), item.start)
    )
    for line in (each for each in code[first:last] if isinstance(each, PreprocessorLine)):
        if advice := _past_a_macro(document, line, item) or _past_a_header(binding, line):
            problem = (
                f"this {checks[0].name} passes over line {document.lines.number(line.start)}, to '{item.name}' alone"
            )
            yield document.warning(checks[0].span, Code.DISTANT_KERNEL, f"{problem}; {advice}")
            return


def _past_a_macro(document: Document, line: PreprocessorLine, item: Item) -> str:
    name, macros = line.tokens[0].text if line.name == "define" and line.tokens else "", document.macros
    if name not in macros.with_global or name not in macros.with_body:
        return ""
    if [each for each in document.items if each.plain_name == name] == [item]:
        return ""
    return f"to check the kernels that {name} makes, put it above each of its calls"


def _past_a_header(binding: Binding, line: PreprocessorLine) -> str:
    own, number = binding.document.path, binding.document.lines.number(line.start)
    for made in binding.artifacts.values() if line.name == "include" else ():
        if (compiled := made.compiled) and made.unit.path == own:
            for path in (path for path in compiled.headers if compiled.includes.get(path) == number):
                if not is_installed(path, own) and not compiled.is_nvidias(path):
                    return f"to check a kernel of {path.rpartition('/')[2]}, move it there, or above a KERNEL line"
    return ""
