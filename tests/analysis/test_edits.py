"""Seeded edits and truncations of real cases: no traceback, no place outside the text, no check that vanishes."""

import random
import re
from pathlib import Path

import pytest

from tests.kernels import analysed
from tests.support import FIXTURES
from warplens.checks.mistakes import mistakes
from warplens.source.attach import FILE_KINDS, attach
from warplens.source.document import read_document
from warplens.source.head import find_head
from warplens.source.instances import instantiate

SOURCES = [path.read_text() for path in sorted((FIXTURES / "cases").glob("*.cu"))]
SCRAPS = [
    *"{}()<>[];:,\"'\\#\n\t\f é𝛼",
    "/*",
    "*/",
    "//",
    "#if 1\n",
    "\n#else\n",
    "\n#endif\n",
    "__global__ ",
    "template <",
    'R"(',
    "namespace {",
]


def edited(rng):
    text = rng.choice(SOURCES)
    for _ in range(rng.randint(1, 3)):
        at, lines = rng.randrange(len(text) + 1), text.split("\n")
        line = rng.randrange(len(lines))
        text = rng.choice([
            text[:at],
            text[:at] + rng.choice(SCRAPS) + text[at:],
            text[:at] + text[at + rng.randint(1, 12) :],
            "\n".join(lines[:line] + lines[line + 1 :]),
            "\n".join([*lines[:line], rng.choice(lines), *lines[line:]]),
        ])  # fmt: skip
    return text


def assert_inside(span, text):
    lines = text.split("\n")
    assert 1 <= span.line <= len(lines)
    assert 1 <= span.column <= span.end <= len(lines[span.line - 1]) + 1


@pytest.mark.parametrize("seed", range(4))
def test_parsing(seed):
    rng = random.Random(seed)
    for _ in range(600):
        text = edited(rng)
        document = read_document(Path("/a.cu"), text)
        attached = attach(document)
        instantiate(document, {})
        find_head(text)
        for kernel in attached.kernels:
            assert_inside(kernel.item.name_span, text)
            list(mistakes(kernel, document, []))
        for each in (*document.directives, *document.warnings, *attached.diagnostics):
            assert_inside(each.span, text)
        placed = {each.line for kernel in attached.kernels for each in kernel.directives}
        placed |= {each.span.line for each in attached.diagnostics if each.is_error}
        assert placed == {each.line for each in document.directives if each.kind not in FILE_KINDS}


@pytest.mark.parametrize("seed", range(4))
def test_checking(seed, tmp_path):
    rng = random.Random(seed)
    for _ in range(12):
        text = edited(rng).replace("(.|", "(")
        analysis = analysed(tmp_path / "a.cu", text)
        for diagnostic in analysis.diagnostics:
            for each in (diagnostic, *diagnostic.notes):
                if each.path == analysis.path:
                    assert_inside(each.span, text)
        if any(each.is_error for each in analysis.diagnostics):
            continue
        assert all(result.status in ("passed", "skipped") for result in analysis.results), text
        seen = {each.span.line for each in analysis.diagnostics if each.code == "not-run"}
        for result in analysis.results:
            seen |= {verdict.directive.line for verdict in result.verdicts}
            seen |= {each.line for each in result.kernel.checks if result.line in seen}
        written = {number for number, line in enumerate(text.split("\n"), 1) if re.match(r"// CHECK(-NOT)?:", line)}
        assert written <= seen or "/*" in text or 'R"(' in text, text


HALF_TYPED = """\
template <class T>
__global__ void __launch_bounds__(256) typed(T* p, int n = max(1, 2)) {
    if (n > 0) { p[0] = "}"[0] + p[1]; }
}"""


def test_a_half_typed_kernel_moves_no_check():
    for length in range(HALF_TYPED.index("__global__") + len("__global__"), len(HALF_TYPED) + 1):
        text = (
            "// CHECK: before\n__global__ void before() {}\n"
            f"// CHECK: typed\n{HALF_TYPED[:length]}\n\n"
            "// CHECK: after\ntemplate <int N>\nstatic __global__ void after() {}\n"
        )
        kernels = attach(read_document(Path("/a.cu"), text)).kernels
        assert [[each.argument for each in kernel.checks] for kernel in kernels] == [
            ["before"],
            ["typed"],
            ["after"],
        ], text
        assert (kernels[0].item.name, kernels[2].item.name) == ("before", "after")
