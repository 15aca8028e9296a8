"""Which configurations to try next, in a space too large to try whole. Pure, and the same for the same seed."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import TYPE_CHECKING

from warplens.source.tuning.expressions import Number

if TYPE_CHECKING:
    from warplens.tune.surrogate import Surrogate

BATCH = 8
OPENING = 24
"""So many are drawn at random before a model is asked, or fewer in a short search."""

Axes = Sequence[Sequence[Number | str]]


class Search:
    """A point is a configuration's number among all combinations of the axes' values, the last changing fastest."""

    def __init__(
        self, axes: Axes, points: Sequence[int], trials: int | None, seed: int, first: Sequence[int] = ()
    ) -> None:
        """Only `points` exist. `first` are tried before any other."""
        self._axes, self._points, self._seed = axes, points, seed
        self._left = min(trials or len(points), len(points))
        self._opening = min(OPENING, max(BATCH, self._left // 3))
        self._times: dict[int, float | None] = {}
        self._pending: dict[int, None] = {}
        self._drawn = self._draw(first)
        self._model: Surrogate | None = None

    def _draw(self, first: Sequence[int]) -> Iterator[int]:
        random = Random(self._seed)
        yield from first
        while True:
            yield random.choice(self._points)

    def propose(self, jobs: int) -> list[int]:
        """A batch whenever fewer than `jobs` are under way, so that no core waits; else none."""
        if len(self._pending) >= jobs or not self._left:
            return []
        opening = self._opening - len(self._times) - len(self._pending)
        count = min(self._left, max(BATCH, jobs - len(self._pending) + jobs // 4, opening))
        before = len(self._pending)
        if opening <= 0 and len(set(self._times.values())) > 1:
            self._pending |= dict.fromkeys(self._surrogate().choose(self._times, list(self._pending), count))
        while len(self._pending) < before + count:
            if (point := next(self._drawn)) not in self._times:
                self._pending[point] = None
        self._left -= count
        return list(self._pending)[before:]

    def record(self, point: int, milliseconds: float | None) -> None:
        """None for one that was rejected, before or after its launch: the model learns to avoid its like."""
        del self._pending[point]
        self._times[point] = milliseconds

    def _surrogate(self) -> "Surrogate":
        if not self._model:
            from warplens.tune.surrogate import Surrogate  # A plan needs no scikit-learn, which takes a second to load.

            self._model = Surrogate(self._axes, self._points, self._seed)
        return self._model
