"""The shortcut of a helper process, which compiles one file over and over with other parameters."""

from contextlib import ExitStack
from dataclasses import replace

from warplens.code.canonical import canonical
from warplens.model import UserError
from warplens.process import Cancel
from warplens.source.preamble import find_preamble
from warplens.toolchain.compile import compile_plainly
from warplens.toolchain.split import InDoubt
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit
from warplens.tune.forked import Forked

_MOST_STARTS = 4
"""A head that keeps changing is compiled sooner by plain nvcc."""


class Forker:
    """A Shortcut."""

    cache_space = "forked"

    def __init__(self, cross_checks: bool) -> None:
        """`cross_checks` has its first answer compared with plain nvcc's."""
        self._cross_checks, self._starts = cross_checks, 0
        self._forked: Forked | None = None
        self._is_started = False
        self._held = ExitStack()

    def close(self) -> None:
        self._forked, self._is_started = None, False
        self._held.close()

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Compiled | None:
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
            if not _are_alike(outcome, compile_plainly(unit, steps, cancel)):
                raise UserError(
                    "this toolchain compiles differently once primed; set `primed = false` in warplens.toml"
                )
        return outcome

    def _compile(self, unit: Unit, steps: Plan, cancel: Cancel) -> Compiled | None:
        macros = [flag.value or "" for flag in unit.flags if flag.origin == "TUNE"]
        shared = replace(unit, flags=tuple(flag for flag in unit.flags if flag.origin != "TUNE"))
        forked = self._forked
        if not (forked and forked.suits(shared, steps)):
            self.close()
            if self._starts >= _MOST_STARTS or not (head := find_preamble(unit.text)):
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
