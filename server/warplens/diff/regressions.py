"""What got worse in a kernel, and which source line did it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap

from msgspec import Struct

from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.diff.kernel import SideKernel
from warplens.lazy import lazy_pattern

_MATRIX = lazy_pattern(r"w?mma\.(?!load|store)|wgmma\.mma|tcgen05\.mma|(?:UTC|[UO])?[HIDBQO]?G?MMA\b")
_SASS_ACCESSES = {
    **dict.fromkeys(("LDG", "LD", "LDGSTS"), "global loads"),
    **dict.fromkeys(("STG", "ST"), "global stores"),
    "LDS": "shared loads",
    "STS": "shared stores",
}


class Regression(Struct, frozen=True):
    what: str
    place: Origin | None = None

    def told_in(self, path: str) -> str:
        if not self.place:
            return self.what
        file = "" if self.place.path == path else f" of {os.path.basename(self.place.path)}"
        return f"{self.what}, from line {self.place.line}{file}"


def regressions(old: SideKernel, new: SideKernel) -> Iterator[Regression]:
    a, b = old.figures, new.figures
    before, after = (old.sass, new.sass) if old.sass and new.sass else (old.ptx, new.ptx)
    if a.spills is not None and b.spills is not None and b.spills > a.spills:
        yield Regression(f"spills {b.spills} B, up from {a.spills}", _first(new, _local_stores(after)))
    if a.stack is not None and b.stack is not None and b.stack > a.stack:
        yield Regression(f"takes {b.stack} B of stack, up from {a.stack}", _first(new, _local_stores(after)))
    if a.occupancy is not None and b.occupancy is not None and b.occupancy < a.occupancy:
        causes = {
            f"{b.regs} registers": (b.regs or 0) > (a.regs or 0),
            f"{b.smem} B of shared memory": (b.smem or 0) > (a.smem or 0),
            f"blocks of {new.threads} threads": new.threads != old.threads,
        }
        cause = " and ".join(filter(causes.__getitem__, causes))
        fall = f"occupancy falls from {a.occupancy}% to {b.occupancy}%" + f" with {cause}" * bool(cause)
        yield Regression(fall, new.place if new.ptx and new.ptx.defined_at else None)
    if before and after:
        yield from _narrower(before, after, new)
        yield from _lost_matrix(before, after, old)
    if old.built and new.built:
        from warplens.diff.findings import new_findings

        yield from starmap(Regression, new_findings(old.built, new.built))


def _local_stores(code: Function | None) -> Iterator[Instruction]:
    found = code.instructions if code else ()
    return (each for each in found if each.op == "STL" or (each.op == "st" and each.opcode.space == "local"))


def _first(kernel: SideKernel, instructions: Iterable[Instruction]) -> Origin | None:
    """The innermost line of the kernel's own file, else the outermost, of the first instruction that has any."""
    for each in (each for each in instructions if each.origins):
        own = os.path.realpath(kernel.place.path)
        found = next((one for one in each.origins if os.path.realpath(one.path) == own), None)
        return Origin(kernel.place.path, found.line) if found else each.origins[-1]
    return None


def _accesses(code: Function) -> dict[str, list[tuple[int, Instruction]]]:
    """With the bits of each."""
    found: dict[str, list[tuple[int, Instruction]]] = {}
    for each in code.instructions:
        if kind := _SASS_ACCESSES.get(each.op):
            sizes = (word.lstrip("US") for word in each.modifiers if re.fullmatch(r"[US]?(8|16|64|128|256)", word))
            found.setdefault(kind, []).append((int(next(sizes, 32)), each))
        elif each.op in ("ld", "st") and each.opcode.space in ("", "global", "shared") and each.opcode.types:
            lanes = next((int(word[1:]) for word in each.modifiers if re.fullmatch("v[248]", word)), 1)
            kind = f"{each.opcode.space or 'global'} {'loads' if each.op == 'ld' else 'stores'}"
            found.setdefault(kind, []).append((lanes * int(re.sub(r"\D", "", each.opcode.types[0][:4]) or 8), each))
    return found


def _narrower(before: Function, after: Function, kernel: SideKernel) -> Iterator[Regression]:
    """Fewer wide accesses, and more narrow ones. More or less unrolling moves both the same way."""
    had = _accesses(before)
    for kind, accesses in _accesses(after).items():
        old, new = (Counter(bits for bits, _ in each) for each in (had.get(kind, ()), accesses))
        for wide in sorted(old, reverse=True):
            grown = [bits for bits in new if bits < wide and new[bits] > old[bits]]
            if grown and sum(new[bits] - old[bits] for bits in {*old, *new} if bits >= wide) < 0:
                narrow = max(grown, key=lambda bits: new[bits] - old[bits])
                # The line with the most of them likeliest had the wide one.
                places = Counter(_first(kernel, [each]) for bits, each in accesses if bits == narrow)
                yield Regression(f"narrower {kind}: {narrow} bits in place of {wide}", places.most_common(1)[0][0])
                break


def _lost_matrix(before: Function, after: Function, kernel: SideKernel) -> Iterator[Regression]:
    """`kernel` is the old one, since only that has the line."""
    old, new = ([each for each in code.instructions if _MATRIX.match(each.opcode)] for code in (before, after))
    if len(new) < len(old) and not _is_less_unrolled(after, old, new):
        kept, lost = {each.opcode for each in new}, len(old) - len(new)
        place = _first(kernel, sorted(old, key=lambda each: each.opcode in kept))
        share = f"{lost} of its {len(old)}" if new else f"its {lost}"
        where = f", from the old line {place.line}" if place else ""
        yield Regression(f"lost {share} matrix instruction{'s' * (len(old) > 1)}{where}")


def _is_less_unrolled(after: Function, old: Sequence[Instruction], new: Sequence[Instruction]) -> bool:
    """Then what is left stands in a loop, and as many source lines make it as did."""
    in_loops = {each.index for loop in after.loops for each in loop.instructions}
    return any(each.index in in_loops for each in new) and len({each.origins for each in new}) >= len(
        {each.origins for each in old}
    )
