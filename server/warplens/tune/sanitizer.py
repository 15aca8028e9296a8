"""compute-sanitizer's racecheck, which finds the races on shared memory that a lucky launch hides."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import Cancel, run
from warplens.toolchain.locate import MissingTool, Nvcc, find_tool
from warplens.tune.worker.messages import LAUNCHED

SECONDS = 1800
_SUMMARY = lazy_pattern(r"RACECHECK SUMMARY: .*\(([0-9]+) errors?, ([0-9]+) warnings?\)")
_ACCESS = lazy_pattern(r"(Read|Write) access at .*?(?: in (\S+):([0-9]+))?(?: \[.*\])?$", re.MULTILINE)


def find_sanitizer(nvcc: Nvcc) -> str:
    try:
        return find_tool("compute-sanitizer", os.path.dirname(os.path.realpath(nvcc.path)))
    except MissingTool:
        raise UserError(
            "--sanitize needs compute-sanitizer, which was not found; it comes with the CUDA toolkit"
        ) from None


def racecheck(tool: str, command: Sequence[str], folder: Path, files: Mapping[int, str], cancel: Cancel) -> str | None:
    """Why the one launch that `command` makes is rejected. Raises UserError if there is no verdict, and Cancelled."""
    done = run(
        [tool, "--tool", "racecheck", "--print-level", "warn", *command], timeout=SECONDS, cwd=folder, cancel=cancel
    )
    if done.timed_out:
        raise UserError(f"compute-sanitizer took longer than the limit of {SECONDS} s; try a smaller TUNE-SIZE")
    return read_racecheck(to_text(done.stdout + done.stderr), done.status, files)


def read_racecheck(output: str, status: int, files: Mapping[int, str]) -> str | None:
    """Only a launch that ended, and was watched to its end, passes."""
    summary = _SUMMARY.search(output)
    is_clean = summary is not None and not int(summary[1]) + int(summary[2])
    if accesses := _ACCESS.findall(output)[:2]:
        # ptxas was given each file's number for its name.
        names = {str(number): os.path.basename(path) for number, path in files.items()}
        parts = (
            f"a {kind.lower()}" + f" at {names.get(os.path.basename(file), file)}:{line}" * bool(line)
            for kind, file, line in accesses
        )
        return f"has a race on shared memory, between {' and '.join(parts)} (compute-sanitizer's racecheck)"
    if is_clean and not status and LAUNCHED in output:
        return None
    said = [
        line.strip("= ") for line in output.splitlines() if line.strip("= ") not in ("", "COMPUTE-SANITIZER", LAUNCHED)
    ]
    if summary and not is_clean and LAUNCHED in output and "not supported" not in output:
        return f"fails compute-sanitizer's racecheck: {said[0][:300]}"
    raise UserError(f"compute-sanitizer gave no verdict: {'; '.join(said[:3])[:500] or f'status {status}'}")
