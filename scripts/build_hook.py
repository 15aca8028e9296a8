"""Byte-compile an editable install, as pip does any other.

Where Python may not write bytecode itself, as in many containers, compiling our source at each start takes longer
than a whole cached check.
"""

import compileall
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ByteCompile(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            compileall.compile_dir(Path(self.root, "server"), quiet=2)
