"""A kernel's PTX, less all that only its names and its place in a file decide."""

import re
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

from warplens.code.canonical import CanonicalLine, canonical
from warplens.code.function import SYMBOL, Function
from warplens.code.instructions import COMMENT, AsmStatement, Form, Instruction, read_storage
from warplens.code.names import name_of
from warplens.code.ptx import TAG_PREFIX, Module
from warplens.lazy import lazy_pattern
from warplens.structs import replace

ASSERTS = ("__assertfail", "__assert_fail")
"""Their second to fourth arguments are the file, the line and the function."""
_COMPILERS_OWN = lazy_pattern(r"\$str|__unnamed_|__const|_\$_|__cudart_|__T[0-9]|_ZZ|_ZT[VIS]|\$|.*\$__")
"""Variables that no other code can name, so that only their contents count."""
_LABEL_STEM = lazy_pattern(r"\$L__BB[0-9]+_")
"""Holds the function's number in its file."""
_ENTRIES_A_LINE = 16
_COPIES = ("mov", "cvta", "selp")


def ptx_form(function: Function, module: Module) -> list[CanonicalLine]:
    """The kernel and all that it reaches, line by line. Two kernels have the same PTX if the keys are equal."""
    lines = _lines(function, module)
    if calls_by_pointer(function, module):
        # The host may hand it the address of any function whose address is taken, in no particular order.
        reached = set(module.reached_from(function))
        others = (_lines(module.functions[name], module) for name in _pointed_to(module) if name not in reached)
        lines += (line for each in sorted(others, key=lambda each: [line.key for line in each]) for line in each)
    return lines


def _lines(function: Function, module: Module) -> list[CanonicalLine]:
    plain = {each.symbol: _placeless(each) for each in (function, *module.callees(function))}
    functions = {symbol: each for symbol, (each, _) in plain.items()}
    variables = ChainMap(*(shared for _, shared in plain.values()), module.variables)  # type: ignore[arg-type]
    lines = [CanonicalLine(text, text) for text in map(_signature, functions.values())]
    for line in canonical(functions[function.symbol], Module(functions, variables)):
        if not line.text.startswith("parameter of"):
            lines += _in_rows(line) if "= {" in line.text else [line]
    return lines


def written(function: Function, module: Module) -> list[str]:
    """The same text means the same PTX, which is quicker to see. Empty where that doesn't hold."""
    if calls_by_pointer(function, module):
        return []
    reached = module.reached_from(function)
    texts = [function.text, *(module.variables.get(name) or module.functions[name].text for name in reached)]
    return [each.replace(found[0], "$L__") if (found := _LABEL_STEM.search(each)) else each for each in texts]


def named_variables(function: Function, module: Module) -> list[str]:
    """Those that it reaches and that other kernels or the host may use too, in the order first met."""
    return [
        name
        for name in module.reached_from(function)
        if name in module.variables and ".shared" not in module.variables[name][:40] and is_named(name)
    ]


def is_named(variable: str) -> bool:
    return not _COMPILERS_OWN.match(variable)


def variable_form(declaration: str) -> list[CanonicalLine]:
    return list(_in_rows(CanonicalLine(declaration, declaration)))


def calls_by_pointer(function: Function, module: Module) -> bool:
    return any(".callprototype" in each.text for each in (function, *module.callees(function)))


@lru_cache(maxsize=4)
def _pointed_to(module: Module) -> list[str]:
    texts = [text.partition("=")[2] for name, text in module.variables.items() if TAG_PREFIX not in name]
    texts += (
        line for each in module.functions.values() for line in each.lines if line.lstrip().startswith(("mov", "selp"))
    )
    words = set(SYMBOL.findall(" ".join(texts)))
    return [name for name, each in module.functions.items() if name in words and not each.is_entry]


def _signature(function: Function) -> str:
    declared = COMMENT.sub("", "\n".join(function.lines[: function.body])).split(".param")[1:]
    types = (each.partition(",")[0].partition(")")[0] for each in declared)
    unnamed = (" ".join(re.sub(r"(?<![.\w])[A-Za-z_$%][\w$]*", "", each).split()).replace(" [", "[") for each in types)
    return f"{'.entry' if function.is_entry else '.func'} ({', '.join(unnamed)})"


def _placeless(function: Function) -> tuple[Function, dict[str, str]]:
    """With no idle labels and no places in its asserts; and its shared variables, taken out of it.

    The compiler declares a shared variable in a kernel only as long as no other kernel uses it.
    """
    text, statements, shared = function.text, function.statements, {}
    edits = dict(_places_of_asserts(statements)) if any(name in text for name in ASSERTS) else {}
    uses = Counter(SYMBOL.findall(COMMENT.sub("", text)))
    for each in statements:
        if each.form is Form.LABEL and uses[each.text[:-1]] == 1:
            edits[each] = ""
        elif re.match(r"\.shared[^,]*\Z", each.text) and not each.scope and (found := read_storage(each.text)):
            shared[found.name], edits[each] = each.text, ""
    if not edits:
        return function, shared
    parts, position = list[str](), 0
    for each in sorted(edits, key=lambda each: each.start):
        parts += text[position : each.start], edits[each], "\n" * text.count("\n", each.start, each.end)
        position = each.end
    return replace(function, lines=tuple("".join([*parts, text[position:]]).split("\n"))), shared


def _places_of_asserts(statements: tuple[AsmStatement, ...]) -> Iterator[tuple[AsmStatement, str]]:
    """The instructions that do nothing but pass on an assert's file, line or function, each with a neutral text."""
    instructions = [each for each in statements if isinstance(each, Instruction)]
    stores: dict[str, Instruction] = {}
    writers, readers = defaultdict[str, list[Instruction]](list), defaultdict[str, set[Instruction]](set)
    idle: list[Instruction] = []
    for each in instructions:
        operands = each.operands
        if each.op == "st" and each.opcode.space == "param":
            stores[operands[0].strip("[]").partition("+")[0]] = each
        elif each.callee in ASSERTS:
            idle += filter(None, map(stores.get, SYMBOL.findall(operands[-1])[1:4]))
        if is_copy := each.op in _COPIES and len(operands) > 1:
            writers[operands[0]].append(each)
        for name in SYMBOL.findall(" ".join(operands[is_copy:])):
            readers[name].add(each)
    known = set(idle)
    for each in idle:
        for name in each.operands[1:]:
            if readers[name] <= known:
                idle += (found := [writer for writer in writers.get(name, ()) if writer not in known])
                known.update(found)
    return ((each, "") for each in idle)


def _in_rows(line: CanonicalLine) -> Iterator[CanonicalLine]:
    """A table in rows, so that a diff shows where it differs."""
    keys, texts = (re.split(r"(?<=[{,]) ?", each) for each in (line.key, line.text))
    if len(keys) != len(texts) or len(keys) <= _ENTRIES_A_LINE:
        yield line
        return
    yield CanonicalLine(keys[0], texts[0])
    for at in range(1, len(keys), _ENTRIES_A_LINE):
        key, text = (" ".join(each[at : at + _ENTRIES_A_LINE]) for each in (keys, texts))
        yield CanonicalLine(f"/* {at - 1} */ {key}", f"/* {at - 1} */ {text}")


def switches_variable(old: list[str], new: list[str], had: list[str], has: list[str]) -> bool:
    """Whether a kernel uses another variable than it did, as against one that was renamed.

    `old` and `new` are those that it uses, `had` and `has` all those of its file.
    """
    pairs = [(name_of(a), name_of(b)) for a, b in zip(old, new, strict=False) if name_of(a) != name_of(b)]
    before, after = (set(map(name_of, each if pairs else ())) for each in (had, has))
    return any(a in after or b in before for a, b in pairs)
