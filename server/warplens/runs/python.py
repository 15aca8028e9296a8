"""How the workers of a run are started."""

import sys
from pathlib import Path

START = str(Path(__file__).with_name("workers") / "start.py")
ISOLATED = (sys.executable, "-I", "-S", START)
"""Starts a worker that runs no user code itself, quickly and out of reach of PYTHONPATH."""
