"""What a slice leaves out. That it still compiles to the same code is tested in analysis/test_early.py."""

import pytest

from warplens.source.slicing.index import Index
from warplens.source.slicing.slice import reached, written

DEVICE = "__attribute__((device))"
HEAVY = "namespace lib { struct Heavy { int ballast; }; }\n"


def sliced(headers, body):
    index = Index(f"{headers}\n{DEVICE} void root() {{ {body} }}\n".encode())
    return written({*index.fixed, *reached(index, index.entities[-1:])}).decode()


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ("int sign(lib::Heavy);", "int sign = 1;"),
        ("int size(lib::Heavy);", "int size = 1; size < 2;"),
        ("lib::Heavy index(int);", "int index = 1; index < 2;"),
        ("namespace lib { using A = Heavy; using B = A; } int rand(lib::B);", "int rand(1);"),
        ("template <class T> lib::Heavy mean(T);", "float mean = 1;"),
        ("namespace std { using word = int; } namespace at { template <class T> lib::Heavy std(T); } using namespace at; struct A { std::word w; };", "A a;"),
        ("template <class T> constexpr int copy(lib::Heavy, T); template <class T> constexpr int copy(T) { return 1; }", "copy(1);"),
        (f"{DEVICE} void operator+=(lib::Heavy, int);", "int a; a += 1;"),
        (f"template <class T> {DEVICE} void operator+(typename T::type, lib::Heavy);", "1 + 1;"),
        ("struct A { friend struct lib::Heavy; };", "A a;"),
        ("struct A { A(const lib::Heavy&) {} A() {} };", "A a;"),
        ("template <class T> struct H {}; using P = lib::Heavy*; template <> struct H<P> {};", "H<int> h;"),
        ("constexpr int early(int later) { return later; } struct later { lib::Heavy h; };", "early(1);"),
    ],
)  # fmt: skip
def test_a_class_that_the_kernel_cannot_be_using_is_left_out(headers, body):
    assert "ballast" not in sliced(HEAVY + headers, body)
    assert "ballast" in sliced(HEAVY + headers, f"lib::Heavy used; {body}")


def test_a_function_that_is_left_out_keeps_its_name():
    headers = HEAVY + "namespace lib { int size(Heavy); } using lib::size;"
    assert "int size(...);" in sliced(headers, "size(1);")
    assert "int size(Heavy)" in (whole := sliced(headers, "size(lib::Heavy{});")) and "size(...)" not in whole


def test_what_is_needed_with_no_word_of_it_stays():
    assert "int second" in sliced(
        HEAVY + f"{DEVICE} int f(int); {DEVICE} int f(long, int second, lib::Heavy = {{}});", "f(1, 2);"
    )
    assert "cells[" in sliced("constexpr int count() { return 2; } struct A { int cells[1 + count()]; };", "A a;")
