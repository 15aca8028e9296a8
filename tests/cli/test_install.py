"""warplens as it is installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.kernels import nvcc
from tests.support import ROOT, program

EXAMPLE = "examples/vector_loads.cu"
OVERLOADS = "tests/fixtures/cases/instances.cu"
HIDE_THE_TOOLKIT = """
import sys, shutil
real = shutil.which
shutil.which = lambda name, path=None: None if path == "/usr/local/cuda/bin" else real(name, path=path)
from warplens.cli.main import main
import warplens
assert warplens.__file__.startswith(sys.path[1]), warplens.__file__
sys.exit(main())
"""


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_elsewhere_with_only_nvidias_wheels(way, tmp_path):
    nvcc("wheels")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if way == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
        (source,) = tmp_path.glob("*.whl")
    else:
        program("git")
        source = f"git+{ROOT.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", source], check=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gcc").symlink_to(program("gcc"))
    for name in (EXAMPLE, OVERLOADS):
        shutil.copy(ROOT / name, tmp_path)

    def run(*arguments):
        path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
        env = {"PATH": str(tmp_path / "bin"), "PYTHONPATH": path, "WARPLENS_CACHE": str(tmp_path / "cache")}
        return subprocess.run(
            [sys.executable, "-c", HIDE_THE_TOOLKIT, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    assert "(from NVIDIA's wheels)" in run("doctor").stdout
    done = run("check", Path(EXAMPLE).name)
    assert done.returncode == 0, done.stderr
    # Overloaded templates need the packed tree-sitter query.
    assert run("check", Path(OVERLOADS).name).stdout.count("OK: overloaded<float>") == 2
