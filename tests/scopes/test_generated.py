"""On random nests of loops and calls, each scope must have the stores that say they are its own, and no others."""

import random
from collections import Counter

import pytest

from tests.kernels import analysed, nvcc
from tests.scopes.generated import Program, faults


# From 12 on, each has code whose line info names the wrong caller, or none.
@pytest.mark.parametrize("seed", [1, 3, 12, 18, 27, 37])
def test_each_scope_has_its_own_code(seed, tmp_path):
    nvcc()
    program, tally = Program(random.Random(seed)), Counter()
    analysis = analysed(tmp_path / "k.cu", program.write(kernels=4), sass=True)
    assert list(faults(program, analysis, tally)) == []
    assert tally["loops"] >= 4 and tally["statements"] >= 5 * tally["statements in doubt"] + 20
