"""Prove, once for each toolchain, that a parked compiler gives what plain nvcc gives."""

import threading
from dataclasses import replace
from pathlib import Path

from warplens.process import Cancel, scratch_folder
from warplens.project.cache import DiskCache, key_of
from warplens.source.preamble import find_preamble
from warplens.toolchain.compile import compile_plainly, compile_plan
from warplens.toolchain.locate import MissingTool, NoToolchain
from warplens.toolchain.parked import Parked
from warplens.toolchain.split import InDoubt, expand_preamble
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Unit

# Without a kernel that other files can see, nvcc puts its process id into the names of those that they can't.
_PROBE = """\
#define TWICE(x) ((x) + (x))
static_assert(__COUNTER__ >= 0, "");
#include <cassert>
__global__ void first(int* p) { *p = __LINE__; }
static __global__ void never_launched() {}
namespace { __device__ float hidden(float x) { return TWICE(x) + __COUNTER__; } }
template <class T> __global__ void probe(T* p) {
    int unused;
    assert(p);
    p[threadIdx.x] = hidden(p[0]) / p[__LINE__];
}
template __global__ void probe<float>(float*);
"""

_lock = threading.Lock()
_outcomes: dict[str, str] = {}


def _key(steps: Plan) -> str:
    return key_of("self-test", repr(steps.stamps))


def has_passed(steps: Plan) -> bool:
    """False also while the test is still to run."""
    return _outcomes.get(_key(steps)) == ""


def self_test(unit: Unit, steps: Plan, disk: DiskCache | None, cancel: Cancel) -> str:
    """Why this unit's toolchain can't be primed, or "" if it can. Only a pass is kept on disk."""
    key = _key(steps)
    with _lock:
        if key not in _outcomes:
            _outcomes[key] = "" if disk and disk.get(key) else _compare(unit, cancel)
            if disk and not _outcomes[key]:
                disk.put(key, b"passed")
        return _outcomes[key]


def _compare(like: Unit, cancel: Cancel) -> str:
    head = find_preamble(_PROBE)
    assert head is not None
    host = tuple(flag for flag in like.flags if flag.name in ("-ccbin", "-allow-unsupported-compiler"))
    unit = replace(
        like, path=Path("/warplens-probe.cu"), text=_PROBE, cache_text=_PROBE, flags=host, overlays=(), links=()
    )
    try:
        steps = compile_plan(unit)
        plain = compile_plainly(unit, steps, cancel)
        with scratch_folder() as scratch:
            parked = Parked(unit, steps, head, expand_preamble(unit, steps, head, scratch, cancel), cancel)
            try:
                primed = parked.compile(_PROBE[len(head.text) :], cancel, low_priority=False)
            finally:
                parked.close()
    except (InDoubt, Refused, MissingTool, NoToolchain, OSError) as problem:
        return f"its self-test could not run: {problem}"
    if plain.ptx is None or not plain.messages:
        return "its self-test doesn't compile as expected"
    if (primed.ptx, primed.messages, primed.expanded) != (plain.ptx, plain.messages, plain.expanded):
        return "in its self-test it differs from plain nvcc"
    return ""
