import random

import pytest

from tests.ide.views import PATH, at, edited, view_of
from warplens.ide.actions import actions
from warplens.ide.completion import complete
from warplens.ide.hover import hover
from warplens.ide.lenses import hints
from warplens.ide.view import View
from warplens.model import Span
from warplens.source.text import Lines

SOURCE = """\
// ARCH: sm_80 sm_90
__global__ void other(double* y) { y[0] /= y[1]; }

// INSTANCE: <float>
// INSTANCE: <int>
// TUNE: BX = 32, 64
// TUNE-SIZE: n = 100
template <class T>
__global__ void add(T* y, int n) { y[0] += y[n]; }
"""


@pytest.fixture(scope="module")
def view():
    return view_of(SOURCE, sass=True)


def offered(view, typed, is_asked=True):
    """What a new line above the template becomes with each choice."""
    view, place = at(view, "template <", f"{typed}$0\ntemplate <")
    span, choices = complete(view, place, is_asked)
    return [typed[: span.column - 1] + (each.text or each.label) for each in choices]


@pytest.mark.parametrize(
    ("typed", "among", "never"),
    [
        ("// CHECK-N", "// CHECK-NOT: ", "// CHECK: "),
        ("/// check-sass-c", "/// CHECK-SASS-COUNT-1: ", "/// ARCH: "),
        ("// CHECK: ld.gl", "// CHECK: ld.global.f32", "// CHECK: div.rn.f64"),
        ("// CHECK: \\bld\\.", "// CHECK: \\bld\\.global\\.f32", "// CHECK: \\bld.global.f32"),
        ("// CHECK[<int>]: (x|a", "// CHECK[<int>]: (x|add.s32", "// CHECK[<int>]: (x|add.f32"),
        ("// CHECK-SASS-NOT: ", "// CHECK-SASS-NOT: FADD", "// CHECK-SASS-NOT: add.f32"),
        ("// CHECK[sm", "// CHECK[sm_90+", "// CHECK[sm_75"),
        ("// CHECK[sm_80, <f", "// CHECK[sm_80, <float>", "// CHECK[sm_80, <double>"),
        ("// ARCH: sm_86 sm_", "// ARCH: sm_86 sm_90a", "// ARCH: sm_86 sm_86"),
        ("// CHECK-BUDGET: regs < 9, s", "// CHECK-BUDGET: regs < 9, spills == 0", ""),
        ("// CHECK-EQUALS: o", "// CHECK-EQUALS: other", "// CHECK-EQUALS: add<int>"),
        ("// TUNE-RIVAL: ", "// TUNE-RIVAL: other", ""),
        (
            "// TUNE-LAUNCH: grid = (1, 2), ",
            "// TUNE-LAUNCH: grid = (1, 2), block",
            "// TUNE-LAUNCH: grid = (1, 2), grid",
        ),
        (
            "// TUNE-LAUNCH: grid = cdiv(n, B",
            "// TUNE-LAUNCH: grid = cdiv(n, BX",
            "// TUNE-LAUNCH: grid = cdiv(n, block",
        ),
        ("// TUNE-ARGS: ", "// TUNE-ARGS: y", "// TUNE-ARGS: output"),
        ("// TUNE-ARGS: y = ", "// TUNE-ARGS: y = inout", "// TUNE-ARGS: y = y"),
        ("// TUNE-MODE: f", "// TUNE-MODE: fp32", "// TUNE-MODE: rtol"),
        ("// TUNE-APPROVE: fp32 ", "// TUNE-APPROVE: fp32 where", ""),
    ],
)
def test_what_is_offered(view, typed, among, never):
    assert among in offered(view, typed) and never not in offered(view, typed)


@pytest.mark.parametrize(
    "typed", ["int CHE", 'auto s = "// CHE', "// the ", "// Check the bounds: ", "// ", "//// CHE"]
)
def test_code_and_prose_are_offered_nothing(view, typed):
    assert offered(view, typed, is_asked=False) == []


def test_names_are_offered_before_any_compile():
    assert "// ARCH: " in offered(View(PATH, Lines(SOURCE)), "// ")


def test_no_edit_makes_a_request_fail_or_point_outside_the_text(view):
    chance = random.Random(5)
    pieces = [
        "\n",
        "// CHECK",
        "// TUNE-ARGS: ",
        "// TUNE-SIZE: (",
        "[",
        "]: ",
        "<",
        "(",
        "😀",
        "\\",
        "=",
        ",",
        "/*",
        "}",
    ]
    for _ in range(300):
        text = SOURCE
        for _ in range(chance.randrange(1, 5)):
            start = chance.randrange(len(text) + 1)
            text = text[:start] + chance.choice(pieces) + text[start + chance.choice([0, 0, 3, 40, 400]) :]
        changed = edited(view, text)
        for line in range(1, len(changed.lines) + 1):
            column = chance.randint(1, len(changed.lines.line(line)) + 1)
            place = Span(line, column, column)
            spans = [complete(changed, place)[0], *(each.fix.span for each in actions(changed, line, line))]
            for span in [*spans, *([found.span] if (found := hover(changed, place)) else [])]:
                assert 1 <= span.column <= span.end <= len(changed.lines.line(span.line)) + 1
        assert all(each.line <= len(changed.lines) for each in hints(changed, 1, 99))
