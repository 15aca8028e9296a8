"""How the time to find a kernel's loops grows: 50,000 instructions against 5,000, in PTX and in SASS.

Each kernel is compiled by nvcc. What is timed is all that follows: reading the instructions, the control-flow graph,
parsing the source's body, and tying each loop to its line.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.analysis.regions import regions_in
from warplens.cli.main import spare_the_collector
from warplens.source.document import read_document
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job

SIZES = (5_000, 50_000)
RUNS = 5
NEST = """\
#pragma unroll 1
    for (int i = 0; i < n; i++) {{
#pragma unroll 32
        for (int j = 0; j < 128; j++) {{
            s = s * t + {0}.5f;
            t = t * s + 1;
            s = s * s + t;
            t = t * t + s;
        }}
        p[i] = s;
    }}
"""


def compiled(path: Path, nests: int):
    body = "".join(NEST.format(each) for each in range(nests))
    path.write_text(f"__global__ void k(float* p, int n) {{\n    float s = p[0], t = p[1];\n{body}}}\n")
    analysis = analyse(Request(path, sass=True), Builder(), Job())
    if errors := [each.message for each in analysis.diagnostics if each.is_error]:
        raise SystemExit(errors[0])
    return analysis


def measure(analysis, on_sass: bool) -> tuple[int, int, float]:
    (kernel,), times = analysis.built, []
    for _ in range(RUNS):
        # Copies, which have nothing cached.
        ptx, document = replace(kernel.ptx), read_document.__wrapped__(analysis.path, analysis.text)
        function = ptx
        if on_sass:
            function = replace(kernel.sass, made_from=tuple(each and (ptx, each[1]) for each in kernel.sass.made_from))
        start = time.process_time()
        ties = regions_in(document).atlas.ties(function)
        times.append(time.process_time() - start)
        assert ties and all(tie.sources for tie in ties.values())
    return len(function.instructions), len(ties), median(times)


def main() -> None:
    spare_the_collector()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.cu")
        Path(folder, "warplens.toml").write_text("compile-timeout = 1800\n")
        each_nest = len(compiled(path, 10).built[0].sass.instructions) / 10
        small, large = (compiled(path, round(size / each_nest)) for size in SIZES)
        for name in ("PTX", "SASS"):
            rows = [measure(each, name == "SASS") for each in (small, large)]
            for instructions, loops, seconds in rows:
                print(f"{name}: {instructions} instructions, {loops} loops: {seconds * 1000:.0f} ms")
            print(f"{name}: {rows[1][2] / rows[0][2]:.1f}x the time for {rows[1][0] / rows[0][0]:.1f}x the code")


if __name__ == "__main__":
    main()
