"""A kernel's PTX with its names made uniform, so that two kernels can be compared."""

import re
from collections import Counter
from dataclasses import dataclass

from warplens.code.function import Function
from warplens.code.instructions import Form, Instruction, Origin
from warplens.code.ptx import Module

_WORD = re.compile(r'"[^"]*"|(?<![\w.:$%])[A-Za-z_$%][\w$]*')
_STORAGE = re.compile(r"\.(?:reg|param|local|shared|const|global)\b")
_LINKAGE = re.compile(r"\.(?:visible|weak) +")
_REGISTERS = re.compile(r"([A-Za-z_$%][\w$]*)(<[0-9]+>)?\s*[,;]")
_SPACING = re.compile(r"\s*([,;\[\]{}()+])\s*")


@dataclass(frozen=True, slots=True)
class CanonicalLine:
    key: str
    """What is compared."""
    text: str
    """As the compiler wrote it."""
    origins: tuple[Origin, ...] = ()


def canonical(function: Function, module: Module) -> list[CanonicalLine]:
    """The kernel, then each function and variable that it reaches. Two kernels are equal if their keys are."""
    reached = module.reached_from(function)
    # Nothing but its name says what a variable from another file holds.
    renamed = [name for name in reached if not _is_foreign(module.variables.get(name, ""))]
    shared = {name: f"<symbol {number}>" for number, name in enumerate([function.symbol, *renamed])}
    lines = _function_lines(function, shared)
    for name in reached:
        if name in module.functions:
            lines += _function_lines(module.functions[name], shared)
        else:
            declaration = _LINKAGE.sub("", module.variables[name])
            lines.append(CanonicalLine(_WORD.sub(lambda word: shared.get(word[0], word[0]), declaration), declaration))
    return lines


def _is_foreign(declaration: str) -> bool:
    return declaration.startswith(".extern") and ".shared" not in declaration


def _function_lines(function: Function, shared: dict[str, str]) -> list[CanonicalLine]:
    names = _Names(shared)
    lines = []
    # A struct of one float is passed as four bytes, and a float as .f32: the size is what counts.
    for each in function.parameters:
        names.declare(each.name, "param")
        lines.append(CanonicalLine(f"{names.of(each.name)} {each.size}", f"parameter of {each.size} bytes"))
    lines += (CanonicalLine(line, line) for line in (f".{a} {b}".strip() for a, b in function.attributes.items()))

    for statement in function.statements:
        if statement.form is Form.LABEL:
            names.declare(statement.text[:-1], "label")
    for statement in function.statements:
        text = statement.text
        if text.startswith(".reg"):
            kind = "".join(re.findall(r"\.\w+", text))
            for name, count in _REGISTERS.findall(text):
                names.declare(name, kind, numbered=bool(count))
            continue
        if _STORAGE.match(text):
            for name in _WORD.findall(text):
                names.declare(name, "variable")
        opcode, rest = "", text
        if isinstance(statement, Instruction):
            guard = f"@{'!' * statement.guard.is_negated}{statement.guard.predicate} " if statement.guard else ""
            opcode, rest = statement.opcode, guard + statement.operand_text
        key = _SPACING.sub(r"\1", _WORD.sub(lambda word: names.of(word[0]), rest))
        lines.append(CanonicalLine(f"{opcode} {key}", text, function.origins[statement.line]))
    return [*lines, CanonicalLine("}", "}")]


class _Names:
    """Numbers what a function declares, in the order of first use. Other words, such as %tid, stay."""

    def __init__(self, shared: dict[str, str]) -> None:
        self._given = dict(shared)
        self._kinds: dict[str, str] = {}
        self._families: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def declare(self, name: str, kind: str, numbered: bool = False) -> None:
        (self._families if numbered else self._kinds)[name] = kind
        if not numbered and not self._given.get(name, "").startswith(f"<{kind} "):
            self._given.pop(name, None)

    def of(self, word: str) -> str:
        if word not in self._given:
            kind = self._kinds.get(word) or (word[-1].isdigit() and self._families.get(word.rstrip("0123456789")))
            if not kind:
                return word
            self._counts[kind] += 1
            self._given[word] = f"<{kind} {self._counts[kind]}>"
        return self._given[word]
