"""pytest, CTest, cargo, notebooks and commands, each the real thing."""

import json
import subprocess
import sys
import venv

import pytest

from tests.runs.project import statuses
from tests.runs.test_launchers import mpi_program
from tests.support import program


def test_pytest_keeps_its_own_meanings(project):
    project.write("pytest.ini", "[pytest]\naddopts = -x -n 2 -v\nxfail_strict = true\nfilterwarnings = error")
    project.write(
        "tests/test_it.py",
        """
        import os, pytest

        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("busy")

        class TestClass:
            def test_fails(self):
                assert 1 == 2

        def test_teardown(bad_teardown): pass
        def test_fixture(unknown): pass
        def test_crash(): os.abort()
        def test_no_world(): assert "WORLD_SIZE" not in os.environ
        def test_capsys(capsys):
            print("hi")
            assert capsys.readouterr().out == "hi\\n"
        def test_subtests(subtests):
            for number in range(3):
                with subtests.test(number=number):
                    assert number != 1
        @pytest.mark.xfail(reason="known")
        def test_xfail(): assert False
        @pytest.mark.xfail
        def test_xpass(): pass
        """,
    )
    project.write("tests/test_skipped.py", "import pytest\npytest.importorskip('no_such_module')")
    project.write("tests/test_broken.py", "\ndef test_a(:")
    tests = project.tests("tests")
    assert {name for name, status in statuses(tests).items() if status != "failed"} == {
        *("test_no_world", "test_capsys", "test_xfail", "tests/test_skipped.py")
    }
    assert len(tests) == 11
    assert tests["TestClass::test_fails"]["line"] == project.line("tests/test_it.py", "1 == 2")
    assert tests["test_teardown"]["reason"] == "in teardown: OSError: busy"
    assert "fixture 'unknown' not found" in tests["test_fixture"]["reason"]
    assert (tests["test_xfail"]["status"], tests["test_xfail"]["reason"]) == ("skipped", "expected failure: known")
    assert "SyntaxError" in tests["tests/test_broken.py"]["reason"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"args": ["--setup-only"]}, "pytest did not call the test"),
        ({"args": ["--no-such-option"]}, "unrecognized arguments: --no-such-option"),
        ({"args": ["-k", "nothing"]}, "pytest found no tests"),
        ({"paths": ["missing_*.py"]}, "no file fits 'missing_*.py'"),
        ({"runner": "ctest"}, "has no CTestTestfile.cmake"),
        ({"command": ["./missing"]}, "can't run ./missing: No such file"),
    ],
)
def test_what_did_not_run_does_not_pass(project, keys, cause):
    project.write("test_it.py", "def test_a(): pass")
    project.suite(**keys)
    test = project.only()
    assert test["status"] == "failed"
    assert cause in test["reason"]


def test_pytest_runs_in_the_projects_python(project):
    venv.create(project.folder / ".venv", symlinks=True)
    project.env["VIRTUAL_ENV"] = ""
    project.write("test_it.py", "import sys\ndef test_a(): print(sys.prefix)")
    assert "pytest is not installed for" in project.only("test_it.py")["reason"]
    (packages,) = project.folder.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(pytest.__path__[0].removesuffix("/pytest"))
    assert project.only("test_it.py")["per_rank"][0]["output"] == f"{project.folder / '.venv'}\n"


def test_a_command(project):
    project.env["OUTER"] = "outer"
    env = 'env = { A = "x:${OUTER}:${UNSET}" }'
    project.suite(command=["sh", "-c", 'echo "$A $0"; sleep 600 &'], args=["$(id); *"], more=env)
    test = project.only()
    assert (test["status"], test["ranks"], test["per_rank"][0]["output"]) == ("passed", None, "x:outer: $(id); *\n")
    project.suite(command=["printf", "fine\\r\\nERROR: bad"], fail_regex="^ERROR: bad$")
    assert project.only()["reason"] == "its output matches fail-regex: ERROR: bad"


def test_a_python_script_as_a_command_shows_its_lines(project):
    project.write("job.py", "import os, sys, time\nif os.environ['RANK'] == sys.argv[1]:\n    1 / 0\ntime.sleep(600)")
    project.suite(command=[sys.executable, "job.py", "1"], ranks=[2])
    test = project.only()
    assert (test["failed_ranks"], test["path"], test["line"]) == ([1], "job.py", 3)
    assert "ZeroDivisionError" in test["reason"]
    project.suite(command=[sys.executable, "job.py", "none"], ranks=[2], timeout=3)
    assert [(rank["status"], rank["line"]) for rank in project.only()["per_rank"]] == [("hung", 4)] * 2


def configure(project, text):
    project.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n" + text)
    subprocess.run([program("cmake"), "-S", ".", "-B", "build"], cwd=project.folder, check=True, capture_output=True)


def test_ctest(project):
    configure(
        project,
        """
        function(shell name script)
          add_test(NAME ${name} COMMAND sh -c "${script}")
        endfunction()
        shell("a (b)" "echo ' 1/1 Test #2: fails ...   Passed    0.00 sec'")
        shell(fails "echo wrong && exit 2")
        shell(hangs "sleep 600")
        shell(own_timeout "sleep 600")
        shell(crashes "kill -SEGV $$")
        shell(skips "exit 77")
        shell(disabled true)
        shell(will_fail false)
        shell(bad_words "echo oops")
        shell(no_good_words "echo oops")
        shell(logs_error "echo ERROR: x")
        shell(needs_fixture "test -e made")
        shell(setup "touch made")
        shell(on_nvidia true)
        shell(on_two true)
        add_test(NAME missing COMMAND /no/such/program)
        set_tests_properties(own_timeout PROPERTIES TIMEOUT 0.2)
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(disabled PROPERTIES DISABLED ON)
        set_tests_properties(will_fail PROPERTIES WILL_FAIL ON)
        set_tests_properties(bad_words PROPERTIES FAIL_REGULAR_EXPRESSION oops)
        set_tests_properties(no_good_words PROPERTIES PASS_REGULAR_EXPRESSION "good;fine")
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP f)
        set_tests_properties(needs_fixture PROPERTIES FIXTURES_REQUIRED f LABELS quick)
        set_tests_properties(on_nvidia PROPERTIES LABELS requires-gpu-nvidia)
        set_tests_properties(on_two PROPERTIES LABELS "requires-gpu-nvidia;requires-multiple-devices")
        """,
    )
    project.pretend_gpus(80)
    project.suite(runner="ctest", paths=["build"], fail_regex="^ERROR", more='[[suite.test]]\nmatch="hangs"\ntimeout=1')
    assert statuses(project.tests("--label", "quick")) == {"needs_fixture": "passed"}
    tests = project.tests()
    assert statuses(tests) == {
        **dict.fromkeys(("a (b)", "will_fail", "needs_fixture", "setup", "on_nvidia"), "passed"),
        **dict.fromkeys(("fails", "crashes", "bad_words", "no_good_words", "logs_error", "missing"), "failed"),
        **dict.fromkeys(("hangs", "own_timeout"), "timeout"),
        **dict.fromkeys(("skips", "disabled", "on_two"), "skipped"),
    }
    failed = tests["fails"]
    assert (failed["path"], failed["line"]) == ("CMakeLists.txt", project.line("CMakeLists.txt", "shell(fails"))
    assert failed["per_rank"][0]["output"] == "wrong\n"
    assert "/no/such/program" in tests["missing"]["reason"]
    assert statuses(project.tests("--list", "-k", "on_", "--device", "mi300x:2")) == {
        "on_nvidia": "skipped",
        "on_two": "skipped",
    }


def test_ctest_on_ranks(project):
    mpi_program(project, "mpich")
    configure(project, "\n".join(f"add_test(NAME {word} COMMAND ../sum {word})" for word in ("a", "assert", "b")))
    tests = project.tests("build", "--ranks", "2")
    assert statuses(tests) == {"a": "passed", "assert": "failed", "b": "passed"}
    assert tests["assert"]["failed_ranks"] == [1]


def test_cargo(project):
    program("cargo")
    manifest = '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n[features]\ncuda = []\n'
    project.write("c/Cargo.toml", manifest + '[[test]]\nname = "plain"\nharness = false')
    project.write("c/src/lib.rs", "/// ```\n/// assert!(true);\n/// ```\npub mod unit;")
    project.write("c/src/unit.rs", "\n#[test]\nfn passes() {}")
    project.write("c/tests/plain.rs", "fn main() { std::process::exit(3) }")
    project.write(
        "c/tests/it.rs",
        """
        #[test] fn fails() {
            assert_eq!(1, 2);
        }
        #[test] fn crashes() { std::process::abort() }
        #[test] fn leaves() { std::process::exit(0) }
        #[test] fn hangs() { loop { std::thread::park() } }
        #[test] #[ignore = "slow"] fn ignored() {}
        #[test] #[cfg(feature = "cuda")] fn on_gpu() {}
        """,
    )
    project.suite(runner="cargo", paths=["c"], more='[[suite.test]]\nmatch = "hangs"\ntimeout = 1')
    tests = project.tests()
    assert statuses(tests) == {
        **dict.fromkeys(("unit::passes", "documentation tests"), "passed"),
        **dict.fromkeys(("fails", "crashes", "leaves", "plain"), "failed"),
        "hangs": "timeout",
        "ignored": "skipped",
    }
    assert (tests["fails"]["path"], tests["fails"]["line"]) == ("c/tests/it.rs", 2)
    assert (tests["unit::passes"]["path"], tests["unit::passes"]["line"]) == ("c/src/unit.rs", 2)
    assert tests["ignored"]["reason"] == "ignored, slow"
    assert "SIGABRT" in tests["crashes"]["reason"]
    assert project.tests("--list")["ignored"]["status"] == "skipped"
    assert not project.report("-k", "on_gpu")["ok"]
    project.suite(runner="cargo", paths=["c"], args=["--features", "cuda", "--test", "it"], ranks=[2])
    assert statuses(project.tests("-k", "on_gpu")) == {"on_gpu": "passed"}
    project.write("c/tests/it.rs", "\n#[test]\nfn a() { nothing() }")
    broken = project.only()
    assert (broken["status"], broken["path"], broken["line"]) == ("failed", "c/tests/it.rs", 2)


def notebook(project, name, *sources):
    cells = [
        {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": [], "source": text.splitlines(True)}
        for text in sources
    ]
    return project.write(
        name, json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)
    )


def test_notebooks(project):
    project.write("books/data.txt", "beside")
    # Together these cells outlast the limit, which is for each one.
    passing = notebook(
        project, "books/a.ipynb", "print(open('data.txt').read())", *["import time; time.sleep(1.5)"] * 3
    )
    notebook(project, "books/fails.ipynb", "x = 1", "y = 2\nassert x == y, 'differ'\nz = 3")
    notebook(project, "books/dies.ipynb", "import os; os._exit(0)")
    notebook(project, "books/hangs.ipynb", "x = 1", "import time; time.sleep(600)")
    notebook(project, "books/empty.ipynb")
    notebook(project, "books/.ipynb_checkpoints/a.ipynb", "1 / 0")
    project.write("books/broken.ipynb", "{")
    before = passing.read_text()
    project.suite(runner="notebook", paths=["books"], timeout=4)
    tests = {name.removeprefix("books/").removesuffix(".ipynb"): test for name, test in project.tests().items()}
    assert statuses(tests) == {
        "a": "passed",
        **dict.fromkeys(("fails", "dies", "broken"), "failed"),
        "hangs": "timeout",
        "empty": "skipped",
    }
    assert "beside\n" in tests["a"]["per_rank"][0]["output"]
    assert tests["fails"]["reason"] == "cell 2: AssertionError: differ"
    assert tests["fails"]["line"] == project.line("books/fails.ipynb", "differ")
    assert tests["hangs"]["line"] == project.line("books/hangs.ipynb", "sleep")
    assert tests["dies"]["reason"] == "cell 1: the kernel died"
    assert passing.read_text() == before
