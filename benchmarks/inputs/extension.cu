// A PyTorch extension: 18 MB of headers around a small kernel.
#include <torch/extension.h>

template <typename T>
__global__ void scale(T* y, const T* x, float a, int64_t n) {
    int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (i < n) y[i] = static_cast<T>(a * static_cast<float>(x[i]));
}

torch::Tensor scaled(torch::Tensor x, double a) {
    auto y = torch::empty_like(x);
    AT_DISPATCH_REDUCED_FLOATING_TYPES(x.scalar_type(), "scaled", [&] {
        scale<<<(x.numel() + 255) / 256, 256>>>(y.data_ptr<scalar_t>(), x.data_ptr<scalar_t>(), a, x.numel());
    });
    return y;
}
