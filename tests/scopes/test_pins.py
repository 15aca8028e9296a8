"""Pin sixteen kernels, then edit them: each harmful edit must fail its kernel, and no harmless one may fail any."""

import json
import re
from pathlib import Path

import pytest

from tests.kernels import analysed, nvcc
from tests.support import warplens
from warplens.analysis.result import Status

MUTATION = re.compile(r"/\*(\w+)(?:@(\w+))?=(.*?)\*/(.*?)/\*\*/")
SOURCE = Path(__file__).with_name("pinned.cu").read_text().split("\n", 1)[1]


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    nvcc()
    path = tmp_path_factory.mktemp("pins") / "k.cu"
    path.write_text(SOURCE)
    done = warplens("pin", "--write", path)
    assert done.returncode == 0 and done.stdout.count(": wrote ") == 16, done.stdout + done.stderr
    return path


def failing(path, text):
    analysis = analysed(path, text)
    assert {each.code for each in analysis.diagnostics} <= {"check-failed", "in-callee"}, analysis.diagnostics
    assert len(analysis.results) == 17
    return {each.kernel.item.name for each in analysis.results if each.status is not Status.PASSED}


def test_pins_are_few_pass_as_written_and_are_written_once(pinned):
    text = pinned.read_text()
    assert failing(pinned, text) == set()
    assert re.sub(r"(?m)^ *// CHECK.*\n", "", text) == SOURCE and text.count("// CHECK") <= 16 * 8
    again = json.loads(warplens("pin", "--format", "json", pinned).stdout)
    assert [each["insertions"] for each in again["kernels"]] == [[]] * 16


@pytest.mark.parametrize("kind", ["scalar", "unroll", "double", "local", "division", "matrix"])
def test_a_harmful_edit_fails_its_kernel_alone(pinned, kind):
    text = pinned.read_text()
    edited = {
        each[2] or re.findall(r"__global__ void (\w+)", text[: each.start()])[-1]
        for each in MUTATION.finditer(text)
        if each[1] == kind
    }
    assert len(edited) >= 2
    assert failing(pinned, MUTATION.sub(lambda each: each[3] if each[1] == kind else each[0], text)) == edited


@pytest.mark.parametrize(
    "edits",
    [
        {"value": "renamed", "void ": "void new_", "{\n": "{  // A remark.\n\n"},
        {"3.25f": "2.0f", "37": "1000"},
        {"3.25f": "-0.125f", "37": "8", "256": "128"},
    ],
)
def test_harmless_edits_fail_nothing(pinned, edits):
    text = pinned.read_text()
    for old, new in edits.items():
        text = text.replace(old, new)
    assert failing(pinned, text) == set()


def test_writing_keeps_every_byte_and_the_line_endings(tmp_path):
    nvcc()
    data = b"\xef\xbb\xbf__global__ void k(int* y, int n) {  // caf\xe9\r\n\tfor (int i = 0; i < n; i++) y[i]++;\r\n}"
    (path := tmp_path / "k.cu").write_bytes(data)
    path.chmod(0o640)
    (tmp_path / "link.cu").symlink_to(path)
    printed = warplens("pin", path).stdout
    assert "k.cu:2: k\n// CHECK-COUNT-4[loop]: ld.global\n" in printed and path.read_bytes() == data
    assert warplens("pin", "--write", tmp_path / "link.cu").returncode == 0
    assert re.sub(rb"\t?// CHECK[^\r\n]*\r\n", b"", path.read_bytes()) == data != path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o640 and warplens("check", path).returncode == 0


@pytest.mark.parametrize(
    ("text", "words", "said"),
    [
        ("__global__ void k() { oops; }", [], "oops"),
        ("__global__ void k(int* y) { *y = 1; }", ["--kernel", "j"], "no kernel named 'j'"),
        ("template <class T> __global__ void k(T* y) {}", [], "INSTANCE"),
    ],
)
def test_nothing_is_written_without_code(tmp_path, text, words, said):
    nvcc()
    (path := tmp_path / "k.cu").write_text(text)
    done = warplens("pin", "--write", path, *words)
    assert done.returncode == 1 and said in done.stderr and path.read_text() == text
