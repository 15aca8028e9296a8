"""Read what `nvdisasm --print-code --print-line-info-inline --print-line-info-ptx` prints."""

import re

from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.code.ptx import Module
from warplens.lazy import lazy_pattern

_SECTION = lazy_pattern(r"^\s*\.section\s+\.text\.([\w$]+),", re.MULTILINE)
_LINE = lazy_pattern(
    r'^\s*(?://## File "(?:[^"]*/)?([0-9]+|\.nv_debug_ptx_txt)", line ([0-9]+)|([\w$.]+):$'
    r"|/\*[0-9a-f]{4,}\*/\s+(\S.*?)\s*(?:/\* 0x\w+ \*/)?$)",
    re.MULTILINE,
)


def read_sass(listing: str, ptx: Module) -> Module:
    """The listing names files by their number in `ptx`."""
    _, *sections = _SECTION.split(listing)
    return Module(
        {
            symbol: _function(symbol, text, symbol in ptx.functions and ptx.functions[symbol].is_entry, ptx)
            for symbol, text in zip(sections[::2], sections[1::2], strict=True)
        }
    )


def _function(symbol: str, text: str, is_entry: bool, ptx: Module) -> Function:
    files, made_from, place = ptx.files, [], None
    lines: list[str] = []
    origins, labels = [], {}
    chain: tuple[Origin, ...] = ()
    in_chain = False
    for file, line, label, instruction in _LINE.findall(text):
        if label:
            labels[label] = len(lines)
            if label.startswith("$__internal"):  # One of ptxas's own subroutines, which have no lines.
                chain, place = (), None
            continue
        if file.startswith("."):
            place = ptx.places.get(int(line))
            continue
        if instruction:
            lines.append(instruction)
            origins.append(chain)
            made_from.append(place)
        else:
            # A run of these lines goes from the innermost inlined call to the outermost.
            known = (Origin(files[int(file)], int(line)),) if int(file) in files and int(line) else ()
            chain = (chain if in_chain else ()) + known
        in_chain = not instruction
    return Function(
        symbol, is_entry, tuple(lines), tuple(origins), is_sass=True, labels=labels, made_from=tuple(made_from)
    )
