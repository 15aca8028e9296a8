// Is this copy really vectorised? It depends on the alignment that the compiler can see, and no unit test can tell.
// Remove the alignas below and save: the kernel still copies correctly, with four times the memory instructions.

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
    T values[N];
};

// INSTANCE: <float, 4>
// INSTANCE: <double, 2>
// CHECK-COUNT-1: ld.global.nc.v[24]
// CHECK-COUNT-1: st.global.v[24]
// CHECK-NOT: \.local
template <class T, int N>
__global__ void scale(Pack<T, N>* __restrict__ out, const Pack<T, N>* __restrict__ in, T factor) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    Pack<T, N> pack = in[i];
    for (T& value : pack.values) value *= factor;
    out[i] = pack;
}

// One literal without its f would pull the whole expression into double precision.
// CHECK: fma.rn.f32
// CHECK-NOT: \.f64
__global__ void blend(float* out, const float* a, const float* b) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = 0.3f * a[i] + 0.7f * b[i];
}
