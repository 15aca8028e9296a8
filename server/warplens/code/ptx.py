"""Read the PTX that nvcc makes with line info into the functions that it would print without."""

import os
import re
from collections.abc import Iterator, Mapping

from msgspec import Struct, field

from warplens.code.function import SYMBOL, Function
from warplens.code.instructions import Origin
from warplens.lazy import lazy_pattern

TAG_PREFIX = "warplens_instance_"

_FILE = lazy_pattern(r'^\t\.file\s+([0-9]+) "((?:[^"\\\n]|\\.)*)".*', re.MULTILINE)
_TAG = lazy_pattern(rf"^[^\n/]*\b({TAG_PREFIX}[0-9]+) = (?:generic\()?([\w$]+)\)?;$", re.MULTILINE)
_HEADER = lazy_pattern(
    r"(?:\.(?:visible|weak|extern) +)*\.(entry|func)\s+(?:\.attribute\(.*?\)\) *)?(?:\(.*?\) *)?([\w$]+)"
)
_VARIABLE = lazy_pattern(r"(?:\.\w+ +)*\.(?:global|const|shared)\s[^=]*?([\w$]+)(?:\[[0-9]*\])*\s*(?:=|;)")
_LOC = lazy_pattern(r"\s*\.loc\s+([0-9]+ [0-9]+ [0-9]+)(?:.*inlined_at ([0-9]+ [0-9]+ [0-9]+))?")
_PADS_ASSEMBLY = lazy_pattern(r"// (?:Based on NVVM (?:2[3-9]|[3-9][0-9])\.|begin inline asm\n\t\.loc)")
"""The compilers that put line info inside inline assembly also end it with a blank line."""
_ESCAPE = lazy_pattern(rb"\\([0-7]{1,3}|.)", re.DOTALL)
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"f": b"\f", b"b": b"\b"}

_Chain = tuple[tuple[Origin, ...], tuple[int, ...]]
"""A line's origins, and their columns."""
_NOWHERE: _Chain = (), ()


class Module(Struct, frozen=True, eq=False):
    functions: Mapping[str, Function]
    variables: Mapping[str, str] = field(default_factory=dict)
    """Each one's declaration."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """The entry that each of our instance tags points to."""
    files: Mapping[int, str] = field(default_factory=dict)
    places: Mapping[int, tuple[Function, int]] = field(default_factory=dict)
    """For a line number of the whole PTX, as ptxas reports it: the function, and the index among its lines."""

    @property
    def entries(self) -> list[Function]:
        return [function for function in self.functions.values() if function.is_entry]

    def reached_from(self, function: Function) -> list[str]:
        """The functions and variables that a function uses, also through others, in the order first met."""
        reached = {function.symbol: None}
        waiting = [function.symbol]
        for name in waiting:
            used = self.functions[name].symbols if name in self.functions else SYMBOL.findall(self.variables[name])
            for symbol in used:
                if symbol not in reached and (symbol in self.functions or symbol in self.variables):
                    reached[symbol] = None
                    waiting.append(symbol)
        return waiting[1:]

    def callees(self, function: Function) -> list[Function]:
        return [self.functions[name] for name in self.reached_from(function) if name in self.functions]

    def uses_dynamic_shared(self, function: Function) -> bool:
        declarations = (self.variables.get(name, "") for name in self.reached_from(function))
        return any(".shared" in text and text.endswith("[];") for text in declarations)


def unescape(quoted: str) -> str:
    """A path from between the quotes of a `.file` line or a line marker."""
    if "\\" not in quoted:
        return quoted

    def byte(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8) & 255]) if found[1][0] in b"01234567" else _ESCAPES.get(found[1], found[1])

    return os.fsdecode(_ESCAPE.sub(byte, os.fsencode(quoted)))


def for_assembler(ptx: str) -> str:
    """The PTX with its lines in place, but without our tags, and with files named by number.

    ptxas refuses a `.file` whose path holds a quote or a letter outside ASCII.
    """
    ptx = _FILE.sub(r'\t.file\t\1 "\1"', ptx)
    return _TAG.sub("", ptx) if TAG_PREFIX in ptx else ptx


def read_ptx(ptx: str, folder: str) -> Module:
    """`folder` is where the compiler ran."""
    files = {int(found[1]): os.path.join(folder, unescape(found[2])) for found in _FILE.finditer(ptx)}
    functions: dict[str, Function] = {}
    variables: dict[str, str] = {}
    places: dict[int, tuple[Function, int]] = {}
    pads_assembly = _PADS_ASSEMBLY.search(ptx) is not None
    numbered = enumerate(ptx.split("\n"), 1)
    for number, line in numbered:
        if not line.startswith("."):
            continue
        if header := _HEADER.match(line):
            if read := _read_function(header, number, numbered, files, pads_assembly):
                function, numbers = read
                functions[function.symbol] = function
                places.update((number, (function, index)) for index, number in enumerate(numbers))
        elif variable := _VARIABLE.match(line):
            variables[variable[1]] = line
    tags = {
        found[1]: found[2] for name, line in variables.items() if TAG_PREFIX in name and (found := _TAG.match(line))
    }
    return Module(functions, variables, tags, files, places)


def _read_function(
    header: re.Match[str], first: int, rest: Iterator[tuple[int, str]], files: Mapping[int, str], pads_assembly: bool
) -> tuple[Function, list[int]] | None:
    """Take one function's lines from `rest`. None for a mere declaration."""
    lines, numbers = [header.string], [first]
    while not lines[-1].startswith("{"):
        last = lines[-1].rstrip()
        if (last.endswith((";", "}")) and not last.startswith(".pragma")) or not (following := next(rest, None)):
            return None
        numbers.append(following[0])
        lines.append(following[1])
    body = len(lines)
    made_by = [_NOWHERE] * body
    chains: dict[str, _Chain] = {}
    chain = _NOWHERE
    defined_at = None
    in_assembly = False
    for number, line in rest:
        if ".loc" in line and (loc := _LOC.match(line)):
            # Inside inline assembly these count the lines of the string, not of the source.
            if not in_assembly:
                own = _chain(loc[1], files)
                caller = (chains.get(loc[2]) or _chain(loc[2], files)) if loc[2] else _NOWHERE
                # A branch that the compiler copied may name a line of an inlined function, and no call.
                if not loc[2] and (stated := chains.get(loc[1])) and stated[0][-1:] != own[0]:
                    caller = stated[0][1:], stated[1][1:]
                chain = chains[loc[1]] = own[0] + caller[0], own[1] + caller[1]
                defined_at = defined_at or (chain[0][-1] if chain[0] else None)
            continue
        if line == "\t// begin inline asm":
            in_assembly = True
        elif line == "\t// end inline asm":
            in_assembly = False
            if pads_assembly and not lines[-1]:
                del lines[-1], numbers[-1], made_by[-1]
        is_last = line == "}" and not in_assembly
        lines.append(line)
        numbers.append(number)
        made_by.append(_NOWHERE if is_last or not line.strip() else chain)
        if is_last:
            break
    origins, columns = zip(*made_by, strict=True)
    return Function(header[2], header[1] == "entry", tuple(lines), origins, body, defined_at, columns=columns), numbers


def _chain(place: str, files: Mapping[int, str]) -> _Chain:
    file, line, column = map(int, place.split())
    return ((Origin(files[file], line),), (column,)) if line and file in files else _NOWHERE
