// `warplens lint` finds a bank conflict here. Make the tile's rows 33 floats long, and it is gone.
__global__ void transpose(float* out, const float* in, int n) {
    __shared__ float tile[32][32];
    int x = blockIdx.x * 32, y = blockIdx.y * 32;
    tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * n + x + threadIdx.x];
    __syncthreads();
    out[(x + threadIdx.y) * n + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

void run(float* out, const float* in) { transpose<<<dim3(32, 32), dim3(32, 32)>>>(out, in, 1024); }
