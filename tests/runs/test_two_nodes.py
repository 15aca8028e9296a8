"""Suites and collectives that are started on a login host and run on two nodes."""

import json
import shlex
import signal
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.runs.cluster import open_cluster
from tests.runs.project import Project, open_mpi, wait_for
from tests.runs.test_launchers import mpi_program
from tests.support import program

pytestmark = pytest.mark.xdist_group("cluster")
LAUNCHERS = ["mpich", "openmpi", "slurm"]
SUITE = """
    import os, socket, time
    from mpi4py import MPI

    WORLD = MPI.COMM_WORLD

    def test_fails():
        assert socket.gethostname() == "node1"
        WORLD.Barrier()  # never left

    def test_hangs():
        WORLD.Barrier()
        open(f"started-{WORLD.rank}", "w").close()
        time.sleep(600)

    def test_world():
        places = WORLD.allgather((socket.gethostname(), os.environ["LOCAL_RANK"], os.environ["MASTER_ADDR"]))
        assert places == [(node, str(rank), "node1") for node in ("node1", "node2") for rank in range(WORLD.size // 2)]
"""


@pytest.fixture(scope="module")
def shared_cluster():
    with open_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(project, shared_cluster):
    shared_cluster.admit(project)
    yield shared_cluster
    assert shared_cluster.leftovers() == []
    assert wait_for(lambda: not shared_cluster.jobs(), 30)
    assert list(Path(project.env["WARPLENS_RUN_DIR"]).glob("*")) == []


def command(launcher, each=1):
    hosts = f"node1:{each},node2:{each}"
    if launcher == "slurm":
        return ["srun", "--nodes=2", "-n", "{ranks}"]
    if launcher == "mpich":
        return [program("mpiexec.hydra"), "-hosts", hosts, "-n", "{ranks}"]
    return [open_mpi("mpiexec"), "--host", hosts, "-n", "{ranks}"]


def write_suite(project, launcher, each=1, more=""):
    project.write("test_it.py", SUITE)
    library = 'env = { MPI4PY_LIBMPI = "libmpi.so.40" }\n' * (launcher == "openmpi")
    project.suite(ranks=[2 * each], launcher=command(launcher, each), more=library + more)


def have_started(project):
    return wait_for(lambda: len(list(project.folder.glob("started-*"))) == 2, 120)


def send(process, number):
    """nsenter passes on no signal."""
    (warplens,) = psutil.Process(process.pid).children()
    warplens.send_signal(number)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_failure_a_hang_and_a_pass(project, cluster, launcher):
    write_suite(project, launcher, more='[[suite.test]]\nmatch = "*hangs"\ntimeout = 4')
    report = project.report()
    failed, hung, passed = report["tests"]
    assert (failed["status"], hung["status"], passed["status"], report["notes"]) == ("failed", "timeout", "passed", [])
    assert [(rank["status"], rank["line"]) for rank in failed["per_rank"]] == [
        ("waiting", project.line("test_it.py", "never left")),
        ("failed", project.line("test_it.py", '== "node1"')),
    ]
    assert [(rank["status"], rank["line"]) for rank in hung["per_rank"]] == [
        ("hung", project.line("test_it.py", "sleep"))
    ] * 2


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_c_program(project, cluster, launcher):
    binary = mpi_program(project, "openmpi" if launcher == "openmpi" else "mpich")
    for word, verdict in (("pass", ("passed", [])), ("abort", ("failed", [1]))):
        project.suite(command=[binary, word], ranks=[2], launcher=command(launcher))
        report = project.report()
        assert [(test["status"], test["failed_ranks"]) for test in report["tests"]] == [verdict]
        assert report["notes"] == []


@pytest.mark.parametrize(("backend", "launcher"), [("mpi", "mpich"), ("mpi", "slurm"), ("gloo", "slurm")])
def test_the_built_in_collectives(project, cluster, backend, launcher):
    each = 2 if backend == "mpi" else 1
    words = (
        "--backend",
        backend,
        "--ranks",
        2 * each,
        "--bytes",
        "4K",
        "--launcher",
        shlex.join(command(launcher, each)),
    )
    assert project.report(*words, command="collectives")["summary"] == {"passed": 12, "failed": 0, "skipped": 0}


@pytest.mark.parametrize("launcher", ["mpi", "slurm"])
def test_the_named_launchers_fill_an_allocation(project, cluster, launcher):
    project.write("test_it.py", SUITE)
    project.prefix += ["salloc", "--nodes=2", "--ntasks-per-node=2"]
    assert project.only("test_it.py::test_world", "--ranks", "4", "--launcher", launcher)["status"] == "passed"


def test_gpus_are_counted_on_each_node(project, cluster):
    project.pretend_gpus()
    on_one_node = ["sh", "-c", 'STAND_IN_GPUS=$([ $(hostname) = node1 ] && echo 90 || echo 80) exec "$@"', "sh"]
    for needs, status in ((["gpus>=2", "gpu-per-rank"], "passed"), (["sm_90+"], "skipped")):
        project.suite(command=["true"], ranks=[2], launcher=command("slurm") + on_one_node, requires=needs)
        assert project.only()["status"] == status


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_run_folder_that_one_node_cant_see(project, cluster, launcher):
    write_suite(project, launcher)
    runs = Path(project.env["WARPLENS_RUN_DIR"])
    runs.mkdir()
    with cluster.nodes[1].hiding(runs):
        test = project.only()
    assert test["status"] == "failed"
    assert test["reason"].startswith(f"node2 can't see {runs}/")
    assert test["reason"].endswith("set WARPLENS_RUN_DIR to a folder that nodes share")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_cancelling_ends_the_ranks_on_both_nodes(project, cluster, launcher, number):
    write_suite(project, launcher)
    with project.start("test", "-k", "hangs") as process:
        assert have_started(project)
        send(process, number)
        assert process.wait(60) == (130 if number == signal.SIGINT else -number)


def test_time_in_the_queue_is_no_tests_and_ctrl_c_ends_it(project, cluster):
    project.suite(command=["true"], ranks=[2], launcher=[*command("slurm"), "--hold"], timeout=1)
    with project.start("test") as process:
        assert wait_for(lambda: cluster.jobs() == ["PENDING"])
        send(process, signal.SIGINT)
        assert process.wait(60) == 130
    assert wait_for(lambda: not cluster.jobs(), 20)
    with project.start("test", "--format", "json") as process:
        assert wait_for(lambda: cluster.jobs() == ["PENDING"])
        assert not wait_for(lambda: process.poll() is not None, 2)
        cluster.login.run("scontrol", "release", cluster.login.run("squeue", "-h", "-o", "%i").strip())
        assert json.loads(process.communicate(timeout=120)[0])["summary"]["passed"] == 1


def test_a_lost_host(tmp_path):
    """Finding it takes half a minute of waiting, which the launchers share."""
    with open_cluster() as cluster, ExitStack() as cleanup:
        runs = {}
        for launcher in LAUNCHERS:
            project = Project(tmp_path / launcher)
            cluster.admit(project)
            write_suite(project, launcher, more='[[suite.test]]\nmatch = "*hangs"\ntimeout = 400')
            runs[launcher] = cleanup.enter_context(
                project.start("test", "--format", "json", "--id", "test_hangs", "--id", "test_world")
            )
            assert have_started(project)
        cluster.nodes[1].lose_power()
        for launcher, process in runs.items():
            lost, later = json.loads(process.communicate(timeout=300)[0])["tests"]
            assert (lost["status"], lost["reason"]) == ("failed", "rank 1: its host node2 stopped answering"), launcher
            assert [rank["status"] for rank in lost["per_rank"]] == ["waiting", "crashed"]
            assert (later["status"], later["reason"].partition(":")[0]) == ("failed", "after losing node2")
        assert cluster.leftovers() == []
        assert set(cluster.jobs()) <= {"COMPLETING"}
