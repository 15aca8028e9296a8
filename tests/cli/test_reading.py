import os
import sys
from collections import Counter

from tests.kernels import write
from warplens.commands import check
from warplens.commands.context import Context


def test_a_folders_settings_and_sources_are_read_once(tmp_path):
    files = {
        "warplens.toml": '[[suite]]\nname = "s"\nrunner = "pytest"\n',
        "a.cu": "// CHECK: ret\n__global__ void k() {}\n",
        "lib/b.cuh": "// TODO: nothing to check\n",
    }
    write(tmp_path, files)
    opened = Counter()

    def count(event, arguments):
        if event == "open" and str(arguments[0]).startswith(f"{tmp_path}/") and os.path.exists(arguments[0]):
            opened[os.path.relpath(arguments[0], tmp_path)] += 1

    sys.addaudithook(count)
    assert check.run(check.CheckOptions(paths=(".",)), Context(tmp_path)).ok
    assert opened == dict.fromkeys(files, 1)
