"""What `warplens test` adds to the bare launcher on the same suite, and how soon it reports one rank's failure.

Needs pytest, mpi4py, mpich and torch beside this Python. Usage: python benchmarks/launch.py [ROUNDS]
The bare torchrun listens on every interface, so on a shared network run this in a network namespace.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PROGRAMS = Path(sys.executable).parent
ENV = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", "VIRTUAL_ENV": sys.prefix}
ENV |= {"UCX_NET_DEVICES": "lo", "GLOO_SOCKET_IFNAME": "lo"}
BARE = {
    "mpi": ["mpiexec.gforker", "-n", "{ranks}", sys.executable],
    "torchrun": ["torchrun", "--master-addr=127.0.0.1", "--nproc-per-node={ranks}"],
}
SETUP = {
    "mpi": "from mpi4py import MPI\nrank, barrier = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier",
    "torchrun": "import torch.distributed as d\nd.init_process_group('gloo')\nrank, barrier = d.get_rank(), d.barrier",
}
PASSING = """
import pytest

@pytest.mark.parametrize("number", range({tests}))
def test_barrier(number):
    barrier()
"""
FAILING = """
import os, time

def test_it():
    barrier()
    if rank == 1:
        with open("when", "w") as file:
            file.write(str(time.time()))
        {fault}
    barrier()
"""


def ours(launcher: str, ranks: int) -> list[str]:
    return ["warplens", "test", "test_it.py", "--launcher", launcher, "--ranks", str(ranks)]


def seconds(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=ENV, check=True, capture_output=True)
    return time.perf_counter() - start


def overhead(folder: Path, launcher: str, ranks: int, tests: int, rounds: int) -> None:
    (folder / "test_it.py").write_text(SETUP[launcher] + PASSING.format(tests=tests))
    bare = [*(word.format(ranks=ranks) for word in BARE[launcher]), "-m", "pytest", "-q", "test_it.py"]
    # They take turns, so that other load on the machine falls on both. The first round warms the caches.
    pairs = [(seconds(bare, folder), seconds(ours(launcher, ranks), folder)) for _ in range(rounds + 1)][1:]
    theirs, mine = (min(times) for times in zip(*pairs, strict=True))
    print(
        f"| {launcher} | {ranks} | {tests} | {theirs:.2f} | {mine:.2f} | {mine - theirs:+.2f} | {mine / theirs:.2f} |"
    )


def delay(folder: Path, launcher: str, fault: str) -> float:
    (folder / "test_it.py").write_text(SETUP[launcher] + FAILING.format(fault=fault))
    with subprocess.Popen(ours(launcher, 4), cwd=folder, env=ENV, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        (reported,) = [time.time() for line in process.stdout if line.startswith("FAIL: test_it (4 ranks): rank 1")]
    return reported - float((folder / "when").read_text())


def main(rounds: int) -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, best of {rounds}; delays are medians\n")
    print("| launcher | ranks | tests | bare (s) | warplens (s) | added (s) | ratio |\n" + "| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        for launcher, ranks, tests in (("mpi", 2, 20), ("mpi", 4, 20), ("mpi", 2, 200), ("torchrun", 2, 20)):
            overhead(Path(name), launcher, ranks, tests, rounds)
        for fault in ("assert False", "os.abort()"):
            taken = median(delay(Path(name), "mpi", fault) for _ in range(rounds))
            print(f"\n`{fault}` on one of 4 MPI ranks is reported after {taken:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 7)
