"""Tell a step that gave no answer, for want of time, memory or disk, from one that found fault with the source."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from warplens.encoding import to_text
from warplens.process import Finished
from warplens.process.child import is_full, no_room
from warplens.project.dependencies import Dependencies
from warplens.toolchain.steps import Refused
from warplens.toolchain.unit import Unit

MAX_PREPROCESSED_BYTES = 128 << 20
"""Seven times what `torch/extension.h` makes."""
MAX_PREPROCESSOR_MEMORY = 1 << 30
# Only where a tool speaks for itself: an echoed line, an #error or a static_assert may hold the same words.
_FATAL = (
    r"(?im)^(?:(?!\s)(?:(?!: error|: warning).)*?(?:fatal error|catastrophic error|internal(?: compiler)? error)"
    r"[^:]{0,12}: (?!#error|cannot open s)"
    r"|(?:[\w+.-]+ +fatal *|LLVM ERROR|<?[\w+.-]+>?| +what\(\)): (?!#error|error: #error)|(?=virtual memory|terminate))"
    r".*?(?:%s)"
)
_NO_MEMORY = (
    _FATAL % r"out of memory|memory exhausted|cannot allocate memory|memory allocation fail|bad_alloc|failed to map"
)
_NO_ROOM = _FATAL % r"no space left on device|disk quota exceeded"
_NO_ANSWER = _FATAL % r"signal terminated program|too many open files|input/output error|file too large|cannot fork"


def refuse_if_faulty(name: str, done: Finished, unit: Unit, scratch: Path) -> None:
    if done.timed_out:
        raise too_slow(name, unit)
    said = to_text(done.stderr[-4000:]) if done.status else ""
    # Some steps write half a file to a full disk, and exit with 0.
    if is_full(scratch) or (said and re.search(_NO_ROOM, said)):
        raise Refused(f"{name} could not write its output: {no_room()}")
    if said and re.search(_NO_MEMORY, said):
        raise Refused(f"{name} ran out of memory")
    if said and (found := re.search(_NO_ANSWER, said)):
        raise Refused(f"{name} gave no answer: {found[0].strip()}")
    if done.status < 0:
        hint = "; the machine may be out of memory" * (done.status == -9)
        raise Refused(f"{name} was ended by signal {-done.status}{hint}")


def too_slow(name: str, unit: Unit) -> Refused:
    return Refused(
        f"{name} ran longer than the limit of {unit.timeout:g} s; `compile-timeout` in warplens.toml raises it"
    )


def refuse_if_runaway(done: Finished, scratch: Path) -> None:
    """For a preprocessor that wrote to `scratch`/stdout, under the limits that shim.c sets."""
    if not done.status:
        return
    if any(each.stat().st_size >= MAX_PREPROCESSED_BYTES for each in scratch.iterdir()):
        what = f"output passed the limit of {MAX_PREPROCESSED_BYTES >> 20} MiB"
    elif re.search(_NO_MEMORY, to_text(done.stderr[-4000:])):
        what = f"memory ran out, of which it may take {MAX_PREPROCESSOR_MEMORY >> 20} MiB"
    else:
        return
    raise Refused(
        f"the preprocessor's {what}; look for macros that double each other, or headers that include each other"
    )


@contextmanager
def having_read(dependencies: Dependencies) -> Iterator[None]:
    """A refusal within the block stands on these, so that the server tries again when one of them changes."""
    try:
        yield
    except Refused as problem:
        problem.dependencies = problem.dependencies or dependencies
        raise
