"""`python start.py MODULE ARGUMENT...` runs a module of this folder in a Python that need not have warplens."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

PACKAGE = "warplens_workers"


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.ModuleSpec(PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [here]
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    status = importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").main(*sys.argv[2:])
    if sys.flags.isolated:
        # No user code ran in this process, so the exit handlers of a preloaded sanitizer have no say in its status.
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    main()
