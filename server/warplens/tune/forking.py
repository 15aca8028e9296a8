"""A Builder for a helper process, which compiles one file over and over with other parameters."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from warplens.code.canonical import canonical
from warplens.model import UserError
from warplens.process import Cancel
from warplens.source.head import find_head
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.cache import key_of
from warplens.toolchain.compile import Outcome, compile_plainly
from warplens.toolchain.parked import InDoubt
from warplens.toolchain.primer import Primer
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit
from warplens.tune.forked import Forked

T = TypeVar("T")
_MOST_STARTS = 4
"""A head that keeps changing is compiled sooner by plain nvcc."""


class Forker(Primer):
    def __init__(self, cross_checks: bool) -> None:
        """`cross_checks` has its first answer compared with plain nvcc's."""
        super().__init__(None)
        self._cross_checks, self._starts = cross_checks, 0
        self._forked: Forked | None = None
        self._is_started = False
        self._held = ExitStack()

    def close(self) -> None:
        self._forked, self._is_started = None, False
        self._held.close()

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Outcome | None:
        try:
            outcome = self._compile(unit, steps, cancel)
        except (InDoubt, OSError):
            self.close()
            self._starts = _MOST_STARTS
            return None
        except Refused:
            self.close()
            raise
        if outcome and self._cross_checks:
            self._cross_checks = False
            if not _are_alike(outcome.compiled, compile_plainly(unit, steps, cancel).compiled):
                raise UserError(
                    "this toolchain compiles differently once primed; set `primed = false` in warplens.toml"
                )
        return outcome

    def _compile(self, unit: Unit, steps: Plan, cancel: Cancel) -> Outcome | None:
        macros = [flag.value or "" for flag in unit.flags if flag.origin == "TUNE"]
        shared = replace(unit, flags=tuple(flag for flag in unit.flags if flag.origin != "TUNE"))
        forked = self._forked
        if not (forked and forked.suits(shared, steps)):
            self.close()
            if self._starts >= _MOST_STARTS or not (head := find_head(unit.text)):
                return None
            self._starts += 1
            forked = self._forked = Forked(shared, steps, head, cancel, self._held)
        if forked.mentions([macro.partition("=")[0] for macro in macros]):
            return None
        if not self._is_started:
            forked.start()
            self._is_started = True
        return forked.compile(unit.text[len(forked.head.text) :], macros)


def _are_alike(first: Compiled, second: Compiled) -> bool:
    def keys(compiled: Compiled) -> list[list[str]]:
        return [[line.key for line in canonical(each, compiled.module)] for each in compiled.module.entries]

    # nvcc can put its process id into the names of static kernels.
    return first.ptx == second.ptx or keys(first) == keys(second)


class ForkingBuilder(Builder):
    def __init__(self, disk: bool, cross_checks: bool) -> None:
        super().__init__(1, disk)
        self._primer = Forker(cross_checks)

    def _cached(self, key: str, job: Job, make: Callable[[], T], codec: Any) -> T:
        """Under keys of its own, so that `primed = false` leaves all of its answers behind."""
        value: T = super()._cached(key_of("forked", key), job, make, codec)
        return value
