"""Analyse small sources with the real toolchain, in this process."""

import os
import time
from pathlib import Path

from tests.support import TOOLS, missing
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.project.programs import _wheel_folders
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.locate import NoToolchain, find_nvcc

ODD_NAME = "a ${unset?} $(touch ran) `touch ran`, \"é\" \\ 'q'"
VERSIONS = ("12.9", "default", "wheels")


def nvcc(version="default"):
    if version == "default":
        try:
            return find_nvcc().path
        except NoToolchain:
            missing("nvcc")
    folders = _wheel_folders() if version == "wheels" else [TOOLS / f"cuda-{version}" / "bin"]
    found = [f"{folder}/nvcc" for folder in folders if os.path.exists(f"{folder}/nvcc")]
    return found[0] if found else missing(f"nvcc ({version})")


def write(folder, files):
    """Returns the first file's path, once the files are old enough for a compile of them to be cached."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    time.sleep(0.03)
    return Path(folder, next(iter(files)))


def analysed(path, text=None, builder=None, **request):
    return analyse(Request(path, text, **request), builder or Builder(), Job())


def statuses(analysis):
    return [(result.name, result.status.value) for result in analysis.results]


def errors(analysis):
    return [(each.span.line, each.message) for each in analysis.diagnostics if each.is_error]
