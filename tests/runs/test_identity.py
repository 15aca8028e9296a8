"""Each test keeps its identity and its own verdict."""

import subprocess
from xml.etree import ElementTree

import pytest

from tests.runs.project import statuses
from tests.runs.test_launchers import mpi_program
from tests.runs.test_runners import configure
from tests.support import program


def by_id(report):
    assert len({(test["id"], test["ranks"]) for test in report["tests"]}) == len(report["tests"])
    return {test["id"]: test["status"] for test in report["tests"]}


def test_pytest_items_with_one_id(project):
    project.copy("pytest_param_ids")
    twins = {"test_a.py::test_pair[a-b-c] #1": "failed", "test_a.py::test_pair[a-b-c] #2": "passed"}
    others = dict.fromkeys(("test_a.py::test_pair[a-b-b-c]", "test_a.py::test_pair[a-c]"), "passed")
    assert by_id(project.report("test_a.py")) == twins | others
    # After the failure, the other twin runs in a fresh world, where a plugin has put the items in another order.
    shuffle = "if os.path.exists('ran'): items.reverse()\ndef pytest_runtest_call(): open('ran', 'w').close()"
    project.write("conftest.py", f"import os\ndef pytest_collection_modifyitems(items):\n    {shuffle}")
    assert by_id(project.report("test_a.py::test_pair[a-b-c]", "--ranks", "2")) == twins
    assert project.report("test_a.py", "--id", "test_a.py::test_pair[a-b-c] #2")["summary"]["passed"] == 1
    cases = ElementTree.fromstring(project.run("test", "test_a.py", "--format", "junit").stdout).iter("testcase")
    assert len({case.get("name") for case in cases}) == 4


def test_what_is_asked_for_must_exist(project):
    project.write("tests/test_a.py", "def test_one(): pass\ndef test_two(): pass")
    project.write("tests/sub/test_b.py", "def test_three(): pass")
    project.write("tests/test_c.py", "import pytest\npytest.importorskip('no_such_module')\ndef test_four(): pass")
    project.suite(paths=["tests"])
    for words in (["--id", "test_one", "--id", "typo"], ["tests/test_a.py::test_one", "tests/test_a.py::typo"]):
        report = project.report(*words)
        assert (report["ok"], report["summary"]["passed"]) == (False, 1)
        assert report["notes"][0].endswith("typo'")
    report = project.report("tests/sub", "tests/test_a.py::test_two", "tests/test_c.py::test_four")
    assert report["ok"]
    assert by_id(report) == {
        "tests/sub/test_b.py::test_three": "passed",
        "tests/test_a.py::test_two": "passed",
        "tests/test_c.py": "skipped",
    }


def test_a_skipped_command_excuses_no_unknown_id(project):
    project.suite(
        command=["true"], more='[[suite]]\nname = "t"\nrunner = "command"\ncommand = ["true"]\nrequires = ["gfx942"]'
    )
    report = project.report("--id", "s", "--id", "t", "--id", "typo")
    assert (report["ok"], by_id(report)) == (False, {"s": "passed", "t": "skipped"})


def test_parameters_from_a_set_are_the_same_on_every_rank(project):
    project.write(
        "test_it.py",
        """
        import os, pytest
        from mpi4py import MPI

        @pytest.mark.parametrize("pair", {(letter, 1) for letter in "abcdefgh"})
        def test_same(pair):
            assert MPI.COMM_WORLD.allgather(pair) == [pair, pair]
            assert "PYTHONHASHSEED" not in os.environ
        """,
    )
    project.env["PYTHONHASHSEED"] = ""
    report = project.report("test_it.py", "--ranks", "2")
    assert (report["summary"], report["notes"]) == ({"passed": 8, "failed": 0, "skipped": 0}, [])


def test_the_marks_of_pytest_mpi(project):
    marks = {"needs": "mpi", "needs_four": "mpi(min_size=4)", "serial": "mpi_skip"}
    tests = "".join(f"@pytest.mark.{mark}\ndef test_{name}(): 1 / 0\n" for name, mark in marks.items())
    project.write("test_it.py", "import pytest\n" + tests)
    assert list(statuses(project.tests("test_it.py", "--ranks", "2")).values()) == ["failed", "skipped", "skipped"]
    assert list(statuses(project.tests("test_it.py")).values()) == ["skipped", "skipped", "failed"]


@pytest.mark.parametrize("env", [{"PYTHONIOENCODING": "latin-1"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}])
def test_a_tests_streams_are_as_under_pytest(project, env):
    text = """
        import sys
        def test_prints(): print("\\u2192 \\ud800"); print("\\u2192", file=sys.stderr)
        def test_reads(): sys.stdin.read()
    """
    project.write("test_it.py", text)
    project.env |= env
    tests = project.tests("test_it.py")
    assert statuses(tests) == {"test_prints": "passed", "test_reads": "failed"}
    assert tests["test_prints"]["per_rank"][0]["output"] == "→ ?\n→\n"


def test_a_filter_in_cargos_args(project):
    program("cargo")
    project.copy("cargo_filter")
    report = project.report("--fail-on-skip")
    assert (by_id(report), report["ok"]) == ({"test:t::ring": "passed", "test:t::ring_large": "skipped"}, False)


def test_a_cargo_projects_own_runner(project):
    program("cargo")
    project.copy("cargo_filter")
    project.write("bin/my runner", '#!/bin/sh\necho "$1" && shift && exec "$@"').chmod(0o755)
    project.write(".cargo/config.toml", """[target.'cfg(unix)']\nrunner = ["bin/my runner", "it's me"]""")
    test = project.only("--id", "ring")
    assert (test["status"], test["per_rank"][0]["output"].split("\n")[0]) == ("passed", "it's me")


def test_a_cargo_workspace_is_built_and_run_as_a_whole(project):
    program("cargo")
    project.write("Cargo.toml", '[workspace]\nmembers = ["a", "b", "c"]\nresolver = "2"')
    project.write(".cargo/config.toml", '[env]\nFROM_CONFIG = "it\'s\\n`so`"')
    manifests = {
        "a": '[features]\nwide = []\n[[test]]\nname = "t"\nharness = false',
        "b": '[dependencies]\na = { path = "../a", features = ["wide"] }\n[lib]\ndoctest = false',
        "c": "[lib]\ntest = false",
    }
    for name, more in manifests.items():
        project.write(f"{name}/Cargo.toml", f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}')
    failing_doc = "/// ```\n/// panic!();\n/// ```\npub fn f() {}\n"
    project.write("a/src/lib.rs", '#[test]\nfn same() {\n    assert!(!cfg!(feature = "wide"));\n}')
    project.write("a/tests/t.rs", 'fn main() { std::fs::create_dir("once").unwrap() }')
    same = '#[test] fn same() { assert_eq!(std::env::var("FROM_CONFIG").unwrap(), "it\'s\\n`so`") }'
    project.write("b/src/lib.rs", failing_doc + same)
    project.write("c/src/lib.rs", failing_doc + "#[test] fn never() { panic!() }")
    report = project.report(".")
    assert by_id(report) == {"a:lib::same": "failed", "b:lib::same": "passed", "test:t": "passed", "c:doc": "failed"}
    assert (report["tests"][0]["path"], report["tests"][0]["line"]) == ("a/src/lib.rs", 3)
    assert (project.folder / "a/once").is_dir()
    on_ranks = project.report(".", "--ranks", "1", "--id", "b:lib::same")
    assert on_ranks["ok"] and "documentation tests were not run" in on_ranks["notes"][0]


def test_ctests_dependencies_hold_on_ranks(project):
    project.copy("ctest_depends_ranks")
    subprocess.run([program("cmake"), "-S", ".", "-B", "build"], cwd=project.folder, check=True, capture_output=True)
    assert list(statuses(project.tests()).items()) == [("produce", "passed"), ("compare", "passed")]


def test_ctests_fixtures_run_once_on_ranks_each_in_a_world_of_its_own(project):
    mpi_program(project, "mpich")
    logged = 'add_test(NAME {0} COMMAND sh -c "../sum {1} && echo {0} >> log-$RANK")'.format
    properties = """
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP f)
        set_tests_properties(cleanup PROPERTIES FIXTURES_CLEANUP "f;g")
        set_tests_properties(a b PROPERTIES FIXTURES_REQUIRED f)
        set_tests_properties(broken PROPERTIES FIXTURES_SETUP g)
        set_tests_properties(c PROPERTIES FIXTURES_REQUIRED g)
    """
    tests = [logged(name, "pass") for name in ("cleanup", "a", "b", "c", "setup")]
    configure(project, "\n".join([*tests, logged("broken", "assert"), properties]))
    tests = project.tests("build", "--ranks", "2", "--id", "a", "--id", "b", "--id", "c")
    assert statuses(tests) == {"a": "passed", "b": "passed", "broken": "failed", "c": "failed"}
    assert tests["c"]["reason"] == "CTest: Failed test dependencies: broken"
    assert (project.folder / "build/log-1").read_text().split() == ["setup", "a", "b", "cleanup"]


@pytest.mark.parametrize("ranks", [{}, {"ranks": [2]}])
def test_ctest_repeats(project, ranks):
    mpi_program(project, "mpich")
    run = "../sum pass" if ranks else "true"
    tests = {"second_try": "! mkdir a$RANK", "first_try": "mkdir b$RANK", "never": "false"}
    configure(project, "\n".join(f'add_test(NAME {n} COMMAND sh -c "{run} && {line}")' for n, line in tests.items()))
    project.suite(runner="ctest", paths=["build"], args=["--repeat", "until-pass:2"], **ranks)
    assert statuses(project.tests()) == {"second_try": "passed", "first_try": "passed", "never": "failed"}
    for made in project.folder.glob("build/b*"):
        made.rmdir()
    project.suite(runner="ctest", paths=["build"], args=["--repeat-until-fail", "3", "-R", "try"], **ranks)
    assert statuses(project.tests()) == {"second_try": "passed", "first_try": "failed"}
