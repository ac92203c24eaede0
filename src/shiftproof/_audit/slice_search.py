"""Beam search for short rules that pick rows of high loss.

A rule scores z², where z is the summed excess loss of its rows in standard errors, less a penalty
for each bound or value that it names. The penalty keeps out conditions that only fit noise, so it
grows with the variance of the rule's own rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from .._tables.bins import Categories, Ranges, can_bin, make_bins
from .._tables.rules import Condition, Rule
from .._typing import Floats, Indices, Mask

_BINS = 80
_BEAM = 6
_PENALTY = 6.0
_LEAST_GAIN = 0.015  # the share of z² that a term must add, which keeps rules on large tables short
_MOST_VALUES = 4  # that one condition lists
_MOST_COLUMNS = 40  # that are combined; all are tried alone
_MOST_OVERLAP = 1 / 3  # the share of the smaller of two slices that may lie in the other


@dataclass(frozen=True, eq=False)
class _Test:
    """Conditions on one column, and whether each of its bins passes them."""

    column: "_Column"
    passing: Mask
    conditions: tuple[Condition, ...]

    @property
    def terms(self) -> int:
        return sum(max(len(condition.values), 1) for condition in self.conditions)


@dataclass(frozen=True)
class _ScoredRule:
    tests: tuple[_Test, ...]
    score: float

    @property
    def key(self) -> frozenset[Condition]:
        return frozenset(condition for test in self.tests for condition in test.conditions)


@dataclass(frozen=True)
class _Sets:
    """Sets of bins, as rows of zeros and ones, and how many bounds or values name each."""

    members: Floats
    terms: Floats

    def totals(self, bins: Floats) -> Floats:
        return bins @ self.members.T

    def passing(self, choice: int, size: int) -> Mask:
        return np.asarray(self.members[choice] > 0)


@dataclass(frozen=True)
class _Runs:
    """Runs of neighbouring bins from ``first`` to ``last``, with the methods of `_Sets`."""

    first: Indices
    last: Indices
    terms: Floats

    def totals(self, bins: Floats) -> Floats:
        through = bins.cumsum(axis=1)
        before = through - bins
        return np.asarray(through.take(self.last, axis=1) - before.take(self.first, axis=1))

    def passing(self, choice: int, size: int) -> Mask:
        places = np.arange(size)
        return np.asarray((places >= self.first[choice]) & (places <= self.last[choice]))


class _Column:
    """A binned column, which proposes tests of itself."""

    def __init__(self, series: pl.Series) -> None:
        self.name = series.name
        self.bins = make_bins(series, _BINS)
        self.codes = self.bins.codes(series).astype(np.uint8)
        self.size = len(self.bins) + 1  # the last bin holds the gaps

    def options(self, excess: Floats, variance: Floats) -> _Runs | _Sets:
        """The sets of bins that are worth trying, given each bin's sums."""
        if isinstance(self.bins, Ranges):
            return _all_runs(len(self.bins), single_values=self.bins.values is not None)
        named = np.flatnonzero(variance[: len(self.bins.values)])
        ranked = named[np.argsort(-excess[named] / np.sqrt(variance[named]), kind="stable")]
        single = np.eye(self.size)
        worst = np.cumsum(single[ranked[:_MOST_VALUES]], axis=0)
        best = np.cumsum(single[ranked[::-1][:_MOST_VALUES]], axis=0)
        terms = np.r_[1, worst.sum(axis=1), best.sum(axis=1), 1]
        return _Sets(np.vstack([single[-1], worst, 1 - best, 1 - single[-1]]), terms)

    def test(self, passing: Mask) -> _Test:
        """The test that passes these bins, which are one of the `options`."""
        inside = np.flatnonzero(passing)
        if inside[0] == self.size - 1:
            conditions = [Condition(self.name, "is missing")]
        elif passing[:-1].all() and not passing[-1]:
            conditions = [Condition(self.name, "is not missing")]
        elif isinstance(self.bins, Categories):
            negated = bool(passing[-1])
            values = sorted(
                self.bins.values[i] for i in np.flatnonzero(passing != negated).tolist()
            )
            conditions = [Condition(self.name, "not in" if negated else "in", tuple(values))]
        else:
            conditions = list(self._bounds(self.bins, inside[0], inside[-1]))
        return _Test(self, passing, tuple(conditions))

    def _bounds(self, bins: Ranges, first: int, last: int) -> Iterator[Condition]:
        if first == last and bins.values is not None:
            yield Condition(self.name, "in", (bins.text(bins.values[first]),))
            return
        if first > 0:
            yield Condition(self.name, ">", (bins.text(bins.edges[first - 1]),))
        if last < len(bins) - 1:
            yield Condition(self.name, "<=", (bins.text(bins.edges[last]),))


class _Search:
    """The rows on which rules are sought. ``excess`` is weighted, and in standard deviations."""

    def __init__(
        self, frame: pl.DataFrame, excess: Floats, weights: Floats, fewest_rows: float
    ) -> None:
        self.excess = excess
        self.squared_weights = weights**2
        self.fewest_rows = fewest_rows
        self.columns = [_Column(series) for series in frame if can_bin(series)]
        if len(self.columns) > _MOST_COLUMNS:
            strongest = self.extensions(())[:_MOST_COLUMNS]
            self.columns = [candidate.tests[0].column for candidate in strongest]

    def mask(self, tests: tuple[_Test, ...]) -> Mask:
        inside = np.ones(len(self.excess), dtype=bool)
        for test in tests:
            inside &= test.passing[test.column.codes]
        return inside

    def extensions(self, tests: tuple[_Test, ...]) -> list[_ScoredRule]:
        """The rule with the best test added of each other column, the highest score first."""
        rows = np.flatnonzero(self.mask(tests))
        row_excess = self.excess[rows]
        row_variance = self.squared_weights[rows]
        row_squares = row_excess**2
        used = [test.column for test in tests]
        terms_used = sum(test.terms for test in tests)
        found = []
        for column in self.columns:
            if column in used:
                continue
            codes = column.codes[rows].astype(np.intp)
            values = (row_excess, row_variance, row_squares, None)
            bins = np.array([np.bincount(codes, each, column.size) for each in values], float)
            options = column.options(bins[0], bins[1])
            excess, variance, squares, sizes = options.totals(bins)
            variance = np.maximum(variance, 1e-12)
            squared_z = excess**2 / variance
            noise = np.maximum((squares - squared_z) / variance, 1)
            price = _PENALTY * noise + _LEAST_GAIN * squared_z
            scores = squared_z - price * (options.terms + terms_used)
            scores[(sizes < self.fewest_rows) | (sizes == len(rows)) | (excess <= 0)] = -np.inf
            best = int(scores.argmax())
            if np.isfinite(scores[best]):
                test = column.test(options.passing(best, column.size))
                found.append(_ScoredRule((*tests, test), scores[best]))
        return _ranked(found)

    def candidates(self, depth: int) -> list[_ScoredRule]:
        """Every rule that the beam meets, the highest score first."""
        level = self.extensions(())
        seen = list(level)
        for _ in range(depth - 1):
            level = _ranked([new for old in level[:_BEAM] for new in self.extensions(old.tests)])
            seen += level
        # A test that was chosen early may no longer be the best one beside the later ones.
        for best in _ranked(seen)[:2]:
            for _ in best.tests:
                others = self.extensions(best.tests[1:])
                seen += others
                if others and others[0].score >= best.score:
                    best = others[0]
                else:
                    best = _ScoredRule((*best.tests[1:], best.tests[0]), best.score)
        return _ranked(seen)


def search_rules(
    frame: pl.DataFrame,
    losses: Floats,
    weights: Floats,
    *,
    count: int,
    depth: int,
    fewest_rows: float,
) -> list[Rule]:
    """Up to ``count`` rules on up to ``depth`` columns each, that overlap little."""
    if np.ptp(losses) == 0:
        return []
    # A few huge losses would otherwise draw the rules to wherever they happen to lie.
    losses = np.minimum(losses, np.quantile(losses[losses > losses.min()], 0.99))
    centred = losses - np.average(losses, weights=weights)
    excess = weights * centred / np.sqrt(np.average(centred**2, weights=weights))
    search = _Search(frame, excess, weights, fewest_rows)
    rules: list[Rule] = []
    masks: list[Mask] = []
    while len(rules) < count:
        promising = (each for each in search.candidates(depth) if each.score > 0)
        best = next((each for each in promising if _apart(search.mask(each.tests), masks)), None)
        if best is None:
            break
        tests = sorted(best.tests, key=lambda test: frame.get_column_index(test.column.name))
        rules.append(Rule(tuple(condition for test in tests for condition in test.conditions)))
        masks.append(search.mask(best.tests))
        # Rows that are taken now count against a rule, as those of the lowest loss do.
        search.excess[masks[-1]] = weights[masks[-1]] * (excess / weights).min()
    return rules


@cache
def _all_runs(count: int, *, single_values: bool) -> _Runs:
    """The gaps, and each run of ``count`` ordered bins."""
    first, last = np.triu_indices(count)
    terms = np.maximum(1.0 * (first > 0) + (last < count - 1), 1)
    if single_values:
        terms[first == last] = 1
    return _Runs(np.r_[count, first], np.r_[count, last], np.r_[1, terms])


def _ranked(candidates: list[_ScoredRule]) -> list[_ScoredRule]:
    distinct = {candidate.key: candidate for candidate in candidates}
    return sorted(distinct.values(), key=lambda candidate: -candidate.score)


def _apart(mask: Mask, others: list[Mask]) -> bool:
    return all(
        np.count_nonzero(mask & other) <= _MOST_OVERLAP * min(mask.sum(), other.sum())
        for other in others
    )
