"""The built-in collectives, on sound libraries and on ones that were broken on purpose."""

import sys

import pytest

from tests.runs.project import statuses
from tests.support import program
from warplens.devices import find_devices
from warplens.model import UserError
from warplens.runs.collectives import OPS, bandwidths, parse_sizes
from warplens.runs.results import Timing
from warplens.runs.workers.payloads import Exchange

# MPI's profiling interface lets a library stand between a program and the real operations.
SABOTEUR = """
    #include <mpi.h>
    static int rank(void) { int rank; PMPI_Comm_rank(MPI_COMM_WORLD, &rank); return rank; }
    static int size(MPI_Comm team) { int size; PMPI_Comm_size(team, &size); return size; }
    #define SPOIL(call, last) { call; if (rank() == 1 && count > 64) ((int *)out)[last] ^= 1; return MPI_SUCCESS; }
    int MPI_Allreduce_c(const void *in, void *out, MPI_Count count, MPI_Datatype type, MPI_Op op, MPI_Comm team)
        SPOIL(PMPI_Allreduce_c(in, out, count, type, op, team), count - 1)
    int MPI_Reduce_scatter_block_c(const void *in, void *out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                                   MPI_Comm team)
        SPOIL(PMPI_Reduce_scatter_block_c(in, out, count, type, op, team), count - 1)
    int MPI_Bcast_c(void *out, MPI_Count count, MPI_Datatype type, int root, MPI_Comm team)
        SPOIL(PMPI_Bcast_c(out, count, type, root, team), count - 1)
    int MPI_Allgather_c(const void *in, MPI_Count count, MPI_Datatype type, void *out, MPI_Count same,
                        MPI_Datatype also, MPI_Comm team)
        SPOIL(PMPI_Allgather_c(in, count, type, out, same, also, team), count * size(team) - 1)
    int MPI_Alltoall_c(const void *in, MPI_Count count, MPI_Datatype type, void *out, MPI_Count same,
                       MPI_Datatype also, MPI_Comm team)
        SPOIL(PMPI_Alltoall_c(in, count, type, out, same, also, team), count * size(team) - 1)
    int MPI_Barrier(MPI_Comm team) { return MPI_SUCCESS; }
"""


def collectives(project, *words):
    return project.report(*words, command="collectives")


@pytest.mark.parametrize("backend", ["mpi", "gloo"])
def test_every_operation_on_1_2_and_4_ranks(project, backend):
    report = collectives(project, "--backend", backend, "--bytes", "256K:1M")
    assert report["summary"] == {"passed": 36, "failed": 0, "skipped": 0}
    tests = {(test["name"], test["ranks"]): test["measurements"] for test in report["tests"]}
    assert set(tests) == {(f"{op}[{team}]", n) for op in OPS for team in ("world", "split") for n in (1, 2, 4)}
    for name, factor in (("all_reduce[world]", 1.5), ("all_reduce[split]", 1), ("alltoall[world]", 0.75)):
        assert [each["bytes"] for each in tests[name, 4]] == [256 << 10, 512 << 10, 1 << 20]
        for each in tests[name, 4]:
            assert each["busbw"] == pytest.approx(factor * each["bytes"] / each["seconds"] / 1e9)


def test_one_corrupted_element_fails_each_operation(project):
    flags = "-shared", "-fPIC", f"-Wl,-rpath,{sys.prefix}/lib"
    library = project.compile(program("mpicc"), "saboteur.so", SABOTEUR, *flags)
    project.env.update(LD_LIBRARY_PATH=str(project.folder))
    launcher = f"mpiexec.gforker -n {{ranks}} env LD_PRELOAD={library.rpartition('/')[2]}"
    words = "--backend", "mpi", "--ranks", "2", "--bytes", "128:1K", "--launcher", launcher
    tests = project.tests(*words, command="collectives")
    assert tests.pop("barrier[split]")["status"] == "passed"  # Its teams have one member each.
    assert set(statuses(tests).values()) == {"failed"}
    for name, test in tests.items():
        if name.startswith("barrier"):
            assert "left the barrier before rank" in test["reason"]
        else:
            assert test["failed_ranks"] == [1]
            assert " bytes: 1 of " in test["reason"]


def test_a_misplaced_piece_names_its_sender():
    exchange = Exchange.of_size("alltoall", [0, 2], 0, 32, salt=0)
    expected = exchange.expected()
    assert exchange.fault(expected.copy(), expected) is None
    assert "(from rank 2), expected 65536 (from rank 0)" in exchange.fault(expected[[4, 5, 6, 7, 0, 1, 2, 3]], expected)
    assert "element 0 is unwritten" in exchange.fault(expected * 0 - 1, expected)


def test_bus_bandwidth_is_that_of_nccl_tests():
    found = {op: bandwidths(op, Timing(8 * 10**9, 2.0, members=4)) for op in OPS[:5]}
    assert found == {"all_reduce": (4, 6), "broadcast": (4, 4)} | dict.fromkeys(
        ("all_gather", "reduce_scatter", "alltoall"), (4, 3)
    )


def test_sizes():
    assert [parse_sizes(text) for text in ("8", "1k:3KiB", "1G:1G")] == [(8,), (1024, 2048, 3072), (1 << 30,)]
    for text in ("", "0", "8:4", "8:", "1:2:3", "1.5M", "5G", "-8"):
        with pytest.raises(UserError, match="rising range"):
            parse_sizes(text)


def test_nccl_without_a_gpu_is_no_pass(project):
    project.pretend_gpus()
    report = collectives(project, "--share-gpu", "--ranks", "2", "--op", "barrier")
    assert not report["ok"]
    assert {test["reason"] for test in report["tests"]} == {"requires gpu; found no GPU"}
    assert "timings mean nothing" in report["notes"][0]


def test_a_missing_launcher_cant_start(project):
    done = project.run("collectives", "--launcher", "no-such-launcher -n {ranks}")
    assert (done.returncode, "'no-such-launcher' is missing" in done.stderr) == (2, True)


@pytest.fixture
def gpu():
    if not find_devices():
        pytest.skip("there is no GPU")


@pytest.mark.gpu
@pytest.mark.parametrize(("words", "passed"), [(["--ranks", "1"], 12), (["--ranks", "2,4", "--share-gpu"], 24)])
def test_nccl(project, gpu, words, passed):
    report = collectives(project, "--backend", "nccl", "--bytes", "8:1M", *words)
    assert report["summary"] == {"passed": passed, "failed": 0, "skipped": 0}, report


@pytest.mark.gpu
def test_one_corrupted_element_fails_nccl(project, gpu):
    project.write(
        "site/sitecustomize.py",
        """
        import os
        if os.environ.get("RANK") == "1":
            import torch.distributed
            sound = torch.distributed.all_to_all_single

            def spoilt(output, *rest, **options):
                sound(output, *rest, **options)
                output[-1] ^= 1

            torch.distributed.all_to_all_single = spoilt
        """,
    )
    project.env["PYTHONPATH"] = f"{project.folder / 'site'}:{':'.join(sys.path)}"
    tests = collectives(project, "--share-gpu", "--ranks", "2", "--op", "alltoall", "--bytes", "1K")["tests"]
    assert [(test["status"], test["failed_ranks"]) for test in tests] == [("failed", [1])] * 2
    assert "1 of 256 elements wrong; element 255" in tests[0]["reason"]
