"""Structs, tensor maps, clusters and cooperative kernels, as far as they can be followed with no GPU."""

import json
import subprocess

import pytest

from tests.support import FIXTURES, ROOT, program
from tests.tune.helpers import SCALE, edited, plan, reasons, write
from tests.tune.stand_in import tune_with
from warplens.tune.worker.buffers import is_written
from warplens.tune.worker.messages import TensorMap

CASES = FIXTURES / "tune" / "cases"
STRUCTS = edited((FIXTURES / "tune" / "structs.cu").read_text(), "BUG = 0, 1, 2, 3", "BUG = 0")
TMA = edited(
    (ROOT / "examples" / "tuning" / "tma_matmul.cu").read_text(), "<= smem_limit", "== 68 * 1024 - 2048 and BM == 128"
)


def first_trial(monkeypatch, path, **options):
    trials = []
    report = tune_with(monkeypatch, path, lambda trial: trials.append(trial) or 1.0, **options)
    assert report["ok"], report
    return trials[0]


def test_members_lie_where_the_host_compiler_puts_them(tmp_path, monkeypatch):
    trial = first_trial(monkeypatch, write(tmp_path, STRUCTS))
    found = {each.name: each for each in trial.candidate.arguments}
    members = ["x", "extra[0]", "extra[1]", "scale.gain", "scale.sign", "weights", "shift", "n", "step"]
    assert [name[2:] for name, each in found.items() if name[:2] == "p." and each.is_data] == members
    offsets = {name: found[f"p.{name}"].offset + found[found[f"p.{name}"].holder].offset for name in members}
    claims = [f"offsetof(Params<float>, {name}) == {offset}" for name, offset in offsets.items()]
    claims += [f"offsetof(Best, {each.name[1:]}) == {each.offset}" for each in found["out.best"].record.fields]
    claims += [f"sizeof(Params<float>) == {found['p'].shape[0]}", f"sizeof(Best) == {found['out.best'].record.size}"]
    types = STRUCTS[STRUCTS.index("enum class") : STRUCTS.index("__constant__")].replace("__device__", "")
    source = write(tmp_path, f"#include <cstddef>\n{types}static_assert({' && '.join(claims)});", "k.cpp")
    subprocess.run([program("g++"), "-w", "-std=c++17", "-fsyntax-only", source], check=True)

    assert [(each.scalar, each.count) for each in found["out.best"].record.fields] == [
        ("f32", 1),
        ("i8", 1),
        ("i32", 2),
    ]
    assert [found[name].scalar for name in ("p.x", "p.scale.sign", "p.weights")] == ["f16", "i16", "f32"]
    assert found["out"].by_address and found["total"].is_writable and not found["table"].is_writable
    theirs = {each.name: each for each in trial.reference.arguments}
    assert (theirs["p.weights"].scalar, theirs["p.weights"].holder, theirs["out.y"].holder) == ("f64", "in", "")
    assert "total" in theirs and "ticket" not in theirs


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        (
            (", p.x = random(n), p.n = n", ""),
            "'p.x' of 'twice' gets no value; add one to TUNE-ARGS, such as p.x = random(n). Nor do p.n",
        ),
        (("p.n = n", "p.n = n, p.m = 1"), "'p.m' is no member that holds a value; the names are y, x, n"),
        (("p.x = random", "p.x = output"), "'p.x' points to const"),
        (("int n; }", "int n; bool a : 1; }"), "some of its members have no address or are private"),
        (("int n; }", "int n; private: bool a; }"), "some of its members have no address or are private"),
    ],
    ids=range(5),
)
def test_a_struct_is_given_member_by_member_or_not_at_all(tmp_path, changes, problem):
    text = edited((CASES / "struct_argument.cu").read_text(), "128, 256", "128", *changes)
    assert problem in plan(write(tmp_path, text), status=1)["rows"][0]["problem"]


def test_the_members_that_a_kernel_can_write_are_among_what_is_compared(tmp_path, monkeypatch):
    text = edited((FIXTURES / "tune" / "written_members.cu").read_text(), "0, 1, 2, 3", "0")
    arguments = first_trial(monkeypatch, write(tmp_path, text)).candidate.arguments
    assert [each.name for each in arguments if is_written(each)] == ["job.y", "job.gain", "job.tally.count", "job.last"]


def test_the_struct_of_an_overloaded_kernel_in_a_header(tmp_path):
    text = edited((CASES / "struct_argument.cu").read_text(), "128, 256", "128", "// INSTANCE: <B>\n", "")
    write(tmp_path, "namespace io { struct Params { float* y; const float* x; int n; }; }\nusing io::Params;", "p.h")
    text = edited(text, text.split("\n")[1], '#include "p.h"', "template <int B>\n", "")
    assert plan(write(tmp_path, text + "__global__ void twice(int) {}\n"))["ok"]


def test_a_tensor_map_takes_its_type_from_the_reference_and_its_cluster_is_stored(tmp_path, monkeypatch):
    launch = first_trial(monkeypatch, write(tmp_path, edited(TMA, "= 1, 2, 4", "= 2")), header="best.h").candidate
    found = {each.name: each for each in launch.arguments}
    assert found["b_tiles"].tensor_map == TensorMap("b", (64, 64), 128) and launch.cluster == (2,)
    assert (found["b"].scalar, found["b"].shape, found["b"].is_passed) == ("bf16", (4096, 4096), False)
    store = json.loads((tmp_path / "warplens.tuned.json").read_text())
    assert store["version"] == 2 and store["winners"][0]["launch"]["cluster"] == [2, 1, 1]
    assert "cluster[] = {2, 1, 1}" in (tmp_path / "best.h").read_text()


def test_a_tensor_map_that_the_driver_would_refuse_is_rejected_by_name(tmp_path):
    text = """\
        #include <cuda.h>
        // TUNE: V = 0, 1, 2, 3, 4, 5
        // TUNE: T = __half
        // TUNE-LAUNCH: grid = 1, block = 1
        // TUNE-ARGS: y = output(1), x = random((64, 60 if V == 1 else 64), type = T)
        // TUNE-ARGS: map = tensor_map(x, box = 8 if V == 2 else (512 if V == 3 else 8, 4 if V == 4 else 32), swizzle = 32 if V == 5 else 0)
        // TUNE-REFERENCE: ref.py:f
        // TUNE-MODE: fp32
        __global__ void k(float* y, const CUtensorMap* map) {}
    """
    write(tmp_path, "", "ref.py")
    found = reasons(plan(write(tmp_path, text))["rows"][0]).values()
    parts = ["planned", "'x' is 120 bytes", "has 1 dimension", "at most 256", "box is 8 bytes", "the swizzle's 32"]
    assert [part for part, reason in zip(parts, found, strict=True) if part not in reason] == []
    untyped = edited(text, ", type = T", "", ", 1, 2, 3, 4, 5", "")
    assert "so its type is unknown" in plan(write(tmp_path, untyped), status=1)["rows"][0]["problem"]


def test_clusters_that_cannot_be_launched(tmp_path):
    text = edited(
        SCALE, "BLOCK = 128, 256", "BLOCK = 128\n// TUNE: C = 1, 16, 32, 3", "= BLOCK\n", "= BLOCK, cluster = C\n"
    )
    found = list(reasons(plan(write(tmp_path, text))["rows"][0]).values())
    assert found[:2] == ["planned"] * 2 and "limit of 16" in found[2] and "no multiple of the cluster" in found[3]
    fixed = edited(text, "void scale", "void __cluster_dims__(16, 1, 1) scale", ", 32, 3", "")
    assert ["requires a cluster" in each for each in reasons(plan(write(tmp_path, fixed))["rows"][0]).values()] == [
        1,
        0,
    ]
    assert set(reasons(plan(CASES / "block_size_clusters.cu")["rows"][0]).values()) == {"planned"}


def test_only_a_kernel_that_syncs_its_grid_is_launched_cooperatively(tmp_path, monkeypatch):
    text = edited((CASES / "cooperative.cu").read_text(), "128, 256", "128")
    text = edited(text, "blockIdx.x * blockDim.x + threadIdx.x", "cooperative_groups::this_grid().thread_rank()")
    trial = first_trial(monkeypatch, write(tmp_path, text))
    assert trial.candidate.is_cooperative and not trial.reference.is_cooperative
