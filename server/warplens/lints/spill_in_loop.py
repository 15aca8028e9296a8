"""A loop that spills or reloads registers on each trip."""

from collections.abc import Iterator

from warplens.analysis.result import BuiltKernel
from warplens.code.region import is_spill, spilled_bytes
from warplens.lints.rule import Finding, Rule
from warplens.lints.sources import Sources
from warplens.model import Code

_VERBS = {"spills": "STL", "reloads": "LDL"}


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    sass, used = kernel.sass, kernel.resources
    if not sass or not used or not (used.spills or used.spill_loads):
        return
    for loop, tie in sources.atlas.ties(sass).items():
        own = [each for block in loop.own_blocks for each in block.instructions if is_spill(sass, each)]
        if own and tie.is_main and tie.sources and tie.origin and (line := sources.line(tie.origin)):
            moved = {verb: spilled_bytes(each for each in own if each.op == op) for verb, op in _VERBS.items()}
            amounts = " and ".join(f"{verb} {count:,} bytes" for verb, count in moved.items() if count)
            message = f"this loop {amounts} on each trip, since the kernel is held to {used.regs} registers"
            is_bounded = not kernel.ptx.attributes.keys().isdisjoint(("maxntid", "maxnreg", "reqntid"))
            cap = "the launch bounds" if is_bounded else "-maxrregcount"
            mend = "keep fewer values alive, with a smaller tile or less unrolling" + f", or loosen {cap}" * (
                used.regs < 255
            )
            yield Finding(RULE.code, line, (tie.origin, *tie.callers), message, mend)


_KERNEL = """
__global__ void __launch_bounds__({bounds}) sums(float* y, const float* x, int n) {{
    float sum[48] = {{}};
    for (int k = 0; k < n; k++)
        for (int i = 0; i < 48; i++) sum[i] += x[(k * 48 + i) * 1024 + threadIdx.x];
    for (int i = 0; i < 48; i++) y[i * 1024 + threadIdx.x] = sum[i];
}}"""

RULE = Rule(
    Code.SPILL_IN_LOOP,
    check,
    says="A loop spills or reloads registers.",
    why="What doesn't fit the registers goes to the stack. In a loop, that costs on each trip.",
    example=_KERNEL.format(bounds="512, 4"),
    mended=_KERNEL.format(bounds="512"),
    mend="Keep fewer values alive, or allow more registers through `__launch_bounds__` or `-maxrregcount`.",
    silent="Spills outside loops, in a library's loops, and in the loop over the rest of an unrolled one.",
)
