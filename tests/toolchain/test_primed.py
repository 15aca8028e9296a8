"""The primed compiler and the cache against plain nvcc. WARPLENS_EDITS sets the length of the random run."""

import os
import random
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import pytest

from tests.kernels import VERSIONS, analysed, nvcc, statuses, write
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.process import Cancelled
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.toolchain import parked, primer
from warplens.toolchain.builder import Builder, Job

EDITS = int(os.environ.get("WARPLENS_EDITS", 14))


@pytest.fixture
def builder():
    with Builder(primed=True) as builder:
        yield builder


@pytest.fixture
def primed_answers(monkeypatch):
    answers, original = [], parked.Parked.compile

    def counted(self, body, *rest, **named):
        outcome = original(self, body, *rest, **named)
        answers.extend([body] * ("probe" not in body))
        return outcome

    monkeypatch.setattr(parked.Parked, "compile", counted)
    return answers


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def prime(builder, analysis):
    """Returns the ids of the parked processes once priming has come to rest."""
    for unit in (each.unit for each in analysis.artifacts.values()):
        builder.prime(unit)
    seats = builder._primer._parkings
    wait_for(lambda: all(parking.parked and not parking.is_wanted for parking in list(seats.values())))
    return [each for parking in list(seats.values()) for each in parking.parked.process_ids]


def kernel(value):
    return f"// CHECK: mov.u32 %r1, 1;\n__global__ void k(int* p) {{ *p = {value}; }}\n"


CHOICES = {
    "opening": ["", "#pragma once\n", "#ifndef GUARD\n#define GUARD\n", "#warning in the head\n", "static_assert(__COUNTER__ < 9);\n"],
    "includes": ['#include "near.h"\n', '#include <cassert>\n#include "near.h"\n', '#ifdef FLAG\n#include "near.h"\n#endif\n'],
    "macro": ["#define M(x) ((x) + H)", "#define M(x) ((x) * __COUNTER__)", "#undef H\n#define H 9\n#define M(x) (x - H)"],
    "statement": [
        "p[0] = M(p[1]);", "p[0] = __LINE__ + sizeof(__FILE__);", "int unused; p[2] /= H;", "p[0] = absent;", "p[0] = twice(p[1])",
        "\n#pragma unroll 2\nfor (int i = 0; i < p[9]; ++i) p[i] += H;", 'asm("bad;");', '\n#include "late.h"\n', "\n#error stop\n",
        '\n#pragma message("é")\n', "{", "\n#if __has_include(\"late.h\")\np[0] = 4;\n#endif\n", "/* open",
    ],
    "extra": ["", "static __global__ void never() {}", "// INSTANCE: <double>\ntemplate <class T> __global__ void t(T* p) { *p = H; }", "namespace { __global__ void hidden(int* p) { *p = H; } }"],
    "check": ["ld.global", "st.global", "div"],
    "header": ["#define H 2", "#define H 3", "#define H 2\n#warning in a header", "#define H 2\nint broken = ;"],
    "shadow": [None, "#define H 5"],
    "late": ["p[3] = 1;", "p[3] = 2;"],
    "flags": ["-DFLAG", "-DFLAG --use_fast_math", "-DFLAG -w", "-DOTHER", "-DFLAG -std=c++20 -rdc=true"],
}  # fmt: skip


def lay_out(folder, state):
    files = {
        "far/near.h": f"{state['header']}\n__device__ inline float twice(float x) {{ return x + x; }}\n",
        "late.h": state["late"],
        "near.h": state["shadow"],
    }
    for name, text in files.items():
        if text is None:
            (folder / name).unlink(missing_ok=True)
        elif not (folder / name).exists() or (folder / name).read_text() != text:
            write(folder, {name: text})
    return (
        f"{state['opening']}{state['includes']}// FLAGS: -Ifar {state['flags']}\n{state['macro']}\n"
        f"// CHECK: {state['check']}\n__global__ void k(float* p) {{ {state['statement']} }}\n{state['extra']}\n"
        + "#endif\n"
        * ("GUARD" in state["opening"])
    )


def observed(analysis):
    compiled = [each.compiled for each in analysis.artifacts.values() if each.compiled]
    code = [(each.ptx, each.messages, each.expanded, set(each.includes)) for each in compiled]
    return code, analysis.diagnostics, [(each.name, each.status, each.resources) for each in analysis.results]


@pytest.mark.timeout(max(600, EDITS * 20))
@pytest.mark.parametrize("version", VERSIONS)
def test_primed_cached_and_plain_agree(version, builder, primed_answers, tmp_path):
    rng, path = random.Random(version), tmp_path / "a.cu"
    choices = Choices(read_overrides({"nvcc": nvcc(version)}, tmp_path, "test"))
    state = {key: values[0] for key, values in CHOICES.items()}
    for _ in range(EDITS):
        text = lay_out(tmp_path, state)
        primed = analysed(path, text, builder, choices=choices)
        plain = analysed(path, text, Builder(disk=False), choices=choices)
        assert observed(primed) == observed(plain), text
        assert observed(analysed(path, text, Builder(), choices=choices)) == observed(plain), text
        prime(builder, primed)
        key = rng.choice([*CHOICES, *["statement", "macro", "extra"] * 2])
        state[key] = rng.choice([each for each in CHOICES[key] if each != state[key]])
        if rng.random() < 0.5:  # Most edits break something, and a run that stays broken compares little.
            state |= {each: CHOICES[each][0] for each in ("statement", "header", "flags") if each != key}
    print(f"{len(primed_answers)} of {EDITS} edits were answered by a primed compiler")
    assert len(primed_answers) >= EDITS // 7


def test_it_is_the_real_nvccs_text(builder, primed_answers, tmp_path):
    path = write(tmp_path, {"a.cu": f"#include <cuda_fp16.h>\n{kernel(1)}"})
    prime(builder, analysed(path, builder=builder))
    write(tmp_path, {"a.cu": f"#include <cuda_fp16.h>\n{kernel('__half2int_rn(*(__half*)p)')}"})
    (compiled,) = (each.compiled for each in analysed(path, builder=builder).artifacts.values())
    real = subprocess.run(
        [nvcc(), "-ptx", "-arch=sm_80", "-lineinfo", path, "-o", "-"], capture_output=True, text=True, check=True
    )
    assert (len(primed_answers), compiled.ptx) == (1, real.stdout)


def test_killing_it_at_any_moment_gives_the_right_verdict(builder, tmp_path):
    path, rng = tmp_path / "a.cu", random.Random(1)

    def kill(process_id):
        with suppress(ProcessLookupError):
            os.killpg(process_id, signal.SIGKILL)

    analysis = analysed(path, kernel(0), builder)
    for number, delay in enumerate([0, 0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07]):
        killer = threading.Timer(delay, kill, [rng.choice(prime(builder, analysis))])
        killer.start()
        analysis = analysed(path, kernel(f"{number % 2} + 0 * {number}"), builder)
        killer.join()
        assert statuses(analysis) == [("k", "passed" if number % 2 else "failed")]


def test_a_cancelled_compile_leaves_the_next_one_right(builder, tmp_path):
    path, job = tmp_path / "a.cu", Job()
    prime(builder, analysed(path, kernel(0), builder))
    slow = "template <int N> __device__ int f(int x) { if constexpr (N) return f<N - 1>(x) ^ f<N - 1>(x * x + N); else return x; }\n"
    threading.Timer(0.05, job.cancel.cancel).start()
    with pytest.raises(Cancelled):
        analyse(Request(path, slow + kernel("f<14>(*p)")), builder, job)
    assert statuses(analysed(path, kernel(1), builder)) == [("k", "passed")]


def test_its_processes_are_bounded_and_end(builder, tmp_path, monkeypatch):
    monkeypatch.setattr(primer, "MAX_PARKED", 2)
    seen = set()
    for name in "abc":
        seen |= set(now := prime(builder, analysed(tmp_path / f"{name}.cu", kernel(1), builder)))
    assert (len(seen), len(now)) == (6, 4)
    builder.release(tmp_path / "c.cu")
    wait_for(lambda: sum(map(psutil.pid_exists, seen)) == 2)
    builder.close()
    wait_for(lambda: not any(map(psutil.pid_exists, seen)))


def test_it_idles_out(builder, tmp_path):
    builder._primer._idle_seconds = 1
    parked_ids = prime(builder, analysed(tmp_path / "a.cu", kernel(1), builder))
    assert parked_ids
    wait_for(lambda: not any(map(psutil.pid_exists, parked_ids)))


def test_a_setting_turns_it_off(builder, tmp_path):
    path = write(tmp_path, {"a.cu": kernel(1), "warplens.toml": "primed = false"})
    assert prime(builder, analysed(path, builder=builder)) == []
