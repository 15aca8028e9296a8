"""The search itself, and from `--trials` to a stored winner. Only the GPU is a stand-in."""

import json
import subprocess
import sys
from itertools import product
from math import log2

import pytest

from tests.support import ROOT, warplens
from tests.tune.helpers import SCALE, edited, plan, write
from tests.tune.stand_in import by_block, tune_with
from warplens.process import Cancelled
from warplens.tune.search import Search
from warplens.tune.store import read_store
from warplens.tune.worker.messages import Failed

AXES = [[1, 2, 4, 8, 16, 32, 64, 128]] * 3 + [["row", "column", "tile"], [0, 1], [5]]
CONFIGS = list(product(*AXES))


def milliseconds(point):
    """A bowl beside a cliff: what is too large is rejected."""
    x, y, z, layout, pad, _ = CONFIGS[point]
    distance = (log2(x * y) - 7) ** 2 + (log2(x) - 5) ** 2 + (log2(z) - 2) ** 2
    return None if x * y * z > 512 else 1 + distance / 4 + (layout != "tile") + pad / 2


def searched(trials, seed, points=range(len(CONFIGS)), first=()):  # noqa: B008
    search, waiting, tried = Search(AXES, points, trials, seed, first), [], []
    while waiting := waiting + search.propose(4):
        assert len(waiting) >= min(4, min(trials, len(points)) - len(tried)), "a core would be idle"
        tried.append(point := waiting.pop(0))
        search.record(point, milliseconds(point))
    return tried


def test_a_search_finds_the_best_avoids_the_rejected_and_repeats_itself():
    tried = searched(120, 1)
    assert len(set(tried)) == len(tried) == 120 and min(filter(None, map(milliseconds, tried))) == 1
    in_all = sum(milliseconds(each) is None for each in range(len(CONFIGS))) / len(CONFIGS)
    assert sum(milliseconds(each) is None for each in tried[40:]) / 80 < in_all * 0.75
    assert searched(48, 1) == searched(48, 1) != searched(48, 2)


def test_a_search_ends_with_its_space_and_tries_what_it_is_told_first():
    points = range(0, len(CONFIGS), 77)
    tried = searched(1000, 0, points, first=[770])
    assert tried[0] == 770 and sorted(tried) == list(points)


def test_the_benchmark_replays_a_file(tmp_path):
    lines = [",".join(map(str, (*each, milliseconds(n) or ""))) for n, each in enumerate(CONFIGS)]
    write(tmp_path, "\n".join(["x,y,z,layout,pad,fixed,ms", *lines]), "bowl.csv")
    command = [
        sys.executable,
        ROOT / "benchmarks" / "search.py",
        "--trials",
        "40",
        "--seeds",
        "1",
        "--json",
        "bowl.csv",
    ]
    (share,) = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout).values()
    assert 0 < share <= 1


# The launch alone depends on these, and only some of them can be launched at all.
WIDE = edited(SCALE, "128, 256", ", ".join(str(32 * n) for n in range(1, 41)))
TIMES = by_block({32 * n: 1 + abs(n - 20) / 10 for n in range(1, 33)})
HUGE = edited(
    SCALE,
    "// TUNE-SIZE",
    "".join(f"// TUNE: P{n} = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9\n" for n in range(5))
    + "// TUNE-WHERE: P0 != P1\n// TUNE-SIZE",
)


def winner(folder):
    (found,) = read_store(folder / "warplens.tuned.json").values()
    return found


def test_a_searched_winner_is_stored_as_such_and_verified_against_its_runners_up(tmp_path, monkeypatch):
    path = write(tmp_path, WIDE)
    (row,) = tune_with(monkeypatch, path, TIMES, trials=12)["rows"]
    blocks = [each["config"]["BLOCK"] for each in row["candidates"]]
    assert row["search"] == {"tried": 12, "of": 40} and blocks == sorted(set(blocks))
    approved = sorted((each["median_ms"], each["id"]) for each in row["candidates"] if "median_ms" in each)
    stored = winner(tmp_path)
    assert [stored.id, *(each.id for each in stored.search.runners_up)] == [name for _, name in approved[:8]]
    assert (stored.search.tried, stored.search.of, row["selected"]) == (12, 40, stored.id)

    (row,) = tune_with(monkeypatch, path, TIMES, verify=True)["rows"]
    assert row["problem"] is None and [each["id"] for each in row["candidates"]] == [name for _, name in approved[:8]]
    rival = stored.search.runners_up[-1].config["BLOCK"]
    beaten = tune_with(monkeypatch, path, lambda trial: 0.1 if trial.candidate.block[0] == rival else 1.0, verify=True)
    assert "is beaten" in beaten["rows"][0]["problem"]
    # A shorter search can't lose what an earlier one found.
    assert tune_with(monkeypatch, path, TIMES, trials=1)["rows"][0]["selected"] == stored.id


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, Cancelled])
def test_an_interrupted_search_keeps_the_best_so_far(tmp_path, monkeypatch, interruption):
    seen = {}

    def answer(trial):
        if len(seen) == 3:
            raise interruption
        return seen.setdefault(trial.candidate.block[0], TIMES(trial))

    with pytest.raises(interruption):
        tune_with(monkeypatch, write(tmp_path, WIDE), answer, trials=12)
    assert seen[winner(tmp_path).config["BLOCK"]] == min(seen.values()) and winner(tmp_path).search.of == 40


def test_an_interrupted_search_keeps_none_that_a_second_turn_refuted(tmp_path, monkeypatch):
    replies = iter([1.0, Failed("wrong answer", True)])

    def answer(trial):
        if trial.candidate.block == (128,) and trial.samples == 7:
            return 1.05
        if trial.candidate.block == (256,):
            return next(replies)
        raise Cancelled

    with pytest.raises(Cancelled):
        tune_with(monkeypatch, write(tmp_path, SCALE), answer, trials=2)
    assert winner(tmp_path).id == "scale[BLOCK=128]"


def test_a_budget_that_is_spent_still_gives_each_row_a_winner(tmp_path, monkeypatch):
    report = tune_with(monkeypatch, write(tmp_path, edited(WIDE, "4096", "64, 4096")), TIMES, budget="0.001s")
    assert report["ok"] and [row["search"]["tried"] <= 8 for row in report["rows"]] == [True, True]


def test_a_huge_space_is_counted_with_no_compiler_sampled_or_refused(tmp_path):
    path = write(tmp_path, HUGE)
    done = warplens("tune", path, "--plan", "--count", "--device", "RTX A6000", "--nvcc", "/gone/nvcc")
    assert done.returncode == 0 and "NVIDIA RTX A6000 (sm_86)" in done.stdout
    assert "180,000 configuration(s); TUNE-WHERE removed 20,000 of 200,000 combinations" in done.stdout
    (row,) = plan(path, "--trials", "2")["rows"]
    assert row["space"] == {"configurations": 180000, "removed": 20000} and row["search"] == {"tried": 2, "of": 180000}
    assert [each["status"] for each in row["candidates"]] == ["planned"] * 2
    assert "limit of 10,000 that are all tried; search it with --trials" in plan(path, status=1)["rows"][0]["problem"]
