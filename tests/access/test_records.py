"""Whole kernels, against what Nsight Compute counted for one block of each on an H100."""

import json

import pytest

from tests.kernels import nvcc
from tests.support import FIXTURES, warplens

UNKNOWN = {("gather", 84), ("called", 125), *(("switched", line) for line in range(135, 139))}
"""An index that is loaded, the slow path of sinf, and a jump table."""


def counts(name, *options):
    done = warplens("show", FIXTURES / f"access/{name}.cu", "--format=json", *options)
    return {
        (kernel["kernel"], each["line"], each["space"], each["kind"]): (each["actual"], each["ideal"])
        for kernel in json.loads(done.stdout)["kernels"]
        for each in kernel["accesses"]
    }


def recorded(name):
    records = json.loads((FIXTURES / f"access/{name}.json").read_text())
    return {
        tuple(each[key] for key in ("kernel", "line", "space", "kind")): (each["actual"], each["ideal"])
        for each in records
    }


def is_unknown(kernel, line, space, kind):
    return kind == "load" and (kernel, line) in UNKNOWN


def known(found):
    return {key: value for key, value in found.items() if not is_unknown(*key)}


@pytest.mark.parametrize("name", ["global", "shared", "varied"])
def test_each_line_has_the_profilers_count(name):
    found = counts(name, "--nvcc", nvcc())
    assert known(found) == known(recorded(name))
    assert {value for key, value in found.items() if is_unknown(*key)} <= {(None, None)}


@pytest.mark.parametrize(
    ("target", "version"), [*((each, "default") for each in ("sm_75", "sm_86", "sm_100", "sm_120")), ("sm_90", "12.9")]
)
def test_global_accesses_count_the_same_in_other_sass(target, version):
    assert known(counts("global", "--arch", target, "--nvcc", nvcc(version))) == known(recorded("global"))
