// A block-wide sum that takes a different road on each target, and whose barrier must stand where it does.
// ARCH: sm_75 sm_80

__device__ inline int warp_sum(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(~0u, value);
#else
    for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
    return value;
#endif
}

// CHECK-COUNT-10[sm_75]: shfl.sync.bfly
// CHECK-COUNT-2[sm_80+]: redux.sync.add
// CHECK: st.shared
// CHECK-THEN: bar.sync
// CHECK-THEN: ld.shared
// CHECK-COUNT-1: (atom|red).global.add
// CHECK-BUDGET: smem == 128, occupancy(1024) == 100%
__global__ void __launch_bounds__(1024) block_sum(int* total, const int* in) {
    __shared__ int partial[32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int sum = warp_sum(in[blockIdx.x * 1024 + threadIdx.x]);
    if (lane == 0) partial[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        const int all = warp_sum(partial[lane]);
        if (lane == 0) atomicAdd(total, all);
    }
}
