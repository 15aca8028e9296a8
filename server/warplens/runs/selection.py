"""Which of a suite's tests were asked for."""

from dataclasses import dataclass
from pathlib import Path

from warplens.runs.results import Test


@dataclass(frozen=True, slots=True)
class Selection:
    text: str = ""
    ids: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    within: tuple[Path, ...] = ()

    def wants(self, test: Test) -> bool:
        return (
            any(self.text.casefold() in spelling.casefold() for spelling in (test.id, test.name))
            and (not self.ids or test.name in self.ids or not self.ids.isdisjoint(_with_parents(test.id)))
            and (not self.labels or not self.labels.isdisjoint(test.labels))
            and self._is_within(test)
        )

    def may_hide(self, broken: Test) -> bool:
        """Whether wanted tests could be inside something that was not collected."""
        inside = any(broken.id in _with_parents(wanted) or "::" not in wanted for wanted in self.ids)
        return (not self.ids or inside or self.wants(broken)) and self._is_within(broken)

    def _is_within(self, test: Test) -> bool:
        return not self.within or not test.place or any(map(test.place.path.is_relative_to, self.within))


def _with_parents(test_id: str) -> list[str]:
    """A test's id, and those of its function, class and file."""
    parts = test_id.partition("[")[0].split("::")
    return [test_id, *("::".join(parts[:depth]) for depth in range(1, len(parts) + 1))]
