"""Read what a cubin holds beside its instructions: launch attributes, constant banks and initialised variables."""

import io
import re
import struct
from collections.abc import Iterator

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableSection
from msgspec import Struct

from warplens.code.resources import Resources
from warplens.lazy import cached_property

_IS_ENTRY = 0x10
_REGISTERS, _FRAME, _STACK, _MOST_THREADS, _EXACT_THREADS = 0x2F, 0x11, 0x12, 0x05, 0x10
_OF_NO_ACCOUNT = (0x0A, 0x0F, 0x37)
"""Attributes that hold a symbol's index, or the toolkit's version."""
_UNKNOWN_STACK = 0xFFFFFFFF


class BadCubin(Exception):
    """The message says what is wrong with it."""


class ElfSymbol(Struct, frozen=True):
    name: str
    section: str
    """Empty if another file defines it."""
    offset: int
    size: int
    is_function: bool
    is_entry: bool


class Cubin:
    def __init__(self, data: bytes) -> None:
        """Raises BadCubin."""
        try:
            file = ELFFile(io.BytesIO(data))
            sections = list(file.iter_sections())
            self.is_relocatable: bool = file["e_type"] == "ET_REL"
            self.sizes: dict[str, int] = {each.name: each["sh_size"] for each in sections}
            self._data = {each.name: data[each["sh_offset"] : each["sh_offset"] + each["sh_size"]] for each in sections}
            self._data |= {name: b"" for name in self._data if re.match(r"\.nv\.(global$|shared|local)", name)}
            table = next(each for each in sections if isinstance(each, SymbolTableSection))
            self._table = [
                ElfSymbol(
                    each.name,
                    sections[each["st_shndx"]].name if isinstance(each["st_shndx"], int) else "",
                    each["st_value"],
                    each["st_size"],
                    each["st_info"]["type"] == "STT_FUNC",
                    bool(data[table["sh_offset"] + index * table["sh_entsize"] + 5] & _IS_ENTRY),
                )
                for index, each in enumerate(table.iter_symbols())
            ]
            self.pointers: dict[str, dict[int, tuple[ElfSymbol, int]]] = {}
            """By section and offset: the symbol whose address the loader puts there, and what it adds."""
            for each in sections:
                if isinstance(each, RelocationSection) and re.match(r"\.rela?\.nv\.(constant|global)", each.name):
                    self.pointers.setdefault(sections[each["sh_info"]].name, {}).update(
                        (one["r_offset"], (self._table[one["r_info_sym"]], one["r_addend"] if one.is_RELA() else 0))
                        for one in each.iter_relocations()
                    )
        except (ELFError, StopIteration, IndexError, ValueError, OverflowError) as error:
            raise BadCubin(f"is not a whole cubin: {str(error) or 'it has no symbols'}") from None
        self.symbols = {each.name: each for each in self._table if each.name and not each.name.startswith(".")}

    @property
    def entries(self) -> list[str]:
        return [name for name, each in self.symbols.items() if each.is_function and each.is_entry and each.section]

    @property
    def assembler(self) -> bytes:
        """The version and options of the ptxas that made it, which toolkits record from 13.0 on."""
        return self.data(".note.nv.tkinfo")

    def data(self, section: str) -> bytes:
        return self._data.get(section, b"")

    def variables_in(self, section: str) -> list[ElfSymbol]:
        return self._by_section.get(section, [])

    @cached_property
    def _by_section(self) -> dict[str, list[ElfSymbol]]:
        found: dict[str, list[ElfSymbol]] = {}
        for each in sorted(self.symbols.values(), key=lambda each: each.offset):
            found.setdefault(each.section, []).append(each)
        return found

    def attributes(self, function: str) -> list[tuple[int, bytes]]:
        return [each for each in self._records(f".nv.info.{function}") if each[0] not in _OF_NO_ACCOUNT]

    def threads(self, kernel: str) -> tuple[int, ...]:
        """Its launch bounds; none if it states none."""
        stated = (value for code, value in self.attributes(kernel) if code in (_MOST_THREADS, _EXACT_THREADS))
        return next((struct.unpack("<3I", value) for value in stated if len(value) == 12), ())

    def resources(self, kernel: str) -> Resources:
        """A cubin doesn't say what part of the stack is spills."""
        regs, frame, stack = (self._figures.get((kernel, code), 0) for code in (_REGISTERS, _FRAME, _STACK))
        # From sm_90 on, the driver's own shared memory is counted in.
        reserved = 1024 if ".nv.reservedSmem.offset0" in (each.name for each in self._table[:32]) else 0
        smem = max(0, self.sizes.get(f".nv.shared.{kernel}", 0) - reserved)
        return Resources(regs, 0, frame if stack == _UNKNOWN_STACK else max(frame, stack), smem)

    @cached_property
    def _figures(self) -> dict[tuple[str, int], int]:
        records = ((code, *struct.unpack("<2I", value)) for code, value in self._records(".nv.info") if len(value) == 8)
        return {(self._table[index].name, code): value for code, index, value in records if index < len(self._table)}

    def _records(self, section: str) -> Iterator[tuple[int, bytes]]:
        """Each is a format, an attribute and two bytes, which in format 4 give the length of what follows."""
        data, at = self.data(section), 0
        while at + 4 <= len(data):
            form, code, length = struct.unpack_from("<BBH", data, at)
            yield code, data[at + 4 : at + 4 + length] if form == 4 else data[at + 2 : at + 4]
            at += 4 + length * (form == 4)
