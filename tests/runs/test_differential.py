"""Generated suites, under the bare runner and under warplens. Set WARPLENS_SEEDS to try more of them.

Each oracle reads the runner's own summary, and applies only the differences that the manual lists.
"""

import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from tests.runs.test_runners import configure
from tests.support import program

ODD = ["a", "a-b", "b", "b-c", "c", "a b", "é→", "x::y", "[0]", "a #1", "*", "Passed", "1/1 Test #1: a", "$(id)", "-"]


def seeds(usual):
    return range(int(os.environ.get("WARPLENS_SEEDS", usual)))


def bare(project, *command, folder="."):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")} | project.env
    said = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=project.folder / folder, env=env, stdin=subprocess.DEVNULL, **said)


def assert_alike(project, done, passed, failed, skipped):
    report = project.report()
    shown = done.stdout, [(test["id"], test["status"], test["reason"]) for test in report["tests"]]
    assert len({test["id"] for test in report["tests"]}) == len(report["tests"]), shown
    expected = {"passed": passed, "failed": failed if passed + failed + skipped else 1, "skipped": skipped}
    assert report["summary"] == expected, shown
    assert report["ok"] == (done.returncode == 0 and passed > 0), shown


CONFTEST = """
    import pytest

    @pytest.fixture(scope="module", params=["a", "a-b"])
    def shared(request): return request.param

    @pytest.fixture
    def broken(): raise OSError

    @pytest.fixture
    def absent(): pytest.skip("absent")

    @pytest.fixture
    def sticky():
        yield
        raise OSError
"""
BODIES = ["pass"] * 4 + ["assert False", "pytest.skip()", "pytest.xfail()", "raise SystemExit(0)", "print('\\u2192')"]
MARKS = [""] * 5 + ["slow", "slow", "skip", "xfail", "xfail(strict=True)", "skipif(False, reason='')"]


def pytest_function(chance, name):
    fixture = chance.choice(["", "", "", "shared", "broken", "absent", "sticky", "unknown"])
    if fixture == "sticky":
        return f"def {name}(sticky): pass"
    lines, arguments, body = [], [fixture] * bool(fixture), chance.choice(BODIES)
    if mark := chance.choice(MARKS):
        lines.append(f"@pytest.mark.{mark}")
    values = chance.choice([[], [], [chance.choices(ODD, k=chance.randint(0, 3))], [["c", "b-c"], ["a-b", "a"]]])
    for argument, choices in zip("pq", values, strict=False):
        lines.append(f"@pytest.mark.parametrize({argument!r}, {choices!r})")
        arguments.append(argument)
    if values and values[0]:
        body = f"assert p != {chance.choice(values[0])!r}; {body}"
    return "\n".join([*lines, f"def {name}({', '.join(arguments)}): {body}"])


def pytest_file(chance):
    head = chance.choice([""] * 8 + ["pytest.importorskip('no_such_module')", "1 / 0"])
    functions = [pytest_function(chance, f"test_{chance.choice('abcé')}") for _ in range(chance.randint(2, 5))]
    case = f"class Case(unittest.TestCase):\n    def test_a(self): {chance.choice(BODIES)}"
    return "\n".join(["import pytest, unittest", head, *functions, case])


@pytest.mark.parametrize("seed", seeds(5))
def test_pytest(project, seed):
    chance = random.Random(seed)
    project.write("pytest.ini", "[pytest]\nmarkers = slow\naddopts = --import-mode=importlib")
    project.write("conftest.py", CONFTEST)
    for name in chance.sample(["test_a.py", "sub/test_a.py", "sub/test_b c.py", "a_test.py"], chance.randint(1, 3)):
        project.write(name, pytest_file(chance))
    args = chance.choice([[], [], ["-k", "a and not c"], ["-m", "not slow"], ["--runxfail"], ["--ignore", "sub"]])
    done = bare(project, sys.executable, "-m", "pytest", "--continue-on-collection-errors", *args)
    found = re.findall(r"(\d+) (passed|failed|error|skipped|xfailed|xpassed)", done.stdout.splitlines()[-1])
    count, teardowns = Counter({word: int(number) for number, word in found}), done.stdout.count("at teardown of")
    project.suite(args=args)
    passed, failed = count["passed"] + count["xpassed"] - teardowns, count["failed"] + count["error"]
    assert_alike(project, done, passed, failed, count["skipped"] + count["xfailed"])


SCRIPTS = ["true"] * 5 + ["false", "exit 77", "printf oops", "kill -SEGV $$", "! mkdir {own}", "mkdir {own}"]
PROPERTIES = [
    *("WILL_FAIL ON", "DISABLED ON", "SKIP_RETURN_CODE 77", "SKIP_RETURN_CODE 77", "FAIL_REGULAR_EXPRESSION oops"),
    *("PASS_REGULAR_EXPRESSION oops", "SKIP_REGULAR_EXPRESSION oops", "LABELS quick", "LABELS quick", "COST 5"),
    "REQUIRED_FILES absent",
]
CTEST_ARGS = [
    *(
        [],
        [],
        ["-R", "b"],
        ["-E", "^a"],
        ["-L", "quick"],
        ["-LE", "quick"],
        ["-I", "2,5"],
        ["-I", "1,2", "-U", "-R", "c"],
    ),
    *(["-R", "[ac]", "-FS", "f"], ["-E", "b", "-FC", ".*"], ["--tests-regex", "a", "-E", "b"]),
]
REPEATS = [[], [], *(["--repeat", f"{way}:2"] for way in ("until-pass", "until-fail", "after-timeout"))]


def ctest_folder(chance, tag, names):
    """Its tests depend only on those before them in `names`, and stand in another order."""
    tests = []
    for number, name in enumerate(names):
        script = chance.choice(SCRIPTS).format(own=f"{tag}{number}")
        properties = chance.sample(PROPERTIES, chance.choice([0, 0, 1, 2]))
        if role := {0: "SETUP", 1: "SETUP", len(names) - 1: "CLEANUP"}.get(number, chance.choice(["", "REQUIRED"])):
            properties.append(f"FIXTURES_{role} {tag}")
        if number and chance.random() < 0.4:
            earlier = chance.randrange(number)
            properties.append(f"DEPENDS [=[{names[earlier]}]=]")
            script = f"test -e ran-{earlier} && {script}"
        command = "/no/such/program" if chance.random() < 0.05 else f"sh -c [=[touch ran-{number} && {script}]=]"
        tests.append(f"add_test(NAME [=[{name}]=] COMMAND {command})\n")
        tests[-1] += f"set_tests_properties([=[{name}]=] PROPERTIES {' '.join(properties)})" * bool(properties)
    return "\n".join(chance.sample(tests, len(tests)))


@pytest.mark.parametrize("ranks", [{}, {"ranks": [1]}], ids=["alone", "on a rank"])
@pytest.mark.parametrize("seed", seeds(6))
def test_ctest(project, seed, ranks):
    chance = random.Random(seed + 1000 * bool(ranks))
    names = chance.sample(ODD, chance.randint(4, 7))
    project.write(
        "sub/CMakeLists.txt", f"add_test(NAME [=[{chance.choice(names)}]=] COMMAND {chance.choice(['true', 'false'])})"
    )
    text, args = (
        ctest_folder(chance, "f", names) + "\nadd_subdirectory(sub)",
        chance.choice(CTEST_ARGS) + chance.choice(REPEATS),
    )
    configure(project, text)
    done = bare(project, program("ctest"), *args, folder="build")
    shutil.rmtree(project.folder / "build")
    configure(project, text)
    found = re.search(r"(\d+) tests failed out of (\d+)", done.stdout)
    failed, total = map(int, found.groups()) if found else (0, 0)
    skipped, disabled = (
        len(re.findall(rf"(?m)^\t *\d+ - .* \({word}\)$", done.stdout)) for word in ("Skipped", "Disabled")
    )
    if not found:
        disabled = done.stdout.count("Not Run (Disabled)")
    project.suite(runner="ctest", paths=["build"], args=args, **ranks)
    assert_alike(project, done, total - failed - skipped, failed, skipped + disabled)


RUST_TESTS = [
    *["fn {name}() {{}}"] * 3,
    "fn {name}() {{ panic!() }}",
    "#[ignore] fn {name}() {{}}",
    '#[ignore = "slow"] fn {name}() {{ panic!() }}',
    "#[should_panic] fn {name}() {{ panic!() }}",
    "#[should_panic] fn {name}() {{}}",
    "fn {name}() -> Result<(), ()> {{ Err(()) }}",
]
CARGO_ARGS = [
    *([], ["ring"], ["--", "--skip", "large"], ["--", "--include-ignored"], ["--lib"], ["-p", "b"]),
    *(["--", "--ignored"], ["--", "--exact", "ring", "m::sum"], ["-q", "--tests", "--", "--test-threads", "1", "sum"]),
]


def rust_tests(chance):
    def some():
        names = chance.sample(["ring", "ring_large", "sum", "größe", "r#match"], chance.randint(1, 3))
        return "\n".join("#[test] " + chance.choice(RUST_TESTS).format(name=name) for name in names)

    return f"{some()}\nmod m {{\n{some()}\n}}"


@pytest.mark.parametrize("seed", seeds(1))
def test_cargo(project, seed):
    """Building is what costs, so one workspace is run with every choice of arguments."""
    chance = random.Random(seed)
    project.write("Cargo.toml", '[workspace]\nmembers = ["a", "b"]\nresolver = "2"\n[profile.test]\ndebug = false')
    for name in "ab":
        lib = chance.choice(["", "", "test = false", "doctest = false"])
        project.write(
            f"{name}/Cargo.toml", f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n[lib]\n{lib}'
        )
        doc = chance.choice(["", "/// ```\n/// ```\n", "/// ```\n/// panic!();\n/// ```\n"])
        project.write(f"{name}/src/lib.rs", f"{doc}pub fn f() {{}}\n{rust_tests(chance)}")
        project.write(f"{name}/tests/t.rs", rust_tests(chance))
    for args in CARGO_ARGS:
        done = bare(project, program("cargo"), "test", "--no-fail-fast", *(word for word in args if word != "-q"))
        totals = re.findall(r"(?m)^test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored", done.stdout)
        project.suite(runner="cargo", args=args)
        assert_alike(project, done, *(sum(map(int, column)) for column in zip(*totals, strict=True)))
