"""Settings, requirements, filters and lists."""

import pytest

from tests.runs.project import statuses
from warplens.commands.context import Context
from warplens.commands.test import OPTIONS, run
from warplens.devices import parse_devices
from warplens.model import UserError
from warplens.runs.requirements import Host, parse_requirement, unmet
from warplens.runs.results import name_ranks


@pytest.mark.parametrize(
    ("requires", "devices", "met"),
    [
        ("nvidia", "t4", True),
        ("nvidia", "mi300x", False),
        ("amd", "mi300x", True),
        ("nvidia|amd", "mi300x", True),
        ("gfx942", "mi250x", False),
        ("sm_80+", "t4", False),
        ("sm_80+", "rtx5090", True),
        ("sm_80+", "mi300x", False),
        ("sm_90", "b200", False),
        ("sm_90a|sm_100f", "h100", True),
        ("sm_90a|sm_100f", "b200", True),
        ("sm_90a|sm_100f", "rtx5090", False),
        ("gpus>=2", "h100", False),
        ("gpus>=2", "h100:2", True),
        ("gpu-per-rank", "h100", False),
        ("gpu-per-rank", "h100:2", True),
        ("gpus>=2 sm_90", "h100 t4", False),
        ("gpus>=2 sm_75+", "h100 t4", True),
    ],
)
def test_requirements_on_two_ranks(requires, devices, met):
    host = Host(2, tuple(gpu for name in devices.split() for gpu in parse_devices(name)))
    assert (unmet(map(parse_requirement, requires.split()), [host]) is None) == met


def test_gpus_are_counted_over_the_job_but_a_rank_needs_one_on_its_host():
    hosts = [Host(2, parse_devices("h100:3")), Host(2, parse_devices("h100"))]
    assert unmet([parse_requirement("gpus>=4")], hosts) is None
    reason = "requires gpu-per-rank for 4 rank(s); found 4 x NVIDIA H100 (sm_90) on 2 hosts"
    assert unmet([parse_requirement("gpu-per-rank")], hosts) == reason


def test_ranks_are_named_briefly():
    assert [name_ranks(ranks) for ranks in ([2], [1, 0], [0, 4, 5, 6])] == ["rank 2", "ranks 0, 1", "ranks 0, 4-6"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rank": [2]}, "unknown key 'rank'; did you mean 'ranks'"),
        ({"ranks": [0]}, "'ranks' must hold counts from 1"),
        ({"ranks": []}, "'ranks' must hold a count"),
        ({"ranks": 2}, "'ranks' must be a list"),
        ({"runner": "gtest"}, "'runner' must be one of"),
        ({"runner": "command"}, "'command' goes with"),
        ({"runner": "notebook", "ranks": [2]}, "can't be set for notebooks"),
        ({"launcher": "mpirun"}, "'launcher' must be one of"),
        ({"requires": ["sm90"]}, "unknown requirement 'sm90'"),
        ({"timeout": 0}, "'timeout' must be more than 0"),
        ({"fail_regex": "("}, "'fail-regex' is not a regular expression"),
        ({"more": "env = { A = 1 }"}, "env: 'A' must be a string"),
        ({"more": "[[suite.test]]\ntimeout = 1"}, "[[suite.test]] 1: 'match' is missing"),
        ({"more": '[[suite]]\nname = "s"\nrunner = "pytest"'}, "is that of an earlier suite"),
    ],
)
def test_bad_settings_name_their_key(project, keys, cause):
    project.suite(**keys)
    with pytest.raises(UserError) as raised:
        run(OPTIONS(), Context(project.folder))
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "no tests were named"),
        (["typo"], "'typo' is neither a suite nor a path"),
        ([".", "--ranks", "1,x"], "'ranks' must be a list, each item a whole number"),
        ([".", "--device", "h100"], "needs --list"),
        ([".", "--launcher", "mpii"], "'launcher' must be one of"),
        (["."], "holds no pytest file"),
    ],
)
def test_bad_usage_exits_2(project, words, cause):
    done = project.run("test", *words)
    assert done.returncode == 2
    assert cause in done.stderr


def test_an_untrusted_project_is_not_even_listed(project):
    with pytest.raises(UserError, match="trust"):
        run(OPTIONS(listing=True), Context(project.folder, trusted=False))


@pytest.fixture
def teams(project):
    project.write("tests/test_a.py", "def test_one(): pass\ndef test_one_on_4_gpus(): pass")
    project.write("tests/test_b.py", "def test_one(): pass")
    more = '[[suite.test]]\nmatch = "*_4_gpus"\nrequires = ["gpus>=4"]\n[[suite]]\nname = "t"\ncommand = ["true"]'
    project.suite(kind="collectives", paths=["tests/test_*.py"], ranks=[1, 2], requires=["gpu-per-rank"], more=more)
    return project


def entries(report):
    return [(test["id"].removeprefix("tests/test_"), test["ranks"], test["status"]) for test in report["tests"]]


def test_a_list_says_what_a_device_would_run(teams):
    report = teams.report("--list", "--device", "h100", "tests/test_a.py")
    assert entries(report) == [
        ("a.py::test_one_on_4_gpus", 1, "skipped"),
        ("a.py::test_one", 1, "listed"),
        ("a.py::test_one", 2, "skipped"),
        ("a.py::test_one_on_4_gpus", 2, "skipped"),
    ]
    assert report["tests"][0]["reason"] == "requires gpus>=4; found 1 x NVIDIA H100 (sm_90)"
    assert set(statuses(teams.tests("--list", "--device", "h100:4", "--launcher", "slurm")).values()) == {"listed"}


def test_a_list_finds_tests_that_exist_only_in_a_world(project):
    skip = "if os.environ['WORLD_SIZE'] == '1': pytest.skip('alone', allow_module_level=True)"
    project.write("test_it.py", f"import os, pytest\n{skip}\ndef test_a(): 1 / 0")
    project.suite(ranks=[1, 2])
    assert entries(project.report("--list")) == [("test_it.py", 1, "skipped"), ("test_it.py::test_a", 2, "listed")]


def test_filters(teams):
    teams.pretend_gpus(90, 90)
    exact = teams.report("s", "--id", "tests/test_a.py::test_one", "--ranks", "2")
    assert entries(exact) == [("a.py::test_one", 2, "passed")]
    assert entries(teams.report("tests/test_b.py::test_one", "--ranks", "3")) == [("b.py::test_one", 3, "skipped")]
    assert entries(teams.report("--kind", "other", "--ranks", "2")) == [("t", None, "passed")]
    assert len(teams.report("-k", "4_GPUS")["tests"]) == 2
    assert teams.report("-k", "typo")["notes"] == ["nothing ran: no test fits the selection"]
    assert teams.report("--ranks", "1")["ok"]
    assert not teams.report("--ranks", "1", "--fail-on-skip")["ok"]


def test_a_suite_that_cant_be_imported_without_its_gpu_is_skipped(project):
    project.pretend_gpus()
    project.write("test_it.py", "import no_gpu_library")
    project.suite(requires=["nvidia"], ranks=[2], launcher="oshrun")
    report = project.report()
    assert not report["ok"]
    assert [(test["status"], test["reason"]) for test in report["tests"]] == [
        ("skipped", "requires nvidia; found no GPU")
    ]
