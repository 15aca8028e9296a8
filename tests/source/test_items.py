from pathlib import Path

import pytest

from warplens.source.attach import attach
from warplens.source.document import read_document
from warplens.source.preamble import find_preambles
from warplens.source.text import MAX_SOURCE_BYTES, Unreadable, decode


def read(text):
    return read_document(Path("/a.cu"), text)


@pytest.mark.parametrize(
    "between",
    [
        "struct Plain { int a[2] = {1, 2}; void declared(); };",
        "struct alignas(16) Aligned : Base<sizeof(int)> { int a; };",
        "enum class Mode : int { a, b };",
        "constexpr int table[] = {f(1), 2};",
        "__device__ float declared(float);",
        "static_assert(sizeof(int) == 4);",
        'extern "C" {',
        "#define BLOCK { (\n#pragma once",
        "template <class T> using Pointer = T*;",
        "dim3 grid{1, 2};",
    ],
)
def test_a_check_passes_over_declarations(between):
    attached = attach(read(f"// CHECK: a\n{between}\n__global__ void k() {{}}\n"))
    assert ([len(each.checks) for each in attached.kernels], attached.diagnostics) == ([1], ())


@pytest.mark.parametrize(
    "between",
    [
        "struct Functor { __device__ int operator()() const { return 1; } };",
        "Thing::Thing() : a{1}, b(2) {}",
        "bool operator<(A a, A b) { return true; }",
        "auto later() -> int { return 1; }",
        "struct Pair make() { return {}; }",
        "template <class T = int> T same(T x) noexcept { return x; }",
        "TEST(suite, name) { }",
    ],
)
def test_a_check_never_passes_over_a_function(between):
    attached = attach(read(f"// CHECK: a\n{between}\n__global__ void k() {{}}\n"))
    assert [len(each.checks) for each in attached.kernels] == [0]
    assert [each.code for each in attached.diagnostics] == ["no-kernel"]


@pytest.mark.parametrize("text", ["__global__ void a() {} // CHECK: x\n", "// CHECK: x\n__global__ void a();\n"])
def test_a_check_that_may_be_meant_for_another_kernel_gets_a_warning(text):
    assert [each.code for each in attach(read(f"{text}__global__ void k() {{}}\n")).diagnostics] == ["distant-kernel"]


def test_names_and_parameters():
    text = "namespace a::b { inline namespace v1 { namespace {\ntemplate <int N> __global__ void c::k(const float* __restrict__ in, int (&row)[N], int, int n = f(1, 2)) {} }}}"
    (item,) = read(text).items
    assert (item.name, item.name_span.column) == ("a::b::v1::c::k", text.split("\n")[1].index("k(") + 1)
    assert [each.name for each in item.signature.parameters()] == ["in", "row", None, "n"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("// é".encode("utf-16"), "UTF-16"),
        ("int a;".encode("utf-16-le"), "NUL"),
        (b" " * (MAX_SOURCE_BYTES + 1), "8 MiB"),
    ],
    ids=["utf-16", "binary", "large"],
)
def test_unreadable(data, cause):
    with pytest.raises(Unreadable, match=cause):
        decode(data)


@pytest.mark.parametrize("opening", ["namespace a {\n", "#if 1\n"])
def test_nesting_has_a_limit(opening):
    with pytest.raises(Unreadable, match="limit of 256"):
        read(opening * 300 + "int a;")


@pytest.mark.parametrize(
    ("text", "open_conditionals"),
    [
        ("|int a;\n", 0),
        ("// c\n#include <a>\nint a;\n#include <b>\n|#define N 1\nint b;\n", 0),
        ("#ifdef A\n#include <a>\n#else\n#include <b>\n#endif\n|int b;\n", 0),
        ("#ifndef GUARD\n#define GUARD\n#include <a>\n|int b;\n#endif\n", 1),
        ("|#pragma once\nint b;\n", 0),
        ('#include <a>\n|void f() {\n#include "b"\n}\n', 0),
    ],
)
def test_the_longest_preamble(text, open_conditionals):
    found = find_preambles(text.replace("|", ""))[-1]
    assert (found.end, found.open_conditionals) == (text.index("|"), open_conditionals)


@pytest.mark.parametrize(
    "text",
    [
        "namespace a {\n#include <a>\n}\n",
        "int a =\n#include <a>\n;",
        "#if A\n#else\n#include <a>\nint a;\n#endif\n",
        "#line 9\n#include <a>\n",
    ],
)
def test_no_preamble_but_the_empty_one(text):
    assert [each.end for each in find_preambles(text)] == [0]


def test_preambles_are_shared_by_their_directives_alone():
    def digest(text):
        return find_preambles(text + "int a;\n")[-1].digest

    assert digest("#define A 1\n#include <a>\n") == digest("// mine\n#define A 1 // one\n\n#include <a>\n")
    assert digest("#define A 1\n#include <a>\n") != digest("#define A 2\n#include <a>\n")
    assert digest("#define A(x)\n#include <a>\n") != digest("#define A (x)\n#include <a>\n")
    for own in ("int b;", "#pragma pack(1)", "#warning", "#if __LINE__\n#endif"):
        assert digest(f"{own}\n#include <a>\n") is None
