import pytest
from markdown_it import MarkdownIt

from tests.ide.views import at, edited, view_of
from warplens.code.opcodes import PTX_OPCODES, SASS_OPCODES
from warplens.ide import glossary
from warplens.ide.hover import hover
from warplens.ide.lenses import hints, placed, verdict_lenses
from warplens.ide.markdown import code, fenced, table
from warplens.ide.opcodes import meaning

SOURCE = """\
// ARCH: sm_80 sm_90
__device__ float square(float x) { return x * x; }
__device__ __noinline__ float apart(float x) { return x - 3; }

// INSTANCE: <float4>
// INSTANCE: <float>
// CHECK: ld.global.nc.v4
// CHECK-COUNT-1: \\bst\\.global
// CHECK-BUDGET: spills == 0
template <class T>
__global__ void copy(T* __restrict__ out, const T* __restrict__ in) {
    out[threadIdx.x] = in[threadIdx.x];
}

// CHECK-SASS: FMUL
// TUNE: BX = 32, 64
// TUNE-LAUNCH: grid = cdiv(4096, BX), block = BX
__global__ void norm(float* y, int n) {
    if (threadIdx.x < n)
        y[0] = square(y[1]);
    y[2] = apart(y[3]);
}
"""


@pytest.fixture(scope="module")
def view():
    return view_of(SOURCE, sass=True)


def shown(view, word, new=None):
    found = hover(*at(view, word, new))
    return found and found.markdown.replace("\u2003\u200b", "")


def titles(view):
    return [
        (each.line, each.title) for each in placed(view, view.latest, list(verdict_lenses(view.latest, view.previous)))
    ]


def test_a_line_shows_its_code_for_each_instance_and_target(view):
    text = shown(view, "out[threadIdx")
    assert "**PTX** · `copy<float4>` · sm_80, sm_90" in text and "**SASS** · `copy<float>` · sm_90" in text
    assert "ld.global.nc.v4" in text and "LDG.E.128" in text
    assert "ret;" not in text and "Stale" not in text


def test_inlined_predicated_and_called_code(view):
    assert "mul.f32" in shown(view, "square(y") and "mul.f32" in shown(view, "return x * x")
    assert "@%p1 bra" in shown(view, "if (thread")
    assert "`apart`" in shown(view, "return x - 3")
    assert shown(view, "// ARCH") is None


def test_a_kernels_name(view):
    text = shown(view, "copy(T")
    assert (
        "| `copy<float>` | sm_90 | ✗ 1 failed, 2 passed |" in text and "| `copy<float4>` | sm_80 | ✓ 3 passed |" in text
    )
    assert "load 1 · store 1" in text and "ret;" in text


def test_a_directive_shows_its_matches_or_nearest_misses(view):
    text = shown(view, "CHECK: ld")
    assert text.index("✗ **Fails**, 0 matches · `copy<float>`") < text.index("✓ **Holds**, 1 match · `copy<float4>`")
    assert "`nearest: ld.global.nc.f32` from line 12" in text
    assert "`spills: 0`" in shown(view, "CHECK-BUDGET")
    assert "Holds" not in shown(view, "CHECK: ld.global.nc.v4", "CH$0ECK: another")


def test_an_opcode_is_explained(view):
    assert "#data-movement-and-conversion-instructions-st)" in shown(view, "st\\.global")
    assert "single precision" in shown(view, "FMUL")
    assert meaning("div.s32", False).link.endswith("integer-arithmetic-instructions-div")
    assert {name.partition(".")[0] for name in glossary.PTX} <= PTX_OPCODES and set(glossary.SASS) <= SASS_OPCODES


def test_tune_lines(view):
    assert "2 configurations" in shown(view, "TUNE: BX")
    assert "rounds up" in shown(view, "cdiv")
    assert "A parameter: `32, 64`" in shown(view, "BX), block")


def test_after_edits_a_hover_follows_its_line_and_is_marked(view):
    moved = edited(view, "int a;\n\n" + SOURCE)
    text = shown(moved, "y[0] = square(y[1]);", "y[0] = sq$0uare(y[1] + 1);\nint fresh;")
    assert text.startswith("⚠ *Stale") and "mul.f32" in text
    assert shown(moved, "int a") is None
    stale = shown(moved, "copy(T")
    assert "| `copy<float4>` | sm_80 | was: 3 passed |" in stale and "✓" not in stale


def test_lenses_and_hints(view):
    assert [(line, title.split(" · ")[0]) for line, title in titles(view)] == [
        (10, "✗ sm_80: 1 failed, 5 passed"),
        (10, "✗ sm_90: 1 failed, 5 passed"),
        (18, "✓ sm_80, sm_90: 1 passed"),
    ]
    assert f"{view.latest.analysis.results[-1].resources.regs} regs · no spills" in titles(view)[-1][1]
    assert [(each.line, each.label) for each in hints(view, 1, 9)] == [
        (7, "0–1 matches"),
        (8, "1 match"),
        (9, "spills: 0"),
    ]
    moved = edited(view, "int a;\n" + SOURCE.replace("COUNT-1", "COUNT-2"))
    assert titles(moved)[-1][0] == 19 and titles(moved)[-1][1].startswith("(stale) sm_80")
    assert [(each.line, each.label) for each in hints(moved, 1, 9)] == [(8, "0–1 matches (stale)")]


def test_a_lens_says_what_the_last_save_changed_in_that_kernel_alone():
    branchy = "__global__ void b(float* y, int n) { for (int i = 0; i < n; ++i) y[i] = i; }\n"
    before = view_of("__global__ void a(float* y) { y[0] = y[1]; }\n" + branchy)
    text = "__global__ void fresh() {}\n__global__ void a(float* y) { y[0] = y[1] * y[2]; }\n" + branchy
    fresh, changed, same = (title for _, title in titles(view_of(text, previous=before)))
    assert changed.endswith("+2 instructions") and "since" not in fresh + same


@pytest.mark.parametrize("text", ["<img src=x>", "a`b``c", "[x](command:run)", "``` *a* | _b_", "`", "a\n\n# b"])
def test_users_text_stays_text(text):
    parser, flat = MarkdownIt().enable("table"), " ".join(text.split())
    for markdown in (code(text), table(["head"], [[code(text)]])):
        children = [token for token in parser.parse(markdown) if token.children][-1].children
        (span,) = [each for each in children if each.content != "\u2003\u200b"]  # A cell's padding.
        assert (span.type, span.content) == ("code_inline", flat)
    (block,) = parser.parse(fenced(text.split("\n"), "ptx"))
    assert block.content == text + "\n"
