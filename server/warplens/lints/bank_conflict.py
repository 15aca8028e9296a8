"""A shared access that takes at least twice the wavefronts that it needs."""

from collections.abc import Iterator
from itertools import pairwise

from warplens.access.cost import BANK, LINE
from warplens.access.memory import MemorySpace
from warplens.access.pattern import spacing
from warplens.analysis.result import BuiltKernel
from warplens.lints.rule import Finding, Rule
from warplens.lints.sources import Sources
from warplens.lints.waste import wasteful
from warplens.model import Code


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    for waste in wasteful(kernel, sources, MemorySpace.SHARED, 2):
        request = waste.request
        message = (
            f"this {waste.counted.noun} takes {request.actual} wavefronts for a warp, where {request.ideal} would do"
        )
        gaps = {b - a for a, b in pairwise(each for each in request.addresses if each is not None)}
        if all(each % LINE == 0 for each in gaps):
            mend = f"pad each row by {max(request.size, BANK)} bytes, or swizzle the column"
        elif len(gaps) == 1:
            mend = "let neighbouring lanes take neighbouring elements, or swizzle the index"
        else:
            mend = "pad the rows until they start in other banks, or swizzle the index"
        origins = waste.counted.instruction.origins
        yield Finding(
            RULE.code,
            waste.line,
            origins,
            message,
            f"{spacing(request)}{waste.guess}, and meet in the same banks; {mend}",
        )


_KERNEL = """
// LAUNCH: block = (32, 32)
__global__ void transpose(float* y, const float* x) {{
    __shared__ float tile[32][{pitch}];
    tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    y[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}}"""

RULE = Rule(
    Code.BANK_CONFLICT,
    check,
    says="A shared access takes at least twice the wavefronts that it needs.",
    why="Shared memory has 32 banks, each 4 bytes wide. Lanes that want different words of one bank take turns.",
    example=_KERNEL.format(pitch=32),
    mended=_KERNEL.format(pitch=33),
    mend="Pad the rows, or swizzle the column, as in `tile[row][col ^ row]`.",
    silent="The same as for `uncoalesced`; and atomics on one word, which take turns in any layout.",
)
