"""A load or store in a loop whose address space the compiler has lost."""

from collections.abc import Iterator

from warplens.analysis.result import BuiltKernel
from warplens.lints.rule import Finding, Rule, in_loops
from warplens.lints.sources import Sources
from warplens.model import Code


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    # ptxas finds the space of some that PTX leaves open. A strong one is a flag's or a lock's, and waits anyway.
    for each in in_loops(kernel.sass) if kernel.sass else ():
        if each.op in ("LD", "ST") and "STRONG" not in each.modifiers and (line := sources.written(each.origins)):
            kind = "load" if each.op == "LD" else "store"
            message = f"this {kind} in a loop is generic, so the GPU looks up its address space on each trip"
            mend = "use one pointer for each space, or state it: __builtin_assume(__isGlobal(p)), or __isShared"
            yield Finding(RULE.code, line, each.origins, message, mend)


_KERNEL = """
__global__ void sums(float* y, const float* x, int n) {{
    __shared__ float near[256];
    near[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < n; i++) sum += {element};
    y[threadIdx.x] = sum;
}}"""

RULE = Rule(
    Code.GENERIC_ACCESS,
    check,
    says="A loop's load or store has lost its address space.",
    why="A pointer that was picked from two spaces, or kept in memory, may point anywhere. Its accesses take 64-bit "
    "addresses even in shared memory, never use the read-only cache, and can't be moved past other stores.",
    example=_KERNEL.format(element="(n <= 256 ? near : x)[i]"),
    mended=_KERNEL.format(element="n <= 256 ? near[i] : __ldg(&x[i])"),
    mend="Keep a pointer to one space, compute it from its array's name, or state its space with `__builtin_assume`.",
    silent="Accesses outside loops, and volatile or ordered ones.",
)
