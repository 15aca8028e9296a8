"""The edited kernel is judged on its own first, and the whole compile has the last word."""

import pytest

from tests.lsp.client import STATUS
from tests.lsp.conftest import Gate

HEAVY = """\
__global__ void heavy(float* p) {
#pragma unroll
    for (int i = 0; i < 200; ++i) p[i * i] *= p[i];
}
"""
SOURCE = f"""\
{HEAVY}// CHECK: absent
__global__ void other(int* p) {{ *p = 1; }}
// CHECK-NOT: div
// CHECK-BUDGET: smem == 0
template <int N> __global__ void edited(float* p) {{
    p[N] += p[1];
}}
void launch() {{ edited<2><<<1, 1>>>(nullptr); edited<3><<<1, 1>>>(nullptr); }}
"""
# No slice has this line, so the whole compile waits at the gate while the early one goes through.
WAIT = "const char* GATE = __TIME__;\n"  # Which also keeps the primed compiler from answering.


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    del gate.settings["primed"]
    return gate


def said(diagnostics):
    return [(each["range"]["start"]["line"] + 1, each["code"], "(early" in each["message"]) for each in diagnostics]


def saved_early(client, uri, text, fits):
    """Nothing says when the server is ready for an early analysis, so this saves until one comes."""
    for attempt in range(8):
        since = len(client.messages)
        client.save(uri, text + f"{WAIT}int attempt{attempt};\n")
        try:
            client.wait(lambda each: each.method == STATUS and each.params.get("early"), since, timeout=2**attempt)
        except TimeoutError:
            assert "Traceback" not in client.log()
            continue
        return sorted(said(client.published(uri, lambda found: fits(said(found))).params["diagnostics"]))
    raise AssertionError("no early analysis came")


def test_the_edited_instance_is_shown_early_and_never_passes(start, gate, tmp_path):
    client = start(settings=gate.settings)
    uri = client.open(tmp_path / "a.cu", SOURCE)
    assert said(client.settled(uri)) == [(5, "check-failed", False)]
    wanted = next(
        each["id"] for each in client.request("warplens/code", {"uri": uri})["kernels"] if "<3>" in each["id"]
    )
    client.request("warplens/code", {"uri": uri, "inView": wanted})

    broken = "\n" + SOURCE.replace("p[N] += p[1];", "__shared__ float s[32]; s[int(*p)] = 1; p[N] /= s[1];")
    found = saved_early(client, uri, broken, lambda found: len(found) == 3)
    assert found == [(6, "check-failed", False), (8, "check-failed", True), (9, "check-failed", True)]
    shown = client.at("hover", uri, 10, 8)["contents"]["value"]
    assert ("Early" in shown, "div.rn.f32" in shown, "edited<3>" in shown) == (True, True, True)
    assert "Early" not in client.at("hover", uri, 3, 40)["contents"]["value"]
    lenses = [
        each["command"]["title"] for each in client.request("textDocument/codeLens", {"textDocument": {"uri": uri}})
    ]
    assert [each.startswith("(early) ✗") for each in lenses] == [False, False, True]
    for sass, instruction in ((False, "div.rn.f32"), (True, "MUFU.RCP")):
        kernels = client.request("warplens/code", {"uri": uri, "early": True, "sass": sass})["kernels"]
        assert [(each["id"], instruction in each["code"]) for each in kernels if each.get("early")] == [(wanted, True)]

    mended = SOURCE.replace("+= p[1]", "-= p[1]")
    found = saved_early(client, uri, mended, lambda found: (8, "pending", False) in found)
    assert found == [(5, "check-failed", False), (7, "pending", False), (8, "pending", False)]
    kernels = client.request("warplens/code", {"uri": uri, "early": True})["kernels"]
    assert [each["status"] for each in kernels if each.get("early")] == ["pending"]
    gate.open()
    assert said(client.settled(uri)) == [(5, "check-failed", False)]
    assert "Early" not in client.at("hover", uri, 9, 8)["contents"]["value"]


def test_an_early_result_that_differs_from_the_builds_is_corrected(start, gate, tmp_path):
    """Compiled on its own, a file counts from zero, whatever its headers have counted."""
    text = f"""\
{HEAVY}// CHECK-NOT: mov.u32 %r1, 1;
__global__ void edited(int* p) {{ *p = 2; }}
"""
    client = start(settings=gate.settings)
    (tmp_path / "counts.h").write_text("static_assert(__COUNTER__ + __COUNTER__);\n")
    uri = client.open(tmp_path / "a.cu", text := f'#include "counts.h"\n{text}')
    assert client.settled(uri) == []
    assert saved_early(client, uri, text.replace("= 2", "= __COUNTER__ + 1"), bool) == [(6, "check-failed", True)]
    gate.open()
    assert (client.settled(uri), client.status(uri).params["passed"]) == ([], 1)
