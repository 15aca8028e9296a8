// A matrix product with a tile of results in registers: nearly all of its compile goes into the kernel itself.
template <int ROWS, int COLUMNS, int DEPTH>
__global__ void tile(float* c, const float* a, const float* b, int n) {
    __shared__ float left[DEPTH][16 * ROWS], right[DEPTH][16 * COLUMNS];
    float sum[ROWS][COLUMNS] = {};
    const int row = (blockIdx.y * 16 + threadIdx.y) * ROWS, column = (blockIdx.x * 16 + threadIdx.x) * COLUMNS;
    for (int start = 0; start < n; start += DEPTH) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i) left[threadIdx.x % DEPTH][threadIdx.y * ROWS + i] = a[(row + i) * n + start + threadIdx.x];
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) right[threadIdx.y % DEPTH][threadIdx.x * COLUMNS + j] = b[(start + threadIdx.y) * n + column + j];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; ++k)
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
#pragma unroll
                for (int j = 0; j < COLUMNS; ++j) sum[i][j] += left[k][threadIdx.y * ROWS + i] * right[k][threadIdx.x * COLUMNS + j];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j) c[(row + i) * n + column + j] = sum[i][j];
}
