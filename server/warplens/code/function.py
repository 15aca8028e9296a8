"""One function's PTX or SASS, line by line, with the source that made each line."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate

from msgspec import Struct, field

from warplens.code.cfg import FlowGraph, Loop, flow_graph
from warplens.code.instructions import (
    COMMENT,
    AsmStatement,
    Instruction,
    Origin,
    Storage,
    read_statements,
    read_storage,
)
from warplens.code.names import Name, name_of
from warplens.lazy import cached_property, lazy_pattern

SYMBOL = re.compile(r"[A-Za-z_$%][\w$]*")
_MANGLED_PREFIX = lazy_pattern(r"_ZZ?[0-9]*\Z")
_PARAMETER_SUFFIX = lazy_pattern(r"_param_[0-9]+")


class Function(Struct, frozen=True, eq=False, dict=True):
    symbol: str
    is_entry: bool
    lines: tuple[str, ...]
    """The text that patterns are matched against."""
    origins: tuple[tuple[Origin, ...], ...]
    """For each line: where it was written, then each call that it was inlined through. Empty if unknown."""
    body: int = 0
    """The index of the first line after the signature."""
    defined_at: Origin | None = None
    is_sass: bool = False
    labels: Mapping[str, int] = field(default_factory=dict)
    """Those of SASS, which patterns don't see: the index of the line that follows each."""
    columns: tuple[tuple[int, ...], ...] = ()
    """For each line of PTX, the column of each of its origins, from 1. SASS has none."""
    made_from: tuple["tuple[Function, int] | None", ...] = ()
    """For each line of SASS, the line of PTX that ptxas made it of, where it says."""

    @property
    def name(self) -> Name:
        return name_of(self.symbol)

    @cached_property
    def text(self) -> str:
        return "\n".join(self.lines)

    @cached_property
    def starts(self) -> list[int]:
        """Each line's offset in the text, and then the text's end."""
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def line_at(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    @cached_property
    def statements(self) -> tuple[AsmStatement, ...]:
        return tuple(read_statements(self.text, self.starts[self.body], self.line_at, self.origins))

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return tuple(each for each in self.statements if isinstance(each, Instruction))

    @cached_property
    def graph(self) -> FlowGraph:
        return flow_graph(self.statements, self.labels)

    @property
    def loops(self) -> tuple[Loop, ...]:
        return self.graph.loops

    def ptx_of(self, instruction: Instruction) -> "tuple[Function, Instruction] | None":
        """What an instruction of SASS was made of."""
        ptx, line = (self.made_from and self.made_from[instruction.line]) or (None, 0)
        return (ptx, found) if ptx and (found := ptx._by_line.get(line)) else None

    @cached_property
    def _by_line(self) -> dict[int, Instruction]:
        spans = ((each, range(each.line, self.line_at(each.end - 1) + 1)) for each in self.instructions)
        return {line: each for each, lines in spans for line in lines}

    @cached_property
    def parameters(self) -> tuple[Storage, ...]:
        """Those of PTX; of a device function, its result first."""
        declared = "\n".join(self.lines[: self.body]).split(".param")[1:]
        return tuple(filter(None, map(read_storage, declared)))

    @cached_property
    def attributes(self) -> dict[str, str]:
        """What stands between the parameters and the body: `.maxntid 128, 1, 1` gives `maxntid` and `128, 1, 1`."""
        between = "\n".join(self.lines[: max(self.body - 1, 0)]).rpartition(")")[2]
        stated = (line.strip().partition(" ") for line in between.splitlines() if line.strip())
        return {name.removeprefix("."): value for name, _, value in stated}

    def extents(self, attribute: str) -> tuple[int, ...]:
        """The numbers of an attribute such as `maxntid`; none if it is not stated."""
        return tuple(int(each) for each in self.attributes.get(attribute, "").split(",") if each)

    @property
    def is_bare_return(self) -> bool:
        is_short = len(self.lines) - self.body < 64  # Which spares reading the instructions of most kernels.
        return is_short and [each.opcode for each in self.instructions] == ["ret"]

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        """Each word of the body that could name something, once, in order."""
        return tuple(dict.fromkeys(SYMBOL.findall(COMMENT.sub(" ", self.text[self.starts[self.body] :]))))

    def is_own_name(self, start: int, end: int) -> bool:
        """Whether a stretch of the text lies wholly inside the function's name, or a name derived from it."""
        starts, ends = self._own_names
        index = bisect_right(starts, start) - 1
        return index >= 0 and end <= ends[index] and start < ends[index]

    @cached_property
    def _own_names(self) -> tuple[list[int], list[int]]:
        # Searched for as plain text: a regular expression for each of thousands of kernels would take seconds.
        is_mangled = self.symbol.startswith("_Z")
        stem, text = self.symbol[2:] if is_mangled else self.symbol, self.text
        starts, ends = [], []
        start = text.find(stem)
        while start >= 0:
            end = start + len(stem)
            before = _MANGLED_PREFIX.search(text, max(0, start - 8), start)
            after = _PARAMETER_SUFFIX.match(text, end)
            # A kernel may be called `add`, so a plain name counts only where no opcode can stand.
            if (
                before
                or after
                or (text[start - 1 : start] in (" ", "$", "(") and text[end : end + 1] in ("(", "$", ")"))
            ):
                starts.append(before.start() if before else start)
                ends.append(after.end() if after else end)
            start = text.find(stem, end)
        return starts, ends
