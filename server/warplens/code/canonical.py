"""A kernel's PTX with its names made uniform, so that two kernels can be compared."""

import re
from collections import Counter

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.instructions import Form, Instruction, Origin
from warplens.code.ptx import Module
from warplens.lazy import lazy_pattern

_WORD = lazy_pattern(r'"[^"]*"|(?<![\w.:$%])[A-Za-z_$%][\w$]*')
_STORAGE = lazy_pattern(r"\.(?:reg|param|local|shared|const|global)\b")
_LINKAGE = lazy_pattern(r"\.(?:visible|weak) +")
_REGISTERS = lazy_pattern(r"([A-Za-z_$%][\w$]*)(<[0-9]+>)?\s*[,;]")
_SPACING = lazy_pattern(r"\s*([,;\[\]{}()+])\s*")
_WRITTEN_OPCODE = lazy_pattern(r"(?:@!?[\w%$]+\s+)?((?:[\w.]|::)+)")
_Scope = tuple[int, ...]


class CanonicalLine(Struct, frozen=True):
    key: str
    """What is compared."""
    text: str
    """As the compiler wrote it."""
    origins: tuple[Origin, ...] = ()


def canonical(function: Function, module: Module, flat: bool = False) -> list[CanonicalLine]:
    """The kernel, then each function and variable that it reaches. Two kernels are equal if their keys are.

    `flat` gives the keys that the digests in warplens.tuned.json are made of, and so may never change: braces hide no
    names, and an instruction is spelled as it was written.
    """
    reached = module.reached_from(function)
    # Nothing but its name says what a variable from another file holds.
    renamed = [name for name in reached if not _is_foreign(module.variables.get(name, ""))]
    shared = {name: f"<symbol {number}>" for number, name in enumerate([function.symbol, *renamed])}
    lines = _function_lines(function, shared, flat)
    for name in reached:
        if name in module.functions:
            lines += _function_lines(module.functions[name], shared, flat)
        else:
            declaration = _LINKAGE.sub("", module.variables[name])
            lines.append(CanonicalLine(_WORD.sub(lambda word: shared.get(word[0], word[0]), declaration), declaration))
    return lines


def _is_foreign(declaration: str) -> bool:
    return declaration.startswith(".extern") and ".shared" not in declaration


def _function_lines(function: Function, shared: dict[str, str], flat: bool) -> list[CanonicalLine]:
    names = _Names(shared)
    lines = []
    # A struct of one float is passed as four bytes, and a float as .f32: the size is what counts.
    for each in function.parameters:
        names.declare(each.name, "param")
        lines.append(CanonicalLine(f"{names.of(each.name)} {each.size}", f"parameter of {each.size} bytes"))
    lines += (CanonicalLine(line, line) for line in (f".{a} {b}".strip() for a, b in function.attributes.items()))

    for statement in function.statements:
        if statement.form is Form.LABEL:
            names.declare(statement.text[:-1], "label", () if flat else statement.scope)
    for statement in function.statements:
        text, scope = statement.text, () if flat else statement.scope
        if text.startswith(".reg"):
            kind = "".join(re.findall(r"\.\w+", text))
            for name, count in _REGISTERS.findall(text):
                names.declare(name, kind, scope, int(count[1:-1]) if count else None)
            continue
        if _STORAGE.match(text):
            for name in _WORD.findall(text):
                names.declare(name, "variable", scope)
        opcode, rest = "", text
        if isinstance(statement, Instruction) and flat:
            opcode = written[1] if (written := _WRITTEN_OPCODE.match(text)) else text
            rest = text.removeprefix(opcode)
        elif isinstance(statement, Instruction):
            guard = f"@{'!' * statement.guard.is_negated}{statement.guard.predicate} " if statement.guard else ""
            opcode, rest = statement.opcode, guard + statement.operand_text
        key = names.renamed(rest, scope)
        key = _SPACING.sub(r"\1", f" {key.strip()}") if flat else " " + _SPACING.sub(r"\1", key)
        lines.append(CanonicalLine(opcode + key, text, function.origins[statement.line]))
    return [*lines, CanonicalLine("}", "}")]


class _Names:
    """Numbers what a function declares, in the order of first use. Other words, such as %tid, stay."""

    def __init__(self, shared: dict[str, str]) -> None:
        self._given: dict[tuple[_Scope, str], str] = {((), name): given for name, given in shared.items()}
        self._kinds: dict[tuple[_Scope, str], str] = {}
        self._families: dict[tuple[_Scope, str], tuple[str, int]] = {}
        self._counts: Counter[str] = Counter()

    def declare(self, name: str, kind: str, scope: _Scope = (), count: int | None = None) -> None:
        """With a `count`, it declares so many numbered registers."""
        if count is not None:
            self._families[scope, name] = kind, count
            return
        self._kinds[scope, name] = kind
        if not self._given.get((scope, name), "").startswith(f"<{kind} "):
            self._given.pop((scope, name), None)

    def renamed(self, text: str, scope: _Scope) -> str:
        return _WORD.sub(lambda word: self.of(word[0], scope), text)

    def of(self, word: str, scope: _Scope = ()) -> str:
        for depth in range(len(scope), -1, -1):
            key = scope[:depth], word
            if key not in self._given and (kind := self._kinds.get(key) or self._family(*key)):
                self._counts[kind] += 1
                self._given[key] = f"<{kind} {self._counts[kind]}>"
            if key in self._given:
                return self._given[key]
        return word

    def _family(self, scope: _Scope, word: str) -> str:
        stem = word.rstrip("0123456789")
        kind, count = self._families.get((scope, stem), ("", 0))
        return kind if stem != word and (not scope or int(word[len(stem) :]) < count) else ""
