"""What a save changed, and comparing with a revision."""

import pytest

from tests.lsp.client import Refusal
from tests.lsp.samples import lenses
from tests.repositories import commit, outcomes

SOURCE = """\
#include <cassert>
__global__ void sum(float* y, const float* x, int n) {
    assert(n > 0);
    for (int i = 0; i < n; ++i) y[threadIdx.x] += x[i];
}
"""
ABOVE = "__global__ void above(int* p) { assert(p); while (*p) ++p; p[1] = 1; }\n"


def test_only_what_the_last_save_changed_shows(client, tmp_path):
    def saved(text):
        client.save(uri, text)
        client.status(uri)
        flags = {client.request("warplens/code", {"uri": uri, "sass": s})["kernels"][-1]["changed"] for s in (0, 1)}
        lines = client.request("warplens/changes", {"uri": uri, "id": first["id"]})["lines"]
        assert any("ret;" in line for line in lines)
        marked = [" ".join(line.split()) for line in lines if line[0] != " "]
        assert flags == {bool(marked)}
        return lenses(client, uri)[-1].partition("since last save: ")[2], marked

    uri = client.open(tmp_path / "a.cu", SOURCE)
    (first,) = client.request("warplens/code", {"uri": uri})["kernels"]
    text = SOURCE.replace("__global__", ABOVE + "__global__")
    assert saved(text) == ("", [])

    said, (added,) = saved(text := text.replace("x[i];\n", "x[i];\n    __threadfence();\n"))
    assert (said, added) == ("+1 instruction", "+membar.gl;")
    assert saved(text + "// A remark.\n") == ("", [])

    said, marked = saved(text.replace("int n)", "int n, double unused)"))
    assert said == "other code of the same size" and [line[:7] for line in marked] == ["-.entry", "+.entry"]
    assert client.request("warplens/changes", {"uri": uri, "id": "gone() sm_80"}) is None


def test_a_comparison_takes_unsaved_text_and_needs_trust(start, tmp_path):
    source = '#include "value.h"\n__global__ void a(int* p) { *p = VALUE; }\n__global__ void b(int* p) { *p = 7; }\n'
    commit(tmp_path, {"a.cu": source, "value.h": "#define VALUE 1\n", "other.cu": "broken"})
    with pytest.raises(Refusal, match="Comparing revisions runs"):
        start(trusted=False).command("diff")
    client = start()
    uri = client.open(tmp_path / "value.h")
    client.change(uri, "#define VALUE 2\n")
    report = client.command("diff", uri=uri, code="ptx")
    assert outcomes(report) == {"a": "changed"}
    assert [line[0] for line in report["kernels"][0]["code"]["lines"] if line[0] != " "] == ["-", "+"]
    with pytest.raises(Refusal, match="unknown revision 'nonesuch'"):
        client.command("diff", uri=uri, old="nonesuch")
