"""Small files with TUNE lines, and the command line's report on them."""

import json
from textwrap import dedent

from tests import kernels
from tests.support import warplens

SCALE = """\
// TUNE-LAUNCH: grid = cdiv(n, 256), block = 256
__global__ void plain(float* out, const float* in, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 2 * in[i];
}

// TUNE: BLOCK = 128, 256
// TUNE-SIZE: n = 4096
// TUNE-LAUNCH: grid = cdiv(n, BLOCK), block = BLOCK
// TUNE-ARGS: out = output(n), in = random(n)
// TUNE-REFERENCE: plain
// TUNE-MODE: fp32, rtol = 1e-5, atol = 1e-6
extern "C" __global__ void scale(float* out, const float* in, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) out[i] = in[i] + in[i];
}
"""


def edited(text, *changes):
    """Pairs of old and new text."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    return text


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def write(folder, text, name="k.cu"):
    return kernels.write(folder, {name: dedent(text)})


def tune(path, *options, status=0):
    done = warplens("tune", path.name, "--format", "json", *options, cwd=path.parent)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def plan(path, *options, status=0):
    return tune(path, "--plan", "--device", "h100", *options, status=status)


def reasons(row):
    """Each candidate's reason, or its status if it has none."""
    return {each["id"]: each.get("reason", each["status"]) for each in row["candidates"]}
