from pathlib import Path

import pytest

from warplens.checks.patterns import compile_pattern
from warplens.checks.vacuous import never_fails
from warplens.source.document import read_document

LINE = "\tld.global.v2.f32 \t{%f1, %f2},[%rd1+4];"


@pytest.mark.parametrize(
    "pattern",
    [
        r"f32 {%f1, %f2}, \[",
        r"f32   \{%f1",
        r"f32 +\{",
        r"f32 \t\{",
        r"f32[ ]+\{",
        r"f32\ \{",
        r"%f1, ?%f2",
        r"(?<=f32 )\{",
        r"(?i)^\s*LD\..*;$",
        r"%f(\d), %f(?!\1)",
    ],
)
def test_matches(pattern):
    assert len(compile_pattern(pattern).spans(LINE)) == 1


@pytest.mark.parametrize("pattern", ["ld. global", r"; \n", "(?:lx.global){e<=1}", "f32[^ ]"])
def test_does_not_match(pattern):
    assert compile_pattern(pattern).spans(f"{LINE}\n") == []


@pytest.mark.parametrize(
    "pattern", ["(", "a**", r"\p{L}", "a{999999999}", "((a{99}){99}){99}", "(" * 1500 + ")" * 1500]
)
def test_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        compile_pattern(pattern)


def warning(comment):
    (check,) = read_document(Path("/a.cu"), f"// {comment}\n").directives
    return never_fails(check, lambda: "tile stage")


@pytest.mark.parametrize(
    ("comment", "fix"),
    [
        ("CHECK-NOT: dvi.rn", "div.rn"),
        (r"CHECK-NOT: ld\.lcoal", r"ld\.local"),
        ("CHECK-COUNT-0: sqtr", "sqrt"),
        ("CHECK-NOT: DIV", "div"),
        ("CHECK-NOT: frobnicate.f32", None),
        ("CHECK-NOT: STL", None),
        ("CHECK-NOT: div{{.*}}", None),
        ("CHECK-SASS-NOT: stl", "STL"),
        ("CHECK-SASS-NOT: st.local", None),
        ("CHECK-SASS-NOT: FMFA", "FFMA"),
        ("CHECK-NOT: div.rn  // too slow", "div.rn"),
        ("CHECK-NOT: dvi|rem", "div|rem"),
        ("CHECK: fma|", None),
        ("CHECK-COUNT-0+: fma", None),
    ],
)
def test_never_fails(comment, fix):
    found = warning(comment)
    assert (found.fix and found.fix.text) == fix


@pytest.mark.parametrize(
    "pattern",
    [
        "div",
        r"div\.",
        r"\.local",
        "f64",
        "ld.global.nc.L2::128B",
        "mma.sync.aligned.m16n8k16",
        "rem|div",
        "vprintf",
        "__local_depot",
        "stage",
        "cp.async.ca",
        "ld.global.cs",
        "cvt.rs",
        "callseq",
        "tid",
        "st.param",
        "ld.loc",
        "red.relaxed.gpu",
        "ld.mmio",
        "tid.x",
    ],
)
def test_can_fail(pattern):
    assert warning(f"CHECK-NOT: {pattern}") is None
