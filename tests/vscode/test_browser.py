"""The installed .vsix in a real VS Code."""

import sys
from pathlib import Path

import pytest

from tests.runs.project import loopback_network
from tests.support import program
from warplens.toolchain.locate import find_tool

pytestmark = pytest.mark.xdist_group("vscode")


@pytest.fixture
def in_browser(node_test, code_server, extensions, tmp_path):
    def run(name, prefix=(), **given):
        tools = {"code_server": code_server, "chromium": program("chromium"), "python": sys.executable}
        node_test(f"browser/{name}", prefix, extensions=extensions, evidence=tmp_path, **tools, **given)

    return run


def test_checks_and_the_side_view(in_browser):
    in_browser("checks")


def test_suites_collectives_and_tuning(in_browser):
    program("mpiexec")
    with loopback_network() as prefix:
        in_browser("runs", prefix)


def test_the_offer_to_install_and_workspace_trust(in_browser):
    # With a whole toolkit on PATH, the install needn't download NVIDIA's wheels.
    in_browser("setup", toolkit=Path(find_tool("nvdisasm", "")).parent)
