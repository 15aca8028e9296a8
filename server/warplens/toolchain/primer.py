"""Keep compilers waiting for the next edit."""

import os

from warplens.process import Cancel
from warplens.toolchain.cache import DiskCache
from warplens.toolchain.compile import Outcome
from warplens.toolchain.steps import Plan
from warplens.toolchain.unit import Unit


class Primer:
    def __init__(self, disk: DiskCache | None) -> None:
        self._disk = disk

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Outcome | None:
        return None

    def prime(self, unit: Unit, steps: Plan) -> None:
        pass

    def release(self, path: os.PathLike[str]) -> None:
        pass

    def close(self) -> None:
        pass
