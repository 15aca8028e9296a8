"""How much sooner than building both sides `warplens diff` answers. Run as `python -m benchmarks.diff`."""

import argparse
import os
import shutil
import tempfile
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.saves import timed
from benchmarks.speed import INPUTS
from tests.repositories import commit
from tests.support import WARPLENS
from warplens.toolchain.locate import find_nvcc

HEADER = "__device__ inline float scaled(float x) {{ return {}.5f * x; }}\n"
USER = '#include "scale.cuh"\n__global__ void scale(float* y) { y[threadIdx.x] = scaled(y[threadIdx.x]); }\n'
_numbers = count(2)


def nvcc_seconds(paths: list[Path]) -> float:
    return sum(timed([find_nvcc().path, "-cubin", "-arch=sm_80", each, "-o", os.devnull]) for each in paths)


def rows(scratch: Path, rounds: int) -> None:
    texts = {name: (INPUTS / name).read_text() + USER for name in ("half.cu", "cub.cu")}
    others = {f"other{number}.cu": (INPUTS / "half.cu").read_text() for number in range(200)}
    new = commit(scratch / "new", texts | others | {"scale.cuh": HEADER.format(1), "host.cpp": "", "Makefile": ""})
    old = Path(shutil.copytree(new, scratch / "old"))
    os.chdir(new)
    os.environ["WARPLENS_CACHE"] = str(scratch / "cache")

    def diff() -> float:
        return timed([WARPLENS, "diff"])

    def row(work: str, samples: list[tuple[float, float]]) -> None:
        peer, ours = map(median, zip(*samples, strict=True))
        against = f"{peer:.2f} s | {ours:.2f} s, {peer / ours:.1f}x" if peer else f"| {ours:.2f} s"
        print(f"| {work} | {against} |", flush=True)

    (new / "host.cpp").write_text("int main() {}\n")
    row("a change that reaches no kernel", [(0, diff()) for _ in range(rounds)])

    both = [side / name for side in (old, new) for name in texts]
    first, edited, again = [], [], []
    for _ in range(rounds):
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        (new / "scale.cuh").write_text(HEADER.format(next(_numbers)))
        first.append((peer := nvcc_seconds(both), diff()))
        again.append((peer, diff()))
        (new / "scale.cuh").write_text(HEADER.format(next(_numbers)))
        edited.append((peer, diff()))
    row("a header of two files, with an empty cache", first)
    row("the same after another edit, so with the old side cached", edited)
    row("the same with both sides cached", again)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    print("| change | nvcc -cubin on both sides | warplens diff |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        rows(Path(scratch), parser.parse_args().rounds)


if __name__ == "__main__":
    main()
