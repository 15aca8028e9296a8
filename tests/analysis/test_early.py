"""A kernel compiled on its own, with only what it reaches, against the same kernel in plain nvcc's whole compile."""

import re

import psutil
import pytest

from tests.kernels import VERSIONS, analysed, nvcc, write
from warplens.analysis import early
from warplens.analysis.inputs import Request
from warplens.analysis.result import Status
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.toolchain import sliced
from warplens.toolchain.builder import Builder, Job

LIBRARY = """\
#pragma once
#include <cuda_fp16.h>
#include <type_traits>
#define TWICE(x) ((x) + (x))
#define PASTE(a, b) a##b
namespace lib { inline namespace v1 {
struct Pair { float a, b; __device__ float sum() const; __device__ float unused() const { return a; } private: int hidden = 3; };
__device__ inline float Pair::sum() const { return a + b + hidden; }
__device__ inline Pair operator*(Pair p, float s) { p.a *= s; return p; }
__device__ inline float found_by_argument(Pair p) { return p.b; }
template <class T> struct Width { static constexpr int value = 1; };
template <> struct Width<__half> { static constexpr int value = 2; };
template <class T> __device__ auto first(T p)->std::enable_if_t<sizeof(T) == 12, float> { return p.a; }
template <class T> char (&sized(...))[sizeof(T)];
namespace units { constexpr __device__ int operator""_k(unsigned long long n) { return 1000 * n; } }
struct Range { int n; __device__ const int* begin() const { return &n; } __device__ const int* end() const { return &n + 1; } };
template <class T> struct Traits { using type = T; };
template <class T, class = void> struct Size { static constexpr int value = 0; };
template <class T> struct Size<T, std::void_t<typename Traits<T>::type>> { static constexpr int value = 900; };
struct Host { int n; };
inline int count(Host h) { return h.n; }
using lib::v1::count;
enum class Mode { fast, exact };
}}
"""
SOURCE = """\
#define SCALE 3
#include "library.h"
using namespace lib::units;
namespace mine { struct Tag {}; }
template <> struct lib::Width<mine::Tag> { static constexpr int value = 7; };
constexpr int BLOCK = 4;
static __device__ float helper(float x) { return x * 5.f; }
// CHECK: st.global
__global__ void members(lib::Pair* p, float* out) { *out = (*p * SCALE).sum() + found_by_argument(*p) + lib::first(*p) + 101; }
namespace { __global__ void hidden(float* p) { *p = helper(TWICE(p[1])) + PASTE(SCA, LE) + 2_k + __LINE__ + 102; } }
template <class T, lib::Mode M> __global__ void launched(int* p) { using namespace lib; int count = 0; *p = (count < 1) + ::lib::Width<T>::value + lib::Size<T>::value + int(M) + 103; }
// INSTANCE: <BLOCK>
template <int N> __global__ void asked(__half* p) { p[N] = p[0] * p[1] + __half(104.f); }
__global__ void overloaded(int* p) { for (int each : lib::Range{*p}) p[1] += each + sizeof(lib::sized<double>(0)) + 105; }
__global__ void overloaded(float* p) { *p = 1; }
void launch() { hidden<<<1, 1>>>(nullptr); launched<mine::Tag, lib::Mode::exact><<<1, 1>>>(nullptr); }
"""
_NUMBERED = re.compile(r"\$L__BB[0-9]+|_GLOBAL__N_\w+")


@pytest.fixture
def builder(monkeypatch):
    monkeypatch.setattr(early, "_LEAST_PTX_BYTES", 0)
    with Builder() as builder:
        yield builder


def prepared(path, builder, **request):
    built = analysed(path, builder=builder, **request)
    early.prepare(Request(path, **request), built, builder, Job())
    return built


def early_analysis(built, text, builder, **request):
    return next(early.early_stages(Request(built.path, text, **request), early.Focus(built), builder, Job()), None)


def code(analysis):
    return {
        (each.name, each.ptx.name.parameters): (_NUMBERED.sub("", each.ptx.text), each.line)
        for each in analysis.with_code
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_each_edited_kernel_alone_has_the_code_of_the_whole_compile(version, builder, tmp_path):
    choices = Choices(read_overrides({"nvcc": nvcc(version)}, tmp_path, "test"))
    built = prepared(write(tmp_path, {"a.cu": SOURCE, "library.h": LIBRARY}), builder, choices=choices)
    whole = code(analysed(built.path, "\n" + SOURCE.replace(" 10", " 20").replace("(10", "(20"), choices=choices))
    names = ["members", "hidden", "launched<mine::Tag, (lib::v1::Mode)1>", "asked<4>", "overloaded"]
    for number, name in enumerate(names, 101):
        found = early_analysis(built, "\n" + SOURCE.replace(str(number), str(number + 100)), builder, choices=choices)
        assert found and {each for each, _ in code(found)} == {name}
        assert code(found).items() <= whole.items()
        assert all(each.status is not Status.PASSED for each in found.results) and not found.is_final


def test_what_an_edit_is_taken_to_be_about(builder, tmp_path):
    built = prepared(write(tmp_path, {"a.cu": SOURCE, "library.h": LIBRARY}), builder)

    def names(old, new):
        found = early_analysis(built, SOURCE.replace(old, new), builder)
        return found and [each.name for each in found.with_code]

    assert names("x * 5.f", "sinf(x)") == ["hidden"]
    assert names("BLOCK = 4", "BLOCK = 5") == ["members"]
    assert names("p[N] =", "p[N + 1] =") == ["asked<4>"]
    # These change what the headers mean, or don't compile, so only the whole compile can tell.
    assert names("#define SCALE 3", "#define SCALE 4") is None
    assert names("// CHECK: st", "// FLAGS: -DA\n// CHECK: st") is None
    assert names("+ 101", "+ absent") is None
    assert names("{ *out =", '{\n#include "library.h"\n*out =') is None
    write(tmp_path, {"library.h": LIBRARY + "\n"})
    assert names("+ 101", "+ 1") is None


def test_a_kernel_in_a_header_is_compiled_without_the_rest_of_its_includer(builder, tmp_path):
    header = "#pragma once\n#include <cfloat>\n// CHECK-NOT: div\ntemplate <class T> __global__ void k(T* p) { p->x += FLT_MAX * N; }\n"
    main = '#define N 2\n#include "sub/../k.cuh"\n#include <cassert>\nstruct Later { float x; };\n__global__ void other() {}\n'
    path = write(tmp_path, {"k.cuh": header, "a.cu": main + "void f() { k<Later><<<1, 1>>>(nullptr); }\n", "sub/x": ""})
    built = prepared(path, builder, folder=tmp_path)
    write(tmp_path, {"k.cuh": header.replace("+=", "/=").replace("FLT_MAX", "3")})
    found = early_analysis(built, None, builder, folder=tmp_path)
    assert [each.span.line for each in found.diagnostics] == [3]
    assert code(found) == code(analysed(path, folder=tmp_path))


def test_its_compilers_are_bounded_and_end(builder, tmp_path, monkeypatch):
    def waiting():
        return [each for each in psutil.Process().children() if each.name() == "cicc" and each not in before]

    before = psutil.Process().children()
    monkeypatch.setattr(sliced, "MAX_WAITING", 1)
    text = "__global__ void k(int* p) { *p = 1; }\n"
    first, second = (prepared(write(tmp_path, {name: text}), builder) for name in ("a.cu", "b.cu"))
    (last,) = waiting()
    last.kill()
    for built in (first, second):
        assert "%r1, 2;" in early_analysis(built, text.replace("1", "2"), builder).built[0].ptx.text
    early.prepare(Request(first.path), first, builder, Job())
    assert len(waiting()) == 1
    builder.release(first.path)
    assert not waiting()
