"""Each entry of a folder in GROUPS is a file or a project that states its own right result in `//~` lines.

These open the file that is checked:

    //~ result PASSED FAILED SKIPPED
    //~ exit N
    //~ command lint       in place of `check`
    //~ args …
    //~ env NAME=VALUE …
    //~ says TEXT          somewhere in the output
    //~ creates nothing
    //~ any diagnostics    else each error and warning must be expected

`//~^ [maybe] error|warning [at COLUMN][: TEXT]` expects one diagnostic on the line above, with TEXT in its code, its
message or its notes. Each further `^` points one line higher.
"""

import json
import re
import shlex

import pytest

from tests.kernels import ODD_NAME, nvcc
from tests.support import FIXTURES, warplens

GROUPS = ("cases", "truth", "setup", "scopes", "findings")
CASES = [case for group in GROUPS for case in sorted(FIXTURES.glob(f"{group}/*"))]
EXPECTATION = re.compile(
    r"//~(?P<up>\^+) (?P<maybe>maybe )?(?P<severity>\w+)(?: at (?P<column>\d+))?(?:: (?P<text>.*))?"
)


def lay_out(case, root, respell=bytes):
    members = [each for each in case.rglob("*") if each.is_file()] if case.is_dir() else [case]
    files = {}
    for member in members:
        name = str(member.relative_to(case)) if case.is_dir() else case.name
        copy = root / name.replace("ODD_NAME", ODD_NAME)
        copy.parent.mkdir(parents=True, exist_ok=True)
        files[copy] = member.read_text().replace("@ROOT@", str(root))
        copy.write_bytes(respell(files[copy].encode()))
    return files


def assert_right(case, root, *arguments, respell=bytes):
    files = lay_out(case, root, respell)
    (main,) = (path for path, text in files.items() if text.startswith("//~ "))
    stated = dict(re.findall(r"(?m)^//~ (\w+) ?(.*)", files[main]))
    variables = dict(each.split("=", 1) for each in shlex.split(stated.get("env", "")))
    words = [stated.get("command", "check"), main, "--format=json", *shlex.split(stated.get("args", ""))]
    done = warplens(*words, *arguments, cwd=root, env=variables)
    output = done.stdout + done.stderr

    counts = [int(each) for each in stated.get("result", "").split()]
    if counts or "exit" in stated:
        assert done.returncode == int(stated.get("exit") or counts[1] > 0), output
    assert stated.get("says", "") in output
    if "creates" in stated:
        assert {each for each in root.rglob("*") if each.is_file() or not any(each.iterdir())} == set(files)
    if stated.get("exit") == "2":
        return
    report = json.loads(done.stdout)
    if counts:
        assert [report["summary"][key] for key in ("passed", "failed", "skipped")] == counts, report["diagnostics"]

    left = report["diagnostics"]
    for path, text in files.items():
        for number, line in enumerate(text.split("\n"), 1):
            if wanted := EXPECTATION.fullmatch(line.strip()):
                above = number - len(wanted["up"])
                fitting = [each for each in left if root / each["path"] == path and fits(each, above, wanted)]
                assert len(fitting) == 1 or wanted["maybe"], (line, report["diagnostics"])
                left = [each for each in left if each not in fitting]
    unwanted = () if "any" in stated else ("error", "warning")
    assert [each for each in left if each["severity"] in unwanted] == [], left


def fits(diagnostic, line, wanted):
    said = " ".join([diagnostic["code"], *(each["message"] for each in [diagnostic, *diagnostic["notes"]])])
    return (
        (diagnostic["line"], diagnostic["severity"]) == (line, wanted["severity"])
        and diagnostic["column"] == int(wanted["column"] or diagnostic["column"])
        and (wanted["text"] or "") in said
    )


def named(*names):
    return [pytest.param(FIXTURES / "cases" / name, id=name) for name in names]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}-{case.name}")
def test_case(case, tmp_path):
    assert_right(case, tmp_path)


@pytest.mark.parametrize("version", ["12.9", "wheels"])
@pytest.mark.parametrize(
    "case",
    named(
        "instances.cu", "columns.cu", "bad_asm.cu", "budgets.cu", "sass.cu", "equals_kinds.cu", "filecheck", "odd_name"
    ),
)
def test_case_with_another_nvcc(case, version, tmp_path):
    assert_right(case, tmp_path, "--nvcc", nvcc(version))


SAVED_AS = {
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "latin-1": lambda data: re.sub(rb"(?m)^(//~.*)$", b"\\1 caf\xe9 \x85", data).replace("/* é".encode(), b"/* \xe9"),
    "form-feed": lambda data: re.sub(rb"(?m)^(//~.*)$", b"\\1\x0c\x0b\xe2\x80\xa8", data).replace(b"\n\n", b"\n\x0c\n"),
    "no-final-newline": lambda data: data.rstrip(b"\n"),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("case", named("columns.cu", "templates.cu", "header_error"))
def test_case_as_people_save_it(case, way, tmp_path):
    assert_right(case, tmp_path, respell=SAVED_AS[way])
