"""wgmma instructions that ptxas made wait for one another."""

from collections.abc import Iterator

from warplens.analysis.result import BuiltKernel
from warplens.lazy import lazy_pattern
from warplens.lints.rule import Finding, Rule, ptx_functions
from warplens.lints.sources import Sources
from warplens.model import Code

_SAID = lazy_pattern(r"instructions are serialized due to (.*?)(?: (?:in|for) (?:the )?function '|$)")


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    for said in filter(None, (_SAID.search(each.text) for each in kernel.messages)):
        code = (each for ptx in ptx_functions(kernel) for each in ptx.instructions)
        first = next((each for each in code if each.opcode.startswith("wgmma.mma_async")), None)
        # The kernel's own line, since the fault is in what surrounds the instruction and not in its wrapper.
        if first and (chain := sources.chain(first.origins)):
            message = f"each wgmma of this kernel waits for the one before it, due to {said[1]}"
            mend = "between wgmma.fence and wgmma.wait_group, leave the accumulators alone and call no function"
            yield Finding(RULE.code, chain[-1], first.origins, message, mend)


_KERNEL = r"""
// ARCH: sm_90a
#define MMA(a, b) asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 " \
    "{%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(a), "l"(b))
__global__ void twice(float* p, unsigned long long a, unsigned long long b) {
    float d[4] = {p[0], p[1], p[2], p[3]};
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    MMA(a, b);
    d[0] *= p[9];
    MMA(b, a);
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    for (int i = 0; i < 4; i++) p[128 * i + threadIdx.x] = d[i];
}"""

RULE = Rule(
    Code.SERIALIZED_MMA,
    check,
    says="ptxas serialised wgmma instructions.",
    why="They are meant to overlap. Where ptxas can't prove that to be safe, it waits after each.",
    example=_KERNEL,
    mended=_KERNEL.replace("    d[0] *= p[9];\n", ""),
    mend="Between the fence and the wait, touch no accumulator, call no function and don't diverge.",
    silent="Wherever ptxas says nothing.",
)
