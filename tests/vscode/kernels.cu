// A wide choice of instructions, for the grammars to be tried on.
#include <cstdio>
#include <cuda_fp16.h>
#include <mma.h>

__constant__ float weights[16];

__device__ __noinline__ double callee(double x, int n) { return n > 2 ? sqrt(x) / n : exp(x); }

__global__ void mixed(float4* out, const float4* __restrict__ in, double* sum, __half2* halves, int n) {
    __shared__ float tile[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 value = in[i];
    tile[threadIdx.x] = value.x * weights[i % 16];
    __syncthreads();
    for (int k = 0; k < n; ++k) value.y += __shfl_xor_sync(~0u, tile[(k * 7) % 256], 1);
    halves[i] = __hfma2(halves[i], __float2half2_rn(value.z), halves[i + 1]);
    atomicAdd(sum, callee(value.w, n));
    if (__popc(__ballot_sync(~0u, value.x > 0)) == 3) printf("%d at %lld\n", i, clock64());
    unsigned shared = __cvta_generic_to_shared(tile);
    asm volatile("cp.async.ca.shared::cta.global.L2::128B [%0], [%1], 16;" ::"r"(shared), "l"(in));
    out[i] = value;
}

__global__ void tensor(float* c, const half* a, const half* b) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> total;
    fill_fragment(total, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    mma_sync(total, left, right, total);
    store_matrix_sync(c, total, 16, mem_row_major);
}
