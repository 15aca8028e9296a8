"""A world is confirmed, or said to be unconfirmed, and a GPU that can't be asked is not taken for none."""

import sys

import pytest

from tests.runs.project import statuses
from tests.runs.test_launchers import mpi_program
from tests.support import program


def test_an_mpi_program_under_torchrun_fails(project):
    project.copy("torchrun_mpi_program")
    assert project.only()["failed_ranks"] == [1]
    test = project.only("--launcher", "torchrun")
    assert test["status"] == "failed"
    assert "has one of size 1; under torchrun" in test["reason"]


def test_a_torch_program_under_torchrun_passes(project):
    text = "import torch.distributed as d; d.init_process_group('gloo'); d.barrier(); d.destroy_process_group()"
    project.suite(command=[sys.executable, "-c", text], ranks=[2], launcher="torchrun")
    report = project.report()
    assert (report["ok"], report["notes"]) == (True, [])


def test_a_world_that_no_library_confirms_gets_a_note(project):
    project.suite(command=[mpi_program(project, "mpich"), "pass"], ranks=[2])
    assert project.report()["notes"] == []
    project.write("test_it.py", "def test_a(): pass")
    for keys in ({"command": ["true"]}, {}):
        project.suite(ranks=[1, 2], **keys)
        report = project.report()
        assert report["ok"]
        assert [note.partition(",")[0] for note in report["notes"]] == ["s (2 ranks): the world is unconfirmed"]


def test_gforker_gives_hydras_local_rank(project):
    project.copy("gforker_local_rank")
    project.env["MPI_LOCALRANKID"] = "7"
    assert project.only("test_local.py", "--ranks", "2")["status"] == "passed"


def test_a_broken_driver_fails_only_what_needs_a_gpu(project):
    project.copy("broken_driver")
    project.compile(program("gcc"), "libcuda.so.1", (project.folder / "libcuda.c").read_text(), "-shared", "-fPIC")
    project.env["LD_LIBRARY_PATH"] = str(project.folder)
    tests = project.tests()
    assert statuses(tests) == {"cpu": "passed", "gpu": "failed"}
    assert "cuInit gave error 803" in tests["gpu"]["reason"]
    assert "cuInit gave error 803" in project.run("doctor").stdout

    project.write("test_it.py", "def test_cpu(): pass\ndef test_gpu(): pass")
    rule = '[[suite.test]]\nmatch = "*gpu"\nrequires = ["gpu"]'
    project.suite(ranks=[2], launcher=["env", "mpiexec.gforker", "-n", "{ranks}"], more=rule)
    tests = project.tests()
    assert statuses(tests) == {"test_cpu": "passed", "test_gpu": "failed"}
    assert "cuInit gave error 803" in tests["test_gpu"]["reason"]


@pytest.mark.parametrize(("library", "status"), [("int cuInit() { return 34; }", "skipped"), (None, "failed")])
def test_a_stub_is_no_driver_but_a_damaged_library_is_a_broken_one(project, library, status):
    if library:
        project.compile(program("gcc"), "libcuda.so.1", library, "-shared", "-fPIC")
    else:
        project.write("libcuda.so.1", "cut short")
    project.env["LD_LIBRARY_PATH"] = str(project.folder)
    project.suite(command=["true"], requires=["nvidia"])
    assert project.only()["status"] == status
