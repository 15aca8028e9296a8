"""`warplens lint` as a user runs it."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from tests.kernels import ODD_NAME, nvcc, write
from tests.support import ROOT, warplens

DOUBLE = "__global__ void scale(float* p) { p[threadIdx.x] *= 0.1; }\n"
HEADER = "template <int N> __global__ void strided(float* p) {\n    p[threadIdx.x * 16] = N;\n}\n"
USER = '#include "k.cuh"\nvoid run(float* p) { strided<1><<<1, 64>>>(p); strided<2><<<1, 64>>>(p); }\n'


@pytest.fixture(autouse=True)
def toolchain():
    nvcc()


def lint(folder, *words):
    done = warplens("lint", *words, "--format=json", cwd=folder)
    found = json.loads(done.stdout)["diagnostics"]
    return done.returncode, [(each["path"], each["line"], each["code"]) for each in found]


def test_a_folder_says_a_headers_finding_once_and_goes_past_a_broken_file(tmp_path):
    write(
        tmp_path,
        {"a.cu": USER, "b.cu": USER, "k.cuh": HEADER, "lone.cuh": DOUBLE, "z.cu": "__global__ void k() { x; }"},
    )
    found = [("k.cuh", 2, "uncoalesced"), ("z.cu", 1, "not-linted"), ("lone.cuh", 1, "double-math")]
    assert lint(tmp_path, ".") == (0, found)
    assert lint(tmp_path, ".", "--fail-on-skip") == (1, found)
    assert lint(tmp_path, "k.cuh") == (0, found[:1])
    assert lint(tmp_path, "z.cu") == (1, [("z.cu", 1, "nvcc")])
    assert lint(tmp_path, "a.cu", "--kernel", "stride") == (1, [("a.cu", 1, "nothing-linted")])


def test_findings_fail_only_when_denied_and_can_be_ignored(tmp_path):
    write(tmp_path, {"a.cu": f"// CHECK: st.global\n{DOUBLE}"})
    found = [("a.cu", 2, "double-math")]
    assert (lint(tmp_path, "a.cu"), lint(tmp_path, "a.cu", "--deny", "warnings")) == ((0, found), (1, found))
    assert warplens("check", "a.cu", "--deny", "warnings", cwd=tmp_path).returncode == 0
    write(tmp_path, {"warplens.toml": 'deny = ["warnings"]\n[lint]\nignore = ["double-math"]\n'})
    assert lint(tmp_path, "a.cu") == (0, [])
    write(tmp_path, {"warplens.toml": '[lint]\nignore = ["doubles"]\n'})
    done = warplens("lint", "a.cu", cwd=tmp_path)
    assert (done.returncode, "'doubles' is no finding; they are local-memory" in done.stderr) == (2, True)


def test_every_format_places_the_finding_in_a_file_as_people_save_it(tmp_path):
    name = f"{ODD_NAME}/é.cu"
    write(tmp_path, {name: b"\xef\xbb\xbf// caf\xe9\r\n" + DOUBLE.replace("\n", "\r\n").encode()})
    text, github, junit, sarif = (
        warplens("lint", name, "--deny=warnings", "--format", each, cwd=tmp_path).stdout
        for each in ("text", "github", "junit", "sarif")
    )
    assert text.startswith(f"{name}:2:53: warning: double-math: '0.1' is a double")
    assert text.endswith("\n  write 0.1f\nRESULT: 1 finding in 1 kernel\n")
    assert "line=2,col=53,title=warplens::double-math: " in github
    assert "'0.1' is a double" in ElementTree.fromstring(junit).find(".//failure").get("message")
    (run,) = json.loads(sarif)["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert unquote(place["artifactLocation"]["uri"]) == name
    assert place["region"] == {"startLine": 2, "startColumn": 53, "endColumn": 56}
    assert result["ruleId"] in [each["id"] for each in run["tool"]["driver"]["rules"]]
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {"text": "0.1f"}


def test_the_readme_shows_what_its_example_prints():
    shown = (ROOT / "README.md").read_text().partition("$ warplens lint examples/transpose.cu\n")[2].partition("```")[0]
    assert warplens("lint", "examples/transpose.cu", cwd=ROOT).stdout == f"{shown}RESULT: 1 finding in 1 kernel\n"
