"""What is published when, against the real nvcc."""

import json
import os
import sys
import time

import pytest

from tests.lsp.client import DIAGNOSTICS, STATUS
from tests.lsp.samples import ADD, FAILING, GATED, brief, hovered, is_gone, lenses, until
from tests.support import warplens


def test_open_save_and_close(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", FAILING)
    (failure,) = client.settled(uri)
    (expected,) = json.loads(warplens("check", "--format", "json", "a.cu", cwd=tmp_path).stdout)["diagnostics"]
    assert failure["message"] == expected["message"]
    assert failure["range"] == {"start": {"line": 0, "character": 3}, "end": {"line": 0, "character": 17}}
    assert failure["relatedInformation"][0]["message"] == "nearest: add.f32"
    assert client.published(uri).params["version"] == 1
    assert [each["state"] for each in client.said(STATUS)] == ["compiling", "pending", "done"]
    client.wait(lambda each: each.method == "$/progress" and each.params["value"]["kind"] == "end")

    client.save(uri, ADD)
    assert client.settled(uri) == []
    assert client.status(uri).params["passed"] == 1
    client.save(uri, FAILING)
    assert client.settled(uri)
    client.close(uri)
    assert client.published(uri).params["diagnostics"] == []
    assert os.listdir(tmp_path) == ["a.cu"]


def test_the_editors_text_counts_and_no_checks_is_no_error(client, tmp_path):
    (tmp_path / "a.cu").write_text("not C++")
    assert client.settled(client.open((tmp_path / "a.cu").as_uri(), ADD.partition("\n")[2])) == []


@pytest.mark.parametrize("uri", ["untitled:Untitled-1", "file://"])
def test_an_untitled_buffer_finds_the_workspaces_headers(client, tmp_path, uri):
    (tmp_path / "two.cuh").write_text("#define TWO 2\n")
    client.open(uri, '#include "two.cuh"\n' + FAILING)
    assert brief(client.settled(uri)) == [(1, "check-failed")]
    assert client.command("check", uri=uri)["summary"]["failed"] == 1
    assert os.listdir(tmp_path) == ["two.cuh"]


def test_a_newer_save_ends_the_older_compile_whose_result_never_shows(start, gated, tmp_path):
    client = start(settings=gated.settings)
    uri = client.open(tmp_path / "a.cu", FAILING + GATED)
    (compiler,) = until(gated.compilers)
    assert client.at("hover", uri, 2, 6) is None
    client.save(uri, ADD)
    assert client.settled(uri) == []
    until(lambda: is_gone(compiler))
    assert {each["version"] for each in client.said(DIAGNOSTICS)} == {2}


def test_a_save_joins_the_compile_that_began_in_the_pause(start, gated, tmp_path):
    client = start(settings=gated.settings)
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    client.change(uri, FAILING + GATED)
    (compiler,) = until(gated.compilers)
    until(lambda: os.sched_getscheduler(compiler) == os.SCHED_BATCH)
    client.save(uri)
    client.save(uri)
    client.status(uri, ["compiling"])
    assert lenses(client, uri)[0].startswith("(rechecking) sm_80")
    gated.open()
    assert brief(client.settled(uri)) == [(0, "check-failed")]
    assert gated.compilers() == [compiler]


def test_half_typed_code_is_compiled_ahead_but_shown_only_on_save(start, gated, tmp_path):
    client = start(settings=gated.settings)
    gated.open()
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    since = len(client.messages)
    client.change(uri, ADD.replace("x[threadIdx.x];", "x[") + GATED)
    (compiler,) = until(gated.compilers)
    until(lambda: is_gone(compiler))
    time.sleep(0.5)
    assert client.said(DIAGNOSTICS, since) == []
    client.save(uri)
    assert "nvcc" in [code for _, code in brief(client.settled(uri))]
    assert gated.compilers() == [compiler]


def test_an_edited_check_is_judged_as_one_types_with_no_compile(start, gated, tmp_path):
    client = start(settings=gated.settings | {"compileAhead": False})
    gated.open()
    client.settled(uri := client.open(tmp_path / "a.cu", ADD + GATED))
    client.change(uri, FAILING + GATED)
    assert brief(client.settled(uri)) == [(0, "check-failed")]
    client.change(uri, ADD + GATED)
    assert client.settled(uri) == []
    assert len(gated.compilers()) == 1


def test_a_new_check_line_is_judged_with_no_save(client, tmp_path):
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    client.change(uri, "// CHECK-NOT: st.global\n" + ADD)
    assert brief(client.settled(uri)) == [(0, "check-failed")]


def test_a_file_that_the_editor_reloads_is_checked_with_no_save(client, tmp_path):
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    (tmp_path / "a.cu").write_text(text := ADD.replace("+=", "*="))
    client.change(uri, text)
    assert brief(client.settled(uri)) == [(0, "check-failed")]


def test_a_result_that_arrives_after_more_typing_follows_its_line(start, gated, tmp_path):
    client = start(settings=gated.settings | {"compileAhead": False})
    uri = client.open(tmp_path / "a.cu", FAILING + GATED)
    until(gated.compilers)
    client.change(uri, "int unsaved;\n\n" + FAILING + GATED)
    client.at("hover", uri, 0)
    gated.open()
    said = client.wait(lambda each: each.method == DIAGNOSTICS).params
    assert (said["version"], brief(said["diagnostics"])) == (2, [(2, "check-failed")])


def test_ptx_failures_come_first_and_what_ptxas_said_stays_meanwhile(client, tmp_path):
    text = "// CHECK-BUDGET: regs <= 1\n" + ADD
    uri = client.open(tmp_path / "a.cu", text)
    assert brief(client.settled(uri)) == [(0, "check-failed")]
    assert [] not in [each["diagnostics"] for each in client.said(DIAGNOSTICS)]
    since = len(client.messages)
    client.save(uri, "\n" + text.replace("+=", "*="))
    assert brief(client.settled(uri)) == [(1, "check-failed"), (2, "check-failed")]
    early, final = client.said(DIAGNOSTICS, since)
    assert sorted(brief(early["diagnostics"])) == brief(final["diagnostics"])

    since = len(client.messages)
    client.save(uri, text.replace("<= 1", "<= 99").replace("y[threadIdx.x]", "y[1]"))
    assert client.settled(uri) == []
    states = [(each["state"], each["passed"]) for each in client.said(STATUS, since)]
    assert states == [("compiling", 0), ("pending", 0), ("done", 1)]


def test_a_check_that_waits_for_ptxas_never_reads_as_passed(client, tmp_path):
    budget = "// CHECK-BUDGET: regs <= 99\n"
    client.settled(uri := client.open(tmp_path / "a.cu", budget + FAILING))
    since = len(client.messages)
    for index in "12":
        client.save(uri, budget + ADD.replace("y[threadIdx.x]", f"y[{index}]"))
        client.settled(uri)
    assert [brief(each["diagnostics"]) for each in client.said(DIAGNOSTICS, since)] == [[(0, "pending")], [], []]


def test_ptxass_error_does_not_flicker(client, tmp_path):
    text = ADD.replace("    y[", '    asm volatile("nonsense;");\n    y[')
    uri = client.open(tmp_path / "a.cu", text)
    assert brief(client.settled(uri)) == [(2, "ptxas")]
    client.save(uri, "int more;\n" + text)
    client.settled(uri)
    assert [brief(each["diagnostics"]) for each in client.said(DIAGNOSTICS)] == [[(2, "ptxas")], *[[(3, "ptxas")]] * 2]


def test_a_headers_error_stands_there_and_on_each_include_line(client, tmp_path):
    header = tmp_path / "broken, é.cuh"
    header.write_text("\n/* 😀 */ int x = nothing;\n")
    first, second = (client.open(tmp_path / name, f'\n#include "{header.name}"\n') for name in ("a.cu", "b.cu"))
    assert brief(client.settled(first)) == brief(client.settled(second)) == [(1, "nvcc")]
    (error,) = client.diagnostics(header.as_uri())
    assert error["range"]["start"] == {"line": 1, "character": 17}
    client.mark(header.as_uri())
    client.close(first)
    assert brief(client.published(header.as_uri()).params["diagnostics"]) == [(1, "nvcc")]
    client.close(second)
    client.published(header.as_uri(), lambda diagnostics: not diagnostics)


def test_with_no_toolchain_it_says_once_how_to_get_one(start, tmp_path):
    hide = "from warplens.project import programs; programs.toolkit_folders = tuple"
    client = start(command=[sys.executable, "-c", f"{hide}; import warplens.__main__", "serve"])
    uri = client.open(tmp_path / "a.cu", ADD)
    assert brief(client.settled(uri)) == [(0, "toolchain")]
    assert client.settled(client.open(tmp_path / "b.cu", "int x;")) == []
    client.save(uri)
    assert client.status(uri).params["state"] == "error"
    (said,) = client.said("window/showMessage")
    assert "pip install" in said["message"]


def test_a_crash_in_the_analysis_leaves_no_pass_standing(start, tmp_path):
    crash = "from warplens.analysis import inputs as p; real = p.read_file_options"
    crash += "; p.read_file_options = lambda document: 1 / 0 if 'CRASH' in document.text else real(document)"
    client = start(command=[sys.executable, "-c", f"{crash}; import warplens.__main__", "serve"])
    client.may_crash = True
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    assert lenses(client, uri)[0].startswith("✓")
    client.save(uri, ADD + "int CRASH;\n")
    assert brief(client.settled(uri)) == [(0, "internal")]
    assert (client.status(uri).params["state"], client.status(uri).params["passed"]) == ("error", 0)
    assert lenses(client, uri) == []
    assert "✓" not in hovered(client, uri, 1, 17)
    code = client.request("warplens/code", {"uri": uri})
    assert code["stale"] and code["kernels"][0]["status"] == "failed"


def test_binary_text_is_refused_on_its_first_line(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", "\0\1" + ADD)
    assert brief(client.settled(uri)) == [(0, "unreadable")]
    assert client.request("textDocument/documentSymbol", {"textDocument": {"uri": uri}}) is None
    assert client.request("warplens/code", {"uri": uri})["kernels"] == []


def test_hints_are_drawn_again_once_the_sass_is_there(client, tmp_path):
    text = "__global__ void sum(float* y, int n) {\n    for (int i = 1; i < n; i++) y[0] *= y[i];\n}\n"
    uri, since, labels = client.open(tmp_path / "sum.cu", text), 0, ""
    while "LDG" not in labels:
        refresh = client.wait(lambda each: each.method == "workspace/inlayHint/refresh", since)
        since = client.messages.index(refresh, since) + 1
        whole = {"start": {"line": 0, "character": 0}, "end": {"line": 3, "character": 0}}
        hints = client.request("textDocument/inlayHint", {"textDocument": {"uri": uri}, "range": whole})
        labels = str([each["label"] for each in hints or ()])
    assert "ld.global" not in labels
