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
from warplens.analysis.artifacts import in_parallel
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.process import Cancelled
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.preamble import pool, primed, selftest

EDITS = int(os.environ.get("WARPLENS_EDITS", 10))


@pytest.fixture
def builder():
    with Builder(primed=True) as builder:
        yield builder


@pytest.fixture
def primed_answers(monkeypatch):
    """The file of each compile that a primed compiler answered."""
    answers, original = [], pool.PrimedPool.compile

    def counted(self, unit, *rest):
        outcome = original(self, unit, *rest)
        answers.extend([unit.path.name] * bool(outcome))
        return outcome

    monkeypatch.setattr(pool.PrimedPool, "compile", counted)
    return answers


def edited(path, text, builder, **request):
    return analyse(Request(path, text, **request), builder, Job(editing=path))


def process_ids(builder):
    """Those of the programs that wait."""
    leases = list(builder._pool._leases.values())
    return [server._process_id for each in leases for server in each.compiler._servers]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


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
    code = [(each.ptx, each.messages, each.expanded, each.includes, each.headers) for each in compiled]
    return code, analysis.diagnostics, [(each.name, each.status, each.resources) for each in analysis.results]


@pytest.mark.timeout(max(600, EDITS * 20))
@pytest.mark.parametrize("version", VERSIONS)
def test_primed_cached_and_plain_agree(version, builder, primed_answers, tmp_path):
    rng, path = random.Random(version), tmp_path / "a.cu"
    choices = Choices(read_overrides({"nvcc": nvcc(version)}, tmp_path, "test"))
    state = {key: values[0] for key, values in CHOICES.items()}
    for _ in range(EDITS):
        text = lay_out(tmp_path, state)
        quick = edited(path, text, builder, choices=choices)
        plain = analysed(path, text, Builder(disk=False), choices=choices)
        assert observed(quick) == observed(plain), text
        assert observed(analysed(path, text, Builder(), choices=choices)) == observed(plain), text
        key = rng.choice([*CHOICES, *["statement", "macro", "extra"] * 2])
        state[key] = rng.choice([each for each in CHOICES[key] if each != state[key]])
        if rng.random() < 0.5:  # Most edits break something, and a run that stays broken compares little.
            state |= {each: CHOICES[each][0] for each in ("statement", "header", "flags") if each != key}
    print(f"{len(primed_answers)} of {EDITS} edits were answered by a primed compiler")
    assert len(primed_answers) >= EDITS // 2


def test_it_is_the_real_nvccs_text(builder, primed_answers, tmp_path):
    path = write(tmp_path, {"a.cu": f"#include <cuda_fp16.h>\n{kernel(1)}"})
    edited(path, None, builder)
    write(tmp_path, {"a.cu": f"#include <cuda_fp16.h>\n{kernel('__half2int_rn(*(__half*)p)')}"})
    (compiled,) = (each.compiled for each in edited(path, None, builder).artifacts.values())
    real = subprocess.run(
        [nvcc(), "-ptx", "-arch=sm_80", "-lineinfo", path, "-o", "-"], capture_output=True, text=True, check=True
    )
    assert (len(primed_answers), compiled.ptx) == (2, real.stdout)


SHARED = """\
#include "common.h"
static __global__ void fixed(const char** p) {{ *p = __FILE__ + __LINE__; }}
namespace v2 {{ namespace {{ __global__ void hidden(int* p) {{ *p = shared(p[{number}]); }} }} }}
static __device__ int counter;
// CHECK: st.global
__global__ void k{number}(int* p) {{ int unused; *p = ++counter + table[*p]; assert(p); }}
void launch() {{ fixed<<<1, 1>>>(nullptr); v2::hidden<<<1, 1>>>(nullptr); }}
"""
COMMON = """\
#include <cassert>
namespace { __device__ __noinline__ int shared(int x) { return x * __LINE__; } }
static __constant__ int table[4];
"""


@pytest.mark.parametrize(
    ("version", "flags", "more"),
    [("12.9", "-rdc=true", ""), ("default", "", "int names_the_module() { return 1; }"), ("wheels", "-rdc=true", "")],
)
def test_files_with_one_preamble_share_a_compiler(version, flags, more, builder, primed_answers, tmp_path):
    names = ["first.cu", "second.cu", "a.cu", f"a much-longer é name{'x' * 70}.cu"]
    files = {name: "// its own\n" * number + SHARED.format(number=number) for number, name in enumerate(names)}
    write(tmp_path, files | {"common.h": COMMON + more})
    choices = Choices(read_overrides({"nvcc": nvcc(version), "flags": flags.split()}, tmp_path, "test"))
    found = [analysed(tmp_path / name, builder=builder, choices=choices) for name in names]
    assert (primed_answers, len(process_ids(builder))) == (names[1:], 2)
    for each in found[2:]:
        assert observed(each) == observed(analysed(each.path, builder=Builder(disk=False), choices=choices))
        assert "_GLOBAL__N_" in observed(each)[0][0][0]


def test_files_that_are_expected_all_share_their_longest_common_preamble(builder, primed_answers, tmp_path):
    files = {f"{name}.cu": f'#include "v.h"\n#include "{name}.h"\n{kernel("VALUE")}' for name in "ab"}
    write(tmp_path, files | {"v.h": "#define VALUE V\n", "a.h": "#define V 1\n", "b.h": "#define V 2\n"})
    builder.expect({tmp_path / name: text for name, text in files.items()})
    found = [statuses(analysed(tmp_path / name, builder=builder))[0][1] for name in files]
    assert (found, primed_answers) == (["passed", "failed"], ["a.cu", "b.cu"])
    assert [each.compiler.preamble.includes for each in builder._pool._leases.values()] == [(1,)]


def test_files_with_inferred_flags_compile_side_by_side(tmp_path, monkeypatch):
    both, original = threading.Barrier(2, timeout=60), Builder.compile

    def once_both_are_here(*arguments):
        both.wait()
        return original(*arguments)

    monkeypatch.setattr(Builder, "compile", once_both_are_here)
    found = in_parallel(lambda name: analysed(tmp_path / name, kernel(1)), ["a.cu", "b.cu"], 2)
    assert [(statuses(each), each.build.provenance.may_add) for each in found] == [([("k", "passed")], True)] * 2


def test_files_share_what_their_preambles_have_in_common(builder, primed_answers, tmp_path):
    files = {f"{name}.cu": f'#include <cassert>\n#include "{name}.h"\n{kernel("VALUE")}' for name in "abc"}
    write(tmp_path, files | {"a.h": "#define VALUE 1\n", "b.h": "#define VALUE 2\n", "c.h": "#define VALUE 1\n"})
    found = [statuses(analysed(tmp_path / name, builder=builder))[0][1] for name in files]
    assert (found, primed_answers, len(process_ids(builder))) == (["passed", "failed", "passed"], ["b.cu", "c.cu"], 2)
    write(tmp_path, {"c.h": "#define VALUE 3\n"})
    assert statuses(analysed(tmp_path / "c.cu", builder=builder)) == [("k", "failed")]


def test_a_header_that_is_being_edited_is_part_of_the_body(builder, primed_answers, tmp_path):
    text = f'#include <cassert>\n#include "value.h"\n#include <cfloat>\n{kernel("VALUE")}'
    path, header = write(tmp_path, {"a.cu": text, "value.h": "#define VALUE 1\n"}), tmp_path / "value.h"
    (made,) = analysed(path, builder=builder).artifacts.values()
    builder.prime(made.unit, made.compiled, header)
    seen = set()
    for value in (7, 8):
        unit = replace(made.unit, overlays=((header, f"#define VALUE {value}\n"),))
        assert f"%r1, {value};" in builder.compile(unit, Job(editing=header)).ptx
        seen.update(process_ids(builder))
    write(tmp_path, {"value.h": "#define VALUE 9\n"})
    assert "%r1, 9;" in builder.compile(made.unit, Job(editing=header)).ptx
    assert (len(primed_answers), len(seen), set(process_ids(builder))) == (3, 2, seen)
    # With the header in the preamble, its overlay is plain nvcc's to read.
    unit = replace(made.unit, overlays=((header, "#define VALUE 5\n"),))
    assert ("%r1, 5;" in builder.compile(unit, Job(editing=path)).ptx, len(primed_answers)) == (True, 3)


def test_a_toolchain_that_answers_differently_is_not_primed(builder, primed_answers, tmp_path, monkeypatch):
    monkeypatch.setattr(selftest, "_outcomes", {})
    monkeypatch.setattr(primed, "renamed", lambda text, old, new: text)
    assert statuses(edited(tmp_path / "a.cu", kernel(1), Builder(disk=False, primed=True))) == [("k", "passed")]
    assert (primed_answers, list(selftest._outcomes.values())) == ([], ["in its self-test it differs from plain nvcc"])


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_killing_or_stopping_it_at_any_moment_gives_the_right_verdict(builder, tmp_path, blow):
    path = tmp_path / "a.cu"

    def strike(process_id):
        with suppress(ProcessLookupError):
            os.killpg(os.getpgid(process_id), blow)

    for number, (program, delay) in enumerate([(0, 0), (1, 0), (1, 0.05)]):
        edited(path, kernel(10 + number), builder)
        striker = threading.Timer(delay, strike, [process_ids(builder)[program]])
        striker.start()
        analysis = edited(path, kernel(f"{number % 2} + 0 * {number}"), builder)
        striker.join()
        assert statuses(analysis) == [("k", "passed" if number % 2 else "failed")]


def test_a_cancelled_compile_ends_and_leaves_the_next_one_right(builder, primed_answers, tmp_path):
    path = tmp_path / "a.cu"
    edited(path, kernel(0), builder)
    waiting, job = process_ids(builder), Job(editing=path)
    cicc = psutil.Process(waiting[1])
    slow = "template <int N> __device__ int f(int x) { if constexpr (N) return f<N - 1>(x) ^ f<N - 1>(x * x + N); else return x; }\n"
    threading.Thread(target=lambda: (wait_for(cicc.children), job.cancel.cancel())).start()
    with pytest.raises(Cancelled):
        analyse(Request(path, slow + kernel("f<22>(*p)")), builder, job)
    wait_for(lambda: not cicc.children())
    assert statuses(edited(path, kernel(1), builder)) == [("k", "passed")]
    assert (len(primed_answers), process_ids(builder)) == (2, waiting)


def test_its_processes_are_bounded_and_end(builder, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MAX_PRIMED", 2)
    seen = set()
    for name in "abc":
        edited(tmp_path / f"{name}.cu", f"#define {name.upper()}\n#include <cfloat>\n{kernel(1)}", builder)
        seen |= set(now := process_ids(builder))
    assert (len(seen), len(now)) == (6, 4)
    builder.release(tmp_path / "c.cu")
    wait_for(lambda: sum(map(is_alive, seen)) == 2)
    builder.close()
    wait_for(lambda: not any(map(is_alive, seen)))


def test_a_cicc_that_is_too_large_is_not_kept(builder, primed_answers, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "MAX_PRIMED_BYTES", 60 << 20)
    assert statuses(edited(tmp_path / "a.cu", kernel(0), builder)) == [("k", "failed")]
    assert statuses(edited(tmp_path / "a.cu", kernel(1), builder)) == [("k", "passed")]
    assert (len(primed_answers), [psutil.Process(each).name() for each in process_ids(builder)]) == (2, ["cc1plus"])


def is_alive(process_id):
    with suppress(psutil.Error):
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    return False


def test_it_idles_out(builder, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 1)
    edited(tmp_path / "a.cu", kernel(1), builder)
    waiting = process_ids(builder)
    assert waiting
    wait_for(lambda: not any(map(is_alive, waiting)))


def test_a_lone_file_and_a_setting_leave_it_off(builder, tmp_path):
    analysed(tmp_path / "lone.cu", kernel(1), builder)
    edited(write(tmp_path, {"a.cu": kernel(1), "warplens.toml": "primed = false"}), None, builder)
    assert process_ids(builder) == []


TEMPLATES = """\
#define HALVED(x) ((x) / 0)
template <class T> __device__ T warns(T x) {   return HALVED(x); }
template <class T> __device__ T fails(T x) {   return HALVED(x.member); }
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_a_message_quotes_a_line_of_the_preamble_as_plain_nvcc_does(version, builder, primed_answers, tmp_path):
    write(tmp_path, {"templates.h": TEMPLATES})
    choices = Choices(read_overrides({"nvcc": nvcc(version)}, tmp_path, "test"))
    for name in ("warns", "fails"):
        text = f'#include "templates.h"\n#include <cassert>\n{kernel(f"{name}(*p)")}'
        plain = analysed(tmp_path / "a.cu", text, Builder(disk=False), choices=choices)
        assert observed(edited(tmp_path / "a.cu", text, builder, choices=choices)) == observed(plain)
        assert name in observed(plain)[0][0][1][0].echo
    assert primed_answers == ["a.cu"] * 2
