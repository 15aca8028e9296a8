"""Which instructions of PTX write and read each register."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.code.opcodes import words
from warplens.lazy import lazy_pattern

_REGISTER = lazy_pattern(r"%[a-z]+[0-9]+")
_WRITES_NOTHING = words("st red bra brx call bar barrier cp ret exit trap stmatrix sust membar fence")


class DataFlow:
    """PTX gives most registers one writer."""

    def __init__(self, function: Function) -> None:
        self.written: list[list[str]] = []
        self.read: list[list[str]] = []
        self.writers: dict[str, list[Instruction]] = defaultdict(list)
        self.readers: dict[str, list[tuple[Instruction, int]]] = defaultdict(list)
        for each in function.instructions:
            cut = 0 if each.op in _WRITES_NOTHING else 1
            self.written.append(_REGISTER.findall(" ".join(each.operands[:cut])))
            self.read.append(_REGISTER.findall(" ".join((*each.operands[cut:], each.guard[0] if each.guard else ""))))
            for name in self.written[-1]:
                self.writers[name].append(each)
            for place, name in enumerate(self.read[-1]):
                self.readers[name].append((each, place))

    def users(self, instruction: Instruction) -> list[tuple[Instruction, int]]:
        return [each for name in self.written[instruction.index] for each in self.readers[name]]

    def is_argument(self, instruction: Instruction, call: Sequence[Instruction]) -> bool:
        """Whether it makes a value for these instructions alone."""
        users = [user.index for user, _ in self.users(instruction)]
        return bool(users) and all(call[0].index <= index <= call[-1].index for index in users)

    def is_only_writer(self, instruction: Instruction) -> bool:
        names = self.written[instruction.index]
        return bool(names) and all(len(self.writers[name]) == 1 for name in names)

    def backward_slice(self, instructions: Iterable[Instruction]) -> Iterator[Instruction]:
        """These, and all that their operands are made by, the nearest first."""
        waiting, met = list(instructions), set[str]()
        for each in waiting:
            yield each
            for name in (name for name in self.read[each.index] if name not in met):
                met.add(name)
                waiting += self.writers.get(name, ())
