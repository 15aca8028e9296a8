"""Each entry of fixtures/cases is a file or a project that states its own right result in `//~` lines.

`//~ result PASSED FAILED SKIPPED`, `//~ exit N`, `//~ args …`, `//~ quiet` (no warning), `//~ any diagnostics` and
`//~ creates nothing` open the file that is checked. `//~^ [maybe] error|warning [at COLUMN][: TEXT]` expects one
diagnostic on the line above.
"""

import json
import re
import shlex

import pytest

from tests.kernels import ODD_NAME, nvcc
from tests.support import FIXTURES, warplens

CASES = sorted((FIXTURES / "cases").iterdir())
EXPECTATION = re.compile(r"//~\^ (?P<maybe>maybe )?(?P<severity>\w+)(?: at (?P<column>\d+))?(?:: (?P<text>.*))?")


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
    done = warplens("check", main, "--format=json", *shlex.split(stated.get("args", "")), *arguments, cwd=root)
    report = json.loads(done.stdout)

    counts = [int(each) for each in stated.get("result", "").split()]
    if counts:
        assert list(report["summary"].values()) == counts, report["diagnostics"]
    if counts or "exit" in stated:
        assert done.returncode == int(stated.get("exit") or counts[1] > 0)
    if "creates" in stated:
        assert {each for each in root.rglob("*") if each.is_file()} == set(files)

    left = report["diagnostics"]
    for path, text in files.items():
        for above, line in enumerate(text.split("\n")):
            if wanted := EXPECTATION.fullmatch(line):
                fitting = [each for each in left if root / each["path"] == path and fits(each, above, wanted)]
                assert len(fitting) == 1 or wanted["maybe"], (line, report["diagnostics"])
                left = [each for each in left if each not in fitting]
    unwanted = () if "any" in stated else ("error", "warning") if "quiet" in stated else ("error",)
    assert [each for each in left if each["severity"] in unwanted] == []


def fits(diagnostic, line, wanted):
    said = " ".join(each["message"] for each in [diagnostic, *diagnostic["notes"]])
    return (
        (diagnostic["line"], diagnostic["severity"]) == (line, wanted["severity"])
        and diagnostic["column"] == int(wanted["column"] or diagnostic["column"])
        and (wanted["text"] or "") in said
    )


def named(*names):
    return [pytest.param(FIXTURES / "cases" / name, id=name) for name in names]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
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
