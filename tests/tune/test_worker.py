"""The parts of the worker that need no GPU, and our end of its line."""

import sys

import numpy as np
import pytest

from tests.tune.helpers import write
from warplens.model import UserError
from warplens.process import Cancel, Cancelled
from warplens.tune import gpu
from warplens.tune.gpu import Patience, Worker
from warplens.tune.worker.answers import python_answer, reach_of
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.messages import Argument, Failed, PythonCall, PythonFunction, Timed
from warplens.tune.worker.values import decode, encode, random_values

SCRIPT = """\
    import os, sys, time
    from multiprocessing.connection import Connection
    from warplens.tune.worker.messages import Busy, Failed, Timed
    line = Connection(int(sys.argv[1]))
    line.recv(), line.send(None)
    while order := line.recv():
        line.send(Busy(is_candidate=order != "reference hangs", is_python=False))
        if order.endswith("hangs"):
            time.sleep(600)
        if order == "dies":
            print("last words", flush=True), os.kill(os.getpid(), 9)
        line.send(Failed("traps", True, is_fatal=True) if order == "traps" else Timed((os.getpid(),), 0))
"""


def test_a_fresh_worker_follows_each_that_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "START", write(tmp_path, SCRIPT, "worker.py"))
    cancel, calm = Cancel(), Patience(60, 60)
    with Worker(sys.executable, 0, tmp_path, bytes, cancel) as worker:
        served = [worker.run("fine", calm)]
        assert worker.run("fine", calm) == served[0]
        for order, patience, failure in [
            ("traps", calm, Failed("traps", True, True)),
            ("dies", calm, Failed("crashes the worker: last words (signal 9)", True, True)),
            ("hangs", Patience(0.2), Failed("hangs: no end after 0.2 s (--timeout sets this limit)", True, True)),
            (
                "reference hangs",
                Patience(0.1, 0.3),
                Failed("hangs: no end after 0.3 s (--timeout sets this limit)", False, True),
            ),
        ]:
            assert worker.run(order, patience) == failure
            served.append(worker.run("fine", calm))
        assert len(set(served)) == 5 and all(isinstance(each, Timed) for each in served)
        cancel.cancel()
        with pytest.raises(Cancelled):
            worker.run("hangs", calm)


def test_the_real_worker_says_why_it_cannot_start(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with Worker(sys.executable, 0, tmp_path, bytes, Cancel()) as worker, pytest.raises(UserError) as raised:
        worker.run(None, Patience())
    assert "did not start" in str(raised.value) and "ModuleNotFound" not in str(raised.value)


@pytest.mark.parametrize(
    ("scalar", "values", "nearest", "bits"),
    [
        ("bf16", [1.0, -3.14159, 1.00390625], [1.0, -3.140625, 1.0], 0x3F80),
        ("e4m3", [1.0, -0.3, 500.0, 0.002], [1.0, -0.3125, 448.0, 2**-9], 0x38),
        ("e5m2", [1.0, -0.3, 1e6], [1.0, -0.3125, 57344.0], 0x3C),
    ],
)
def test_narrow_formats(scalar, values, nearest, bits):
    stored = encode(np.array(values), scalar)
    assert stored[0] == bits and decode(stored, scalar).tolist() == nearest
    assert np.isnan(decode(np.full(2, 0xFF, np.uint8).view(stored.dtype), scalar)).all()


def test_random_values_follow_the_name_and_not_the_type():
    single, double, other = (
        random_values(Argument(name, "random", scalar, (1000,), (-1.0, 1.0)))
        for name, scalar in [("a", "f32"), ("a", "f64"), ("b", "f32")]
    )
    assert (single == double.astype("f4")).all() and (single != other).all() and -1 <= single.min() < -0.9
    assert set(random_values(Argument("a", "random", "u8", (1000,), (2, 5)))) == {2, 3, 4}


ARGUMENTS = (
    Argument("out", "output", "f32", (2, 2)),
    Argument("count", "output", "i32", (2,)),
    Argument("in", "random", "f32", (2, 2), (3.0, 3.0)),
)


def answer_of(folder, body):
    path = write(folder, f"import numpy as np\ndef f{body}", "ref.py")
    answer = python_answer(PythonCall(PythonFunction(str(path), "f", "ref.py:f", (("n", 2),)), ARGUMENTS), str(folder))
    reach_of(answer, ARGUMENTS).require_more_than(1e-4, 0.01)
    return {name: values.tolist() for name, values in answer.items()}


@pytest.mark.parametrize(
    "body",
    [
        "(out, count, in_, n): out[:] = n * in_; count[:] = -1",
        "(in_): return in_ * 2, [-1, -1]",
        "(count, **rest): count[:] = -1; return {'out': rest['in'] * rest['n']}",
    ],
)
def test_a_python_reference_fills_or_returns(tmp_path, body):
    assert answer_of(tmp_path, body) == {"out": [6, 6, 6, 6], "count": [-1, -1]}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(out, count): out[0] = 1; count[:] = 1", r"leaves out\[2\] unwritten or NaN"),
        ("(out, count): out[:] = 1; count[0] = 1", r"leaves count\[1\] unwritten"),
        ("(out, count): out[:] = count[:] = 0", "all-zero"),
        ("(out, count): out[:] = 0.001; count[:] = 0", "zeros would pass"),
        ("(): pass", "nothing to compare"),
        ("(): return np.ones(3), np.ones(2)", "returns 3 values for 'out', which holds 4"),
        ("(): return np.ones(4)", "return a dict by name"),
        ("(m): pass", "asks for 'm', which is none of out, count, in, n"),
        ("(): 1 / 0", "raises ZeroDivisionError on line 2 of ref.py"),
        ("(): exit()", "raises SystemExit"),
        ("oo(): pass", "has no function 'f'"),
        ("(: pass", "raises SyntaxError"),
    ],
)
def test_an_answer_that_proves_nothing_is_refused(tmp_path, body, message):
    with pytest.raises(Fault, match=message):
        answer_of(tmp_path, body)
