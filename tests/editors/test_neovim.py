"""A real Neovim, with the very configuration that docs/editors.md gives."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels import nvcc, write
from tests.lsp.samples import FAILING, is_gone, until
from tests.support import ROOT, TOOLS, WARPLENS, program

LEAD = "/* é😀 */ // "
SETTINGS = f'python = "{sys.executable}"\n[[suite]]\nname = "s"\nrunner = "pytest"\npaths = ["test_it.py"]\n'


@pytest.mark.parametrize("folder", ["work/a project", "downloads"])
def test_diagnostics_hover_fix_lens_and_tests(tmp_path, folder):
    nvcc()
    (configuration,) = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)
    write(tmp_path, {"init.lua": configuration})
    files = {"kernel.cu": LEAD + FAILING[3:], "warplens.toml": SETTINGS, "test_it.py": "def test_fails():\n assert 0\n"}
    source = write(tmp_path / folder, files)
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(tmp_path), "PATH": f"{Path(WARPLENS).parent}{os.pathsep}{os.environ['PATH']}"}
    script = Path(__file__).with_name("neovim.lua")
    done = subprocess.run(
        [program("nvim", TOOLS / "nvim/bin"), "--headless", "-n", "-u", tmp_path / "init.lua", "-l", script],
        cwd=source.parent,
        env=env,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["opened"] == [[0, len(LEAD.encode()), "check-failed"]]
    assert "sm_80" in seen["hover"] and "add.f32" in seen["hover"]
    assert source.read_text().startswith(f"{LEAD}CHECK: add.f32\n")
    assert seen["lens"].startswith("✓ sm_80: 1 passed")
    if folder == "downloads":
        assert "trusted" in seen["messages"][0] and not seen["tests"]
    else:
        assert "0 passed, 1 failed" in seen["messages"][0] and seen["tests"] == [[1, 1, "test-failed"]]
    until(lambda: is_gone(seen["server"]))
