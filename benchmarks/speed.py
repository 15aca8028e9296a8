"""How much sooner than `nvcc -ptx` a verdict comes. Run as `python -m benchmarks.speed` on a quiet machine."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from statistics import median

from tests.lsp.client import Client
from tests.support import WARPLENS
from warplens.toolchain.locate import find_nvcc

INPUTS = Path(__file__).with_name("inputs")
COPIES = 8
_numbers = count(1)


def timed(command: Sequence[str | Path], cache: Path | None = None) -> float:
    env = {**os.environ, "WARPLENS_CACHE": str(cache)}
    started = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def nvcc_seconds(path: Path) -> float:
    return timed([find_nvcc().path, "-ptx", "-arch=sm_80", path, "-o", "-"])


def edit_kernel(text: str) -> str:
    """Code that no earlier save had, so that no cache has it."""
    return re.sub(r"threadIdx\.x(?: \+ [0-9]+)?\]", f"threadIdx.x + {next(_numbers)}]", text, count=1)


def edit_check(text: str) -> str:
    return re.sub(r"(// CHECK: [\w.]+).*", rf"\1|never{next(_numbers)}", text, count=1)


def saves(name: str, folder: Path, rounds: int) -> None:
    path = Path(shutil.copy(INPUTS / name, folder))
    with Client(folder, env={"WARPLENS_CACHE": str(folder / "cache")}) as client:
        uri = client.open(path)
        client.settled(uri)
        rest = 1 + 2 * nvcc_seconds(path)

        def row(work: str, edit: Callable[[str], str], pause: float) -> None:
            samples = []
            for _ in range(rounds):
                time.sleep(rest)
                peer = nvcc_seconds(path)
                client.change(uri, edit(client.texts[uri]))
                time.sleep(pause)
                sent = client.save(uri)
                first = client.published(uri).time
                assert client.settled(uri) == []
                done = next(each for each in reversed(client.messages) if each.params.get("state") == "done")
                samples.append((peer, first - sent, max(first, done.time) - sent))
            report(f"{work}, {name}", *map(median, zip(*samples, strict=True)))

        row("edit a kernel and save at once", edit_kernel, 0)
        row("edit, pause, save", edit_kernel, rest)
        row("edit only a CHECK line and save", edit_check, 0)


def command_line(folder: Path, rounds: int) -> None:
    files = [Path(shutil.copy(INPUTS / "half.cu", folder / f"half{number}.cu")) for number in range(COPIES)]
    samples = []
    for number in range(rounds):
        peer, cache = sum(map(nvcc_seconds, files)), folder / f"cache{number}"
        samples.append((peer, *(timed([WARPLENS, "check", *files], cache) for _ in range(2))))
    peer, first, second = map(median, zip(*samples, strict=True))
    report(f"`check` on {COPIES} copies of half.cu, first run", peer, first, first)
    report("the same, second run", peer, second, second)


def report(work: str, peer: float, first: float, final: float) -> None:
    cells = (f"{each * 1e3:.{0 if each > 0.02 else 1}f} ms, {peer / each:.1f}x" for each in (first, final))
    print(f"| {work} | {peer * 1e3:.0f} ms | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print("| work | nvcc -ptx | diagnostics | with ptxas |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("half.cu", "cub.cu"):
            saves(name, Path(scratch), rounds)
        command_line(Path(scratch), rounds)


if __name__ == "__main__":
    main()
