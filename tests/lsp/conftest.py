import os
import sys
from contextlib import ExitStack

import pytest

from tests.kernels import nvcc
from tests.lsp.client import Client


@pytest.fixture
def start(tmp_path):
    """Starts servers in the test's folder. Each must have logged no traceback by the end."""
    nvcc()
    with ExitStack() as stack:
        clients = []

        def started(folder=tmp_path, **options):
            clients.append(stack.enter_context(Client(folder, **options)))
            return clients[-1]

        yield started
        for client in clients:
            assert "Traceback" not in client.stop() or getattr(client, "may_crash", False), client.log()


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def gated(tmp_path):
    """An nvcc whose compiler waits, on a text that says GATE, until the test opens the gate."""
    return Gate(tmp_path / "gate")


class Gate:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        cicc, wrapper = folder / "cicc", folder / "nvcc"
        cicc.write_text(f"""#!{sys.executable}
import os, sys, time
real, *words = sys.argv[1:]
if any(b"GATE" in open(word, "rb").read().split() for word in words if word.endswith("input.ii")):
    open(f"{folder}/compile-{{os.getpid()}}", "w").close()
    while not os.path.exists("{folder}/open"):
        time.sleep(0.01)
os.execv(os.path.expandvars(real), [real, *words])
""")
        wrapper.write_text(f"""#!/bin/sh
"{nvcc()}" "$@" 2>&1 | sed 's|^#\\$ \\("[^"]*cicc"\\)|#$ {cicc} \\1|' >&2
""")
        for script in (cicc, wrapper):
            script.chmod(0o755)
        self.settings = {"nvcc": str(wrapper), "primed": False}

    def compilers(self):
        """The process ids of all compilers that have come to the gate."""
        return [int(name.partition("-")[2]) for name in os.listdir(self.folder) if name.startswith("compile-")]

    def open(self):
        (self.folder / "open").touch()
