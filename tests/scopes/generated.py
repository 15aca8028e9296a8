"""Random nests of loops, branches and calls, whose code says by itself where it came from.

Each marked statement stores to an offset that spells out the calls that lead to it, so the right scope of a store is
known with no line info.
"""

import random
import re
from dataclasses import dataclass, field

from warplens.scopes.regions import NoRegion
from warplens.source.body import bodies_of
from warplens.source.scopes import Extent
from warplens.source.selectors import CheckScope

BASE, LEVELS = 40, 3
STORE = re.compile(r"(?:st\.volatile\S*|STG\S*) .*?\[[^\]]*\+(\w+)\],")


@dataclass
class Program:
    rng: random.Random
    lines: list[str] = field(default_factory=list)
    marks: dict[tuple[int, int], int] = field(default_factory=dict)
    """The line of each level's statements, by their digit."""
    leading: dict[int, int] = field(default_factory=dict)
    """For a loop's line, that of the store that each of its trips starts with."""

    def write(self, kernels):
        for level in reversed(range(1, LEVELS)):
            self.lines.append(
                f"template <int B> __device__ __forceinline__ float f{level}(volatile float* p, const int* x, float s, int n) {{"
            )
            self.block(level, 1, False)
            self.lines += ["return s;", "}"]
        for number in range(kernels):
            self.lines += [
                f"__global__ void k{number}(volatile float* p, const int* x, float s, int n) {{",
                "constexpr int B = 0;",
                "p += threadIdx.x << 16;",
            ]
            self.block(0, 2, False)
            self.lines.append("}")
        return "\n".join(self.lines)

    def digit(self, level):
        digit = 1 + sum(each == level for each, _ in self.marks)
        self.marks[level, digit] = len(self.lines) + 1
        return f"B + {digit * BASE**level}"

    def store(self, level):
        self.lines.append(f"p[{self.digit(level)}] = s = s * s + 1;")

    def block(self, level, depth, in_loop):
        for _ in range(self.rng.randint(1, 2 + (depth > 1))):
            if sum(each == level for each, _ in self.marks) > BASE - 8:
                return
            kind = self.rng.choice(["store", "call", *["loop", "loop", "if"] * (depth > 0), *["leave"] * in_loop])
            if kind == "call" and level + 1 < LEVELS:
                self.lines.append(f"s = f{level + 1}<{self.digit(level)}>(p, x, s, n);")
            elif kind == "loop":
                self.loop(level, depth)
            elif kind == "if":
                self.lines.append(f"if ({self.rng.choice(['n > 9', 's > 2', 'x[threadIdx.x]'])}) {{")
                self.block(level, depth - 1, in_loop)
                self.lines.append("}")
            elif kind == "leave":
                self.lines.append(
                    f"if (s == {self.rng.randint(3, 99)}) {self.rng.choice(['break', 'continue', 'return s' if level else 'return'])};"
                )
            else:
                self.store(level)

    def loop(self, level, depth):
        i, trips = f"i{len(self.lines)}", self.rng.choice(["n", "n", "2", "3", "64", "x[0]"])
        head, tail = self.rng.choice(
            [
                *[([f"for (int {i} = 0; {i} < {trips}; {i}++) {{"], "}")] * 3,
                ([f"for (int {i} = threadIdx.x;", f"{i} < {trips};", f"{i} += 32)", "{"], "}"),
                ([f"while ({i}++ < {trips}) {{"], "}"),
                (["do {"], f"}} while (++{i} < {trips});"),
                (["while (true) {", f"if ({i}++ >= {trips}) break;"], "}"),
            ]
        )
        self.lines += [f"int {i} = 0;"] * (not head[0].startswith("for"))
        self.lines += self.rng.choice([[], [], ["#pragma unroll 1"], ["#pragma unroll 2"], ["#pragma unroll"]])
        line = len(self.lines) + 1
        self.lines += head
        self.leading[line] = len(self.lines) + 1
        self.store(level)
        self.block(level, depth - 1, True)
        self.lines.append(tail)

    def made_by(self, instruction):
        """The lines that lead to a marked store, else none."""
        offset = int(found[1], 0) // 4 if (found := STORE.search(instruction.text)) else 0
        digits = ((level, offset // BASE**level % BASE) for level in range(LEVELS))
        return tuple(self.marks[each] for each in digits if each[1])


def faults(program, analysis, tally):
    """Each way in which a scope's code is not what its stores say. `tally` counts what was compared."""
    regions = analysis.regions()
    loops = [loop for body in bodies_of(analysis.document) for loop in body.loops]
    for function in (each for built in analysis.built for each in (built.ptx, built.sass)):
        where = f"{function.name}, {'SASS' if function.is_sass else 'PTX'}"
        stores = {each: lines for each in function.instructions if (lines := program.made_by(each))}

        def of(extent, function=function):
            try:
                return regions.of(extent, [function], every_copy=True)
            except NoRegion:
                return []

        for lines in [
            *(range(line, line + 1) for line in program.marks.values()),
            *(each.range.lines for each in loops),
        ]:
            own = {each for each, chain in stores.items() if any(line in lines for line in chain)}
            for region in of(Extent(CheckScope.HERE, lines)):
                tally["statements"] += 1
                tally["statements in doubt"] += any(each in stores for each in region.doubtful)
                if not stores.keys() & region.instructions <= own <= set(region.widest.instructions):
                    yield f"{where}: [here] on line {lines[0]}"
        for loop in loops:
            found = of(Extent(CheckScope.LOOP, loop.range.lines, loop))
            covered = {each for region in found for each in region.instructions if each in stores}
            tally["loops"] += bool(found)
            if any(not any(line in loop.range.lines for line in stores[each]) for each in covered):
                yield f"{where}: [loop] on line {loop.line} has code from outside"
            # A loop of code is this one's if it has its first store, and nothing from outside.
            for made in function.loops:
                inside = [stores[each] for each in made.instructions if each in stores]
                own = [each for block in made.own_blocks for each in block.instructions if each in stores]
                is_its = any(stores[each][-1] == program.leading[loop.line] for each in own)
                if is_its and all(any(line in loop.range.lines for line in chain) for chain in inside):
                    if not found:
                        yield f"{where}: the loop of line {loop.line} is not tied"
                    elif not covered.issuperset(own):
                        yield f"{where}: [loop] on line {loop.line} lacks a copy"
