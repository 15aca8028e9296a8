"""What tests of all layers share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
TOOLS = Path(os.environ.get("WARPLENS_TEST_TOOLS", ROOT / ".tools"))
"""Where the scripts in .ci/ put programs that only the tests need."""
WARPLENS = str(Path(sys.executable).with_name("warplens"))


def missing(what):
    """Skip for want of a tool, saying which. In CI that is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def program(name, *folders):
    """The path of a program in `folders`, beside our Python or on PATH."""
    places = [*map(str, folders), str(Path(sys.executable).parent), os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(places)) or missing(name)


def warplens(*arguments, cwd=None, env=None, timeout=300):
    """Run the command line as a user would. `env` adds to our environment."""
    done = subprocess.run(
        [WARPLENS, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert "Traceback (most recent call last)" not in done.stderr, done.stderr
    return done
