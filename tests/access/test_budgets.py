"""The budgets `coalescing` and `bank_conflicts`, and where a launch comes from."""

import pytest

from tests.kernels import analysed, nvcc, write

SOURCE = """\
#define TILE 32
struct Shape { const float* x; int pitch; };
#include <cassert>
// LAUNCH: block = (TILE, ROWS), n = 4 * TILE
// INSTANCE: <8>
// CHECK-BUDGET: coalescing >= 100%, bank_conflicts == 0
template <int ROWS> __global__ void rows(float* y, int n) { y[threadIdx.y * n + threadIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void guessed(float* y, int n) { if (threadIdx.x < n) y[threadIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void offset(float* y, int n) { y[n + threadIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void shapeless(float* y) { y[threadIdx.y * 32 + threadIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void launched(float* y, int n) { y[threadIdx.y * n + threadIdx.x] = 1; }
void run(float* y) { dim3 block(TILE, 2); launched<<<1, block>>>(y, 64); }
// CHECK-BUDGET: coalescing >= 100%
__global__ void twice(float* y) { y[threadIdx.y * 1024 + threadIdx.x] = 1; }
void both(float* y) { twice<<<1, dim3(32, 2)>>>(y); twice<<<1, dim3(2, 32)>>>(y); }
// CHECK-BUDGET: coalescing >= 100%
__global__ void unreached(float* y, int n) {
    y[threadIdx.x] = 1;
    if (n == 12345) y[threadIdx.x * 64 + 512] = 2;
}
// LAUNCH: block = 64, width = 8
// CHECK-BUDGET: coalescing >= 100%
__global__ void mistyped(float* y, int n) { y[threadIdx.x] = n; }
// LAUNCH: block = 2048
// CHECK-BUDGET: coalescing >= 100%
__global__ void too_many(float* y) { y[threadIdx.x] = 1; }
// LAUNCH: block = 32, n = 100000000
// CHECK-BUDGET: coalescing >= 100%
__global__ void endless(volatile float* y, int n) { for (int i = 0; i < n; i++) y[i * 32 + threadIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void member(float* y, Shape s) { y[threadIdx.x] = s.x[threadIdx.x * s.pitch]; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void pointer_member(float* y, Shape s) { y[threadIdx.x] = s.x[threadIdx.x]; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void on_data(float* y) { if (y[threadIdx.x] > 0) y[1024 + threadIdx.x] = 1; }
// LAUNCH: block = 32
// CHECK-BUDGET: coalescing >= 100%
__global__ void by_grid(float* y) { y[threadIdx.x * gridDim.x + blockIdx.x] = 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void indirect(float* y, float (*f)(float*)) { y[threadIdx.x] = f(y); }
// CHECK-BUDGET: coalescing >= 100%
__global__ void asserting(float* y) { float v = y[threadIdx.x]; assert(v > 0); y[threadIdx.x] = v + 1; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void on_one_line(float* y, int n) { y[threadIdx.x] = 1; if (n == 77) y[threadIdx.x * 32 + 256] = 2; }
// CHECK-BUDGET: coalescing >= 100%
__global__ void unrolled(float* y, int n) { for (int i = 0; i < n; i++) y[i * 256 + threadIdx.x] += 1; }
// LAUNCH: block = 64, n = 16
__global__ void scoped(float* y, const float* x, int n) {
    float sum = 0;
    // CHECK-BUDGET[loop]: coalescing >= 100%
    for (int i = 0; i < n; i++) sum += x[i * 64 + threadIdx.x];
    // CHECK-BUDGET[here]: coalescing >= 50%
    y[threadIdx.x * 8] = sum;
}
"""


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    nvcc()
    analysis = analysed(write(tmp_path_factory.mktemp("budgets"), {"a.cu": SOURCE}))
    return {result.name: [(each.held, each.message) for each in result.verdicts] for result in analysis.results}


@pytest.mark.xdist_group("access budgets")
@pytest.mark.parametrize(
    ("kernel", "held", "said"),
    [
        ("rows<8>", True, "coalescing: 100%; bank_conflicts: 0"),
        ("guessed", True, "for a guess of block = 256, n = 1024"),
        ("offset", False, "coalescing: 80% (for a guess of block = 128, n = 1001)"),
        ("shapeless", False, "the block's shape is not known"),
        ("launched", True, "coalescing: 100%"),
        ("twice", False, "coalescing: 25%"),
        ("unreached", False, "the access on line 23 doesn't run"),
        ("mistyped", False, "'width' is no parameter"),
        ("too_many", False, "'2048' is no block of 1 to 1024 threads"),
        ("endless", False, "more work to count than the limit"),
        ("member", False, "depends on data"),
        ("pointer_member", True, "coalescing: 100%"),
        ("on_data", False, "depends on data"),
        ("by_grid", False, "grid = 32"),
        ("indirect", False, "can't be evaluated"),
        ("on_one_line", False, "doesn't run"),
        ("unrolled", True, "coalescing: 100%"),
        ("asserting", True, "coalescing: 100%"),
    ],
)
def test_a_budget_passes_only_on_what_was_counted(verdicts, kernel, held, said):
    ((found, message),) = verdicts[kernel]
    assert (found, said in message) == (held, True), message


@pytest.mark.xdist_group("access budgets")
def test_a_scope_has_only_its_own_accesses(verdicts):
    assert verdicts["scoped"] == [(True, "coalescing: 100%"), (False, "coalescing: 12.5%, budget >= 50%")]
