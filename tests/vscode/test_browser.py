"""The installed .vsix in a real VS Code."""

import sys
import warnings
from functools import partial
from pathlib import Path

import pytest

from tests.runs.project import loopback_network
from tests.support import program
from warplens.toolchain.locate import find_tool

pytestmark = [pytest.mark.xdist_group("vscode"), pytest.mark.timeout(1300)]


@pytest.fixture
def in_browser(node_test, code_server, extensions, tmp_path):
    def run(name, prefix=(), **given):
        tools = {"code_server": code_server, "chromium": program("chromium"), "python": sys.executable}
        attempt = partial(
            node_test, f"browser/{name}", prefix, extensions=extensions, evidence=tmp_path, **tools, **given
        )
        # On a busy machine a click or a key can miss. All steps must then pass in a second, fresh VS Code.
        try:
            attempt()
        except AssertionError as failure:
            warnings.warn(f"the first attempt failed: {failure}", stacklevel=1)
            attempt()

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
