// Kernels for test_pins.py. `/*NAME=text*/old/**/` is a mutation, which puts `text` for `old`.
// ARCH: sm_80
#include <cuda_fp16.h>
#include <mma.h>

__device__ __forceinline__ float4 scalar4(const float4* p) {
    const float* f = reinterpret_cast<const float*>(p);
    return make_float4(f[0], f[1], f[2], f[3]);
}

__global__ void copy4(float4* y, const float4* x) {
    float4 value = /*scalar=scalar4(x + threadIdx.x)*/x[threadIdx.x]/**/;
    /*double=value.x *= 0.1;*//**/
    y[threadIdx.x] = value;
}

__global__ void add4(float4* y, const float4* x, const float4* z) {
    float4 a = x[threadIdx.x];
    float4 value = /*scalar=scalar4(z + threadIdx.x)*/z[threadIdx.x]/**/;
    y[threadIdx.x] = make_float4(a.x + value.x * /*double=0.1*/3.25f/**/, a.y + value.y, a.z + value.z, a.w + value.w);
}

__global__ void dot4(float4* y, const float4* x, const float4* z, int n) {
    float value = 0;
#pragma unroll /*unroll=1*/4/**/
    for (int i = 0; i < n; i++) {
        float4 a = x[i * 256 + threadIdx.x];
        float4 b = /*scalar=scalar4(z + i * 256 + threadIdx.x)*/z[i * 256 + threadIdx.x]/**/;
        value += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w /*division=/ b.x*//**/;
    }
    float4 old = y[threadIdx.x];
    y[threadIdx.x] = make_float4(old.x + value, old.y + 3.25f, old.z + value, old.w + value);
}

__global__ void integers(int* y, int n, int width) {
    int row = threadIdx.x / width;
    for (int i = 0; i < n; i++) {
        int value = y[row * n + i] * /*double=0.1*/37/**/;
        y[row * n + i] = value + /*division=i % width*/i/**/;
    }
}

__global__ void sine(float* y, int n) {
    float value = sinf(y[threadIdx.x]);
    /*local=float table[32]; for (int i = 0; i < 32; i++) table[i] = y[i]; value += table[n];*//**/
    y[threadIdx.x] = value * /*double=0.1*/3.25f/**/;
}

__global__ void window(float* y, const float* x, int n) {
    float value[8];
#pragma unroll /*unroll=1*/8/**/
    for (int i = 0; i < 8; i++) value[i] = x[threadIdx.x + 32 * i /*division=% n*//**/];
    y[threadIdx.x] = value[/*local=n & 7*/0/**/] * value[1] + value[2] * value[3] + value[4] * value[5] + value[6] * value[7] * 3.25f;
}

__global__ void tiles(float* y, const half* x, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> value;
    fill_fragment(value, 3.25f);
#pragma unroll 1
    for (int i = 0; i < n; i++) {
        load_matrix_sync(a, x + 512 * i, 16);
        load_matrix_sync(b, x + 512 * i + 256, 16);
        /*matrix=value.x[0] += __half2float(a.x[0] * b.x[0])*/mma_sync(value, a, b, value)/**/;
    }
    mma_sync(value, a, b, value);
    store_matrix_sync(y, value, 16, mem_row_major);
}

__global__ void assembly(float* y, const unsigned* x) {
    float value[4] = {3.25f};
    for (int i = 0; i < /*matrix=1*/2/**/; i++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+f"(value[0]), "+f"(value[1]), "+f"(value[2]), "+f"(value[3])
            : "r"(x[i]), "r"(x[i + 2]), "r"(x[i + 4]));
    y[threadIdx.x] = value[0] + value[1] + value[2] + value[3];
}

__global__ void tiled_product(float* y, const float* x, int n) {
    __shared__ float tile[32][33];
    float value = 0;
    for (int k = 0; k < n; k += 32) {
        tile[threadIdx.y][threadIdx.x] = x[(k + threadIdx.y) * n + /*division=(threadIdx.x + k) / n*/threadIdx.x/**/];
        __syncthreads();
#pragma unroll /*unroll=1*/32/**/
        for (int i = 0; i < 32; i++) value += tile[threadIdx.y][i] * tile[i][threadIdx.x];
        __syncthreads();
    }
    y[threadIdx.y * n + threadIdx.x] = value * /*double=0.1*/3.25f/**/;
}

__device__ __forceinline__ float total(const float4* x, int n) {
    float sum = 0;
#pragma unroll /*unroll@inlined=1*/2/**/
    for (int i = 0; i < n; i++) {
        float4 a = /*scalar@inlined=scalar4(x + i)*/x[i]/**/;
        sum += a.x * a.y + a.z * a.w;
    }
    return sum;
}
__global__ void inlined(float4* y, const float4* x, int n) {
    float4 value = y[0];
    y[0] = make_float4(value.x + total(x, n), value.y * 3.25f, value.z + 1, value.w + 1);
}

// INSTANCE: <float>
// INSTANCE: <double>
template <class T> __global__ void normalise(T* y, int n, int width) {
    /*unroll=_Pragma("unroll 1")*//**/
    for (int i = 0; i < n; i++) {
        T value = y[/*division=i / width*/i/**/];
        y[i] = T(3.25f) / value;
    }
}

// Its PTX has one copy of the body, and ptxas unrolls that.
__global__ void strided(float* y, const float4* x, int n) {
    float value = 0;
    /*unroll=_Pragma("unroll 1")*//**/
    for (int i = threadIdx.x; i < n; i += 32) {
        float4 a = __ldcs(x + i);
        value += a.x + a.y + a.z + a.w;
    }
    y[threadIdx.x] = value * 3.25f;
}

__global__ void halves(half2* y, const half2* x, const half2* z) {
    half2 value = /*scalar=half2(((half*)z)[2 * threadIdx.x], ((half*)z)[2 * threadIdx.x + 1])*/z[threadIdx.x]/**/;
    y[threadIdx.x] = __hadd2(x[threadIdx.x], value);
}

__global__ void iterate(float* y, int n) {
    float value = y[0], c = y[1];
    /*unroll=_Pragma("unroll 1")*//**/
    for (int i = 0; i < n; i++) value = value * value + c /*double=+ 0.1*//**/;
    y[0] = value + 3.25f;
}

// The compiler makes one loop for each branch, so no count holds on both.
__global__ void either_way(float* y, const float4* x, const float* z, int n, bool aligned) {
    float value = 3.25f;
#pragma unroll 1
    for (int i = 0; i < n; i++) {
        if (aligned) {
            float4 a = /*scalar=scalar4(x + i)*/x[i]/**/;
            value += a.x * a.y + a.z * a.w;
        } else
            value += z[i];
    }
    y[0] = value;
}

__device__ __noinline__ float scaled(float value) { return value * /*double@calling=0.1*/3.25f/**/; }
__global__ void calling(float* y) { y[0] = scaled(y[0]); }
