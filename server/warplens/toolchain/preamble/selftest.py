"""Prove, once for each toolchain, that a primed compiler gives what plain nvcc gives, also to a guest."""

import threading
from contextlib import closing

from warplens.process import Cancel, scratch_folder
from warplens.project.cache import DiskCache, key_of
from warplens.project.flags import Flag
from warplens.source.preamble import find_preambles
from warplens.structs import replace
from warplens.toolchain import shim
from warplens.toolchain.compile import compile_plainly, compile_plan
from warplens.toolchain.locate import MissingTool, NoToolchain
from warplens.toolchain.preamble.fork_server import InDoubt
from warplens.toolchain.preamble.primed import PrimedCompiler
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Unit

_PREAMBLE = """\
#define KERNEL __attribute__((global)) void
#if __COUNTER__ >= 0
#include <stddef.h>
#endif
"""
# Without a kernel that other files can see, nvcc puts its process id into the names of those that they can't.
_BODY = """\
KERNEL first(const char** p) { *p = __FILE__ + __LINE__; }
static KERNEL never_launched() {}
#include "beside.h"
static __attribute__((device)) int counted;
template <class T> KERNEL probe(T* p) {
    int unused;
    *p = ++counted / p[__LINE__];
}
template KERNEL probe<float>(float*);
"""
_HEADER = (
    "namespace probe2 { namespace { KERNEL hidden(size_t* p) { *p = __COUNTER__; } } void* used = (void*)hidden; }\n"
)

_COMPARED = ("ptx", "messages", "expanded", "includes", "headers")

_lock = threading.Lock()
_outcomes: dict[str, str] = {}


def _key(steps: Plan) -> str:
    return key_of("self-test", repr(steps.stamps), shim.sources())


def has_failed(steps: Plan) -> bool:
    return bool(_outcomes.get(_key(steps)))


def self_test(unit: Unit, steps: Plan, disk: DiskCache | None, cancel: Cancel) -> str:
    """Why this unit's toolchain can't be primed, or "" if it can. Only a pass is kept on disk."""
    key = _key(steps)
    with _lock:
        if key not in _outcomes:
            shim.load(steps, disk)
            is_known = bool(disk and disk.get(key))
            _outcomes[key] = "" if is_known else _compare(unit, cancel)
            if disk and not is_known and not _outcomes[key]:
                disk.put(key, b"passed")
        return _outcomes[key]


def _compare(like: Unit, cancel: Cancel) -> str:
    host = [flag for flag in like.flags if flag.name in ("-ccbin", "-allow-unsupported-compiler")]
    try:
        with scratch_folder() as folder:
            (folder / "beside.h").touch()
            flags, overlays = (*host, Flag("-rdc", "true", "the self-test")), ((folder / "beside.h", _HEADER),)
            first = Unit(like.nvcc, folder / "a.cu", _PREAMBLE + "\n", "", flags, like.target, max(like.timeout, 60))
            guest = replace(first, path=folder / "a-guest.cu", text=f"\n\n{_PREAMBLE}{_BODY}", overlays=overlays)
            steps, ours = _without_runtime(compile_plan(first)), find_preambles(guest.text)[-2]
            with closing(PrimedCompiler(first, steps, find_preambles(first.text)[-1])) as compiler:
                body = compiler.expand(guest, ours, cancel)
                primed = body and compiler.compile(guest, body, cancel, low_priority=False)
            plain = compile_plainly(guest, steps, cancel)
    except (InDoubt, Refused, MissingTool, NoToolchain, OSError) as problem:
        return f"its self-test could not run: {problem}"
    if plain.ptx is None or not plain.messages:
        return "its self-test doesn't compile as expected"
    if not primed or any(getattr(primed, each) != getattr(plain, each) for each in _COMPARED):
        return "in its self-test it differs from plain nvcc"
    return ""


def _without_runtime(steps: Plan) -> Plan:
    """cuda_runtime.h would be nine tenths of the test's time."""
    words, *rest = steps.commands
    return replace(steps, commands=(tuple("stddef.h" if word == "cuda_runtime.h" else word for word in words), *rest))
