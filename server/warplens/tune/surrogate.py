"""Guess the speed of untried configurations from the tried ones, and choose a batch.

No one rule is good on every space. Trees find cliffs and sweet products of two parameters, but never look where they
have seen nothing. A Gaussian process does look there. Neither finds a spike one step from the best, as a plain walk
does. So each batch takes its picks from all of them in turn.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, cycle, islice
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.tree import ExtraTreeRegressor
from threadpoolctl import ThreadpoolController

from warplens.source.tuning.expressions import Number

Array = np.ndarray[Any, Any]

_TREES = 20
_DRAWN, _NEAR, _SHORTLIST = 1500, 600, 150
"""A batch is chosen among so many random points and so many near the best; the process weighs the shortlist jointly."""
_REMEMBERED = 400
"""The process costs the cube of what it is fitted to, so it gets the fastest and the latest."""
_LEARNED = 1500
"""Likewise for the trees, so that the batches of a long search take no longer and longer."""
_MOST_LEVELS = 32
_NOISE = 0.02
_RULES = ("doubt", "hope", "trees", "best step", "any step", "trees", "other value", "elsewhere")


class _Axis:
    """One parameter's values as features, a row for each value."""

    def __init__(self, values: Sequence[Number | str]) -> None:
        self.is_size = all(not isinstance(each, str) and each > 0 for each in values)
        numbers = np.array(values if not any(isinstance(each, str) for each in values) else [], float)
        self.identity = np.eye(min(len(values), _MOST_LEVELS))[np.arange(len(values)) % _MOST_LEVELS]
        if not numbers.size:
            self.scale, self.for_trees, self.steps = numbers, self.identity, self.identity / np.sqrt(2)
            return
        self.scale = np.log2(np.maximum(numbers, 0.5)) if self.is_size or numbers.min() == 0 else numbers
        self.for_trees = self.scale[:, None]
        if self.is_size and (self.scale % 1).any() and not (numbers % 1).any():
            # Warps, banks and vectors favour multiples of a power of two.
            twos = [(int(each) & -int(each)).bit_length() for each in numbers]
            self.for_trees = np.column_stack([self.scale, self.scale % 1 == 0, twos])
        # The squared distance of two rows is then that of their values on the scale.
        levels = np.unique(self.scale)
        levels = levels[:: -(-len(levels) // 8)] if len(levels) > 8 else levels
        self.steps = (self.scale[:, None] >= levels[1:]) * np.sqrt(np.diff(levels) / (np.ptp(levels) or 1))


class Surrogate:
    def __init__(self, axes: Sequence[Sequence[Number | str]], points: Sequence[int], seed: int) -> None:
        """`points` are sorted."""
        self._points = np.asarray(points)
        lengths = [len(each) for each in axes if len(each) > 1]
        self._axes = [_Axis(each) for each in axes if len(each) > 1]
        self._digits = np.array(np.unravel_index(self._points, lengths), np.int32)
        self._random, self._rules = np.random.RandomState(seed), cycle(_RULES)
        self._threads = ThreadpoolController()

    def choose(self, times: Mapping[int, float | None], pending: Sequence[int], count: int) -> list[int]:
        """Up to `count` points that are neither in `times` nor pending. At least one has a time."""
        # The cores belong to the compilers.
        with self._threads.limit(limits=1), config_context(assume_finite=True, skip_parameter_validation=True):
            tried, waiting = (np.searchsorted(self._points, list(each)) for each in (times, pending))
            speed = 1 / np.array([each or np.nan for each in times.values()])
            # A rejected one counts as the slowest. The square spends the models' care on the fast ones.
            score = (np.nan_to_num(speed, nan=np.nanmin(speed)) / np.nanmax(speed)) ** 2
            return [int(self._points[each]) for each in self._batch(tried, score, waiting, count)]

    def _distance(self, origin: int) -> Array:
        """In how many parameters each point differs."""
        distance: Array = (self._digits != self._digits[:, origin, None]).sum(0)
        return distance

    def _batch(self, tried: Array, score: Array, waiting: Array, count: int) -> Iterator[int]:
        leaders = tried[np.argsort(-score, kind="stable")[:3]]
        distances = [self._distance(each) for each in leaders]
        pool = self._pool(np.min(distances, 0), np.concatenate([tried, waiting]))
        if not pool.size:
            return
        by_trees, weights = self._trees(*_notable(tried, score, _LEARNED), pool)
        belief = self._belief(*_notable(tried, score, _REMEMBERED), waiting, pool, weights)
        steps, is_free = distances[0][pool], np.ones(pool.size, bool)
        for rule in islice(self._rules, min(count, pool.size)):
            merit, is_fit = by_trees, is_free
            match rule:
                case "doubt" | "hope":
                    merit = belief.bound(3 if rule == "doubt" else 1.5)
                case "best step":
                    is_fit = steps == steps[is_free].min()
                case "any step":
                    merit, is_fit = self._random.rand(pool.size), steps == steps[is_free].min()
                case "other value":
                    digits = self._digits[self._random.randint(len(self._axes))]
                    others = np.setdiff1d(digits[pool], digits[leaders[0]])
                    is_fit = digits[pool] == self._random.choice(others) if others.size else is_free
                case "elsewhere":
                    is_fit = steps > max(2, len(self._axes) // 2)
            allowed = np.flatnonzero(is_free & is_fit if (is_free & is_fit).any() else is_free)
            pick = allowed[np.argmax(merit[allowed])]
            is_free[pick] = False
            belief.expect(pick)
            yield pool[pick]

    def _pool(self, distance: Array, taken: Array) -> Array:
        def some(among: Array, count: int) -> Array:
            return among if among.size <= count else among[self._random.randint(among.size, size=count)]

        is_free = np.ones(distance.size, bool)
        is_free[taken] = False
        parts = ((distance.max(), _DRAWN), (2, _NEAR), (1, _NEAR))
        return np.unique(np.concatenate([some(np.flatnonzero(is_free & (distance <= most)), n) for most, n in parts]))

    def _trees(self, tried: Array, score: Array, pool: Array) -> tuple[Array, Array]:
        """Extremely randomised trees: their mean plus spread for the pool, and how much each parameter matters."""
        rows = list(zip(self._axes, self._digits[:, np.concatenate([tried, pool])], strict=True))
        columns = {(n,): axis.for_trees[digits] for n, (axis, digits) in enumerate(rows)}
        sizes = {n: axis.scale[digits, None] for n, (axis, digits) in enumerate(rows) if axis.is_size}
        parts = [*columns.items(), *(((a, b), sizes[a] + sizes[b]) for a, b in combinations(sizes, 2))]
        known, asked = np.split(np.hstack([part for _, part in parts]).astype(np.float32), [tried.size])
        # One by one, since a forest's own bookkeeping costs several times what such small trees do.
        trees = [
            ExtraTreeRegressor(random_state=self._random).fit(known, score, check_input=False) for _ in range(_TREES)
        ]
        guesses = np.array([each.predict(asked, check_input=False) for each in trees])
        importance = np.mean([each.tree_.compute_feature_importances() for each in trees], 0)
        owners = [owner for owner, part in parts for _ in range(part.shape[1])]
        shares = np.array([[(n in owner) / len(owner) for owner in owners] for n in range(len(rows))]) @ importance
        return guesses.mean(0) + guesses.std(0), np.sqrt(0.02 + shares * len(rows))

    def _belief(self, tried: Array, score: Array, waiting: Array, pool: Array, weights: Array) -> "_Belief":
        def placed(points: Array) -> Array:
            rows = zip(self._axes, self._digits[:, points], weights, strict=True)
            return np.hstack([np.hstack([a.identity * 0.4, a.steps * 0.7])[d] * np.sqrt(w) for a, d, w in rows])

        process = GaussianProcessRegressor(RBF(), alpha=_NOISE, optimizer=None, normalize_y=True)
        process.fit(placed(tried), score)
        mean, spread = process.predict(placed(pool), return_std=True)
        shortlist = np.argsort(-(mean + 2 * spread), kind="stable")[:_SHORTLIST]
        _, covariance = process.predict(placed(np.concatenate([pool[shortlist], waiting])), return_cov=True)
        return _Belief(mean, shortlist, covariance, _NOISE * score.var())


def _notable(tried: Array, score: Array, most: int) -> tuple[Array, Array]:
    kept = np.union1d(np.argsort(-score, kind="stable")[: most // 2], np.arange(tried.size)[-most // 2 :])
    return tried[kept], score[kept]


class _Belief:
    """What the process expects of the pool. A point under way takes the doubt from its like, so a batch spreads."""

    def __init__(self, mean: Array, shortlist: Array, covariance: Array, noise: float) -> None:
        """`covariance` is that of the shortlist, and then of the points under way."""
        self._mean, self._shortlist, self._covariance, self._noise = mean, shortlist, covariance, noise + 1e-12
        for row in range(shortlist.size, len(covariance)):
            self._settle(row)

    def _settle(self, row: int) -> None:
        shared = self._covariance[row]
        self._covariance = self._covariance - np.outer(shared, shared) / (shared[row] + self._noise)

    def expect(self, pick: int) -> None:
        for row in np.flatnonzero(self._shortlist == pick):
            self._settle(int(row))

    def bound(self, deviations: float) -> Array:
        bound = self._mean.copy()
        bound[self._shortlist] += deviations * np.sqrt(np.abs(self._covariance.diagonal()[: self._shortlist.size]))
        return bound
