"""A global access that touches at least four times the sectors that it needs."""

from collections.abc import Iterator

from warplens.access.memory import MemorySpace
from warplens.access.pattern import spacing
from warplens.analysis.result import BuiltKernel
from warplens.lints.rule import Finding, Rule
from warplens.lints.sources import Sources
from warplens.lints.waste import wasteful
from warplens.model import Code

_WIDEST = 16


def check(kernel: BuiltKernel, sources: Sources) -> Iterator[Finding]:
    for waste in wasteful(kernel, sources, MemorySpace.GLOBAL, 4):
        request = waste.request
        message = (
            f"this {waste.counted.noun} touches {request.actual} sectors for a warp, where {request.ideal} would do"
        )
        first, second, *_ = (each for each in request.addresses if each is not None)
        if 0 < second - first <= 2 * _WIDEST:
            mend = "move each thread's elements as one vector, or give each member an array of its own"
        else:
            mend = "let threadIdx.x run along the last index, or go through a tile in shared memory"
        origins = waste.counted.instruction.origins
        yield Finding(RULE.code, waste.line, origins, message, f"{spacing(request)}{waste.guess}; {mend}")


RULE = Rule(
    Code.UNCOALESCED,
    check,
    says="A global access touches at least four times the sectors that it needs.",
    why="Memory is served in sectors of 32 bytes. A warp whose lanes lie far apart fetches a whole sector for each.",
    example="""
__global__ void sums(float* y, const float* x, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[threadIdx.x * n + k];
    y[threadIdx.x] = sum;
}""",
    mended="""
__global__ void sums(float* y, const float* transposed, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += transposed[k * n + threadIdx.x];
    y[threadIdx.x] = sum;
}""",
    mend="Let neighbouring lanes touch neighbouring elements, or go through a tile in shared memory.",
    silent="An address that depends on data or on a member of a struct parameter, and one inside CUB or Thrust.",
)
