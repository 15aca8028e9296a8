"""Findings in an editor: hints that follow the verdicts, their fixes, and the picture of an access."""

import os
import sys

from tests.lsp.samples import brief, document, hovered, stretch

TEXT = """\
// LAUNCH: block = (32, 8), n = 1024
__global__ void turn(float* y, const float* x, const int* at, int n) {
    float v = x[threadIdx.y * n + threadIdx.x] * 0.1 + 2e-3;
    y[threadIdx.x * n + threadIdx.y] = v;
    y[at[0]] = 0;
}
"""
FOUND = [(2, "double-math"), (3, "uncoalesced")]


def shows(client, uri, wanted):
    return client.published(uri, lambda found: brief(found) == wanted).params["diagnostics"]


def edits(client, uri, line):
    asked = {**document(uri), "range": stretch(line, 4, 4), "context": {"diagnostics": [], "only": ["quickfix"]}}
    return {each["title"]: each["edit"]["changes"][uri][0] for each in client.request("textDocument/codeAction", asked)}


def test_findings_are_hints_with_fixes_and_a_picture(client, tmp_path):
    uri = client.open(tmp_path / "turn.cu", TEXT)
    assert client.published(uri).params["diagnostics"] == []
    assert [each["severity"] for each in shows(client, uri, FOUND)] == [4, 4]
    assert edits(client, uri, 2)["Change to 0.1f, 2e-3f"] == {"range": stretch(2, 49, 59), "newText": "0.1f + 2e-3f"}
    allow = edits(client, uri, 3)["Allow uncoalesced here"]
    assert allow == {"range": stretch(3, 0, 0), "newText": "    // ALLOW: uncoalesced\n"}

    assert "**Global load** · 4 sectors, 4 needed: lanes are adjacent" in hovered(client, uri, 2)
    picture = hovered(client, uri, 3)
    assert picture.startswith("**Global store** · 32 sectors, 4 needed: lanes are 4,096 bytes apart")
    assert "+4,096  █·······  1" in picture
    assert "**Global store** · it depends on data" in hovered(client, uri, 4)

    client.save(uri, TEXT.replace("    y[thr", allow["newText"] + "    y[thr"))
    shows(client, uri, FOUND[:1])
    client.mark(uri)
    client.notify("workspace/didChangeConfiguration", {"settings": {"warplens": {"lint": False}}})
    shows(client, uri, [])


def test_findings_go_with_the_code_that_had_them(client, tmp_path):
    uri = client.open(tmp_path / "turn.cu", TEXT)
    shows(client, uri, FOUND)
    client.save(uri, TEXT.replace("= v;", "= w;"))
    client.published(uri, lambda found: {each["code"] for each in found} == {"nvcc"})
    client.save(uri, TEXT)
    shows(client, uri, FOUND)
    client.mark(uri)
    client.close(uri)
    shows(client, uri, [])


def test_the_new_directives_complete(client, tmp_path):
    uri = client.open(tmp_path / "turn.cu", TEXT)
    client.settled(uri)
    for typed, wanted in (("// ALLOW: ban", "bank-conflict"), ("// LAUNCH: ", "n"), ("// LAUNCH: block = 8, ", "smem")):
        client.change(uri, f"{typed}\n{TEXT}")
        found = client.at("completion", uri, 0, len(typed))
        assert wanted in [each["label"] for each in (found["items"] if isinstance(found, dict) else found)]


def test_a_file_that_closes_as_its_findings_are_sought_gets_none(start, tmp_path):
    """The server is held where it first loads the rules, until the pipe closes."""
    os.mkfifo(pipe := tmp_path / "pipe")
    held = f"""
import runpy, sys
sys.addaudithook(lambda event, of: event == "import" and of[0] == "warplens.lints.findings" and open("{pipe}").read())
runpy.run_module("warplens", run_name="__main__")
"""
    client = start(command=[sys.executable, "-c", held, "serve"])
    closed = client.open(tmp_path / "closed.cu", TEXT)
    with pipe.open("w"):
        client.close(closed)
        assert client.request("warplens/code", {"uri": closed}) is None
    shows(client, client.open(tmp_path / "next.cu", TEXT), FOUND)
    assert not any(each.params.get("diagnostics") for each in client.messages if each.params.get("uri") == closed)
    assert "Traceback" not in client.log()
