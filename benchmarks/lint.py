"""What findings take once the SASS is there, beside the compile. Run as `python -m benchmarks.lint FILE…`."""

import argparse
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from tests.support import FIXTURES
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.lints.findings import kernel_findings
from warplens.toolchain.builder import Builder, Job


def row(path: Path) -> str:
    analysis = analyse(Request(path.resolve(), folder=Path.cwd(), sass=True), Builder(), Job())
    times = []
    for kernel in analysis.built:
        start = time.process_time()
        kernel_findings(kernel)
        times.append(time.process_time() - start)
    start = sum(os.times()[2:4])
    for unit in (each.unit for each in analysis.artifacts.values()):
        words = [unit.nvcc.path, "-cubin", "-w", f"-arch={unit.target}", *map(str, unit.flags), unit.path]
        subprocess.run([*words, "-o", os.devnull], check=True)
    peer, ours = sum(os.times()[2:4]) - start, sum(times)
    each = f"{median(times) * 1000:.0f} ms | {max(times) * 1000:.0f} ms"
    return f"| {path.name} | {len(times)} | {each} | {ours:.2f} s | {peer:.2f} s, {peer / ours:.1f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(FIXTURES.glob("access/*.cu")))
    print("| file | kernels | median | slowest | all | nvcc -cubin |\n" + "| --- " * 6 + "|")
    for path in parser.parse_args().files:
        print(row(path), flush=True)


if __name__ == "__main__":
    main()
