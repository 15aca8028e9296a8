// A matrix product that must stay on the tensor cores, in registers, on two generations of GPU.
// ARCH: sm_80 sm_90
#include <cuda_fp16.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

// CHECK: wmma.load.a
// CHECK-THEN: wmma.mma.sync
// CHECK-THEN: wmma.store.d
// CHECK-SASS: HMMA.16816.F32
// CHECK-SASS-NOT: \bFFMA\b
// CHECK-BUDGET: regs <= 64, spills == 0, occupancy(128) >= 50%
__global__ void tile_product(float* c, const half* a, const half* b, int n) {
    const int row = blockIdx.y * 16, column = blockIdx.x * 16;
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_tile;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b_tile;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0.0f);
    for (int k = 0; k < n; k += 16) {
        wmma::load_matrix_sync(a_tile, a + row * n + k, n);
        wmma::load_matrix_sync(b_tile, b + k * n + column, n);
        wmma::mma_sync(sum, a_tile, b_tile, sum);
    }
    wmma::store_matrix_sync(c + row * n + column, sum, n, wmma::mem_row_major);
}
