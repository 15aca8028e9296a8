from pathlib import Path

import pytest

from warplens.source.body import bodies_of, body_at, body_of
from warplens.source.document import read_document
from warplens.source.launches import launches_in, launches_of
from warplens.source.text import Position


def read(text):
    return read_document(Path("/k.cu"), text)


def heads(text):
    document = read(text)
    return [document.lines.within(loop.head) for body in bodies_of(document) for loop in body.loops if loop.is_sound]


def test_every_form_of_loop_is_found_through_pragmas_macros_and_comments():
    assert heads("""
#define STRIDED(i, n) for (int i = threadIdx.x; i < n; i += 32)
__global__ void k(float* __restrict__ p, int n) {
    __shared__ __align__(16) float tile[32];  // for (;;) é
    #pragma unroll 4
    for (int i = 0; i < n; i++)
        CUTLASS_PRAGMA_UNROLL
        for (auto& x : tile) x = "for é"[0];
    _Pragma("unroll") while (n--) { do p[n]++; while (p[n] < 3); }
    STRIDED(j, n) p[j] = 0;
    CUDA_KERNEL_LOOP(j, n) { asm volatile("exit;" ::: "memory"); }
    ONE_THREAD(0) { p[0] = 1; }
}""") == [
        "for (int i = 0; i < n; i++)",
        "for (auto& x : tile)",
        "while (n--)",
        "while (p[n] < 3)",
        "STRIDED(j, n)",
        "CUDA_KERNEL_LOOP(j, n)",
    ]


def test_branches_of_an_if_are_all_read_unless_they_share_a_brace():
    both = "void f() {\n#if A\n for (;a;) {}\n#else\n for (;b;) {}\n#endif\n}"
    assert heads(both) == ["for (;a;)", "for (;b;)"]
    assert heads(both.replace("{}", "{") + "}") == ["for (;a;)"]


def test_half_typed_code_spoils_only_its_own_body():
    assert heads("__global__ void a() { for (int i = 0; i < \n__global__ void b() { for (;x;) {} }") == ["for (;x;)"]


def test_methods_have_bodies():
    document = read("""
template <class T> struct Op : Base<T> {
    int a{1}, b;
    HOST_DEVICE Op(int x) : a(x), b{x} { }
  public:
    struct Inner { __device__ int get() const { return 1; } };
    __device__ auto operator()(T x) const -> T { while (x) x--; return x; }
};""")
    assert [(body.name, len(body.loops)) for body in bodies_of(document)] == [
        ("Op::Op", 0),
        ("Op::get", 0),
        ("Op::operator()", 1),
    ]


def test_statements_and_their_ranges():
    document = read("void f() {\n  int a = 1,\n    b = 2;\n  if (a) b++; else { a++;\n  }\n  for (int i = 0;;) a--;\n}")
    body = body_of(document, document.items[0])
    assert [document.lines.within(each.range) for each in body.statements] == [
        "int a = 1,\n    b = 2;",
        "if (a) b++; else { a++;\n  }",
        "b++;",
        "{ a++;\n  }",
        "a++;",
        "for (int i = 0;;) a--;",
        "a--;",
    ]
    assert list(body.statement_after(Position(1, 11)).range.lines) == [2, 3]
    assert body.statement_after(Position(5, 1)) is None
    assert document.lines.within(body.statement_at(Position(4, 11)).range) == "b++;"
    assert body_at(document, Position(3, 1)) is body and body_at(document, Position(1, 1)) is None


def test_lambdas_and_which_may_run_on_the_device():
    document = read("""void f() {
    each(n, [=] __device__(int i) { a(); });
    each(n, [N](int I) { b(); });
    Kokkos::parallel_for(n, KOKKOS_LAMBDA(const int i) { c(); });
    each(n, [=] AMREX_GPU_DEVICE (int i) noexcept { d(); });
}""")
    assert [(document.lines.within(each.body), each.may_be_device) for each in bodies_of(document)[0].lambdas] == [
        ("{ a(); }", True),
        ("{ b(); }", False),
        ("{ c(); }", True),
        ("{ d(); }", True),
    ]


def test_a_launch_gives_its_parts():
    document = read("void f() {\n ns::k<float, 4><<<cdiv(n, 2), 256, 4 * n, s>>>(p + 1,\n g(a, b)); j<<<1, 2>>>(); }")
    first, second = launches_in(document)
    assert (first.kernel, first.template_arguments, first.arguments) == ("ns::k", ("float", "4"), ("p + 1", "g(a, b)"))
    assert (first.grid, first.block, first.smem, second.smem) == ("cdiv(n, 2)", "256", "4 * n", "0")
    assert launches_of(document, "lib::ns::k") == [first] and launches_of(document, "k") == []


@pytest.mark.parametrize(
    ("before", "block", "expected"),
    [
        ("", "256", (256, 1, 1)),
        ("", "dim3(TILE, ROWS)", (32, 8, 1)),
        ("", "{4, 0x2, 010}", (4, 2, 8)),
        ("", "(TILE + 32) * 2", (128, 1, 1)),
        ("dim3 b(TILE, ROWS);", "b", (32, 8, 1)),
        ("dim3 g(n), b(32 * 32);", "b", (1024, 1, 1)),
        ("const dim3 b = {16, 16};", "b", (16, 16, 1)),
        ("dim3 a{4, 2}; auto b = dim3(a.y, sizeof(float));", "b", (2, 4, 1)),
        ("dim3 b; b.x = 64; b.z = 2;", "b", (64, 1, 2)),
        ("const uint ROWS = 3; { int ROWS = 5; }", "ROWS", (3, 1, 1)),
        ("dim3 b; if (n) b.x = 64;", "b", None),
        ("int t = 32; t *= 2;", "t", None),
        ("int t = 32; best(&t);", "t", None),
        ("int t = t + 1;", "t", None),
        ("float t = 3;", "t / 2 * 2", None),
        ("", "n", None),
        ("", "SHADOWED", None),
        ("", "EITHER", None),
        ("", "1 / 0", None),
    ],
)
def test_a_block_is_known_only_where_the_source_says_so(before, block, expected):
    document = read(f"""
#define TILE 32  // wide
#if A
#define EITHER 1
#else
#define EITHER 2
#endif
namespace {{ constexpr int ROWS = TILE / 4, SHADOWED = 7; }}
template <int SHADOWED> void f(int n) {{ {before} k<<<1, {block}>>>(); }}""")
    (site,) = launches_in(document)
    assert site.constants().dimensions(site.block) == expected


def test_given_values_come_first():
    (site,) = launches_in(read("#define T 32\nvoid f(int n) { dim3 g(n / T); k<<<g, T>>>(); }"))
    assert site.constants({"T": "64"}).dimensions(site.block) == (64, 1, 1)
    assert site.constants().extents(site.grid) == ("n / T", "1", "1")
