"""How our own time grows with a file, and how long a large database takes. Run as `python -m benchmarks.scale`."""

import json
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

import regex

from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.checks.patterns import compile_pattern
from warplens.cli.main import spare_the_collector
from warplens.code.names import name_of
from warplens.ide.lenses import verdict_lenses
from warplens.ide.view import Snapshot
from warplens.project.build import Choices, build_for
from warplens.source.document import read_document
from warplens.toolchain.builder import Builder, Job

ROUNDS = 5
ENTRIES = 50_000
KERNEL = """
// CHECK: ld.global.f32
// CHECK-THEN: st.global.f32 \\[%rd\\d+\\+{offset}\\]
// CHECK-NOT: div
// CHECK: {sometimes_failing}
// CHECK-BUDGET: spills == 0
__global__ void kernel_{number}(float* p, float a) {{
    p[{number} + 1] = a * p[threadIdx.x] + {number};
}}
"""


def own_seconds(folder: Path, kernels: int) -> float:
    """Processor time in this process, for a check whose compile is on disk but that has read nothing yet."""
    path = folder / f"{kernels}.cu"
    kinds = ("mul.f16", *["f32"] * 9)
    path.write_text(
        "".join(KERNEL.format(number=n, offset=4 * n + 4, sometimes_failing=kinds[n % 10]) for n in range(kernels))
    )
    analyse(Request(path), Builder(), Job())
    time.sleep(1)
    samples = []
    for _ in range(ROUNDS):
        for function in (read_document, compile_pattern, name_of):
            function.cache_clear()
        # These would hold all of the small file's patterns, and few of the large one's.
        re.purge()
        regex.purge()
        started = time.process_time()
        results = analyse(Request(path), Builder(), Job(cached_only=True)).results
        samples.append(time.process_time() - started)
        assert sum(each.status == "passed" for each in results) == kernels * 9 // 10
        del results
    return median(samples)


def check_edit_seconds(folder: Path, instances: int) -> float:
    """Processor time for what the server does when only a check of a template has changed."""
    asked = "".join(f"// INSTANCE: <{number}>\n" for number in range(instances))
    kernel = "template <int N> __global__ void scale(float* p) { p[N] = p[threadIdx.x] * N; }\n"
    path, builder, samples = folder / f"instances{instances}.cu", Builder(), []
    for number in range(ROUNDS + 1):
        text, started = f"{asked}// CHECK: st.global|never{number}\n{kernel}", time.process_time()
        analysis = analyse(Request(path, text), builder, Job(cached_only=bool(number)))
        assert len(list(verdict_lenses(Snapshot(analysis), None))) == 1
        samples.append(time.process_time() - started)
        assert sum(each.status == "passed" for each in analysis.results) == instances
    return median(samples[1:])


def database_seconds(folder: Path) -> tuple[float, float]:
    """To find one file's flags in a database that has just changed, and for `json.loads` alone."""
    flags = " ".join(f"-I{folder}/third_party/library_{number}/include" for number in range(6))
    rows = [
        {
            "directory": f"{folder}/build",
            "file": f"{folder}/src/part_{number % 500}/file_{number}.cu",
            "command": f"nvcc {flags} -O3 --generate-code=arch=compute_90,code=[sm_90] -c file_{number}.cu",
        }
        for number in range(ENTRIES)
    ]
    text, samples = json.dumps(rows, indent=2), []
    for _ in range(ROUNDS):
        (folder / "compile_commands.json").write_text(text)
        started = time.perf_counter()
        assert build_for(folder / "src/part_7/file_7.cu", Choices()).entry
        loaded = time.perf_counter()
        json.loads(text)
        samples.append((loaded - started, time.perf_counter() - loaded))
    ours, peer = map(median, zip(*samples, strict=True))
    return ours, peer


def main() -> None:
    spare_the_collector()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPLENS_CACHE"] = f"{scratch}/cache"
        small, large = (own_seconds(Path(scratch), kernels) for kernels in (200, 2000))
        print(
            f"own time: {small * 1e3:.0f} ms for 200 kernels, {large * 1e3:.0f} ms for 2,000: {large / small:.1f} times"
        )
        small, large = (check_edit_seconds(Path(scratch), instances) for instances in (100, 1000))
        print(f"an edited check: {small * 1e3:.0f} ms among 100 instances, {large / small:.1f} times that among 1,000")
        ours, peer = database_seconds(Path(scratch))
        print(f"a database of {ENTRIES:,} entries: {ours * 1e3:.0f} ms, {ours / peer:.1f} times json.loads alone")


if __name__ == "__main__":
    main()
