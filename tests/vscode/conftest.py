"""Build the extension and its tests once, and run them. The tests themselves are in vscode-client/test."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import ROOT, TOOLS, missing, program

CLIENT = ROOT / "vscode-client"
PATIENCE = 1800


def run(*command, env=None):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    with subprocess.Popen(
        list(map(str, command)),
        cwd=CLIENT,
        env=inherited | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=PATIENCE)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
    if process.returncode:
        pytest.fail(output.partition("✖ failing tests:")[0], pytrace=False)
    return output


@pytest.fixture(scope="session")
def npm():
    if not (CLIENT / "node_modules").is_dir():
        missing("vscode-client/node_modules (run `npm ci` there)")
    return program("npm")


@pytest.fixture(scope="session")
def node_test(npm):
    """Run one compiled test file. Keywords reach it as WARPLENS_TEST_*."""
    run(npm, "run", "build:tests")

    def run_file(name, prefix=(), **given):
        env = {f"WARPLENS_TEST_{key.upper()}": str(value) for key, value in given.items()}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        script = CLIENT / "out" / f"{name}.test.js"
        # nsenter keeps the working folder, and `node FILE` reports each test as it ends.
        output = run(*prefix, program("node"), "--enable-source-maps", "--test-reporter=spec", script, env=env)
        assert "ℹ pass 0" not in output and "ℹ skipped 0" in output, output
        print(output)

    return run_file


@pytest.fixture(scope="session")
def code_server():
    home = TOOLS / "code-server"
    return home if (home / "bin" / "code-server").exists() else missing("code-server (see .ci/setup-client.sh)")


@pytest.fixture(scope="session")
def vsix(npm, tmp_path_factory):
    path = tmp_path_factory.mktemp("vsix") / "warplens.vsix"
    run(npm, "run", "package", "--", path, env={"PYTHON": sys.executable})
    return path


@pytest.fixture(scope="session")
def extensions(node_test, code_server, vsix, tmp_path_factory):
    """A folder of extensions, with ours installed, and the one through which scenarios call VS Code."""
    home = tmp_path_factory.mktemp("code-server")
    driver = shutil.copytree(CLIENT / "out/browser/driver", home / "all/driver")
    shutil.copy(CLIENT / "test/browser/driver/package.json", driver)
    entry = code_server / "share/code-server/out/node/entry.js"
    folders = ["--config", home / "config.yaml", "--user-data-dir", home / "data", "--extensions-dir", home / "all"]
    env = {"EXTENSIONS_GALLERY": "{}", "HOME": str(home)}
    run(code_server / "bin" / "node", entry, *folders, "--install-extension", vsix, env=env)
    return home / "all"
