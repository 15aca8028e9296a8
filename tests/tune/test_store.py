"""warplens.tuned.json."""

import json
import subprocess
import sys
import zlib

import pytest

from tests.support import FIXTURES, program
from warplens.model import UserError
from warplens.structs import replace
from warplens.tune import store
from warplens.tune.building import KernelCode
from warplens.tune.header import header_text
from warplens.tune.limits import Shape
from warplens.tune.results import RowKey
from warplens.tune.store import RunnerUp, Searched, read_store, save_winner

VERSION_1 = FIXTURES / "tune" / "store-version-1.json"
"""As a run on a real GPU wrote it. Every later release must read it."""
KEY = RowKey("matmul.cu", "NVIDIA H200", 132, "matmul", (("n", 2048),), "fp32")


@pytest.fixture
def path(tmp_path):
    (copy := tmp_path / "warplens.tuned.json").write_bytes(VERSION_1.read_bytes())
    return copy


@pytest.fixture
def winner():
    return read_store(VERSION_1)[KEY]


def test_version_1_is_read_and_written_back_as_it_was(path, winner):
    assert winner.config == {"BX": 16, "BY": 16, "TX": 8, "TY": 8} and winner.launch == Shape((16, 16, 1), (16, 16, 1))
    save_winner(path, winner)
    assert path.read_bytes() == VERSION_1.read_bytes()


def test_code_has_the_digest_that_version_1_stored_for_it():
    """Any other would make every stored winner stale."""
    packed = zlib.compress(VERSION_1.with_name("digested.ptx").read_bytes())
    assert KernelCode("k", b"", False, None, None, {}, (), packed, ()).digest() == "d605050492417abc0f14aea69e9a5167"


def test_version_2_is_read_and_written_back_as_it_was(path):
    path.write_bytes(recorded := VERSION_1.with_name("store-version-2.json").read_bytes())
    sanitized, searched = read_store(path).values()
    assert sanitized.sanitized and (searched.search.tried, searched.search.of) == (12, 60)
    for each in (sanitized, searched):
        save_winner(path, each)
    assert path.read_bytes() == recorded


def test_a_row_that_needs_version_2_leaves_those_of_version_1_as_they_are(path, winner):
    search = Searched(2, 192, (RunnerUp("matmul[BX=8]", {"BX": 8}),))
    new = replace(winner, key=replace(KEY, mode="tf32"), search=search, sanitized=True)
    save_winner(path, new)
    old, merged = json.loads(VERSION_1.read_text()), json.loads(path.read_text())
    assert merged["version"] == 2 and [each for each in merged["winners"] if each["mode"] != "tf32"] == old["winners"]
    assert read_store(path) == {**read_store(VERSION_1), new.key: new}


@pytest.mark.parametrize(
    "change",
    [{"file": "a/matmul.cu"}, {"device": "T4"}, {"sms": 114}, {"kernel": "k"}, {"size": (("n", 1),)}, {"mode": "tf32"}],
)
def test_each_part_of_the_key_makes_a_row_of_its_own(path, winner, change):
    other = replace(winner, key=replace(KEY, **change), id="other")
    save_winner(path, other)
    assert read_store(path) == {**read_store(VERSION_1), other.key: other}


def test_a_merge_replaces_its_row_and_keeps_what_it_does_not_know(path, winner):
    data = json.loads(path.read_text())
    data["later"] = data["winners"][1]["later"] = 1
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(data, indent=4).replace("\n", "\r\n").encode())
    path.chmod(0o640)
    (link := path.with_name("link.json")).symlink_to(path)
    save_winner(link, replace(winner, id="new"))
    data["winners"][0]["id"] = "new"
    assert json.loads(path.read_text()) == data and link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "is of version 3"),
        ('"version": 1', '"version": "1"', "is damaged"),
        ('"winners"', '"rows"', "is damaged"),
        ('"sms": 132', '"sms": null', r"Expected `int`, got `null` - at `\$.winners\[0\].sms`"),
        ('"median_ms": ', '"median_ms": -', r"Expected `float` > 0.0 - at `\$.winners\[0\].median_ms`"),
        ('"n": 2048', '"n": NaN', "is damaged"),
        ('"mode"', '<<<<<<< HEAD\n"mode"', "is damaged"),
        ('"cols": 64,\n    "rows": 65536', '"cols": 4096,\n    "rows": 4096', "two winners"),
        (VERSION_1.read_text(), "", "is damaged"),
        (VERSION_1.read_text(), "[" * 100000, "is damaged"),
    ],
    ids=range(10),
)
def test_a_damaged_or_newer_store_is_never_overwritten(path, winner, old, new, message):
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        save_winner(path, winner)
    assert path.read_text() == text and list(path.parent.iterdir()) == [path]


def test_a_write_that_fails_leaves_the_old_store(path, winner, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store.os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        save_winner(path, replace(winner, id="new"))
    assert path.read_bytes() == VERSION_1.read_bytes() and list(path.parent.iterdir()) == [path]


WRITER = """
import sys
from warplens.structs import replace
from pathlib import Path
from warplens.tune.store import read_store, save_winner
path = Path(sys.argv[1])
winner = next(iter(read_store(path).values()))
print(flush=True), input()
for n in range(20):
    save_winner(path, replace(winner, key=replace(winner.key, device=sys.argv[2], sms=n)))
"""


def test_runs_at_once_lose_no_row(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name], **pipes) for name in "abcd"]
    for each in writers:
        each.stdout.readline()
    for each in writers:
        each.stdin.write(b"\n"), each.stdin.flush()
    assert [(each.communicate(), each.returncode)[1] for each in writers] == [0] * 4
    assert len(read_store(path)) == len(read_store(VERSION_1)) + 80 and list(path.parent.iterdir()) == [path]


def test_a_header_of_odd_names_compiles(tmp_path, winner):
    odd = replace(KEY, device='"é\\\n??/', kernel="ns::k<float, 4>", size=(("n", -1.5),))
    winners = [
        *read_store(VERSION_1).values(),
        replace(winner, key=odd, config={"T": "Tile<2, 2>", "a b": 1, "X": "1\n#error"}, id="*/\n"),
        replace(winner, key=replace(odd, kernel="ns_k<float,4>"), launch=None),
        replace(winner, key=replace(KEY, sms=114)),
    ]
    (tmp_path / "all.cpp").write_text('#include "all.h"\nint x = warplens_tuned::matmul::h200_114sm_n2048_fp32::TX;\n')
    (tmp_path / "all.h").write_text(header_text(winners))
    subprocess.run(
        [program("g++"), "-std=c++11", "-Wall", "-Werror", "-fsyntax-only", tmp_path / "all.cpp"], check=True
    )
