"""Start the dry runs that the last command in a folder needed, while this one is still importing.

Only the questions are remembered. Their answers are fresh, and are used only if the same is asked again.
"""

import json
import threading
from contextlib import suppress
from pathlib import Path

from warplens.model import UserError
from warplens.project.cache import DiskCache, cache_folder, key_of
from warplens.toolchain.locate import find_nvcc
from warplens.toolchain.steps import Refused, plan, questions

_MOST = 2


class Foresight:
    def __init__(self, folder: Path) -> None:
        self._disk, self._key = DiskCache(cache_folder()), key_of("dry runs", str(folder))
        self._known = self._disk.get(self._key) or b"[]"
        if known := json.loads(self._known):
            threading.Thread(target=_ask, args=(known,), daemon=False).start()

    def remember(self) -> None:
        """None that names a program: the next command may not be meant to run it."""
        plain = [words for words in questions if not any(word.startswith("-ccbin") for word in words)]
        if plain and (packed := json.dumps(plain[:_MOST]).encode()) != self._known:
            self._disk.put(self._key, packed)


def _ask(known: list[list[str]]) -> None:
    with suppress(Refused, UserError, OSError):  # Whoever needs the plan will hear of it.
        for words in known:
            plan(find_nvcc(), words, is_needed=False)
