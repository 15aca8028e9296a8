"""What the machine or a runaway source does to a compile is named, and never kept as the file's own error."""

import os
import subprocess
import threading
import time

import pytest

from tests.kernels import analysed, errors, nvcc, statuses, write
from tests.support import WARPLENS, missing, program
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.process import Cancelled, Finished, scratch_folder
from warplens.project.build import Choices
from warplens.project.settings import read_overrides
from warplens.toolchain import faults, shim
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.steps import Refused

KERNEL = "// CHECK: st.global\n__global__ void k(int* p) { *p = 1; }\n"


@pytest.mark.parametrize(("step", "kilobytes"), [("cicc", 60_000), ("ptxas", 6_000)])
def test_a_step_that_runs_out_of_memory_is_tried_again(tmp_path, step, kilobytes):
    files = {
        "a.cu": f"#include <cuda_fp16.h>\n{KERNEL}",
        step: f'#!/bin/sh\n[ -e "{tmp_path}/is-short" ] && ulimit -d {kilobytes}\neval "p=$1"; shift; exec "$p" "$@"\n',
        "nvcc": f'#!/bin/sh\n"{nvcc()}" "$@" 2>&1 | sed \'s|^#\\$ \\([^ =]*{step}"\\? \\)|#$ {tmp_path}/{step} \\1|\' >&2\n',
        "is-short": "",
    }
    path = write(tmp_path, files)
    for name in (step, "nvcc"):
        (tmp_path / name).chmod(0o755)
    choices = Choices(read_overrides({"nvcc": str(tmp_path / "nvcc")}, tmp_path, "test"))
    builder = Builder()
    short = analysed(path, builder=builder, choices=choices)
    assert (statuses(short), [each.code.value for each in short.diagnostics]) == ([("k", "failed")], ["toolchain"])
    assert short.diagnostics[0].message.startswith(step)
    (tmp_path / "is-short").unlink()
    assert statuses(analysed(path, builder=builder, choices=choices)) == [("k", "passed")]


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ("/a/b.h(12): catastrophic error: out of memory", "ran out of memory"),
        ("Catastrophic error: out of memory", "ran out of memory"),
        ("LLVM ERROR: out of memory", "ran out of memory"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "ran out of memory"),
        ("cc1plus: out of memory allocating 65536 bytes after a total of 1 bytes", "ran out of memory"),
        ("ptxas fatal   : Memory allocation failure", "ran out of memory"),
        ("gcc: fatal error: Killed signal terminated program cc1plus", "gave no answer"),
        ("a.cu:1:1: fatal error: when writing output to : No space left on device", "is full"),
        ("a.cu:1:2: error: #error out of memory", None),
        ('a.cu(3): error: static assertion failed with "fatal error: out of memory"', None),
        ('a.cu(3): error: identifier "x" is undefined\n    puts("fatal error: out of memory"); x;', None),
    ],
)
def test_only_a_tools_own_words_blame_the_machine(tmp_path, said, cause):
    if cause:
        with pytest.raises(Refused, match=cause):
            faults.refuse_if_faulty("step", Finished(1, b"", said.encode()), None, tmp_path)
    else:
        assert faults.refuse_if_faulty("step", Finished(1, b"", said.encode()), None, tmp_path) is None


@pytest.mark.parametrize("size", ["8k", "600k", "1700k"])
def test_a_full_temporary_folder_is_named(tmp_path, size):
    path, small = write(tmp_path, {"a.cu": KERNEL}), tmp_path / "small"
    small.mkdir()
    script = f'mount -t tmpfs -o size={size} none "$TMPDIR" || exit 99; "$0" check "$1"'
    command = [program("unshare"), "-m" if os.geteuid() == 0 else "-rm", "sh", "-c", script, WARPLENS, path]
    done = subprocess.run(command, env={**os.environ, "TMPDIR": str(small)}, capture_output=True, text=True)
    if done.returncode == 99 or "unshare" in done.stderr:
        missing("support for mount namespaces")
    assert done.returncode and f"the temporary folder {small} is full" in done.stdout + done.stderr
    assert size != "1700k" or statuses(analysed(path)) == [("k", "passed")]


def doubling(first, each):
    return "".join([f"#define M0{first}\n", *(f"#define M{n + 1}{each.format(f'M{n}')}\n" for n in range(30))])


@pytest.mark.parametrize("editing", [False, True], ids=["plain", "primed"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubling(" int " + "a" * 200 + ";", " {0} {0}") + "M30\n", "output passed the limit of 4 MiB"),
        (doubling("(x) x x", "(x) {0}({0}(x))") + "M30(a)\n", "memory ran out, of which it may take 128 MiB"),
    ],
    ids=["output", "memory"],
)
def test_macros_that_double_each_other_meet_a_limit(tmp_path, monkeypatch, text, cause, editing):
    for module in (faults, shim):
        monkeypatch.setattr(module, "MAX_PREPROCESSED_BYTES", 4 << 20)
        monkeypatch.setattr(module, "MAX_PREPROCESSOR_MEMORY", 128 << 20)
    path = write(tmp_path, {"a.cu": text + KERNEL})
    with Builder(primed=True) as builder:
        ((_, message),) = errors(analyse(Request(path), builder, Job(editing=path if editing else None)))
    assert (cause in message, os.listdir(tmp_path)) == (True, ["a.cu"]), message


def test_headers_that_include_each_other_stop_at_gccs_own_error(tmp_path):
    headers = {"a.h": '#include "b.h"\n#include "c.h"\n', "b.h": '#include "a.h"\n', "c.h": '#include "a.h"\n'}
    found = errors(analysed(write(tmp_path, {"a.cu": f'#include "a.h"\n{KERNEL}', **headers})))
    assert 0 < len(found) <= 4 and all("nested depth" in message for _, message in found)


@pytest.mark.parametrize("editing", [False, True], ids=["plain", "primed"])
def test_a_killed_compiler_leaves_nothing_in_the_temporary_folder(tmp_path, monkeypatch, editing):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path / "tmp"))
    monkeypatch.setenv("NVCC_CCBIN", "")  # A new plan, with this environment.
    temporary.mkdir()
    slow = "template <int N> __device__ int f(int x) { if constexpr (N) return f<N - 1>(x) ^ f<N - 1>(x * x + N); else return x; }\n"
    path = write(tmp_path, {"a.cu": slow + KERNEL.replace("= 1", "= f<22>(*p)")})
    job, roots = Job(editing=path if editing else None), [temporary, _scratch_root()]

    def litter():
        return [name for root in roots for _, _, names in os.walk(root) for name in names if name.endswith(".bc")]

    def cancel_once_it_has_written():
        deadline = time.monotonic() + 60
        while not (seen := litter()) and time.monotonic() < deadline:
            time.sleep(0.02)
        written.extend(seen)
        job.cancel.cancel()

    written = []
    threading.Thread(target=cancel_once_it_has_written).start()
    with Builder(primed=True) as builder, pytest.raises(Cancelled):
        analyse(Request(path), builder, job)
    assert written and not litter()


def _scratch_root():
    with scratch_folder() as folder:
        return folder.parent
