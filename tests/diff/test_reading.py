"""What a person reads: regressions with their lines, aligned code, Markdown and annotations."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.kernels import write
from tests.repositories import commit, compared
from tests.support import warplens

SOURCE = """\
__global__ void grown(float* y, const float* x, int n) {
    float sum = 0;
    /* 3 */
    for (int i = 0; i < n; ++i) sum += x[i] * x[i + threadIdx.x];
    for (int i = 0; i < n; ++i) if (y[i] > sum) y[i] = sum;
}
__global__ void narrow(float4* y, const float* x) {
    *y = *(const float4*)x;
}
__global__ void stacked(float* y, int n) {
    float a[64];
    for (int i = 0; i < 64; ++i) a[i] = y[i] * i;
    *y = a[3];
}
__global__ void crowded(float* y) {
    __shared__ float tile[64];
    tile[threadIdx.x] = *y; __syncthreads(); *y = tile[1];
}
__global__ void matrix(double* y) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1},{%0},{%1},{%0,%1};" : "+d"(y[0]), "+d"(y[1]));
}
__global__ void __launch_bounds__(1024, 1) spilled(float* y, int n) {
    float a[40] = {};
    for (int k = 0; k < n; ++k) _Pragma("unroll") for (int i = 0; i < 40; ++i) a[i] = a[i] * a[(i + 7) % 40] + y[k];
    _Pragma("unroll") for (int i = 0; i < 40; ++i) y[i] = a[i];
}
__global__ void widened(float4* y, const float* x) { *y = {x[0], x[1], x[2], x[3]}; }
__global__ void idle(int* p) { while (*p) ++p; p[1] = 1; }
"""
EDITS = {
    "/* 3 */": "if (x[n] < 0) y[n] = x[n] * 2 + __sinf(x[n + 1]);",
    "{x[0], x[1], x[2], x[3]}; }": "*(const float4*) x; }",
    "*(const float4*)x;": "{x[0], x[1], x[2], x[3]};",
    "*y = a[3]": "for (int i = 0; i < n; ++i) a[i % 64] += y[i]; *y = a[n]",
    "tile[64]": "tile[12000]",
    'asm("mma': '*y = 1; // asm("mma',
    "(1024, 1)": "(1024, 2)",
}
FOLDER = "a|b <img src=x> *c*, `d`"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, text = commit(tmp_path_factory.mktemp("project"), {f"{FOLDER}/a.cu": SOURCE}), SOURCE
    for old, new in EDITS.items():
        text = text.replace(old, new)
    write(folder, {f"{FOLDER}/a.cu": text})
    return folder


def test_each_regression_has_its_line_and_the_worst_come_first(project):
    kernels = compared(project)["kernels"]
    said = {each["kernel"]: "; ".join(each["regressions"]) for each in kernels}
    for name, pattern in {
        "narrow": r"narrower global loads: 32 bits in place of 128, from line 8",
        "stacked": r"takes 256 B of stack, up from 0, from line 1[23](;.*)?",
        "crowded": r"occupancy falls from 100% to 38% with 48000 B of shared memory, from line 15",
        "matrix": r"lost its 1 matrix instruction, from the old line 20",
        "spilled": r"spills \d+ B, up from 0, from line 2[2-5](;.*)?",
        **dict.fromkeys(["grown", "widened", "idle"], ""),
    }.items():
        assert re.fullmatch(pattern, said[name]), said[name]
    worst, *_, bad, good, same = said
    assert (worst, bad, good, same) == ("spilled", "grown", "widened", "idle")


@pytest.mark.parametrize("code", ["ptx", "sass"])
def test_a_few_new_instructions_are_few_changed_lines(project, code):
    (grown,) = compared(project, kernel=["grown"], code=code)["kernels"]
    marks = "".join(line[0] for line in grown["code"]["lines"])
    growth = marks.count("+") - marks.count("-")
    assert grown["code"]["language"] == code and marks.count(" ") > 80
    assert 8 <= growth <= len(marks.replace(" ", "")) <= 3 * growth


def test_only_a_finding_that_is_new_is_a_regression_and_each_side_has_its_own_header(tmp_path):
    def header(*lines):
        return "__device__ inline void scale(float* y) {\n" + "".join(f"    {each}\n" for each in lines) + "}\n"

    known, source = "y[0] *= 0.1;", '#include "scale.h"\n__global__ void k(float* y) { scale(y); }\n'
    commit(tmp_path, {"a.cu": source, "scale.h": header(known, "y[1] += 0.3f;")})
    write(tmp_path, {"scale.h": header("", "y[2] *= 0.7;  // ALLOW: double-math", "y[1] += 0.3;", known)})
    assert compared(tmp_path)["kernels"][0]["regressions"] == ["computes in double, from line 4 of scale.h"]


def test_the_exit_status_and_the_table(project):
    done = warplens("diff", "--code", "ptx", "--fail-on", "regression", "--kernel", "narrow", cwd=project)
    assert done.returncode == 1 and re.search(r"(?m)^changed +narrow +sm_80 .* \d+ -> \d+ +a\|b.*a.cu:7$", done.stdout)
    assert "@@ ptx of a.cu:8 @@" in done.stdout and done.stdout.endswith("RESULT: 1 changed; 1 with regressions\n")
    found = [compared(project, kernel=["widened"], fail_on=each)["ok"] for each in (None, "regression", "change")]
    assert found == [True, True, False]


def test_a_pull_request_gets_a_table_and_annotations_in_which_names_stay_text(project):
    page = (
        MarkdownIt()
        .enable("table")
        .render(warplens("diff", "--format", "markdown", "--code", "sass", cwd=project).stdout)
    )
    assert (page.count("<tr>"), page.count("<td>"), page.count('class="language-diff"')) == (8, 70, 7)
    assert "<code>a|b &lt;img src=x&gt; *c*, `d`/a.cu:7</code>" in page and "<img" not in page

    lines = warplens("diff", "--format", "github", cwd=project / FOLDER).stdout.splitlines()
    place = "file=a|b <img src=x> *c*%2C `d`/a.cu,line=8,col=1,title=warplens"
    assert f"::warning {place}::narrow (sm_80) narrower global loads: 32 bits in place of 128" in lines
