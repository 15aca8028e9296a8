import re

import pytest

from tests.ide.views import at, view_of
from warplens.ide.hover import hover

SOURCE = """\
// ARCH: sm_80
extern __shared__ float dynamic[];

__global__ void __launch_bounds__(32) bounded(float* y) { *y = 1; }

__global__ void __launch_bounds__(1024) called(float* y) { *y = 1; }

// LAUNCH: block = (16, 8), smem = 40000
__global__ void stated(float* y) { *y = dynamic[threadIdx.x]; }

// TUNE-LAUNCH: grid = 1, block = 768
__global__ void tuned(float* y) { *y = 1; }

template <int N> __global__ void sized(float* y) { *y = N; }

__global__ void unlaunched(float* y) { *y = 1; }

__global__ void open_ended(float* y) { *y = dynamic[threadIdx.x]; }

void host(float* y, int bytes) {
    dim3 block(8, 4);
    called<<<1, block>>>(y);
    called<<<1, 512>>>(y);
    stated<<<1, 64, 40000>>>(y);
    sized<32><<<1, 32>>>(y);
    sized<768><<<1, 768>>>(y);
    open_ended<<<1, 128, bytes>>>(y);
}
"""


@pytest.fixture(scope="module")
def view():
    return view_of(SOURCE)


# An sm_80 multiprocessor holds 2,048 threads, 32 blocks and 164 KiB.
@pytest.mark.parametrize(
    ("kernel", "figures", "note"),
    [
        ("bounded", ["50% at 32 threads"], "the largest block of its launch bounds, and is limited by the number of"),
        ("called", ["50% at 32 threads; 100% at 512 threads"], "the block of its launch in the source"),
        ("stated", ["25% at 128 threads + 40000 B"], "the block of its LAUNCH line, and is limited by shared memory"),
        ("tuned", ["75% at 768 threads"], "the block of its TUNE-LAUNCH line"),
        ("sized", ["50% at 32 threads", "75% at 768 threads"], "the block of its launch in the source"),
        ("unlaunched", ["100% if 256 threads"], "a guessed block"),
        ("open_ended", ["≤ 100% at 128 threads"], "the block of its launch in the source"),
    ],
)
def test_occupancy_is_for_the_block_that_a_kernel_is_launched_with(view, kernel, figures, note):
    text = hover(*at(view, f"{kernel}(float")).markdown.replace("\u2003\u200b", "")
    assert sorted(re.findall(r"\| ([^|]*%[^|]*threads[^|]*) \|", text)) == figures
    assert f"Occupancy is for {note}" in text
