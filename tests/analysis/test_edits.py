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
from warplens.source.instances import instantiate
from warplens.source.preamble import find_preambles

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


def with_directives_edited(rng):
    """The code stays whole, so that there is PTX to judge."""
    lines = rng.choice([each for each in SOURCES if re.match(r"//~ result [2-9]", each)]).split("\n")
    places = [index for index, line in enumerate(lines) if line.startswith("// CHECK")]
    for index in rng.sample(places, min(len(places) // 3, 3)):
        line, at = lines[index], rng.randint(2, len(lines[index]))
        lines[index] = rng.choice([line[:at], line[:at] + line[at + 1 :], lines[rng.choice(places)], ""]).rstrip("\\")
    return "\n".join(lines)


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
        find_preambles(text)
        for kernel in attached.kernels:
            assert_inside(kernel.item.name_span, text)
            list(mistakes(kernel, document, []))
        for each in (*document.directives, *document.warnings, *attached.diagnostics):
            assert_inside(each.span, text)
        placed = {each.line for kernel in (*attached.kernels, *attached.bodies) for each in kernel.directives}
        placed |= {each.span.line for each in attached.diagnostics if each.is_error}
        assert placed == {each.line for each in document.directives if each.kind not in FILE_KINDS}


@pytest.mark.parametrize("seed", range(4))
def test_checking(seed, tmp_path):
    rng = random.Random(seed)
    judged = 0
    for edit in [edited, with_directives_edited] * 6:
        text = edit(rng).replace("(.|", "(")
        analysis = analysed(tmp_path / "a.cu", text)
        for diagnostic in analysis.diagnostics:
            for each in (diagnostic, *diagnostic.notes):
                if each.path == analysis.path:
                    assert_inside(each.span, text)
        assert_sound(analysis, text)
        judged += any(result.verdicts for result in analysis.results)
    assert judged >= 5


def assert_sound(analysis, text):
    """Only a kernel whose checks all held passes, a failure has its error, and each check is accounted for."""
    errors = [each for each in analysis.diagnostics if each.is_error]
    mistaken = {each.span.line for each in errors if each.code == "bad-directive"}
    seen = mistaken | {each.span.line for each in analysis.diagnostics if each.code in ("not-run", "no-kernel")}
    for result in analysis.results:
        held = {verdict.directive.line for verdict in result.verdicts if verdict.held}
        checks = {each.line for each in result.kernel.checks}
        seen |= {verdict.directive.line for verdict in result.verdicts}
        if result.status == "passed":
            assert result.ptx and held and all(verdict.held for verdict in result.verdicts), text
            assert not checks & mistaken, text
            assert checks & plain_checks(text) <= held, text
        elif result.status == "failed":
            assert errors, text
            seen |= checks if not result.verdicts else set()
        else:
            assert result.status == "skipped" and not result.verdicts, text
            seen |= checks if result.line in seen else set()
    assert plain_checks(text) <= seen or "/*" in text or 'R"(' in text, text


def plain_checks(text):
    return {number for number, line in enumerate(text.split("\n"), 1) if re.match(r"// CHECK(-NOT)?:", line)}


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
