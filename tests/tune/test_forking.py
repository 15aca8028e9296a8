"""The forked compilers against plain nvcc."""

from dataclasses import replace

import pytest

from tests.support import FIXTURES
from tests.tune.helpers import SCALE, edited, write
from warplens.analysis.pipeline import Request, analyse
from warplens.code.targets import Target
from warplens.model import UserError
from warplens.process import Cancel
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.compile import compile_plan
from warplens.tune import forking
from warplens.tune.forking import Forker

HEADED = "#include <cuda_fp16.h>\n#include <cassert>\n// BLOCK\n" + edited(
    SCALE, "in[i] + in[i];", "__half2float(in[__COUNTER__]) + __LINE__;\n    int unused; assert(i);"
)


@pytest.fixture
def forker():
    made = Forker(cross_checks=False)
    yield made
    made.close()


def plainly(path, **parameters):
    analysis = analyse(Request(path, targets=(Target(90, "a"),), parameters=parameters), Builder(disk=False), Job())
    return analysis.units[Target(90, "a")], analysis.compiled[Target(90, "a")]


def forked(forker, unit):
    outcome = forker.compile(unit, compile_plan(unit), Cancel(), False)
    return outcome and outcome.compiled


@pytest.mark.parametrize(
    ("text", "name"),
    [((FIXTURES / "tune" / "matmul.cu").read_text(), "BX"), (HEADED, "BLOCK")],
    ids=["matmul", "headed"],
)
def test_each_answer_is_plain_nvccs(tmp_path, forker, text, name):
    path = write(tmp_path, text)
    answers = set()
    for value in ("8", "32"):
        unit, plain = plainly(path, **{name: value})
        quick = forked(forker, unit)
        assert (quick.ptx, quick.messages, quick.expanded, quick.includes) == (
            plain.ptx,
            plain.messages,
            plain.expanded,
            plain.includes,
        )
        answers.add(quick.ptx)
    assert len(answers) == 2


def test_plain_nvcc_answers_for_an_error_and_for_a_parameter_that_a_header_reads(tmp_path, forker):
    write(tmp_path, "constexpr int WIDTH = 1;\n", "width.h")
    unit, plain = plainly(write(tmp_path, '#include "width.h"\n' + edited(SCALE, "* BLOCK", "* BLOCK * WIDTH")))
    assert forked(forker, replace(unit, text=unit.text + "nonsense")) is None
    assert forked(forker, unit).ptx == plain.ptx
    write(tmp_path, "#if BLOCK > 1\nconstexpr int WIDTH = 3;\n#else\nconstexpr int WIDTH = 2;\n#endif\n", "width.h")
    assert forked(forker, unit) is None


def test_a_toolchain_that_answers_differently_is_refused(tmp_path, monkeypatch):
    path = write(tmp_path, SCALE)
    unit, other = plainly(path, BLOCK="128")[0], plainly(path, BLOCK="256")[0]
    real = forking.compile_plainly
    monkeypatch.setattr(forking, "compile_plainly", lambda _, *rest: real(other, *rest))
    doubter = Forker(cross_checks=True)
    with pytest.raises(UserError, match="primed = false"):
        forked(doubter, unit)
    doubter.close()
