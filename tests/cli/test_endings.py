"""Ctrl-C at any moment, and streams that are closed, full or unread."""

import os
import subprocess
import sys

import pytest

from tests.support import WARPLENS

# Sends itself the signal as a module is about to be imported, in one of the ways in which that can surface.
INTERRUPTED = """
import os, signal, sys, time
module, way, *words = sys.argv[1:]

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(5)

class Finaliser:
    __del__ = staticmethod(interrupt)

class Finder:
    def find_spec(name, *rest):
        if name == module and way == "finaliser":
            Finaliser()
        elif name == module:
            try:
                interrupt()
            except KeyboardInterrupt:
                if way == "twice":
                    interrupt()
                raise ImportError if way == "disguised" else KeyboardInterrupt

sys.meta_path.insert(0, Finder)
from warplens.cli.main import main
sys.exit(main(words))
"""


@pytest.mark.parametrize(
    ("module", "way"),
    [
        *((module, "plain") for module in ("argparse", "warplens.model", "warplens.cli.serve")),
        *(("warplens.lsp.server", way) for way in ("plain", "disguised", "finaliser", "twice")),
    ],
)
def test_ctrl_c_during_start_up(module, way):
    # A job in the background starts with the signal ignored.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", heed + INTERRUPTED, module, way, "serve"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "warplens: interrupted\n")


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("test --list >&-", 0, ""),
        ("test --format json >&- <&- 2>&-", 1, ""),
        ("test none 2>&-", 2, ""),
        ("--help >&-", 0, ""),
        ("serve >&- <&-", 1, ""),
        ("test --list >/dev/full", 2, "warplens: [Errno 28] No space left on device\n"),
        ("--help >/dev/full", 2, "warplens: [Errno 28] No space left on device\n"),
        ("test --list", 141, ""),
        ("--help", 141, ""),
    ],
)
def test_a_stream_that_is_closed_full_or_unread(tmp_path, line, status, said):
    (tmp_path / "warplens.toml").write_text('[[suite]]\nname = "s"\nrunner = "command"\ncommand = ["false"]')
    unread, pipe = os.pipe()
    os.close(unread)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = ["sh", "-c", f'exec "$0" {line}', WARPLENS]
    done = subprocess.run(command, cwd=tmp_path, env=env, stdout=pipe, stderr=subprocess.PIPE, text=True)
    os.close(pipe)
    assert (done.returncode, done.stderr) == (status, said)
