"""The tuner's compilers against plain nvcc."""

import time
from contextlib import suppress

import psutil
import pytest

from tests.support import FIXTURES
from tests.tune.helpers import SCALE, edited, write
from tests.tune.stand_in import execute
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.code.targets import Target
from warplens.commands.context import Context
from warplens.process import Cancel, Cancelled
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.compile import compile_plan

HEADED = "#include <cuda_fp16.h>\n#include <cassert>\n// BLOCK\n" + edited(
    SCALE, "in[i] + in[i];", "__half2float(in[__COUNTER__]) + __LINE__;\n    int unused; assert(i);"
)


@pytest.fixture
def forker():
    with Builder(disk=False, tuning=True) as builder:
        yield builder._pool


def plainly(path, **parameters):
    analysis = analyse(Request(path, targets=(Target(90, "a"),), parameters=parameters), Builder(disk=False), Job())
    (made,) = analysis.artifacts.values()
    return made.unit, made.compiled


def forked(forker, unit):
    return forker.compile(unit, compile_plan(unit), Job())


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
    assert forked(forker, unit).ptx == plainly(unit.path)[1].ptx != plain.ptx, (
        "a shorter preamble leaves the header out"
    )


def test_a_cancel_ends_every_helper_and_its_compilers():
    cancel, seen, before = Cancel(), [], set(psutil.Process().children(recursive=True))

    def progress(done, total, doing):
        if done == 3:
            for each in set(psutil.Process().children(recursive=True)) - before:
                with suppress(psutil.Error):
                    seen.extend([(each, each.name())] * ("reaper" not in " ".join(each.cmdline())))
            cancel.cancel()

    def is_lasting(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    arguments = {"paths": [str(FIXTURES / "tune" / "matmul.cu")], "plan": True, "device": "t4", "no-cache": True}
    with pytest.raises(Cancelled):
        execute(arguments, Context(FIXTURES, progress=progress, cancel=cancel))
    assert "cicc" in [name for _, name in seen]
    deadline = time.monotonic() + 30
    while left := [name for each, name in seen if is_lasting(each)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.1)
