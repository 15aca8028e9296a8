"""Which lines of a file may have made each instruction of PTX.

Line info falls short in two ways. It names an inlined call's caller by its line alone, so that a later copy of a
call within a call may be put down to another caller. And code that is moved out of a loop gets no line, or that of
the code that it is put after. Here such an instruction has several owners, unless the flow of its value picks one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.code.opcodes import words
from warplens.lazy import lazy_pattern

Chain = tuple[int, ...]
"""The lines of one file that an instruction was made through, the outermost first."""
Owners = frozenset[Chain]

UNKNOWN: Chain = (-1,)
"""Among the owners of an instruction that any line may have made."""

_REGISTER = lazy_pattern(r"%[a-z]+[0-9]+")
_WRITES_NOTHING = words("st red bra brx call bar barrier cp ret exit trap stmatrix sust membar fence")
_IS_PLUMBING = frozenset(("mov", "cvta"))


class _Flow:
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


def owners_of(
    function: Function, is_own: Callable[[str], bool], copied: Sequence[range], heads: frozenset[int]
) -> list[Owners]:
    """By index. `copied` are the lines of the file's loops that the compiler may have made copies of, and `heads`
    the lines of all loops' heads."""
    known = {chain: _in_file(chain, is_own) for chain in {each.origins for each in function.instructions}}
    flow = _Flow(function)
    owners = _by_flow(function, flow, list(_by_order(function, flow, known, is_own, copied)))
    moved = {*_hoisted(function, flow, heads, known), *(each for each in function.instructions if not each.origins)}
    for each in sorted(moved, key=lambda each: -each.index):
        served = [owners[user.index] for user, _ in flow.users(each)]
        stands_alone = not each.origins and not flow.written[each.index] and each.op != "bra"
        owners[each.index] = owners[each.index].union(*served, [UNKNOWN] * stands_alone)
    return owners


def _in_file(chain: tuple[Origin, ...], is_own: Callable[[str], bool]) -> Chain:
    return tuple(each.line for each in reversed(chain) if is_own(each.path))


def _place(function: Function, each: Instruction) -> object:
    """What line info states outright: where it was written, and the call right above."""
    return each.origins[:2], function.columns[each.line][:2]


def _by_order(
    function: Function,
    flow: _Flow,
    known: dict[tuple[Origin, ...], Chain],
    is_own: Callable[[str], bool],
    copied: Sequence[range],
) -> Iterator[Owners]:
    """The first time that a call's code is met, all its callers are stated. Later ones are told by what came before."""
    seen: dict[object, set[Chain]] = defaultdict(set)
    entered: set[object] = set()
    callers: dict[object, set[Chain]] = defaultdict(set)
    jumped_to = {index for each in function.graph.targets.values() for index in each}
    before: Owners = frozenset()
    is_first_visit = True
    for _, run in groupby(function.instructions, lambda each: id(each.origins)):
        segment = list(run)
        origins, chain = segment[0].origins, known[segment[0].origins]
        others = seen[_place(function, segment[0])]
        call = origins[1:], function.columns[segment[0].line][1:]
        goes_on = is_first_visit and chain not in others and any(each[:1] == chain[:1] for each in before)
        is_first_visit = len(origins) < 3 or call not in entered or goes_on
        ways = callers[origins[1:2], function.columns[segment[0].line][1:2]]
        own = _in_file(origins[:1], is_own)
        ways.add(chain[: len(chain) - len(own)])
        if is_first_visit:
            found = frozenset([chain])
        else:
            found = frozenset(way + own for way in ways)
            # A library's loop around the file's code may have been unrolled too.
            if before and is_own(origins[-1].path):
                is_straight = bool(own) and segment[0].index not in jumped_to
                found = frozenset(each for last in before for each in _after(last, found, copied, is_straight))
            if len(before) == 1 and flow.is_argument(function.instructions[segment[0].index - 1], segment):
                (last,) = before
                found = frozenset(each for each in found if each[: len(last)] == last != each) or found
        others.update(found if len(found) == 1 else ())
        entered.add(call)
        before = found if origins else before
        yield from [found] * len(segment)


def _after(last: Chain, choices: Owners, copied: Sequence[range], is_straight: bool) -> Iterable[Chain]:
    """Those that fit after this one. Where no branch leads in between, a call goes on to its next line."""
    near = [each for each in choices if _may_follow(each, last, copied)]
    return near or [each for each in choices if is_straight and each[:-1] == last[:-1]] or choices


def _may_follow(chain: Chain, last: Chain, copied: Sequence[range]) -> bool:
    for line, other in zip(chain, last, strict=False):
        if any(line in lines and other in lines for lines in copied):
            return True
        if line != other:
            return False
    return True


def _by_flow(function: Function, flow: _Flow, owners: list[Owners]) -> list[Owners]:
    """A copy has its values from, and gives them to, the same places as the first one, whose owner is known."""

    def likeness(each: Instruction) -> Iterator[object]:
        served = flow.users(each) if flow.is_only_writer(each) else ()
        users = [(_place(function, user), user.opcode, place) for user, place in served]
        makers = enumerate(flow.writers[name] for name in flow.read[each.index])
        sources = [(_place(function, some[0]), some[0].opcode, place) for place, some in makers if len(some) == 1]
        for number, side in enumerate((users, sources)):
            # A place that several callers reach says nothing of which one this is.
            if telling := frozenset(link for link in side if len(reached_by[link[0]]) == 1):
                yield _place(function, each), each.opcode, number, telling

    open_places = {_place(function, each) for each in function.instructions if len(owners[each.index]) > 1}
    reached_by: dict[object, set[Chain]] = defaultdict(set)
    for each in function.instructions if open_places else ():
        reached_by[_place(function, each)] |= owners[each.index]
    alike = [each for each in function.instructions if _place(function, each) in open_places]
    examples: dict[object, set[Chain]] = defaultdict(set)
    for each in (each for each in alike if len(owners[each.index]) == 1):
        for key in ((_place(function, each), each.opcode), *likeness(each)):
            examples[key] |= owners[each.index]
    for each in (each for each in alike if len(owners[each.index]) > 1):
        if not owners[each.index] <= examples[_place(function, each), each.opcode]:
            continue  # An owner with no first copy to compare might look just the same.
        told = [fitting for key in likeness(each) if len(fitting := owners[each.index] & examples[key]) == 1]
        if len(set(told)) == 1:
            owners[each.index] = told[0]
    return owners


def _hoisted(
    function: Function, flow: _Flow, heads: frozenset[int], known: dict[tuple[Origin, ...], Chain]
) -> Iterator[Instruction]:
    """What ends the block before a loop, and is more than the last statement there can account for."""
    for loop in function.loops:
        for block in (each for each in loop.header.predecessors if each not in loop.latches):
            last = block.instructions[-1].origins
            tail = [each for each in block.instructions if each.origins is last]
            inside = {each.index for each in tail}
            is_accounted_for = not known[last] or known[last][-1] in heads
            for each in tail:
                if is_accounted_for and flow.is_only_writer(each):
                    yield each
                leaves = any(user.index not in inside for user, _ in flow.users(each)) or not flow.written[each.index]
                is_accounted_for |= leaves and each.op not in _IS_PLUMBING and each.opcode.space != "param"
