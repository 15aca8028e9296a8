"""How soon the language server answers on a file of 200 kernels, and how much memory it keeps.

Usage: python benchmarks/latency.py            hover, completion, lenses and hints, idle and during compiles
       python benchmarks/latency.py memory [SAVES]     30 open files, then 1,000 saves
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.lsp.client import Client
from warplens.toolchain.locate import find_nvcc

KERNELS = 200
KERNEL = """// CHECK: fma.rn.f32
// CHECK-NOT: ld.local
// CHECK-BUDGET: regs <= 64
__global__ void scale_{n}(float* y, const float* x, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = x[i] * {factor}.5f + y[i];
}}

"""
LINES = KERNEL.count("\n")


def source(kernels, edit=0, head=""):
    return head + "".join(KERNEL.format(n=n, factor=n + 2 if n else edit + 2) for n in range(kernels))


def one_round(client, uri, chance, times):
    top, document = LINES * chance.randrange(KERNELS), {"textDocument": {"uri": uri}}
    screen = {"start": {"line": top, "character": 0}, "end": {"line": top + 100, "character": 0}}
    requests = {
        "hover on a line": lambda: client.at("hover", uri, top + 6, 10),
        "hover on a name": lambda: client.at("hover", uri, top + 3, 18),
        "hover on a check": lambda: client.at("hover", uri, top, 12),
        "completion": lambda: client.at("completion", uri, top, 10),
        "lenses": lambda: client.request("textDocument/codeLens", document),
        "inlay hints": lambda: client.request("textDocument/inlayHint", document | {"range": screen}),
    }
    for name, request in requests.items():
        start = time.perf_counter()
        assert request(), name
        times.setdefault(name, []).append(1000 * (time.perf_counter() - start))
        time.sleep(0.004)


def latency(folder):
    chance, idle, busy = random.Random(1), {}, {}
    with Client(folder) as client:
        uri = client.open(folder / "many.cu", source(KERNELS))
        assert not client.settled(uri)
        client.request("warplens/code", {"uri": uri, "sass": True})
        for _ in range(200):
            one_round(client, uri, chance, idle)
        for edit in range(1, 9):
            client.save(uri, source(KERNELS, edit))
            since = len(client.messages)
            while not any(each["state"] == "done" for each in client.said("warplens/status", since)):
                one_round(client, uri, chance, busy)
    start = time.perf_counter()
    subprocess.run([find_nvcc().path, "-arch=sm_80", "-ptx", "many.cu", "-o", os.devnull], cwd=folder, check=True)
    nvcc = 1000 * (time.perf_counter() - start)
    print(f"{KERNELS} kernels, in ms; nvcc -ptx takes {nvcc:.0f}. {len(busy['lenses'])} rounds during compiles\n")
    print("| request | idle: median | 95% | during a compile: median | 95% | nvcc / that |\n" + "| --- " * 6 + "|")
    for name in idle:
        figures = [each for times in (idle[name], busy[name]) for each in (median(times), quantiles(times, n=20)[-1])]
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in figures)} | {nvcc / figures[-1]:.0f}x |")


def memory(folder, saves):
    scratch = folder / "tmp"
    scratch.mkdir()
    heads = ["#include <cuda_fp16.h>\n", "#include <cub/block/block_reduce.cuh>\n", ""]
    with Client(folder, env={"TMPDIR": str(scratch)}) as client:
        server = psutil.Process(client.process.pid)

        def report(when):
            time.sleep(3)
            children = server.children(recursive=True)
            own, theirs = server.memory_info().rss, sum(each.memory_info().rss for each in children)
            files = sum(len(names) for _, _, names in os.walk(scratch))
            print(
                f"| {when} | {own >> 20} | {own + theirs >> 20} | {len(children)} | {server.num_threads()} "
                f"| {server.num_fds()} | {files} |",
                flush=True,
            )

        print("| after | server, MB | with compilers | processes | threads | descriptors | temporary files |")
        print("| --- " * 7 + "|")
        uris = []
        for number in range(30):
            uris.append(client.open(folder / f"file_{number}.cu", source(10, head=heads[number % 3])))
            assert not client.settled(uris[-1])
        report("opening 30 files")
        for edit in range(1, saves + 1):
            client.save(uris[-1], source(10, edit))
            assert not client.settled(uris[-1])
            if edit % (saves // 5) == 0:
                report(f"{edit} saves")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["WARPLENS_CACHE"] = f"{name}/cache"
        (project := Path(name, "project")).mkdir()
        if sys.argv[1:2] == ["memory"]:
            memory(project, int(sys.argv[2]) if sys.argv[2:] else 1000)
        else:
            latency(project)
