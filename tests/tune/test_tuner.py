"""From measurements to stored winners, `--verify`, the lens and the header. Only the GPU is a stand-in."""

import json
import subprocess

import pytest

from tests.support import program
from tests.tune.helpers import SCALE, edited, line_of, plan, reasons, write
from tests.tune.stand_in import by_block, execute, tune_with
from warplens.analysis.inputs import Request, load
from warplens.analysis.result import Analysis
from warplens.commands.context import Context
from warplens.model import UserError
from warplens.process import Cancelled
from warplens.tune.store import read_store
from warplens.tune.stored import stored_winners, tuned_kernels
from warplens.tune.worker.messages import Failed

TIMES = by_block({128: 2.0, 256: 1.0})


def stored(folder):
    return {
        (key.file, key.device, key.size, key.mode): each.id
        for key, each in read_store(folder / "warplens.tuned.json").items()
    }


def test_each_device_size_and_mode_has_a_winner_of_its_own(tmp_path, monkeypatch):
    def by_size(trial):
        return abs(trial.candidate.block[0] - trial.candidate.arguments[2].values[0]) + 1.0

    write(tmp_path, "", "warplens.toml")
    (tmp_path / "src").mkdir()
    path = write(tmp_path, edited(SCALE, "4096", "128, 256\n// TUNE-MODE: fp16"), "src/k.cu")
    assert tune_with(monkeypatch, path, by_size)["ok"]
    assert tune_with(monkeypatch, path, TIMES, "t4")["ok"]
    assert stored(tmp_path) == {
        ("src/k.cu", device, (("n", n),), mode): f"scale[BLOCK={n if device == 'NVIDIA H100' else 256}]"
        for device in ("NVIDIA H100", "NVIDIA T4")
        for n in (128, 256)
        for mode in ("fp16", "fp32")
    }
    assert "no winner is stored" in tune_with(monkeypatch, path, TIMES, "a100", verify=True)["rows"][0]["problem"]


@pytest.mark.parametrize("later", [3.0, Failed("wrong answer", True)])
def test_a_lucky_first_time_does_not_win(tmp_path, monkeypatch, later):
    first = iter([0.5])
    report = tune_with(
        monkeypatch,
        write(tmp_path, SCALE),
        lambda trial: 1.0 if trial.candidate.block == (128,) else next(first, later),
    )
    (row,) = report["rows"]
    assert row["selected"] == "scale[BLOCK=128]" and row["candidates"][0]["samples"] == 27


@pytest.mark.parametrize(
    ("times", "problem"),
    [
        ({128: 1.0, 256: 0.0}, "scale[BLOCK=256] was timed at 0.0 ms"),
        ({128: Failed("traps", True), 256: Failed("traps", True)}, "no candidate is approved: traps"),
        ({128: 1.0, 256: Failed("traps", False)}, "the reference 'plain' traps"),
    ],
)
def test_a_failed_row_stores_nothing_and_writes_no_header(tmp_path, monkeypatch, times, problem):
    report = tune_with(monkeypatch, write(tmp_path, SCALE), by_block(times), header="out.h")
    assert problem in report["rows"][0]["problem"] and problem in report["diagnostics"][0]["message"]
    assert not report["ok"] and report["rows"][0]["selected"] is None
    assert [each.name for each in tmp_path.iterdir()] == ["k.cu"]


def test_a_cancelled_run_keeps_the_rows_that_it_finished(tmp_path, monkeypatch):
    def answer(trial):
        if trial.candidate.arguments[2].values == (512,):
            raise Cancelled
        return TIMES(trial)

    with pytest.raises(Cancelled):
        tune_with(monkeypatch, write(tmp_path, edited(SCALE, "4096", "256, 512")), answer)
    assert [key[2] for key in stored(tmp_path)] == [(("n", 256),)]


def test_the_reference_gets_the_same_numbers_in_its_own_types(tmp_path, monkeypatch):
    text = edited(SCALE, "plain(float* out, const float* in", "plain(const double* in, double* out", "128, 256", "128")
    text = edited(
        text, "scale(float* out, const float* in", "scale(float2* out, const float2* in", "in[i] + in[i]", "in[i]"
    )
    trials = []
    tune_with(monkeypatch, write(tmp_path, text), lambda trial: trials.append(trial) or 1.0)
    given = [
        [(each.name, each.scalar, each.shape) for each in call.arguments[:2]]
        for call in (trials[0].candidate, trials[0].reference)
    ]
    assert given == [
        [("out", "f32", (4096, 2)), ("in", "f32", (4096, 2))],
        [("in", "f64", (4096, 2)), ("out", "f64", (4096, 2))],
    ]
    assert (trials[0].rtol, trials[0].atol) == (1e-5, 1e-6)


def test_the_reference_is_compiled_with_the_files_default_and_not_a_candidates_value(tmp_path, monkeypatch):
    text = "#ifndef BLOCK\n#define BLOCK 1\n#endif\n" + edited(
        SCALE, "= 2 * in[i];", '= 2 * in[i]; if (BLOCK != 1) asm("{.reg .f16 h; add.f16 h, h, h;}");'
    )
    assert tune_with(monkeypatch, write(tmp_path, text), TIMES)["diagnostics"] == []
    (warning,) = plan(write(tmp_path, edited(text, "BLOCK 1\n", "BLOCK 2\n")))["diagnostics"]
    assert warning["code"] == "weak-reference"


@pytest.mark.parametrize(
    ("changes", "times", "problem", "looks_stale"),
    [
        (("\n\n", "\n// A remark.\n\n"), {128: 0.96, 256: 1.0}, None, False),
        (("2 * in[i]", "in[i] * 2"), {128: 2.0, 256: 1.0}, None, False),
        (("scale(float* out", "scale(float *const out"), {128: 2.0, 256: 1.0}, None, True),
        ((), {128: 0.9, 256: 1.0}, "is beaten", False),
        ((), {128: 2.0, 256: Failed("wrong answer", True)}, "is no longer approved: wrong answer", False),
        (("// TUNE-MODE", "// CHECK: sqrt\n// TUNE-MODE"), {}, "is no longer approved: pattern found 0", False),
        (("in[i] + in[i]", "in[i] * in[i]"), {}, "is stale: its PTX changed", True),
        (("block = BLOCK", "block = BLOCK, smem = 16"), {}, "is stale: its launch changed", True),
        (("random(n)", "random(n, 0, 1)"), {}, "is stale: its arguments changed", True),
        (("128, 256", "128, 512"), {}, "is stale: it is no longer among the candidates", True),
    ],
    ids=range(10),
)
def test_verify_and_the_lens(tmp_path, monkeypatch, changes, times, problem, looks_stale):
    path = write(tmp_path, SCALE)
    tune_with(monkeypatch, path, TIMES)
    before, text = (tmp_path / "warplens.tuned.json").read_bytes(), edited(SCALE, *changes)
    report = tune_with(monkeypatch, write(tmp_path, text), by_block(times), verify=True)
    assert problem in report["rows"][0]["problem"] if problem else report["ok"]
    assert report["ok"] is (problem is None) and (tmp_path / "warplens.tuned.json").read_bytes() == before
    (winner,) = lens(path)
    assert (winner.line, winner.is_stale) == (line_of(text, "void scale"), looks_stale)
    assert winner.title == "stale: " * looks_stale + "scale[BLOCK=256] 1 ms (NVIDIA H100, n=4096, fp32)"


def lens(path):
    document = load(Request(path))
    assert [each.item.name for each in tuned_kernels(document)] == ["scale"]
    return stored_winners(Analysis(path, document.text, document, (), ()))


def test_the_lens_follows_the_projects_headers_and_survives_a_damaged_store(tmp_path, monkeypatch):
    write(tmp_path, "constexpr int GAIN = 2;\n", "gain.h")
    path = write(tmp_path, '#include "gain.h"\n' + edited(SCALE, "in[i] + in[i]", "GAIN * in[i]"))
    tune_with(monkeypatch, path, TIMES)
    write(tmp_path, "// The gain.\r\nconstexpr int GAIN = 2;\r\n", "gain.h")
    assert not lens(path)[0].is_stale
    write(tmp_path, "constexpr int GAIN = 3;\n", "gain.h")
    assert lens(path)[0].is_stale
    write(tmp_path, "{", "warplens.tuned.json")
    assert lens(path) == []
    with pytest.raises(UserError, match="is damaged"):
        tune_with(monkeypatch, path, lambda trial: pytest.fail("it was timed all the same"))


def test_the_header_compiles_and_holds_the_winners(tmp_path, monkeypatch):
    lines = "BLOCK = 128, 256\n// TUNE: WORD = unsigned int\n// TUNE: FAST = true\n// TUNE: GAIN = 0.5f"
    path = write(tmp_path, edited(SCALE, "BLOCK = 128, 256", lines, "4096", "64, 4096"))
    report = tune_with(monkeypatch, path, TIMES, header="tuned.h")
    assert report["written"] == ["warplens.tuned.json", "tuned.h"] and set(reasons(report["rows"][0]).values()) == {
        "approved"
    }
    plan(path, "--header", "again.h")
    assert (tmp_path / "again.h").read_text() == (tmp_path / "tuned.h").read_text()
    user = """\
        #define FAST 7
        #include "tuned.h"
        static_assert(FAST == 7, "the includer's macros stay");
        #undef FAST
        namespace best = warplens_tuned::scale::h100_n4096_fp32;
        static_assert(best::BLOCK == 256 && best::FAST && best::GAIN == 0.5 && best::n == 4096, "");
        static_assert(best::tuned_for::grid[0] == 16 && best::tuned_for::sms == 132, "");
        static_assert(WARPLENS_SCALE_H100_N64_FP32_BLOCK == 256, "");
        WARPLENS_SCALE_H100_N64_FP32_WORD word = 1;
    """
    command = [
        program("g++"),
        "-std=c++11",
        "-Wall",
        "-Werror",
        "-pedantic",
        "-fsyntax-only",
        write(tmp_path, user, "user.cpp"),
    ]
    subprocess.run(command, check=True)
    subprocess.run([program("nvcc"), "-ptx", "-o", tmp_path / "user.ptx", write(tmp_path, user, "user.cu")], check=True)


def test_only_the_plan_runs_in_an_untrusted_workspace_and_on_the_editors_text(tmp_path):
    path = tmp_path / "unsaved.cu"
    context = Context(tmp_path, trusted=False, texts={path: SCALE})
    with pytest.raises(UserError, match="trust"):
        execute({"paths": [str(path)]}, context)
    report = execute({"paths": [str(path)], "plan": True, "device": "t4"}, context)
    assert json.loads(json.dumps(report))["rows"][0]["arch"] == "sm_75"
