// C = A * transpose(B) on Hopper, with bf16 inputs. One warp feeds a ring of tiles through the copy engine (TMA), and
// each further warpgroup multiplies 64 rows of them with wgmma. The blocks of a cluster share each tile of B.
//
//     warplens tune tma_matmul.cu --trials 40
//
// ARCH: sm_90a
#include <cuda.h>
#include <cuda_bf16.h>

using bf16 = __nv_bfloat16;

struct Problem {
    float* c;
    int m, n, k;
};

// TUNE-LAUNCH: grid = (cdiv(n, 16), cdiv(m, 16)), block = (16, 16)
__global__ void matmul_plain(const bf16* a, const bf16* b, Problem p) {
    int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
    if (row >= p.m || col >= p.n) return;
    float sum = 0;
    for (int i = 0; i < p.k; ++i) sum += float(a[row * p.k + i]) * float(b[col * p.k + i]);
    p.c[row * p.n + col] = sum;
}

constexpr int BK = 64;  // A row of a tile is 128 bytes, the width of the swizzle.

__device__ void expect_bytes(unsigned barrier, unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

__device__ void arrive_in_block(unsigned barrier, unsigned rank) {
    asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;\n"
                 "  mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier), "r"(rank) : "memory");
}

__device__ void wait_for(unsigned barrier, unsigned parity) {
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
}

__device__ void sync_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// One box of a tensor goes to the same place in the first BLOCKS blocks of the cluster.
template <int BLOCKS>
__device__ void copy_box(unsigned to, const CUtensorMap& map, int row, int col, unsigned barrier) {
#define COPY "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
    if (BLOCKS == 1)
        asm volatile(COPY " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&map), "r"(col), "r"(row), "r"(barrier) : "memory");
    else
        asm volatile(COPY ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to), "l"(&map), "r"(col), "r"(row),
                     "r"(barrier), "h"((unsigned short)((1 << BLOCKS) - 1)) : "memory");
}

// A tile as wgmma reads it: its address, 1,024 bytes from one group of 8 rows to the next, and the 128-byte swizzle.
__device__ unsigned long long describe(unsigned tile) {
    return (tile & 0x3ffff) >> 4 | 1ull << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

// 64 x 16 of A times 128 x 16 of B.
__device__ void multiply(float (&d)[64], unsigned a, unsigned b) {
#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
                 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15,"
                 "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31,"
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47,"
                 "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
                 "}, %64, %65, 1, 1, 1, 0, 0;"
                 : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48) : "l"(describe(a)), "l"(describe(b)));
}

// TUNE: BM = 64, 128, 256
// TUNE: BN = 128, 256
// TUNE: STAGES = 2, 3, 4, 5, 6
// TUNE: CLUSTER = 1, 2, 4
// INSTANCE: <BM, BN, STAGES, CLUSTER>
// TUNE-SIZE: (m, n, k) = (4096, 4096, 4096)
// TUNE-WHERE: STAGES * (BM + BN) * 128 + 2048 <= smem_limit and BM * BN <= 128 * 256
// TUNE-WHERE: m % (BM * CLUSTER) == 0 and n % BN == 0 and k % 64 == 0
// TUNE-LAUNCH: grid = (m // BM, n // BN), block = 2 * BM + 32, cluster = CLUSTER
// TUNE-LAUNCH: smem = STAGES * (BM + BN) * 128 + 1024
// TUNE-ARGS: a = random((m, k)), a_tiles = tensor_map(a, box = (BM, 64), swizzle = 128)
// TUNE-ARGS: b = random((n, k)), b_tiles = tensor_map(b, box = (BN // CLUSTER, 64), swizzle = 128)
// TUNE-ARGS: p.c = output((m, n)), p.m = m, p.n = n, p.k = k
// TUNE-REFERENCE: matmul_plain
// TUNE-MODE: bf16, rtol = 1e-4, atol = 1e-6 * k
// CHECK: cp.async.bulk.tensor
// CHECK: wgmma.mma_async
// CHECK-BUDGET: spills == 0
template <int BM, int BN, int STAGES, int CLUSTER>
__global__ void __launch_bounds__(2 * BM + 32)
    matmul(const __grid_constant__ CUtensorMap a_tiles, const __grid_constant__ CUtensorMap b_tiles, Problem p) {
    constexpr int GROUPS = BM / 64, ROW = BK * sizeof(bf16), STAGE = (BM + BN) * ROW;
    extern __shared__ char room[];
    __shared__ unsigned long long barriers[2 * STAGES];
    unsigned ring = (__cvta_generic_to_shared(room) + 1023) / 1024 * 1024;
    unsigned full = __cvta_generic_to_shared(barriers), empty = full + 8 * STAGES;
    int group = threadIdx.x / 128, lane = threadIdx.x % 128, steps = p.k / BK;

    if (threadIdx.x < STAGES) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(full + 8 * threadIdx.x));
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(empty + 8 * threadIdx.x), "r"(GROUPS * CLUSTER));
        asm volatile("fence.proxy.async;" ::: "memory");
    }
    sync_cluster();

    if (group < GROUPS) {
        float sums[BN / 128][64] = {};
        for (int step = 0; step < steps; ++step) {
            unsigned stage = step % STAGES, a = ring + stage * STAGE + group * 64 * ROW, b = ring + stage * STAGE + BM * ROW;
            wait_for(full + 8 * stage, step / STAGES % 2);
            asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
            for (int offset = 0; offset < ROW; offset += 32)
#pragma unroll
                for (int half = 0; half < BN / 128; ++half) multiply(sums[half], a + offset, b + half * 128 * ROW + offset);
            // This step's products go on while the stage before is handed back to every block that fills it.
            asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
            if (step && lane < CLUSTER) arrive_in_block(empty + 8 * ((step - 1) % STAGES), lane);
        }
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
        int row = blockIdx.x * BM + group * 64 + lane / 32 * 16 + lane % 32 / 4, col = blockIdx.y * BN + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < BN / 2; i += 2) {
            float &left = sums[i / 64][i % 64], &right = sums[i / 64][i % 64 + 1];
            asm volatile("" : "+f"(left), "+f"(right));  // Not to be read before the wait.
            *(float2*)&p.c[(size_t)(row + i % 4 * 4) * p.n + col + i / 4 * 8] = {left, right};
        }
    } else if (lane == 0) {
        int part = blockIdx.x % CLUSTER * (BN / CLUSTER);
        for (int step = 0; step < steps; ++step) {
            unsigned stage = step % STAGES, tiles = ring + stage * STAGE;
            if (step >= STAGES) wait_for(empty + 8 * stage, (step / STAGES - 1) % 2);
            expect_bytes(full + 8 * stage, STAGE);
            copy_box<1>(tiles, a_tiles, blockIdx.x * BM, step * BK, full + 8 * stage);
            copy_box<CLUSTER>(tiles + (BM + part) * ROW, b_tiles, blockIdx.y * BN + part, step * BK, full + 8 * stage);
        }
    }
    sync_cluster();  // No block may end while another can still signal its barriers.
}
