"""An integer division by a value that isn't constant, inside a loop."""

from collections.abc import Iterator

from warplens.analysis.result import BuiltKernel
from warplens.code.dataflow import definitions, is_fixed
from warplens.code.function import Function
from warplens.code.instructions import Instruction, Origin
from warplens.lints.rule import Finding, Rule, in_loops, ptx_functions
from warplens.lints.sources import SourceLine, Sources
from warplens.model import Code
from warplens.source.tokens import is_macro_name

_FURTHEST = 4


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    for ptx in ptx_functions(kernel):
        divisions = [each for each in in_loops(ptx) if each.op in ("div", "rem") and each.opcode.types[0][0] in "su"]
        for each in divisions:
            # ptxas turns a division by a constant into a multiplication, and hoists one that never changes.
            if is_fixed(ptx, each.operands[2]) or not _changes(ptx, each, each.operands[1:]):
                continue
            if origins := next((at for at in _places(ptx, each) if _is_written(sources.written(at))), None):
                cost = "up to a hundred" if _is_wide(ptx, each) else "some 20"
                message = f"on each trip of a loop, this divides by a value that is no constant, in {cost} instructions"
                mend = "make the divisor a constant or a shift, or keep a running quotient and remainder"
                yield Finding(RULE.code, sources.chain(origins)[0], origins, message, mend)


def _is_wide(ptx: Function, division: Instruction) -> bool:
    """A division of 64 bits comes with one of 32 beside it, for small operands."""
    before = ptx.instructions[max(0, division.index - 6) : division.index + 1]
    return any(each.op in ("div", "rem") and each.opcode.endswith("64") for each in before)


def _places(ptx: Function, division: Instruction) -> Iterator[tuple[Origin, ...]]:
    """The compiler gives a wide division no line, so it is looked for between those of the code around it."""
    own = next(filter(None, (each.origins for each in ptx.instructions[division.index :: -1])), ())
    following = (each.origins for each in ptx.instructions[division.index :] if each.origins not in ((), own))
    after = next(following, ()) if _is_wide(ptx, division) or not division.origins else ()
    for depth, origin in enumerate(after):
        before = next((each.line for each in own if each.path == origin.path and each.line <= origin.line), 0)
        for line in range(max(before + 1, origin.line - _FURTHEST), origin.line + 1):
            yield origin._replace(line=line), *after[depth + 1 :]
    yield own


def _changes(ptx: Function, division: Instruction, operands: tuple[str, ...], depth: int = 4) -> bool:
    """Whether any differs from one trip of the division's loops to the next."""
    blocks, loop = ptx.graph.block_of, ptx.graph.block_of[division.index].loop
    around = set(loop.enclosing if loop else ())
    for made in (definitions(ptx).get(each, []) for each in operands):
        inside = [each for each in made if (own := blocks[each.index].loop) and not around.isdisjoint(own.enclosing)]
        if inside and (len(made) > 1 or not depth or made[0].op not in ("cvt", "mov", "add", "mul", "shl")):
            return True
        if inside and _changes(ptx, division, made[0].operands[1:], depth - 1):
            return True
    return False


def _is_written(line: SourceLine | None) -> bool:
    """To unroll a loop, the compiler divides its range by its step, and puts that on the loop's head."""
    if not line or not line.words:
        return False
    is_head = line.body is not None and any(line.number in loop.head.lines for loop in line.body.loops)
    words = line.words
    if is_head and words[0] == "for":
        words = [token.text for token in line.tokens_on(range(line.number, line.number + 1))]
        depths = [words[: at + 1].count("(") - words[: at + 1].count(")") for at in range(len(words))]
        words = words[next((at for at in range(2, len(words)) if not depths[at]), len(words)) :]
    return any(word in ("/", "%") or (is_macro_name(word) and ("DIV" in word or "MOD" in word)) for word in words)


RULE = Rule(
    Code.SLOW_DIVISION,
    check,
    says="A loop divides integers by a value that isn't constant.",
    why="A GPU has no integer divider. A `/` or `%` takes some 20 instructions, and up to a hundred for 64 bits.",
    example="""
__global__ void rows(int* y, int n, int width) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = i / width;
}""",
    mended="""
__global__ void rows(int* y, int height, int width) {
    for (int row = 0; row < height; row++)
        for (int col = threadIdx.x; col < width; col += blockDim.x) y[row * width + col] = row;
}""",
    mend="Loop over the quotient and the remainder, make the divisor a template argument, or shift by its logarithm.",
    silent="A division outside loops, by a constant, of values that the loop keeps, or in a `for` loop's head.",
)
