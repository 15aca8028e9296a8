"""Loops in the editor: their hints, their pins, and the scopes that a check is offered."""

import pytest

from tests.ide.views import applied, at, edited, view_of
from warplens.analysis.result import Status
from warplens.ide.actions import PIN, PIN_LOOP, actions
from warplens.ide.completion import complete
from warplens.ide.hover import hover
from warplens.ide.lenses import hints
from warplens.ide.loops import loop_hints
from warplens.ide.scoping import FOR_LOOP, FOR_STATEMENT

SOURCE = """\
// ARCH: sm_80
__device__ __forceinline__ float total(const float4* x, int n) {
    float s = 0;
#pragma unroll 4
    for (int i = 0; i < n; i++) {
        // CHECK: ld.global
        s += [](float4 v) { return v.x * v.y + v.z * v.w; }(x[i]);
    }
    return s;
}
__global__ void k(float* y, const float4* x, int n) {
    y[999] = sqrtf(total(x, n));
    for (int j = 0; j < 8; j++) {
        y[32 * j + threadIdx.x] *= 3;  // CHECK[sm_80]: mul
    }
#pragma unroll 1
    for (int m = 0; m < n; m++) y[m] += 1;
}
"""


@pytest.fixture(scope="module")
def view():
    return view_of(SOURCE, sass=True)


def done(view, word, title):
    view, place = at(view, word)
    (action,) = (each for each in actions(view, place.line, place.line) if each.fix.title == title)
    for fix in sorted([action.fix, *action.further], key=lambda each: each.span, reverse=True):
        view = edited(view, applied(view, fix))
    return view.lines.text


def assert_passes(text):
    analysis = view_of(text).latest.analysis
    assert analysis.diagnostics == () and [each.status for each in analysis.results] == [Status.PASSED], text


def test_each_loop_has_a_hint_that_follows_its_line(view):
    first, second, third = loop_hints(view, 1, 99, "sass")
    assert (first.line, second.line, third.line) == (5, 13, 17)
    assert first.label.startswith("unrolled x4 · ") and " · 4 LDG.128 · " in first.label
    assert second.label.startswith("fully unrolled · ") and "8 FMUL" in second.label
    assert third.label.startswith("not unrolled · ")
    assert first.markdown.count("LDG.E.128") == 4 and ".L_x_" in first.markdown
    assert first.markdown in hover(*at(view, "for (int i")).markdown
    (moved,) = loop_hints(edited(view, "\n" + SOURCE), 6, 6, "sass")
    assert (moved.line, moved.label) == (6, f"{first.label} (stale)")


def test_a_check_in_a_device_function_has_its_count_and_its_hover(view):
    assert [(each.line, each.label) for each in hints(view, 1, 10)] == [(6, "14 matches")]
    assert "✓ **Holds**, 14 matches · `k`" in hover(*at(view, "CHECK: ld")).markdown


@pytest.mark.parametrize(
    ("word", "title", "expected"),
    [
        ("s += ", PIN_LOOP, "    // CHECK-COUNT-4+[loop]: ld.global.v4\n"),
        ("*= 3", PIN_LOOP, "    // CHECK-BUDGET[here]: loops == 0\n    // CHECK-COUNT-8[here]: ld.global\n"),
        ("void k", PIN, "    // CHECK-COUNT-1[loop]: st.global\n#pragma unroll 1\n"),
        (
            "CHECK: ld",
            FOR_LOOP,
            "// CHECK[loop]: ld.global\n#pragma unroll 4\n    for (int i = 0; i < n; i++) {\n        s",
        ),
        ("CHECK: ld", FOR_STATEMENT, "        // CHECK[here]: ld.global\n"),
        ("CHECK[sm_80]", FOR_STATEMENT, "*= 3;  // CHECK[here, sm_80]: mul\n"),
    ],
)
def test_what_an_action_writes_passes(view, word, title, expected):
    text = done(view, word, title)
    assert expected in text, text
    assert_passes(text)


def test_a_check_after_code_is_moved_above_its_loop(view):
    text = done(view, "CHECK[sm_80]", FOR_LOOP)
    assert "    // CHECK[loop, sm_80]: mul\n    for (int j" in text and "*= 3;\n" in text


def test_a_loop_is_pinned_once_and_unasked_only_on_its_head(view):
    def titles(view, word, is_asked=True):
        line = at(view, word)[1].line
        return [each.fix.title for each in actions(view, line, line, is_asked)]

    assert titles(view, "for (int i", is_asked=False) == [PIN_LOOP] and not titles(view, "s += ", is_asked=False)
    assert PIN_LOOP not in titles(view_of(done(view, "s += ", PIN_LOOP), sass=True), "s += ")
    assert not titles(edited(view, SOURCE + " "), "for (int i")


def test_completion_knows_the_scopes_and_counts_inside_one(view):
    def offered(line):
        choices = complete(*at(view, "#pragma unroll 4", f"// {line}$0\n#pragma unroll 4"))[1]
        return {each.label: each for each in choices}

    assert {"loop", "here"} <= offered("CHECK[").keys() and "here" not in offered("CHECK[loop, ")
    assert offered("CHECK[loop]: ")["ld.global.v4.f32"].detail == "×4"
    assert "sqrt.rn.f32" in offered("CHECK: ") and "sqrt.rn.f32" not in offered("CHECK[loop]: ")
    budgets = offered("CHECK-BUDGET[loop]: ")
    assert budgets["branches"].text == "branches == 0" and "regs" not in budgets


def test_a_hover_explains_a_scope_and_a_budget(view):
    view = edited(view, SOURCE.replace("#pragma unroll 1", "// CHECK-BUDGET[loop]: branches == 0"))
    text = hover(*at(view, "branches")).markdown
    assert "**branches** Branches of SASS" in text and "**[loop]** Only the loop" in text
