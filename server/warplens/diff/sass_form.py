"""A kernel's machine code and the data behind it, less the names and places of symbols.

Registers keep their numbers: a wide operand names only the first of several, so renaming them could hide a change.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from warplens.code.canonical import CanonicalLine
from warplens.code.function import Function
from warplens.code.ptx import Module
from warplens.diff.ptx_form import is_named
from warplens.lazy import lazy_pattern
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.diff.cubin import Cubin, ElfSymbol

_REFERENCE = lazy_pattern(r"(?:`|32@(?:lo|hi))\(.*\)")
_NAME = lazy_pattern(r"(?<![\w@])(?:\.L|[A-Za-z_$])[\w$.]*")
_BANKED = lazy_pattern(r"c\[0x([34])\] ?\[([^\]]*)\]")
_SLOT = lazy_pattern(r"MOV (R[0-9]+), (0x[0-9a-f]+)\b")
_CONSTANTS, _ADDRESSES = ".nv.constant3", ".nv.constant4"
_BYTES_A_LINE = 16
_INSTRUCTION_BYTES = 16


def instruction_form(function: Function, count: int) -> list[CanonicalLine]:
    """The first `count` instructions, with each label as the place that it stands for."""
    places = {name: f"<at {index}>" for name, index in function.labels.items()}

    def placed(found: re.Match[str]) -> str:
        return _NAME.sub(lambda name: places.get(name[0], name[0]), found[0])

    return [
        CanonicalLine(_REFERENCE.sub(placed, line), line, origins)
        for line, origins in zip(function.lines[:count], function.origins, strict=False)
    ]


def depends_on_layout(function: Function) -> bool:
    """Whether its instructions may differ by where other variables lie, or by the line of an assert."""
    return re.search(r"c\[0x[34]\]|32@lo|c\[`|MOV\S* \w+, `|\bLD\.", function.text) is not None


def _width(instruction: str) -> int:
    """The most bytes that it may read from a bank at once."""
    opcode = next(word for word in instruction.split() if word[0] != "@")
    return 16 if ".128" in opcode else 8 if re.match(r"D[A-Z]|.*(?:64|WIDE)", opcode) else 4


def _with_fixed_slots(lines: list[CanonicalLine], labels: Collection[int]) -> list[CanonicalLine]:
    """A call to the driver's `vprintf` or `malloc` reads its address by a register, which was set just before."""
    known: dict[str, tuple[int, str]] = {}
    lines = lines.copy()
    for index, line in enumerate(lines):
        if index in labels:
            known.clear()
        if (read := re.search(r"c\[0x4\] ?\[(R[0-9]+)\]", line.key)) and read[1] in known:
            at, offset = known[read[1]]
            lines[at] = replace(lines[at], key=f"MOV {read[1]}, <slot>")
            lines[index] = replace(line, key=line.key.replace(read[0], f"c[0x4][{offset}]"))
        if found := _SLOT.match(line.key):
            known[found[1]] = index, found[2]
        elif known and (written := re.match(r"(?:@\S+ +)?\S+ +(?:U?P\w+, )*R([0-9]+)", line.key)):
            for number in range(int(written[1]), int(written[1]) + _width(line.key) // 4 * 2 ** ("CS2R" in line.key)):
                known.pop(f"R{number}", None)
    return lines


class SassForm:
    """The kernel, then each function and variable that it reaches."""

    def __init__(self, kernel: str, sass: Module, cubin: "Cubin") -> None:
        self._sass, self._cubin = sass, cubin
        self._numbers = {kernel: 0}
        self._waiting = [kernel]
        self.lines: list[CanonicalLine] = []
        for name in self._waiting:
            symbol = cubin.symbols[name]
            self.lines += self._function(sass.functions[name]) if name in sass.functions else self._variable(symbol)

    @property
    def named_variables(self) -> list[str]:
        return [name for name in self._waiting if not self._cubin.symbols[name].is_function and is_named(name)]

    def _named(self, name: str) -> str:
        """Nothing but its name says what a symbol from another file is."""
        if not (symbol := self._cubin.symbols.get(name)) or not symbol.section:
            return name
        if name not in self._numbers:
            self._numbers[name] = len(self._numbers)
            self._waiting.append(name)
        return f"<symbol {self._numbers[name]}>"

    def _function(self, function: Function) -> Iterator[CanonicalLine]:
        cubin, name = self._cubin, function.symbol
        lines = _with_fixed_slots(instruction_form(function, len(function.lines)), {*function.labels.values()})
        encoded = cubin.data(f".text.{name}")
        whole_banks = {_CONSTANTS} if re.search(r"\bLD\.", function.text) else set()

        def banked(found: re.Match[str]) -> str:
            bank = _CONSTANTS if found[1] == "3" else _ADDRESSES
            if re.fullmatch(r"0x[0-9a-f]+|U?RZ", found[2]):
                offset = 0 if found[2].endswith("Z") else int(found[2], 16)
                if said := self._at(bank, offset, _width(found.string)):
                    return f"c[{said}]"
            whole_banks.add(bank)
            return found[0]

        for index, line in enumerate(lines):
            key = _REFERENCE.sub(lambda found: _NAME.sub(lambda each: self._named(each[0]), found[0]), line.key)
            # Stall counts and barriers, which the text leaves out.
            control = int.from_bytes(encoded[index * _INSTRUCTION_BYTES :][13:16], "little") >> 1
            yield replace(line, key=f"{_BANKED.sub(banked, key)} # {control:x}")
        said = [f"attribute {code:#x}: {value.hex(' ', -4)}" for code, value in cubin.attributes(name)]
        said += (f"{kind}: {cubin.sizes.get(f'.nv.{kind}.{name}', 0)} bytes" for kind in ("shared", "local"))
        yield from (CanonicalLine(each, each) for each in said)
        literals = f".nv.constant2.{name}"
        yield from self._rows("literals", literals, 0, len(cubin.data(literals)))
        for bank in sorted(whole_banks):
            yield from self._rows(bank, bank, 0, len(cubin.data(bank)))

    def _at(self, bank: str, offset: int, width: int) -> str:
        """What a read of a constant bank takes in. Empty if that is no symbol."""
        if bank == _ADDRESSES:
            slots = (self._cubin.pointers.get(bank, {}).get(at) for at in range(offset & ~7, offset + width, 8))
            return " ".join(f"&{self._named(each[0].name)}+{each[1]}, {offset & 7}" for each in slots if each)
        read = (each for each in self._cubin.variables_in(bank) if -width < offset - each.offset < each.size)
        return " ".join(f"{self._named(each.name)}+{offset - each.offset}" for each in read)

    def _variable(self, symbol: "ElfSymbol") -> Iterator[CanonicalLine]:
        if symbol.is_function:  # It lies within a kernel's own instructions.
            return
        space = "".join(symbol.section.split(".")[2:3])
        yield CanonicalLine(f"{space} {self._named(symbol.name)} {symbol.size}", f"{symbol.name}: {symbol.size} bytes")
        yield from self._rows("", symbol.section, symbol.offset, symbol.size)

    def _rows(self, title: str, section: str, start: int, size: int) -> Iterator[CanonicalLine]:
        data = self._cubin.data(section)[start : start + size]
        for at in range(0, len(data), _BYTES_A_LINE):
            row = f"{title} /* {at} */ {data[at : at + _BYTES_A_LINE].hex(' ', -4)}".strip()
            yield CanonicalLine(row, row)
        pointers: Mapping[int, tuple[ElfSymbol, int]] = self._cubin.pointers.get(section, {})
        for at, (symbol, added) in sorted((at, each) for at, each in pointers.items() if start <= at < start + size):
            head = f"{title} /* {at - start} */ &".strip()
            yield CanonicalLine(f"{head}{self._named(symbol.name)}+{added}", f"{head}{symbol.name}+{added}")
