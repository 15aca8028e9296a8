"""A script that starts the worker in any Python, with none of the packages beside warplens on its path."""

import os
import sys
from importlib import import_module
from types import ModuleType

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
    sys.dont_write_bytecode = True  # No __pycache__ in the user's folders.
    for name in ("warplens", "warplens.tune"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [os.path.dirname(here)] if "." in name else []
    worker = import_module("warplens.tune.worker.serve")
    if sys.argv[1] == "once":
        worker.launch_once(sys.argv[2], int(sys.argv[3]))
    else:
        worker.serve(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
