// Sum each row of a matrix. `warplens tune row_sums.cu` finds the fastest way that gives the plain loop's answer.

// TUNE-LAUNCH: grid = cdiv(rows, 128), block = 128
__global__ void row_sums_plain(float* sums, const float* matrix, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    double sum = 0;
    for (int col = 0; col < cols; ++col) sum += matrix[row * cols + col];
    sums[row] = sum;
}

// LANES threads share a row, and each loads UNROLL values before it adds any.
// TUNE: LANES = 4, 8, 16, 32
// TUNE: UNROLL = 1, 4, 8
// TUNE: BLOCK = 128, 512
// INSTANCE: <LANES, UNROLL, BLOCK>
// TUNE-SIZE: (rows, cols) = (65536, 64), (4096, 4096)
// TUNE-WHERE: cols % (LANES * UNROLL) == 0
// TUNE-LAUNCH: grid = cdiv(rows * LANES, BLOCK), block = BLOCK
// TUNE-ARGS: sums = output(rows), matrix = random((rows, cols))
// TUNE-REFERENCE: row_sums_plain
// TUNE-MODE: fp32, rtol = 1e-5, atol = 1e-6 * cols
// CHECK-BUDGET: spills == 0
template <int LANES, int UNROLL, int BLOCK>
__global__ void __launch_bounds__(BLOCK) row_sums(float* sums, const float* __restrict__ matrix, int rows, int cols) {
    int row = (blockIdx.x * BLOCK + threadIdx.x) / LANES;
    float sum = 0;
    for (int col = threadIdx.x % LANES; row < rows && col < cols; col += LANES * UNROLL) {
        float part[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) part[i] = matrix[row * cols + col + i * LANES];
#pragma unroll
        for (int i = 0; i < UNROLL; ++i) sum += part[i];
    }
    for (int step = LANES / 2; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step, LANES);
    if (row < rows && threadIdx.x % LANES == 0) sums[row] = sum;
}
