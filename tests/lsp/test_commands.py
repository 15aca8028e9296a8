"""The five commands, and the code that a side view asks for."""

import json
import sys

import pytest

from tests.lsp.client import Refusal
from tests.lsp.samples import ADD, FAILING, GATED, brief, document, is_gone, lenses, until
from tests.support import warplens
from warplens.source.document import read_document
from warplens.tune.fingerprints import source_digest
from warplens.tune.planning import tuned_instances
from warplens.tune.results import RowKey
from warplens.tune.store import Fingerprint, Winner, save_winner, store_path

TESTS = """\
import os, time

def test_one():
    assert not os.path.exists("one"), "<b>one</b>"

def test_two():
    assert not os.path.exists("two")

def test_slow():
    if os.path.exists("slow"):
        open(f"pid-{os.getpid()}", "w").close()
        time.sleep(300)
"""


def suite(folder, *failing):
    (folder / "test_it.py").write_text(TESTS)
    settings = f'python = "{sys.executable}"\n[[suite]]\nname = "s"\nrunner = "pytest"\npaths = ["test_it.py"]\n'
    (folder / "warplens.toml").write_text(settings)
    for name in failing:
        (folder / name).touch()
    return (folder / "test_it.py").as_uri()


def test_check_and_show_give_the_command_lines_json_of_the_editors_text(client, tmp_path):
    client.settled(uri := client.open(tmp_path / "a.cu", FAILING))
    for command in ("check", "show"):
        printed = warplens(command, "a.cu", "--arch", "sm_90", "--format", "json", cwd=tmp_path).stdout
        assert client.command(command, uri=uri, arch=["sm_90"]) == json.loads(printed)
    client.change(uri, ADD)
    assert client.command("check", uri=tmp_path.as_uri())["summary"] == {"passed": 1, "failed": 0, "skipped": 0}
    with pytest.raises(Refusal, match="unknown key 'kernl'; did you mean 'kernel'"):
        client.command("check", uri=uri, kernl="add")


def test_a_cancelled_check_ends_its_compiler(start, gated, tmp_path):
    (tmp_path / "a.cu").write_text(ADD + GATED)
    client = start(settings=gated.settings)
    asked = client.ask("workspace/executeCommand", {"command": "warplens.check"})
    (compiler,) = until(gated.compilers)
    client.notify("$/cancelRequest", {"id": asked[0]})
    with pytest.raises(Refusal) as raised:
        client.answer(asked)
    assert raised.value.code == -32800
    until(lambda: is_gone(compiler))


def test_test_failures_stand_on_their_lines_until_that_test_runs_again(client, tmp_path):
    (nested := tmp_path / "nested").mkdir()
    uri = suite(nested, "one", "two")
    assert client.command("runTests", uri=nested.as_uri())["summary"] == {"passed": 1, "failed": 2, "skipped": 0}
    assert brief(client.diagnostics(uri)) == [(3, "test-failed"), (6, "test-failed")]
    assert [each["test"]["status"] for each in client.said("warplens/testResult")] == ["failed", "failed", "passed"]
    assert "1 passed, 2 failed" in client.said("window/showMessage")[-1]["message"]

    (nested / "one").unlink()
    client.command("runTests", uri=nested.as_uri(), list=True)
    assert len(client.diagnostics(uri)) == 2
    client.command("runTests", uri=uri, k="one")
    assert brief(client.diagnostics(uri)) == [(6, "test-failed")]
    (nested / "test_it.py").write_text("def test_new(): pass\n")
    assert client.command("runTests", uri=(nested / "kernel.cu").as_uri())["ok"]
    assert client.diagnostics(uri) == []


@pytest.mark.parametrize(
    "again", [{"paths": ["s"], "kind": "other"}, {"paths": ["s"], "id": ["test_it.py"]}, {"list": True}]
)
def test_a_failure_goes_with_its_test_or_its_files_error(client, tmp_path, again):
    uri = suite(tmp_path, "one")
    for text in (TESTS, TESTS.replace("test_two():", "test_two()")):
        (tmp_path / "test_it.py").write_text(text)
        client.command("runTests")
        assert len(client.diagnostics(uri)) == 1
        (tmp_path / "test_it.py").write_text(TESTS.replace("test_one", "helper"))
        assert client.command("runTests", **again)["ok"]
        assert client.diagnostics(uri) == []


def test_a_check_of_a_folder_reports_closed_files_until_they_change(start, tmp_path):
    for name in ("a.cu", "vendor/b.cu", "bad/c.cu", "d.cu"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('#include "h.h"\n' * (name == "d.cu") + FAILING)
    (tmp_path / "h.h").write_text("")
    (tmp_path / "bad/warplens.toml").write_text("arch = 1")
    client = start(settings={"exclude": ["vendor"]})
    report = client.command("check")
    assert {each["path"]: each["status"] for each in report["results"]} == dict.fromkeys(
        ["a.cu", "d.cu", "bad/c.cu"], "failed"
    )
    a, d, settings = ((tmp_path / name).as_uri() for name in ("a.cu", "d.cu", "bad/warplens.toml"))
    assert [brief(client.diagnostics(each)) for each in (d, settings)] == [[(1, "check-failed")], [(0, "settings")]]
    (tmp_path / "h.h").write_text("#define CHANGED\n")
    (tmp_path / "bad/warplens.toml").write_text("")
    until(lambda: not client.diagnostics(d) and not client.diagnostics(settings))
    assert brief(client.diagnostics(a)) == [(0, "check-failed")]
    assert client.settled(client.open(tmp_path / "a.cu", ADD)) == []


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("int host();", "the file defines no kernel"),
        ("template <class T> __global__ void k(T) {}", "a template needs a launch or an INSTANCE line"),
        ("#ifdef ABSENT\n__global__ void k() {}\n#endif", "left out by the preprocessor"),
        ("__global__ void k() { broken; }", "the file doesn't compile"),
    ],
)
def test_the_reason_for_no_code_is_the_true_one(client, tmp_path, text, why):
    client.settled(uri := client.open(tmp_path / "a.cu", text))
    assert lenses(client, uri) == [f"○ sm_80: no code: {why}"] * ("__global__" in text)
    problem = client.request("warplens/code", {"uri": uri})["problem"]
    assert "broken" in problem if "broken" in text else problem == f"no code: {why}"


def test_a_run_reports_progress_and_is_cancelled_through_it(client, tmp_path):
    uri = suite(tmp_path, "one", "slow")
    asked = client.ask("workspace/executeCommand", {"command": "warplens.runTests", "workDoneToken": "mine"})
    (marker,) = until(lambda: list(tmp_path.glob("pid-*")))
    client.published(uri)
    client.wait(lambda each: each.params.get("state") == "running" and each.params["tests"][0]["name"] == "test_slow")
    client.notify("window/workDoneProgress/cancel", {"token": "mine"})
    with pytest.raises(Refusal, match="cancelled"):
        client.answer(asked)
    kinds = [each["value"]["kind"] for each in client.said("$/progress") if each["token"] == "mine"]
    assert (kinds[0], set(kinds[1:-1]), kinds[-1]) == ("begin", {"report"}, "end")
    assert brief(client.diagnostics(uri)) == [(3, "test-failed")]
    states = [(each["state"], [test["name"] for test in each["tests"]]) for each in client.said("warplens/testState")]
    assert (states[0], states[-1]) == (("queued", ["test_one", "test_two", "test_slow"]), ("running", ["test_slow"]))
    until(lambda: is_gone(int(marker.name[4:])))


def test_collectives_are_listed(client):
    report = client.command("runCollectives", list=True, op="barrier", ranks=[2])
    assert {each["suite"] for each in report["tests"]} == {"mpi", "gloo", "nccl"}


TUNED = """\
// TUNE-LAUNCH: grid = 1, block = 32
__global__ void plain(float* y) { y[threadIdx.x] = 1; }

// TUNE: BX = 32, 2048
// TUNE-LAUNCH: grid = 1, block = BX
// TUNE-ARGS: y = output(32)
// TUNE-REFERENCE: plain
// TUNE-MODE: fp32
__global__ void fill(float* y) { y[threadIdx.x] = 1; }
"""


def test_tuning_needs_trust_but_for_its_plan_and_its_errors_last_until_the_save(start, tmp_path):
    client = start(trusted=False)
    client.settled(uri := client.open(tmp_path / "a.cu", TUNED))
    with pytest.raises(Refusal, match=r"initializationOptions\.trusted"):
        client.command("tune", uri=uri)
    (row,) = client.command("tune", uri=uri, plan=True, device="a100")["rows"]
    assert [each["status"] for each in row["candidates"]] == ["planned", "rejected"]
    assert "1 planned, 1 rejected" in client.said("window/showMessage")[-1]["message"]
    client.command("tune", uri=uri, plan=True, device="a100", kernel="absent")
    assert brief(client.diagnostics(uri)) == [(0, "nothing-tuned")]
    client.save(uri)
    assert client.settled(uri) == []


def test_a_lens_shows_the_stored_winner_and_says_when_it_is_stale(start, tmp_path):
    client = start(initializationOptions={"clientCommands": True})
    client.settled(uri := client.open(path := tmp_path / "a.cu", TUNED))
    *_, verdict, offer = (each["command"] for each in client.request("textDocument/codeLens", document(uri)))
    assert (verdict["command"], offer["command"]) == ("warplens.openCode", "warplens.tuneKernel")
    assert (offer["title"], offer["arguments"]) == ("Tune this kernel", [{"uri": uri, "kernel": "fill"}])

    parsed = read_document(path, TUNED)
    marks = Fingerprint("", "", source_digest(parsed, tuned_instances(parsed)[0].spec, "fill[BX=32]"), {})
    key = RowKey("a.cu", "NVIDIA H100", 132, "fill", (), "fp32")
    save_winner(store_path(path), Winner(key, "fill[BX=32]", {"BX": 32}, 0.25, "sm_90a", None, marks))
    until(lambda: lenses(client, uri)[-1] == "tuned: fill[BX=32] 0.25 ms (NVIDIA H100, fp32)")
    client.save(uri, TUNED.replace("= 1; }", "= 2; }"))
    client.settled(uri)
    assert lenses(client, uri)[-1].startswith("stale: fill[BX=32]")


def test_the_code_follows_saves_and_edits_and_outlasts_a_broken_file(client, tmp_path):
    def code(**more):
        return client.request("warplens/code", {"uri": uri, **more})

    def made_by(kernel, word):
        return [
            lines for text, lines in zip(kernel["code"].split("\n"), kernel["sourceLines"], strict=True) if word in text
        ]

    uri = client.open(tmp_path / "a.cu", ADD)
    (first,) = code()["kernels"]
    assert (first["status"], first["previous"], made_by(first, "add.f32")) == ("passed", None, [[3]])
    client.save(uri, changed := ADD.replace("+=", "*="))
    client.save(uri)
    (second,), (sass,) = code()["kernels"], code(sass=True)["kernels"]
    assert (second["id"], second["status"], second["previous"]) == (first["id"], "failed", first["code"])
    assert made_by(sass, "FMUL") == [[3]] and "FADD" in sass["previous"]
    assert not code()["stale"]

    client.save(uri, "broken\n" + changed)
    broken = code()
    assert broken["stale"] and broken["problem"] and made_by(broken["kernels"][0], "mul.f32") == [[4]]
