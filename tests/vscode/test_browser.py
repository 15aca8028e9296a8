"""The installed .vsix in a real VS Code. Each file vscode-client/test/browser/NAME.test.ts is a scenario."""

import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.lsp.conftest import Gate
from tests.runs.project import loopback_network
from tests.support import ROOT, program
from warplens.toolchain.locate import find_tool

pytestmark = [pytest.mark.xdist_group("vscode"), pytest.mark.timeout(2400)]
SCENARIOS = sorted(each.name.removesuffix(".test.ts") for each in ROOT.glob("vscode-client/test/browser/*.test.ts"))
WITH_RANKS = {"runs"}


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, node_test, code_server, extensions, tmp_path):
    given = {"code_server": code_server, "chromium": program("chromium"), "python": sys.executable}
    # With a whole toolkit on PATH, an install needn't download NVIDIA's wheels.
    given["toolkit"] = Path(find_tool("nvdisasm", "")).parent
    given["gate"] = Gate(tmp_path / "gate").folder
    with loopback_network() if name in WITH_RANKS and program("mpiexec") else nullcontext(()) as prefix:
        node_test(f"browser/{name}", prefix, extensions=extensions, evidence=tmp_path, **given)
