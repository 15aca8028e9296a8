"""Tell a kernel from the stub that `#if` leaves of it where a target lacks what it needs."""

from bisect import bisect_left
from collections.abc import Collection, Sequence

from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.ptx import Module
from warplens.lazy import lazy_pattern
from warplens.source.document import Document
from warplens.source.items import Item
from warplens.source.tokens import PreprocessorLine, Token

_ASSIGNMENT = lazy_pattern(r"(?<![=<>!])=(?!=)")
_REPORTS = ("vprintf", "__assertfail")
_FAILURES = ("trap;", "brkpt;", "__assertfail")
_WAITS = frozenset({"volatile", "acquire", "relaxed"})
_NO_WORK = frozenset(
    {"ret", "exit", "trap", "brkpt", "bra", "bar", "barrier", "ld", "mov", "cvt", "cvta", "setp", "selp"}
    | {"add", "sub", "mul", "mad", "div", "rem", "min", "max", "and", "or", "xor", "not", "shl", "shr", "bfe", "bfi"}
    | {"griddepcontrol"}
)
"""What it takes to wait for the kernel before, to pick the thread that complains, and to hand printf its arguments."""


def is_stub(function: Function, module: Module, document: Document, item: Item, kept: Collection[int]) -> bool:
    """`kept` are the lines that the preprocessor kept."""
    taken, left_out = list[list[Token]](), list[list[Token]]()
    for branch in _branches(document, item):
        (taken if any(document.lines.number(token.start) in kept for token in branch) else left_out).append(branch)
    if not left_out:
        return False
    if function.is_bare_return:  # One with a fallback, or that lacks only its debugging output, was optimised away.
        return not all(map(_only_reports, left_out)) and not any(_assigns(each, document.text) for each in taken)
    return only_complains(function, module)


def _branches(document: Document, item: Item) -> list[list[Token]]:
    """The code of each branch of `#if` in a definition."""
    if "#" not in document.text[item.start : item.end]:
        return []
    code = document.lexed.code
    first, last = (bisect_left(code, offset, key=lambda each: each.start) for offset in (item.start, item.end))
    branches: list[list[Token]] = [[]]
    conditional, depth = list[list[Token]](), 0
    for each in code[first:last]:
        if not isinstance(each, PreprocessorLine):
            branches[-1].append(each)
        elif each.name.startswith(("if", "el", "endif")):
            depth += each.name.startswith("if") - (each.name == "endif")
            branches.append([])
            conditional += branches[-1:] if depth > 0 or each.name.startswith("el") else ()
    return list(filter(None, conditional))


def _assigns(branch: Sequence[Token], text: str) -> bool:
    return any(_ASSIGNMENT.match(text, each.start) for each in branch)


def only_fails(function: Function, module: Module) -> bool:
    """As when `#if` leaves a stub of a function that the kernel calls."""
    texts = [function.text, *(each.text for each in (module.callees(function) if "call" in function.text else ()))]
    return any(word in text for text in texts for word in _FAILURES) and only_complains(function, module)


def only_complains(function: Function, module: Module) -> bool:
    """Whether all that a kernel does is trap, print or assert."""
    instructions = [each for own in (function, *module.callees(function)) for each in own.instructions]
    return all(_does_no_work(each, module) for each in instructions)


def _does_no_work(instruction: Instruction, module: Module) -> bool:
    if callee := instruction.callee:
        return callee in _REPORTS or callee in module.functions
    if instruction.op == "ld" and not _WAITS.isdisjoint(instruction.modifiers):
        return False
    return instruction.op in _NO_WORK or (instruction.op == "st" and instruction.opcode.space in ("local", "param"))


def _only_reports(branch: Sequence[Token]) -> bool:
    statements = " ".join(token.text for token in branch).split(";")[:-1]
    return bool(statements) and all("printf (" in each or "assert (" in each for each in statements)
