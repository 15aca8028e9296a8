import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from warplens.process import Cancel, Cancelled, run

WITH_A_GRANDCHILD = ["sh", "-c", "sleep 300 & echo $!; wait"]


def assert_ends(process_id, folder=None):
    def is_there():
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE:
                return True
        return folder is not None and folder.exists()

    deadline = time.monotonic() + 30
    while is_there():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_timeout_ends_the_whole_group():
    done = run(WITH_A_GRANDCHILD, timeout=1)
    assert done.timed_out
    assert_ends(int(done.stdout))


def test_a_cancel_ends_the_wait():
    cancel = Cancel()
    threading.Timer(0.1, cancel.cancel).start()
    with pytest.raises(Cancelled):
        run(WITH_A_GRANDCHILD, timeout=200, cancel=cancel)


def test_nothing_outlives_a_sigkill():
    script = f"""
import time
from warplens.process import Child, scratch_folder
with scratch_folder() as folder, Child({WITH_A_GRANDCHILD}) as child:
    print(int(child.popen.stdout.readline()), folder, flush=True)
    time.sleep(300)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        grandchild, folder = parent.stdout.readline().split()
        parent.kill()
    assert_ends(int(grandchild), Path(folder).parent)
