import pytest

from tests.ide.views import applied, at, edited, view_of
from warplens.analysis.result import Status
from warplens.ide.actions import DRAFT, PIN, actions

ADD = "__global__ void add(float* y) { y[0] += y[1]; }\n"


def offered(view, word):
    view, place = at(view, word)
    return {each.fix.title: each.fix for each in actions(view, place.line, place.line)}


def assert_passes(text):
    analysis = view_of(text).latest.analysis
    assert analysis.diagnostics == (), text
    assert {each.status for each in analysis.results} == {Status.PASSED}


@pytest.mark.parametrize(
    ("directive", "title"),
    [
        ("CHEK: add.f32", "Change to CHECK"),
        ("CHECK: add.f64", "Check for add.f32"),
        ("CHECK-COUNT-5: ld.global", "Change to CHECK-COUNT-2"),
        ("CHECK-NOT: ld.locl", "Change to ld.local"),
        ("CHECK-BUDGET: spills == 0, registers <= 32", "Change to regs"),
        ("CHECK[sm_80, sm75+]: add.f32", "Change to sm_75+"),
        ("CHECK-COUNT-1[ 8.0]: add.f32", "Change to sm_80"),
    ],
)
def test_a_fix_follows_its_line_and_mends_it(directive, title):
    view = view_of(f"// {directive}\n{ADD}")
    view = edited(view, "\n\n" + view.lines.text)
    assert_passes(applied(view, offered(view, directive)[title]))
    assert offered(edited(view, view.lines.text.replace("// ", "//   ")), directive) == {}


def test_a_misspelt_scope_is_mended():
    view = view_of(ADD.replace("{ ", "{\n// CHECK[sm_80, hera]: add.f32\n"))
    assert_passes(applied(view, offered(view, "hera")["Change to here"]))


@pytest.mark.parametrize(
    ("template", "arguments"),
    [
        ("class T, int N", "<float, 4>"),
        ("typename T, bool N, int M = 2", "<float, true>"),
        ("class T = int, int N = 1", "<>"),
    ],
)
def test_an_instance_is_added(template, arguments):
    view = view_of(f"  // CHECK: st.global\n  template <{template}>\n  __global__ void fill(T* y) {{ y[0] = N; }}\n")
    text = applied(view, offered(view, "fill")[f"Add INSTANCE: {arguments}"])
    assert f"\n  // INSTANCE: {arguments}\n" in text
    assert ("placeholders for T, N " in text) == (arguments != "<>")
    assert_passes(text)


def test_sizes_that_depend_on_each_other_are_left_to_the_user():
    view = view_of("template <class T, int BM, int BN, int BK>\n__global__ void tiled(T* y) { y[BM] = BN / BK; }\n")
    assert list(offered(view, "tiled")) == ["Add INSTANCE: <float, BM, BN, BK>", DRAFT]


PINNED = {
    "differs by instance": (
        "// ARCH: sm_80 sm_90\n// INSTANCE: <float4>\n// INSTANCE: <char>\ntemplate <class T>\n"
        "__global__ void k(T* y, const T* __restrict__ x) { y[threadIdx.x] = x[threadIdx.x]; }",
        ["CHECK[<float4>]: st.global.v4", "CHECK-NOT: \\.local", "spills == 0"],
    ),
    "differs by target": (
        "// ARCH: sm_80 sm_90 sm_90a\n__global__ void k(float4* y) {\n#if __CUDA_ARCH__ >= 900\n y[0] = y[1];\n#else\n"
        " y[0].x = 1;\n#endif\n}",
        ["CHECK[sm_90, sm_90a]: ld.global.v4"],
    ),
    "tensor cores": (
        "#include <mma.h>\nusing namespace nvcuda::wmma;\n__global__ void k(half* x, float* y) {\n"
        " fragment<matrix_a, 16, 16, 16, half, row_major> a; fragment<matrix_b, 16, 16, 16, half, row_major> b;\n"
        " fragment<accumulator, 16, 16, 16, float> c; fill_fragment(c, 0);\n"
        " load_matrix_sync(a, x, 16); load_matrix_sync(b, x, 16); mma_sync(c, a, b, c);\n"
        " store_matrix_sync(y, c, 16, mem_row_major); }",
        ["CHECK: wmma.mma"],
    ),
    "local memory, shared memory and a callee's doubles": (
        "__device__ __noinline__ float f(float x) { return x * 1.1; }\n__global__ void k(float* y, int n) {\n"
        " float a[64]; __shared__ float s[8]; for (int i = 0; i < n; ++i) a[i] = s[i] = y[i]; y[0] = f(a[n / 2] + s[1]); }",
        ["smem <= 32"],
    ),
    "a chain that runs into the body": (
        "// CHECK: ld.param\n__global__ void k(float* y) {\n // CHECK-THEN: ld.global\n y[0] = y[1]; }",
        ["CHECK-COUNT-1: st.global"],
    ),
}


@pytest.mark.parametrize("name", PINNED)
def test_pinned_checks_pass_as_written_and_are_not_offered_twice(name):
    source, expected = PINNED[name]
    view = view_of(source)
    text = applied(view, offered(view, "void k")[PIN])
    assert all(each in text for each in [*expected, "CHECK-BUDGET: regs <= "]), text
    assert_passes(text)
    assert PIN not in offered(view_of(text), "void k")


def test_nothing_is_pinned_from_old_code_or_onto_a_neighbour():
    view = view_of(ADD)
    assert PIN in offered(view, "void add") and not offered(edited(view, ADD.replace("+=", "*=")), "void add")
    shared = view_of("__global__ void first() {\n} " + ADD.replace("{ y", "{\ny"))
    assert not offered(shared, "y[0]")


def test_unasked_the_body_is_not_offered_a_pin():
    view = view_of(ADD.replace("{ ", "{\n"))
    assert list(actions(view, 1, 1, is_asked=False)) and list(actions(view, 2, 2))
    assert not list(actions(view, 2, 2, is_asked=False))
