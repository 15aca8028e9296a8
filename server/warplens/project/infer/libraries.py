"""Headers that come with Python packages: torch's, Python's own, and those of NVIDIA's wheels."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob

from msgspec import Struct

from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import run
from warplens.project.cache import key_of
from warplens.project.infer.inquiry import Inquiry
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.tree import text_of
from warplens.project.python import project_python

TORCHS_GENERATED = "c10/cuda/impl/cuda_cmake_macros.h"
_PYTHON_SECONDS = 20
_ASK = "import json, sys, sysconfig; print(json.dumps([sysconfig.get_path('include'), *sys.path]))"
_TORCH_HEADER = lazy_pattern(r"(?:torch|ATen|c10|caffe2)/")
_WHEELS = {
    r"cublas|nvblas": "nvidia-cublas",
    r"curand": "nvidia-curand",
    r"cusparseLt": "nvidia-cusparselt-cu",
    r"cusparse": "nvidia-cusparse",
    r"cusolver": "nvidia-cusolver",
    r"cufft|cudalibxt": "nvidia-cufft",
    r"cudnn_frontend": "nvidia-cudnn-frontend",
    r"cudnn": "nvidia-cudnn-cu",
    r"nccl(?:_device)?\.h": "nvidia-nccl-cu",
    r"nvshmem": "nvidia-nvshmem-cu",
    r"cutensor": "cutensor-cu",
    r"npp": "nvidia-npp",
    r"nvjpeg\.h": "nvidia-nvjpeg",
    r"nvrtc\.h": "nvidia-cuda-nvrtc",
    r"nvJitLink\.h": "nvidia-nvjitlink",
    r"cufile\.h": "nvidia-cufile",
    r"cupti": "nvidia-cuda-cupti",
    r"nvml\.h": "nvidia-nvml-dev",
    r"nvtx3/": "nvidia-nvtx",
    r"cuda_profiler_api\.h|cudaProfiler\.h": "nvidia-cuda-profiler-api",
    r"(?:thrust|cub|cuda/std|nv)/": "nvidia-cuda-cccl",
}
"""By how a header's name begins. Wheels whose name ends in -cu always have CUDA's major version after that."""
_IN_A_SITE = (
    "nvidia/*/include",
    "nvidia/*/include/cccl",
    "include",
    "cutensor/include",
    "pybind11/include",
    "numpy/*core/include",
)


class Installed(Struct, frozen=True):
    includes: list[str]
    """The folders of each Python's own headers."""
    sites: list[str]


class TorchBuilder(Struct, frozen=True):
    """What torch's builder adds to nvcc's command. With no torch, what recent ones add."""

    folder: str
    """Of its headers; empty if it isn't installed."""
    includes: tuple[str, ...]
    common: tuple[str, ...]
    standard: str
    looked_at: tuple[str, ...]

    @property
    def version(self) -> str:
        found = self.folder and re.search(r"__version__ = .([\w.+]+)", text_of(f"{self.folder}/../version.py"))
        return found[1] if found else ""


def installed(inquiry: Inquiry) -> Installed:
    """In the project's Python, then in ours."""
    import sysconfig

    theirs = _ask_python(inquiry) if inquiry.trusted else []
    environments = (
        os.environ.get("VIRTUAL_ENV"),
        os.environ.get("CONDA_PREFIX"),
        inquiry.root / ".venv",
        inquiry.root / "venv",
    )
    unasked = (
        site for each in environments if each for site in glob(f"{escape(str(each))}/lib/python3*/site-packages")
    )
    sites = [each for each in dict.fromkeys([*theirs[1:], *unasked, *sys.path]) if os.path.isabs(each)]
    return Installed([*theirs[:1], sysconfig.get_path("include")], sites)


def _ask_python(inquiry: Inquiry) -> list[str]:
    with suppress(UserError, OSError, ValueError, IndexError):
        python = project_python(inquiry.python, inquiry.root).path
        key = key_of("python", python)
        if known := recall(key, list, inquiry.since_ns):
            return known.value
        basis = Basis().add_variables(["PYTHONPATH", "PYTHONHOME", "PYENV_VERSION"])
        found = json.loads(
            run([python, "-c", _ASK], timeout=_PYTHON_SECONDS, cwd=inquiry.root.parents[-1]).stdout.splitlines()[-1]
        )
        basis.files.add_looked_at([python, *filter(os.path.isabs, found[1:])])
        return keep(key, list(found), basis).value
    return []


def is_torchs(header: str) -> bool:
    return bool(_TORCH_HEADER.match(header))


def find_torch(inquiry: Inquiry) -> TorchBuilder:
    found = installed(inquiry)
    marks = [f"{site}/torch/utils/cpp_extension.py" for site in found.sites]
    builder = next(filter(os.path.isfile, marks), "")
    text, folder, includes = text_of(builder), builder.replace("/utils/cpp_extension.py", "/include"), []
    if builder:
        python = next((each for each in found.includes if os.path.isfile(f"{each}/Python.h")), None)
        includes = [f'-isystem="{each}"' for each in (folder, f"{folder}/torch/csrc/api/include", python) if each]
        # A CPU build has CUDA's headers, but for the one that CMake writes.
        if not os.path.isfile(f"{folder}/{TORCHS_GENERATED}"):
            includes.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")
    listed = re.search(r"(?ms)^COMMON_NVCC_FLAGS = \[(.*?)\]", text)
    common = re.findall(r"""["'](-[\w-]+)["']""", listed[1]) if listed else ["--expt-relaxed-constexpr"]
    standard = max(re.findall(r"-std=c\+\+[12]\d", text), default="-std=c++17")
    return TorchBuilder(
        folder, tuple(includes), tuple(common), standard, tuple(marks[: marks.index(builder) + 1] if builder else marks)
    )


def library_folders(header: str, inquiry: Inquiry, cuda: int) -> Iterator[str]:
    """Those that hold the header, first the ones made for this major version of CUDA."""
    found = installed(inquiry)
    folders = [each for site in found.sites for place in _IN_A_SITE for each in sorted(glob(f"{escape(site)}/{place}"))]
    # From 13 the toolkit's wheels share nvidia/cu13; before, each had a folder of its own.
    ranked = sorted(
        folders, key=lambda each: (f"/nvidia/cu{cuda}/" not in each, bool(re.search(r"/nvidia/cu\d", each)))
    )
    torchs = [f"{site}/torch/include" for site in found.sites if header.startswith("pybind11/")]
    return (each for each in (*ranked, *found.includes, *torchs) if os.path.isfile(f"{each}/{header}"))


def wheel_of(header: str, cuda: int) -> str | None:
    """The package to install for a header."""
    if is_torchs(header) or header.startswith("pybind11/"):
        return "torch" if is_torchs(header) else "pybind11"
    wheel = next((wheel for start, wheel in _WHEELS.items() if re.match(start, header)), None)
    if wheel and wheel.endswith("-cu"):
        return f"{wheel}{cuda}"
    return f"{wheel}-cu{cuda}" if wheel and cuda < 13 and not wheel.endswith("frontend") else wheel
