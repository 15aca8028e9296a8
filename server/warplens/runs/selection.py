"""Which of a suite's tests were asked for."""

from pathlib import Path

from msgspec import Struct

from warplens.lazy import cached_property, lazy_pattern
from warplens.runs.results import Test, TestResult, TestVerdict

_NUMBER = lazy_pattern(r" #\d+$")


class Selection(Struct, frozen=True):
    text: str = ""
    ids: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    within: tuple[Path, ...] = ()
    """Files and folders that were named. With `named`, they are all that is chosen from."""
    named: frozenset[str] = frozenset()
    """The ids of what was named as FILE::TEST."""

    def wants(self, test: Test) -> bool:
        return (
            any(self.text.casefold() in spelling.casefold() for spelling in (test.id, test.name))
            and (not self.ids or not self.ids.isdisjoint(spellings(test)))
            and (not self.labels or not self.labels.isdisjoint(test.labels))
            and self._is_within(test)
        )

    def may_hide(self, broken: Test) -> bool:
        """Whether wanted tests could be inside something that was not collected."""
        inside = any(is_part_of(wanted, broken) or "::" not in wanted for wanted in self.ids)
        return (not self.ids or inside or self.wants(broken)) and self._is_within(broken)

    def names_part_of(self, whole: Test) -> bool:
        return any(is_part_of(wanted, whole) for wanted in self.ids | self.named)

    def _is_within(self, test: Test) -> bool:
        if not self.named.isdisjoint(spellings(test)) or any(is_part_of(wanted, test) for wanted in self.named):
            return True
        if not self.within:
            return not self.named
        return not test.place or any(map(test.place.path.is_relative_to, self.within))


class Agenda(Struct, frozen=True, dict=True):
    """The tests that one suite is about to report on, for one number of ranks."""

    suite: str
    kind: str
    ranks: int | None
    tests: tuple[Test, ...]
    selection: Selection

    def entry(self, test: Test) -> TestResult:
        return TestResult(self.suite, self.kind, self.ranks, test, TestVerdict("listed"))

    def outdates(self, old: TestResult) -> bool:
        """Whether a result is of a test that is gone, or of a file or suite that did not load then and does now."""
        if (old.suite, old.ranks) != (self.suite, self.ranks) or old.test.id in self._ids:
            return False
        return old.test.id == self.suite or old.test.id in self._parents or self.selection.wants(old.test)

    @cached_property
    def _ids(self) -> set[str]:
        return {test.id for test in self.tests}

    @cached_property
    def _parents(self) -> set[str]:
        return {parent for test in self.tests for parent in _with_parents(test.id)}


def spellings(test: Test) -> list[str]:
    """All that `--id` finds it by."""
    return [test.name, *_with_parents(test.id)]


def is_part_of(wanted: str, whole: Test) -> bool:
    """Whether an id is of something inside a file or a class."""
    return wanted.startswith((f"{whole.id}::", f"{whole.id}/"))


def _with_parents(test_id: str) -> list[str]:
    """A test's id, and those of its function, class and file."""
    shared = _NUMBER.sub("", test_id)
    parts = shared.partition("[")[0].split("::")
    return [test_id, shared, *("::".join(parts[:depth]) for depth in range(1, len(parts) + 1))]
