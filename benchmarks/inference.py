"""What inferring flags adds to a second run of `warplens check`, against the same flags in warplens.toml.

python benchmarks/inference.py
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 5
FOLDERS, FILES_IN_EACH = 5000, 20
SOURCE = '#include "value.h"\n// CHECK: st.global\n__global__ void fill(int* out) { *out = VALUE; }\n'
SETTINGS = {"warplens.toml": 'flags = ["-Ilib"]\n'}
PROJECTS = {
    "Makefile": {"Makefile": "a.o: a.cu\n\tnvcc -Ilib -c a.cu\n"},
    "CMakeLists.txt": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p LANGUAGES CUDA)\n"
        "add_library(a a.cu)\ntarget_include_directories(a PRIVATE lib)\n"
    },
    "setup.py": {
        "setup.py": "from torch.utils.cpp_extension import CUDAExtension\n"
        "CUDAExtension('a', ['a.cu'], include_dirs=['lib'])\n"
    },
    f"a search in {FOLDERS * FILES_IN_EACH:,} files": {},
}


def lay_out(root: Path, files: dict[str, str]) -> Path:
    for name, text in {"a.cu": SOURCE, "lib/value.h": "#define VALUE 1\n", ".git/HEAD": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def fill(root: Path) -> None:
    for number in range(FOLDERS):
        os.makedirs(folder := f"{root}/tree/{number // 100}/{number}")
        os.mknod(f"{folder}/0.h")
        for file in range(1, FILES_IN_EACH):
            os.link(f"{folder}/0.h", f"{folder}/{file}.h")


def cpu_ms(root: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "warplens", "check", "a.cu"], cwd=root, check=True, capture_output=True)
    return 1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPLENS_CACHE"] = f"{scratch}/cache"
        given = lay_out(Path(scratch, "given"), SETTINGS)
        roots = {name: lay_out(Path(scratch, str(index)), PROJECTS[name]) for index, name in enumerate(PROJECTS)}
        fill([*roots.values()][-1])
        base = cpu_ms(given)
        print(f"CPU time in ms, medians of {RUNS}. With settings, the first run took {base:.0f}.")
        print("| flags from | first run | second run | with settings | added |\n| --- | --- | --- | --- | --- |")
        for name, root in roots.items():
            first = cpu_ms(root)
            pairs = [(cpu_ms(root), cpu_ms(given)) for _ in range(RUNS)]
            second, plain = (statistics.median(each) for each in zip(*pairs, strict=True))
            added = statistics.median(one - other for one, other in pairs)
            print(f"| {name} | {first:.0f} | {second:.0f} | {plain:.0f} | {added:.0f} |", flush=True)


if __name__ == "__main__":
    main()
