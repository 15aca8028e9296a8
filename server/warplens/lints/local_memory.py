"""An array that an index known only at run time keeps out of registers."""

from collections import defaultdict
from collections.abc import Iterator

from warplens.analysis.result import BuiltKernel
from warplens.code.dataflow import address_of, bases, is_fixed
from warplens.code.function import Function
from warplens.code.instructions import Instruction
from warplens.lints.rule import Finding, Rule, in_loops, ptx_functions
from warplens.lints.sources import SourceLine, Sources
from warplens.lints.variables import Subscript, subscripts, variables_of
from warplens.model import Code
from warplens.scopes.ties import TABLE_OF_SINE

_MANY = 8


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    if (
        not kernel.sass
        or not kernel.resources
        or not any("__local_depot" in each.text for each in ptx_functions(kernel))
    ):
        return
    # SASS has the last word. ptxas may unroll a loop further, or compare the index with each place of a small array.
    made: dict[tuple[Function, Instruction], list[Instruction]] = defaultdict(list)
    for each in kernel.sass.instructions:
        if (ptx := kernel.sass.ptx_of(each)) and ptx[1].opcode.space == "local" and ptx[1].op in ("ld", "st"):
            made[ptx].append(each)
    library = {function: _library_arrays(function) for function in {function for function, _ in made}}
    stack = f" ({kernel.resources.stack:,} bytes of stack for each thread)" * bool(kernel.resources.stack)
    for (function, each), sass in made.items():
        is_loaded, tests = any(one.op in ("LDL", "STL") for one in sass), sum("SETP" in one.op for one in sass)
        if not (is_loaded or tests >= _MANY) or is_fixed(function, address := address_of(each)):
            continue
        is_own = not library[function] or library[function].isdisjoint(bases(function, address))
        if is_own and (line := sources.written(each.origins)) and (found := _culprits(line)):
            fate = (
                f"is in local memory{stack}" if is_loaded else f"goes to local memory, or here to {tests} comparisons"
            )
            index = "' or '".join(dict.fromkeys(each.index for each in found))
            message = f"'{found[0].array}' {fate}, since the index '{index}' is not a constant"
            mend = "make the index a constant, in loops that are unrolled whole; or keep the array in shared memory"
            yield Finding(
                RULE.code, SourceLine(line.document, found[0].span.line), each.origins, message, mend, found[0].span
            )


def _library_arrays(ptx: Function) -> set[str]:
    """The slow path of `sinf` fills an array of its own from a table, and stands on its caller's line."""
    loads = (each for each in in_loops(ptx) if each.opcode.startswith("ld.global")) if TABLE_OF_SINE in ptx.text else ()
    reading = (each for each in loads if any(name.startswith(TABLE_OF_SINE) for name in bases(ptx, address_of(each))))
    beside = (other for each in reading for other in ptx.graph.block_of[each.index].instructions)
    return {base for each in beside if each.opcode.startswith("st.local") for base in bases(ptx, address_of(each))}


def _culprits(line: SourceLine) -> list[Subscript]:
    """Those of the function's own array, else of a member, else of the only array that the statement names."""
    variables, found = variables_of(line.body), list(subscripts(line))
    own = [each for each in found if each.array in variables and variables[each.array].is_on_the_stack]
    chosen = own or [each for each in found if each.is_member] or found * (len({each.array for each in found}) == 1)
    return [each for each in chosen if each.array == chosen[0].array]


RULE = Rule(
    Code.LOCAL_MEMORY,
    check,
    says="An array is in local memory, and this index put it there.",
    why="Registers can't be indexed at run time. Such an array goes on the stack, where each use is a load or a "
    "store. For a small one, ptxas may compare the index with each place in turn instead.",
    example="""
__global__ void pick(float* y, const float* x, int n) {
    float own[12];
    for (int i = 0; i < 12; i++) own[i] = x[i * 32 + threadIdx.x];
    y[threadIdx.x] = own[n];
}""",
    mended="""
__global__ void pick(float* y, const float* x, int n) {
    float picked = 0;
    for (int i = 0; i < 12; i++) picked = i == n ? x[i * 32 + threadIdx.x] : picked;
    y[threadIdx.x] = picked;
}""",
    mend="Make every index a constant, by unrolling the loop whole or by comparing the index; or use shared memory.",
    silent="The arrays inside `sinf` and its kin, and an array whose address goes to a function that isn't inlined.",
)
