"""The code action that drafts TUNE lines, and what the tuner makes of them."""

from tests.ide.views import applied, at, edited, view_of
from tests.tune.helpers import plan, reasons, write
from warplens.ide.actions import DRAFT, actions

TILED = """\
struct Params { float* y; const float* x; int n; };
__global__ void plain(Params p, float gain) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.n) p.y[i] = gain * p.x[i];
}
template <class T, int THREADS>
__global__ void scale(Params p, T gain) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < p.n) p.y[i] = gain * p.x[i];
}
void run(Params p, int n) {
    constexpr int threads = 128;
    dim3 grid((n + threads - 1) / threads);
    scale<float, threads><<<grid, threads>>>(p, 0.5f);
}
"""


def drafted(text, word):
    view, place = at(view_of(text), word)
    found = [each for each in actions(view, place.line, place.line) if each.fix.title == DRAFT]
    edits = [fix for each in found for fix in (each.fix, *each.further)]
    for fix in sorted(edits, key=lambda each: -each.span.line):
        view = edited(view, applied(view, fix))
    return view.lines.text


def comments(text):
    return [line[3:] for line in text.splitlines() if line.startswith("// ")]


def test_a_draft_from_a_signature_and_a_launch_can_be_planned_as_it_is(tmp_path):
    text = drafted(TILED, "void scale")
    assert comments(text) == [
        "TUNE-LAUNCH: grid = cdiv(n, 256), block = 256",
        "TODO: correct these guesses",
        "TUNE: THREADS = 64, 128, 256",
        "INSTANCE: <float, THREADS>",
        "TUNE-SIZE: n = 1048576",
        "TUNE-LAUNCH: grid = cdiv(n, THREADS), block = THREADS",
        "TUNE-ARGS: p.y = output(n), p.x = random(n), p.n = n, gain = 0.5f",
        "TUNE-REFERENCE: plain",
        "TUNE-MODE: fp32",
    ]
    assert list(reasons(plan(write(tmp_path, text))["rows"][0]).values()) == ["planned"] * 3
    assert drafted(text, "void scale") == text


def test_a_kernel_with_no_launch_and_no_twin_gets_a_block_and_a_python_reference():
    text = "__global__ void add(int* sums, int rows) { sums[blockIdx.x * blockDim.x + threadIdx.x] += rows; }\n"
    assert comments(drafted(text, "void add")) == [
        "TODO: correct these guesses, and write the reference",
        "TUNE: BLOCK = 128, 256, 512",
        "TUNE-SIZE: rows = 1048576",
        "TUNE-LAUNCH: grid = cdiv(rows, BLOCK), block = BLOCK",
        "TUNE-ARGS: sums = inout(rows)",
        "TUNE-REFERENCE: reference.py:add",
        "TUNE-MODE: exact",
    ]
