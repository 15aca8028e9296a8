// Units of measure that cost nothing: the typed kernel must compile to the very code of the plain one.

template <int Metres, int Seconds>
struct Quantity {
    float value;

    __device__ Quantity operator+(const Quantity& other) const { return {value + other.value}; }

    template <int M, int S>
    __device__ Quantity<Metres + M, Seconds + S> operator*(const Quantity<M, S>& other) const {
        return {value * other.value};
    }
};
using Length = Quantity<1, 0>;
using Speed = Quantity<1, -1>;
using Time = Quantity<0, 1>;

__global__ void advance_plain(float* position, const float* speed, const float* step) {
    const float moved = speed[threadIdx.x] * *step;
    position[threadIdx.x] = position[threadIdx.x] + moved;
}

// CHECK-EQUALS: advance_plain
__global__ void advance(Length* position, const Speed* speed, const Time* step) {
    const Length moved = speed[threadIdx.x] * *step;
    position[threadIdx.x] = position[threadIdx.x] + moved;
}
