"""cicc puts the file's name into symbols that other files can't see, and takes that name from its arguments.

So a compiler that was started for one file makes another file's code under the first one's name.
"""

import os
import re
import zlib
from pathlib import Path

from warplens.toolchain.preamble.fork_server import InDoubt

_PREFIXES = ("_GLOBAL__N_", "_INTERNAL")
_LONGEST_ENDING = 40
"""An id ends with a symbol of the file, or a hash of it, and at times a process id."""


def renamed(text: str, old: Path, new: Path) -> str:
    """PTX or messages as if cicc had been told of `new`. Raises InDoubt."""
    before, after = _opening(old), _opening(new)
    if before == after:
        return text
    longer, number = len(after) - len(before), before.split("_")[1]

    def mangled(found: re.Match[str]) -> str:
        """The length may follow a name that ends in a digit."""
        digits, least = found[1], len(found[2] + before)
        for cut in (-2, -3):
            if least <= (length := int(digits[cut:])) <= least + _LONGEST_ENDING:
                return f"{digits[:cut]}{length + longer}{found[2]}{after}"
        return found[0]

    if number in text:
        text = re.sub(rf"([0-9]+)({'|'.join(_PREFIXES)}){before}", mangled, text)
        text = re.sub(rf"(__nv_static_)([0-9]+)_{before}", lambda it: f"{it[1]}{int(it[2]) + longer}_{after}", text)
    if number in text or ", ".join(map(str, number.encode())) in text:
        raise InDoubt("the name of the file stands in the code in a form that isn't known")
    return text


def _opening(path: Path) -> str:
    name = re.sub(rb"[^A-Za-z0-9]", b"_", os.fsencode(path.name)).decode()
    return f"_{zlib.crc32(os.fsencode(os.path.realpath(path))):08x}_{len(name)}_{name}_"
