"""A verdict for each test and rank, on real ranks."""

import os
import re
import signal
import threading
import time
from xml.etree import ElementTree

import pytest

from tests.runs.project import statuses, wait_for
from warplens.commands.context import Context
from warplens.commands.test import OPTIONS, run
from warplens.process import Cancelled

CONFTEST = """
    import os, pytest

    @pytest.fixture(scope="session")
    def barrier():
        if "TORCHELASTIC_RUN_ID" in os.environ:
            import torch.distributed
            torch.distributed.init_process_group("gloo")
            yield torch.distributed.barrier
            torch.distributed.destroy_process_group()
        else:
            from mpi4py import MPI
            yield MPI.COMM_WORLD.Barrier
"""
HEAD = """
    import ctypes, os, subprocess, sys, time, pytest
    RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    LAST = RANK == SIZE - 1
"""
# The first test of each fresh world pays for starting the library, so a quick one comes before the hang.
FAULTS = """
    def test_fails(barrier):
        print("said by", RANK)
        barrier()
        assert not LAST, "wrong sum"
        barrier()  # waits for a failure

    def test_crashes(barrier):
        barrier()
        if LAST:
            ctypes.string_at(0)
        barrier()

    def test_skips(barrier):
        barrier()
        if LAST:
            pytest.skip("no second GPU")

    def test_passes(barrier):
        barrier()

    def test_hangs(barrier):
        if LAST:
            time.sleep(600)
        barrier()  # waits for a hang
"""


def write(project, tests, **keys):
    project.write("conftest.py", CONFTEST)
    project.write("test_it.py", HEAD + tests)
    project.suite(**{"paths": ["test_*.py"], "ranks": [2], **keys})


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("launcher", ["mpi", "torchrun"])
def test_each_kind_of_fault_is_pinned_on_its_rank_and_line(project, launcher, ranks):
    rule = '[[suite.test]]\nmatch = "*hangs"\ntimeout = 2'
    write(project, FAULTS, launcher=launcher, ranks=[ranks], timeout=120, more=rule)
    tests, last = project.tests(), ranks - 1
    assert statuses(tests) == {
        "test_fails": "failed",
        "test_crashes": "failed",
        "test_skips": "failed" if ranks > 1 else "skipped",
        "test_passes": "passed",
        "test_hangs": "timeout",
    }

    def line(text):
        return project.line("test_it.py", text)

    failed, crashed, hung = tests["test_fails"], tests["test_crashes"], tests["test_hangs"]
    assert (failed["failed_ranks"], failed["path"], failed["line"]) == ([last], "test_it.py", line("wrong sum"))
    assert failed["reason"] == f"rank {last}: AssertionError: wrong sum"
    waiting = [(rank["status"], rank["line"]) for rank in failed["per_rank"][:last]]
    assert waiting == [("waiting", line("waits for a failure"))] * last
    for rank in failed["per_rank"]:
        assert [text for text in rank["output"].split("\n") if "said" in text] == [f"said by {rank['rank']}"]
    assert (crashed["failed_ranks"], crashed["line"]) == ([last], line("string_at"))
    assert "SIGSEGV" in crashed["reason"]
    assert [rank["line"] for rank in hung["per_rank"]] == [line("waits for a hang")] * last + [line("sleep(600)")]
    assert hung["failed_ranks"] == []
    assert tests["test_skips"]["reason"] == f"skipped on rank {last} only: " * (ranks > 1) + "no second GPU"


def test_no_later_collective_releases_a_waiting_rank(project):
    write(
        project,
        """
    @pytest.fixture
    def synced(barrier):
        yield
        barrier()

    def test_fails_before_a_teardown(barrier, synced):
        assert not LAST
        barrier()
        assert False, "released by the other rank's teardown"

    def test_skips_while_the_other_waits(barrier):
        barrier()
        if LAST:
            pytest.skip("no")
        barrier()

    def test_first(barrier):
        barrier()

    def test_returns_early(barrier):
        if not LAST:
            barrier()

    def test_would_release_it(barrier):
        barrier()
    """,
        more='[[suite.test]]\nmatch = "*early"\ntimeout = 1',
    )
    tests = project.tests()
    assert list(statuses(tests).values()) == ["failed", "failed", "passed", "timeout", "passed"]
    assert tests["test_fails_before_a_teardown"]["failed_ranks"] == [1]
    assert [rank["status"] for rank in tests["test_returns_early"]["per_rank"]] == ["hung", "passed"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("os._exit(0)", "exited with status 0 without reporting"),
        ("pytest.exit('bye', returncode=0)", "pytest stopped without reporting: Exit: bye"),
        ("sys.exit(0)", "SystemExit"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("barrier.__self__.Abort(0)", "MPI_Abort"),
    ],
)
def test_a_rank_that_leaves_never_passes(project, statement, cause):
    write(project, f"\n    def test_a(barrier):\n        if LAST: {statement}\n    def test_b(barrier): barrier()")
    tests = project.tests()
    assert statuses(tests) == {"test_a": "failed", "test_b": "passed"}
    assert tests["test_a"]["failed_ranks"] == [1]
    assert cause in tests["test_a"]["reason"]


@pytest.mark.parametrize(
    ("text", "cause", "culprits"),
    [
        ("import no_such_module", "collection error: ModuleNotFoundError: No module named 'no_such_module'", [0, 1]),
        ("if LAST: 1 / 0", "rank 1: collection error: ZeroDivisionError", [1]),
        ("if LAST: os._exit(0)\n    time.sleep(600)", "rank 1: exited with status 0 without reporting", [1]),
        ("if LAST: pytest.skip('no', allow_module_level=True)", "skipped on rank 1 only: no", []),
        ("if LAST:\n        def test_b(): pass", "different tests: test_it.py::test_b only on rank 1", []),
    ],
)
def test_faults_in_collection_name_their_cause(project, text, cause, culprits):
    write(project, f"    {text}\n    def test_a(): pass")
    test = project.only()
    assert (test["status"], test["failed_ranks"]) == ("failed", culprits)
    assert cause in test["reason"]


def test_a_crash_after_the_last_test_fails_the_run(project):
    write(project, "    import atexit\n    if LAST: atexit.register(os.abort)\n    def test_a(): pass")
    tests = project.tests()
    assert statuses(tests) == {"test_a": "passed", "s": "failed"}
    assert tests["s"]["reason"] == "after the last test: rank 1: crashed with SIGABRT"


def test_an_ended_world_leaves_no_shared_memory(project):
    write(
        project,
        "    def test_a(barrier):\n        os.system(f'grep shm /proc/{os.getpid()}/maps')\n        assert not LAST",
    )
    segments = re.findall(r"/dev/shm/mpich_\w+$", project.only()["per_rank"][0]["output"], re.MULTILINE)
    assert segments
    assert not any(map(os.path.exists, segments))


def test_a_match_of_fail_regex_does_not_wait_for_the_timeout(project):
    project.suite(command=["sh", "-c", "[ $RANK = 1 ] && echo ERROR: x; sleep 600"], ranks=[2], fail_regex="^ERROR")
    test = project.only()
    assert [rank["status"] for rank in test["per_rank"]] == ["waiting", "failed"]
    assert test["seconds"] < 60


def test_a_run_of_skips_exits_1(project):
    write(project, "    def test_a(): pytest.skip('one GPU')")
    done = project.run("test")
    assert done.returncode == 1
    assert "SKIP: test_a (2 ranks): one GPU" in done.stdout
    assert "nothing ran" in done.stdout


def test_endless_output_is_bounded_and_all_of_it_is_searched(project):
    write(
        project,
        """
    def test_buried():
        flood = "x" * 99 + "\\n"
        print(flood * 50_000 + "ERROR: lost\\n" * LAST + flood * 50_000 + "the end")
    def test_loud():
        print("x" * 5_000_000)
    def test_endless():
        while True: print("y" * 1000)
    """,
        fail_regex="^ERROR:",
        more='[[suite.test]]\nmatch = "*endless"\ntimeout = 1',
    )
    tests = project.tests()
    assert list(statuses(tests).values()) == ["failed", "passed", "timeout"]
    assert tests["test_buried"]["reason"] == "rank 1: its output matches fail-regex: ERROR: lost"
    assert tests["test_buried"]["per_rank"][0]["output"].endswith("the end\n")
    assert all(len(rank["output"]) < 140_000 for test in tests.values() for rank in test["per_rank"])


def test_names_and_output_stay_text(project):
    write(
        project,
        """
    @pytest.mark.parametrize("name", ["<b>&]]>$(id)"])
    def test_a(name):
        os.write(1, b"</system-out>\\x1b]0;title\\x07\\x00\\xff\\n")
        assert not LAST
    """,
    )
    case = ElementTree.fromstring(project.run("test", "--format", "junit").stdout).find("testsuite/testcase")
    assert case.get("name") == "test_a[<b>&]]>$(id)] (2 ranks)"
    assert case.find("failure").get("message") == "rank 1: assert not True"
    assert "--- rank 1 ---\n</system-out>" in case.find("system-out").text
    assert "| </system-out>\\x1b]0;title\\x07" in project.run("test").stdout


STUBBORN = """
    def test_a(barrier):
        subprocess.Popen(["setsid", "-f", "sh", "-c", "trap '' TERM; sleep 600"])
        barrier()
        open("started", "w").close()
        if LAST:
            time.sleep(600)
        barrier()
"""


@pytest.mark.parametrize(
    ("launcher", "number"),
    [("mpi", signal.SIGINT), ("mpi", signal.SIGTERM), ("mpi", signal.SIGKILL), ("torchrun", signal.SIGKILL)],
)
def test_no_process_outlives_an_interrupt(project, launcher, number):
    write(project, STUBBORN, launcher=launcher, timeout=300)
    with project.start("test") as process:
        assert wait_for((project.folder / "started").exists, 120)
        assert process.poll() is None
        process.send_signal(number)
        assert process.wait(60) != 0
    assert project.survivors() == []


def test_an_editor_sees_progress_and_can_cancel(project, monkeypatch):
    write(project, "    def test_first(): assert not LAST\n" + STUBBORN, timeout=300)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    said = []
    context = Context(project.folder, progress=lambda *step: said.append(step))

    def cancel():
        wait_for((project.folder / "started").exists, 120)
        time.sleep(0.1)
        context.cancel.cancel()

    threading.Thread(target=cancel).start()
    with pytest.raises(Cancelled):
        run(OPTIONS(paths=("s",), ranks=(2,)), context)
    assert (1, 2, "test_first (2 ranks): failed (1 failed so far)") in said
    assert project.survivors() == []
