"""Put flags or a target into warplens.toml, leaving the rest of it as it is."""

import os
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from warplens.project.infer.provenance import Addition


def with_additions(text: str, folder: Path, additions: Sequence[Addition]) -> str:
    """`text` is that of the settings in `folder`. Raises ValueError."""
    table = tomlkit.parse(text)
    words = (word for each in additions for word in each.words)
    flags = [f"-I{os.path.relpath(word[2:], folder)}" if word.startswith("-I") else word for word in words]
    if flags:
        if not table.get("flags"):
            # Flags in the settings would end the inference of all the others.
            table.setdefault("infer", True)
        listed = table.setdefault("flags", tomlkit.array())
        listed.extend([each for each in flags if each not in listed])
    if targets := [str(each.target) for each in additions if each.target]:
        table["arch"] = targets
    return tomlkit.dumps(table)
