// The worker's own kernels. Comparing on the GPU takes microseconds where the host would take longer than the compile.

typedef unsigned long long u64;

// In the order of STORED in values.py.
enum Scalar { F64, F32, F16, BF16, E4M3, E5M2, I8, I16, I32, I64, U8, U16, U32, U64, BOOL };

// Starts as zeros.
struct Tally {
    u64 count;
    u64 not_first;  // The complement of the lowest index, so that the largest wins.
    u64 max_error;  // The bits of a double that is not negative, which order as it does.
};

#define EACH(i, n) for (u64 i = blockIdx.x * (u64)blockDim.x + threadIdx.x; i < n; i += gridDim.x * (u64)blockDim.x)

struct Counter {
    u64 count = 0, not_first = 0;

    __device__ void add(u64 index) { if (!count++) not_first = ~index; }

    __device__ void report(Tally* tally) const {
        if (!count) return;
        atomicAdd(&tally->count, count);
        atomicMax(&tally->not_first, not_first);
    }
};

__device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ long long whole(const void* data, int scalar, u64 i) {
    switch (scalar) {
        case I8: return ((const signed char*)data)[i];
        case I16: return ((const short*)data)[i];
        case I32: return ((const int*)data)[i];
        case U16: return ((const unsigned short*)data)[i];
        case U32: return ((const unsigned*)data)[i];
        case I64: case U64: return ((const long long*)data)[i];
        default: return ((const unsigned char*)data)[i];
    }
}

__device__ double real(const void* data, int scalar, u64 i) {
    switch (scalar) {
        case F64: return ((const double*)data)[i];
        case F32: return ((const float*)data)[i];
        case F16: return from_half(whole(data, U16, i));
        case BF16: return __uint_as_float(whole(data, U16, i) << 16);
        case E5M2: return from_half(whole(data, U8, i) << 8);
        case E4M3: {
            unsigned bits = whole(data, U8, i);
            return from_half((bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (bits & 0x7f) << 7) * 256;
        }
        case U64: return (double)(u64)whole(data, scalar, i);
        default: return (double)whole(data, scalar, i);
    }
}

// `items` has `lanes` values in a row every `stride` bytes, as a member of an array of structs has. `want` has no gaps.
extern "C" __global__ void compare(Tally* tally, const char* items, u64 lanes, u64 stride, const void* want, u64 n,
                                   double rtol, double atol, int got_scalar, int want_scalar) {
    Counter wrong;
    double worst = 0;
    EACH(i, n) {
        u64 lane = lanes == 1 ? 0 : i % lanes;
        const void* got = items + (lanes == 1 ? i : i / lanes) * stride;
        double a = real(got, got_scalar, lane), b = real(want, want_scalar, i);
        double error = a == b ? 0 : fabs(a - b);
        if (got_scalar >= I8 && want_scalar >= I8 && error < 1e15) {  // Doubles can't tell large integers apart.
            long long gap = (u64)whole(got, got_scalar, lane) - (u64)whole(want, want_scalar, i);
            error = fabs((double)gap);
        }
        // Written so that NaN fails, and an infinity matches only itself.
        if (error == 0 || (isfinite(error) && error <= atol + rtol * fabs(b))) worst = fmax(worst, error);
        else wrong.add(i);
    }
    wrong.report(tally);
    if (worst > 0) atomicMax(&tally->max_error, (u64)__double_as_longlong(worst));
}

extern "C" __global__ void differ(Tally* tally, const unsigned char* a, const unsigned char* b, u64 n) {
    Counter changed;
    EACH(i, n) if (a[i] != b[i]) changed.add(i);
    changed.report(tally);
}

extern "C" __global__ void guard(Tally* tally, const unsigned char* data, u64 n, unsigned pattern) {
    Counter changed;
    EACH(i, n) if (data[i] != (unsigned char)(pattern >> (u64)(data + i) % 4 * 8)) changed.add(i);
    changed.report(tally);
}

// Keeps the GPU waiting while the host queues launches, so that the host's pauses are never timed.
extern "C" __global__ void hold(const volatile u64* released, u64 ticket, u64 most_ns) {
    u64 start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (*released < ticket && now - start < most_ns);
}
