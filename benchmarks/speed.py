"""How much sooner than `nvcc -ptx` a verdict comes. Run as `python -m benchmarks.speed` on a quiet machine."""

import argparse
import importlib.util
import os
import shlex
import sysconfig
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median

from benchmarks.saves import Times, time_saves, timed
from tests.lsp import client
from tests.support import WARPLENS
from warplens.toolchain.locate import find_nvcc

INPUTS = Path(__file__).with_name("inputs")
COPIES = 8
SHAPES = list(product((3, 4, 5, 6), (2, 3, 4, 5, 6, 7), (4, 6, 8)))
WORKS = ("half", "cub", "kernels", "instances", "header", "torch", "check")


def inputs(folder: Path) -> Iterator[tuple[str, str, Path, list[str]]]:
    """Each with its key, its title and its flags."""
    template = (INPUTS / "tile.cuh").read_text()
    plain = template.partition("DEPTH>\n")[2]
    kernels = "".join(
        plain.replace("tile(", f"tile_{rows}_{columns}_{depth}(")
        .replace("ROWS", str(rows))
        .replace("COLUMNS", str(columns))
        .replace("DEPTH", str(depth))
        for rows, columns, depth in SHAPES
    )
    launches = [f"    tile<{str(shape)[1:-1]}><<<1, dim3(16, 16)>>>(c, c, c, 16);\n" for shape in SHAPES]

    def written(name: str, text: str) -> Path:
        (path := folder / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    yield "half", "a small file with the headers of half precision", INPUTS / "half.cu", []
    yield "cub", "a small file with CUB", INPUTS / "cub.cu", []
    yield "kernels", f"one of {len(SHAPES)} heavy kernels", written("kernels/a.cu", kernels), []
    text = f"{template}void launch(float* c) {{\n{''.join(launches)}}}\n"
    yield "instances", f"one template with {len(SHAPES)} instances", written("instances/a.cu", text), []
    written(
        "header/a.cu", f'#include "tile.cuh"\n{kernels}void launch(float* c) {{\n{launches[len(launches) // 2]}}}\n'
    )
    yield "header", f"a kernel in a header of the {len(SHAPES)} kernels", written("header/tile.cuh", template), []
    if (torch := importlib.util.find_spec("torch")) and torch.origin:
        include = Path(torch.origin).with_name("include")
        folders = include, include / "torch/csrc/api/include", sysconfig.get_path("include")
        flags = [*(f"-I{each}" for each in folders), "-std=c++20", "--expt-relaxed-constexpr"]
        path = written("torch/a.cu", (INPUTS / "extension.cu").read_text())
        yield "torch", "a file that includes torch/extension.h", path, [*flags, "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]


def command_line(folder: Path, rounds: int) -> None:
    files = [folder / f"half{number}.cu" for number in range(COPIES)]
    for number, file in enumerate(files):  # With other names, so that ptxas has to run for each.
        file.write_text((INPUTS / "half.cu").read_text().replace("axpy", f"axpy{number}"))
    samples = [
        [
            sum(timed([find_nvcc().path, "-ptx", "-arch=sm_80", each, "-o", "-"]) for each in files),
            *(timed([WARPLENS, "check", *files], WARPLENS_CACHE=str(folder / f"cache{number}")) for _ in range(2)),
        ]
        for number in range(rounds)
    ]
    peer, first, second = map(median, zip(*samples, strict=True))
    row(f"first `check` of {COPIES} files with one head, against nvcc on each in turn", peer, None, None, first)
    row("the same, second run", peer, None, None, second)


def report(work: str, times: Times) -> float:
    row(work, times.nvcc, times.failure, times.second, times.whole)
    return times.nvcc / times.failure


def row(work: str, peer: float, *ours: float | None) -> None:
    cells = (f"{each * 1e3:,.0f} ms, {peer / each:.1f}x" if each else "" for each in ours)
    print(f"| {work} | {peer * 1e3:,.0f} ms | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="timed in place of our own inputs, and left as they are")
    parser.add_argument("--flags", default="", help="nvcc's, for those files; write --flags='-Idir'")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS, help="of our own inputs")
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    client.TIMEOUT = 3600
    print(
        "| work | nvcc -ptx | the kernel's failure | a second save at once | the final verdict |\n" + "| --- " * 5 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPLENS_CACHE"] = f"{scratch}/cache"
        flags = shlex.split(asked.flags)
        ratios = [
            report(each.name, time_saves(each.resolve(), flags, asked.arch, asked.rounds)) for each in asked.files
        ]
        if len(ratios) > 1:
            print(f"| median, and worst | | {median(ratios):.1f}x, {min(ratios):.1f}x | | |")
        for key, title, path, flags in () if asked.files else inputs(Path(scratch)):
            if key in asked.only:
                report(title, time_saves(path, flags, asked.arch, asked.rounds))
        if "check" in asked.only and not asked.files:
            command_line(Path(scratch), asked.rounds)


if __name__ == "__main__":
    main()
