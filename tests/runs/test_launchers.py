"""Each launcher, with real programs, and the check of the world's size."""

import shutil
import sys

import pytest

from tests.runs.project import open_mpi, statuses
from tests.support import ROOT, program
from warplens.runs.launchers import find_launchers, is_remote

MPI_PROGRAM = """
    #include <assert.h>
    #include <mpi.h>
    #include <string.h>
    #include <unistd.h>
    int main(int count, char **words) {
        int rank, size, sum;
        MPI_Init(&count, &words);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        assert(rank != 1 || strcmp(words[1], "assert"));
        if (rank == 1 && !strcmp(words[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 3);
        if (rank == 1 && !strcmp(words[1], "hang")) pause();
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Finalize();
        return sum != size * (size - 1) / 2;
    }
"""
WORLD_TEST = """
    import os
    from mpi4py import MPI

    def test_world():
        world = MPI.COMM_WORLD
        assert world.allgather(world.rank) == list(range(world.size))
"""


def mpi_launcher(family):
    return [program("mpiexec.hydra") if family == "mpich" else open_mpi("mpiexec"), "-n", "{ranks}"]


def mpi_program(project, family):
    if family == "openmpi":
        return project.compile(open_mpi("mpicc"), "sum", MPI_PROGRAM)
    return project.compile(program("mpicc"), "sum", MPI_PROGRAM, f"-Wl,-rpath,{sys.prefix}/lib")


def test_the_example_passes(project):
    shutil.copytree(ROOT / "examples" / "collectives", project.folder, dirs_exist_ok=True)
    assert project.report()["summary"] == {"passed": 20, "failed": 0, "skipped": 1}


@pytest.mark.parametrize("family", ["mpich", "openmpi"])
def test_a_c_program(project, private_network, family):
    project.prefix, binary = private_network, mpi_program(project, family)

    def run(word, **keys):
        project.suite(command=[binary, word], ranks=[3], launcher=mpi_launcher(family), **keys)
        return project.only()

    assert run("pass")["status"] == "passed"
    asserted, aborted = run("assert"), run("abort")
    assert (asserted["status"], asserted["failed_ranks"]) == ("failed", [1])
    assert (asserted["path"], asserted["line"]) == ("sum.c", project.line("sum.c", "assert(rank"))
    assert (aborted["status"], aborted["failed_ranks"]) == ("failed", [1])


def test_a_hung_c_program_shows_its_lines(project):
    program("gdb")
    project.suite(command=[mpi_program(project, "mpich"), "hang"], ranks=[2], timeout=4)
    test = project.only()
    assert test["status"] == "timeout"
    lines = [project.line("sum.c", text) for text in ("MPI_Allreduce", "pause()")]
    assert [rank["line"] for rank in test["per_rank"]] == lines


@pytest.mark.parametrize(("library", "launcher"), [("mpich", "openmpi"), ("openmpi", "mpich")])
def test_a_program_under_the_wrong_launcher_fails(project, private_network, library, launcher):
    project.prefix = private_network
    project.suite(command=[mpi_program(project, library), "pass"], ranks=[2], launcher=mpi_launcher(launcher))
    test = project.only()
    assert test["status"] == "failed"
    assert "of another MPI" in test["reason"]


@pytest.mark.parametrize("launcher", ["openmpi", "torchrun"])
def test_pytest_under_the_wrong_launcher_fails(project, private_network, launcher):
    project.prefix = private_network
    project.write("test_it.py", WORLD_TEST)
    project.suite(ranks=[2], launcher=launcher if launcher == "torchrun" else mpi_launcher(launcher))
    test = project.only()
    assert test["status"] == "failed"
    assert "of another MPI" in test["reason"]


def test_pytest_under_open_mpi(project, private_network):
    project.prefix = private_network
    project.write("test_it.py", WORLD_TEST + "\n    def test_fails():\n        assert MPI.COMM_WORLD.rank != 2")
    project.suite(ranks=[4], launcher=mpi_launcher("openmpi"), more='env = { MPI4PY_LIBMPI = "libmpi.so.40" }')
    tests = project.tests()
    assert statuses(tests) == {"test_world": "passed", "test_fails": "failed"}
    assert tests["test_fails"]["failed_ranks"] == [2]


def test_oshrun(project, private_network):
    project.prefix = private_network
    text = """
        #include <assert.h>
        #include <shmem.h>
        int main(int count, char **words) {
            shmem_init();
            int *received = shmem_malloc(sizeof(int));
            int me = shmem_my_pe(), size = shmem_n_pes();
            shmem_int_p(received, me, (me + 1) % size);
            shmem_barrier_all();
            assert(*received == (me + size - 1) % size && me != 3);
            shmem_finalize();
        }
    """
    binary = project.compile(program("oshcc"), "ring", text)
    env = 'env = { UCX_TLS = "sm,self", OMPI_MCA_memory = "^patcher" }'
    project.suite(command=[binary], ranks=[1, 2, 4], launcher="oshrun", more=env)
    tests = project.report()["tests"]
    assert [(test["status"], test["failed_ranks"]) for test in tests] == [("passed", [])] * 2 + [("failed", [3])]


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        (["no-such-launcher", "{ranks}"], "the launcher 'no-such-launcher' is missing"),
        (["env"], "a world of size 1, not one of 2"),
        (["mpiexec.gforker", "-n", "3"], "a world of size 3, not one of 2"),
        (["true"], "exited with status 0 before its ranks started"),
        (["sh", "-c", "echo no such partition; exit 1"], "status 1 before its ranks started: no such partition"),
    ],
)
def test_a_bad_launcher_names_its_cause(project, launcher, cause):
    project.suite(command=["true"], ranks=[2], launcher=launcher)
    test = project.only()
    assert test["status"] == "failed"
    assert cause in test["reason"]


@pytest.mark.parametrize("launcher", ["mpi", "torchrun"])
def test_ranks_on_one_machine_listen_only_on_loopback(project, launcher):
    project.write(
        "test_it.py",
        """
        import os, psutil

        def test_ports():
            if "TORCHELASTIC_RUN_ID" in os.environ:
                import torch.distributed
                torch.distributed.init_process_group("gloo")
            else:
                from mpi4py import MPI
            family = [psutil.Process(), *psutil.Process().parents()[:2]]
            hosts = {each.laddr.ip for member in family for each in member.net_connections() if each.status == "LISTEN"}
            assert hosts <= {"127.0.0.1", "::1"}
        """,
    )
    project.suite(ranks=[2], launcher=launcher)
    assert project.only()["status"] == "passed"


def test_an_outer_launchers_variables_are_replaced(project):
    project.env.update(RANK="5", WORLD_SIZE="8", LOCAL_RANK="5")
    project.suite(command=["sh", "-c", "echo $RANK $LOCAL_RANK $WORLD_SIZE"], ranks=[2])
    assert [rank["output"] for rank in project.only()["per_rank"]] == ["0 0 2\n", "1 1 2\n"]


def test_requirements_are_judged_where_the_ranks_run(project):
    project.pretend_gpus()
    node = ["env", "STAND_IN_GPUS=90", "mpiexec.gforker", "-n", "{ranks}"]
    own_gpus = [node[0], "OWN_GPU_BY=PMI_RANK", *node[1:]]
    project.suite(command=["true"], ranks=[2], launcher=node, requires=["sm_90a", "gpus>=2"])
    assert project.only()["reason"] == "requires gpus>=2; found 1 x Stand-in (sm_90)"
    project.suite(command=["true"], ranks=[2], launcher=own_gpus, requires=["sm_90a", "gpus>=2", "gpu-per-rank"])
    assert project.only()["status"] == "passed"


def test_which_launchers_may_leave_the_machine():
    assert not is_remote("mpi", {})
    assert not is_remote(("/opt/bin/mpirun.openmpi", "-np", "{ranks}"), {})
    assert is_remote("slurm", {})
    assert is_remote("mpi", {"SLURM_JOB_ID": "7"})
    assert is_remote(("mpirun", "--hostfile=hosts"), {})
    assert is_remote(("jsrun",), {})


def test_launchers_are_found_on_path(tmp_path):
    (tmp_path / "srun").touch(mode=0o755)
    found = find_launchers({"PATH": str(tmp_path)})
    assert (found["slurm"], found["oshrun"]) == (str(tmp_path / "srun"), None)
