"""Tune the 192 configurations of matmul.cu with warplens and with Kernel Tuner, each with cold caches.

    pip install kernel_tuner==1.5.0
    python benchmarks/tuning.py [--runs 3]

It needs an NVIDIA GPU. Both verify every configuration against the plain loop. Exits 1 unless warplens is at least
5 times sooner and its winner is within 2% of the peer's, with both winners timed by the peer.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "tune" / "matmul.cu"
SPACE = {"BX": [8, 16, 32], "BY": [4, 8, 16, 32], "TX": [1, 2, 4, 8], "TY": [1, 2, 4, 8]}
N = 2048
LEAST_RATIO, MOST_GAP = 5, 0.02


def peer(space: dict[str, list[int]], iterations: int) -> dict[str, Any]:
    import kernel_tuner
    import numpy as np

    a, b = (np.random.default_rng(seed).uniform(-1, 1, N * N).astype(np.float32) for seed in (1, 2))
    arguments, text = [np.zeros_like(a), a, b, np.int32(N)], SOURCE.read_text()
    started = time.perf_counter()
    block = {"block_size_x": 16, "block_size_y": 16}
    answer = kernel_tuner.run_kernel("matmul_plain", text, (N, N), arguments, block, lang="nvcuda", quiet=True)[0]
    results, _ = kernel_tuner.tune_kernel(
        "matmul",
        text,
        (N, N),
        arguments,
        space,
        grid_div_x=["BX", "TX"],
        grid_div_y=["BY", "TY"],
        block_size_names=["BX", "BY"],
        answer=[answer, None, None, None],
        atol=1e-3,
        iterations=iterations,
        lang="nvcuda",
        quiet=True,
    )
    best = min((each for each in results if isinstance(each.get("time"), float)), key=lambda each: each["time"])
    config = {name: int(best[name]) for name in space}
    return {"seconds": time.perf_counter() - started, "config": config, "ms": best["time"], "count": len(results)}


def cold(command: list[str]) -> tuple[float, str]:
    """The wall time and output of a command that runs beside a copy of the source, with no cache of any kind."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(SOURCE, folder)
        env = {**os.environ, "WARPLENS_CACHE": f"{folder}/cache", "CUDA_CACHE_PATH": f"{folder}/driver"}
        started = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, check=True)
        return time.perf_counter() - started, done.stdout


def run_peer(space: dict[str, list[int]], iterations: int) -> tuple[float, dict[str, Any]]:
    seconds, output = cold([sys.executable, str(Path(__file__).resolve()), "--peer", json.dumps([space, iterations])])
    return seconds, json.loads(output.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of warplens; the peer runs once")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        print(json.dumps(peer(*json.loads(options.peer))))
        return 0

    runs = [
        cold([sys.executable, "-m", "warplens", "tune", SOURCE.name, "--format", "json"]) for _ in range(options.runs)
    ]
    reports = [json.loads(output) for _, output in runs]
    winners = [
        next(each["config"] for each in row["candidates"] if each["id"] == row["selected"])
        for report in reports
        for row in report["rows"]
    ]
    ours = statistics.median(seconds for seconds, _ in runs)
    whole, theirs = run_peer(SPACE, 7)
    alike: dict[str, float] = {}
    for config in (theirs["config"], *winners):
        if str(config) not in alike:
            alike[str(config)] = run_peer({name: [value] for name, value in config.items()}, 100)[1]["ms"]
    gap = max(alike[str(each)] for each in winners) / alike[str(theirs["config"])] - 1
    count, each_run = len(reports[0]["rows"][0]["candidates"]), ", ".join(f"{seconds:.2f}" for seconds, _ in runs)
    print(f"{reports[0]['device']}, {len(os.sched_getaffinity(0))} cores")
    print(f"warplens:     {ours:.2f} s for {count} configurations, start to exit (median of {each_run})")
    print(f"Kernel Tuner: {whole:.2f} s for {theirs['count']}, start to exit; {theirs['seconds']:.2f} s in its calls")
    print(f"sooner by {whole / ours:.2f}x; by {theirs['seconds'] / ours:.2f}x if the peer's imports are left out")
    print(f"winners: ours {winners}, the peer's {theirs['config']}")
    print(f"timed alike, in ms: {alike}; ours is {gap:+.2%} from the peer's")
    return int(theirs["seconds"] / ours < LEAST_RATIO or gap > MOST_GAP)


if __name__ == "__main__":
    sys.exit(main())
