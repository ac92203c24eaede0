"""The conformal thresholds of each coverage, valid under a shift or over environments.

A row is covered if its score lies between a low and a high threshold. Under a ball of mixes, the
share of rows that are missed is a 0–1 loss, whose worst case the shift computes (Cauchois, Gupta,
Ali and Duchi, "Robust validation").
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..._data.groups import Groups
from ..._shifts.base import Reweighting
from ..._typing import Floats, Indices

# A model keeps the thresholds of these levels, and no figure of any single row.
LEVELS = np.r_[np.arange(5, 50, 5) / 100, np.arange(50, 100) / 100, 0.975, 0.995, 0.999]
LEVELS.sort()
_MOST_CANDIDATES = 600
# Over environments, the mean coverage must reach the level with this confidence.
_CONFIDENCE = 0.75


@dataclass(frozen=True)
class Scores:
    """Held-out conformity scores, and what may change.

    With ``environments``, coverage is to hold in a new one. Otherwise it is to hold for any mix of
    the ``groups``, or of the rows, that ``shift`` allows. Scores with the same code in ``units``
    are not independent.
    """

    values: Floats
    weights: Floats
    two_sided: bool
    shift: Reweighting | None = None
    groups: Groups | None = None
    environments: Groups | None = None
    units: Indices | None = None

    def take(self, rows: np.ndarray) -> "Scores":
        """Some rows, for a threshold of their own. The mix of the groups then does not matter."""
        environments = None if self.environments is None else self.environments.take(rows)
        shift = self.shift if self.groups is None else None
        units = None if self.units is None else self.units[rows]
        values, weights = self.values[rows], self.weights[rows]
        return Scores(values, weights, self.two_sided, shift, None, environments, units)

    @property
    def design_effect(self) -> float:
        """How many rows are worth one independent row, by how alike the ranks in a unit are."""
        if self.units is None or np.bincount(self.units).max() == 1:
            return 1.0
        ranks = np.searchsorted(np.sort(self.values), self.values)
        centred = self.weights * (ranks - np.average(ranks, weights=self.weights))
        by_unit = np.bincount(self.units, centred)
        return max(float(by_unit @ by_unit / (centred @ centred or np.inf)), 1.0)


def find_thresholds(scores: Scores) -> Floats:
    """The low and high threshold for each of `LEVELS`. They are infinite where rows are too few."""
    ordered = np.sort(scores.values)
    n_ranks = len(ordered) // 2 if scores.two_sided else len(ordered)
    unbounded = np.array([[-np.inf, np.inf]])
    if not n_ranks:
        return np.repeat(unbounded, len(LEVELS), axis=0)
    ranks = _candidate_ranks(n_ranks)
    lows = ordered[ranks] if scores.two_sided else np.full(len(ranks), -np.inf)
    candidates = np.column_stack([lows, ordered[-1 - ranks]])
    missed = np.maximum.accumulate(_miss_rates(scores, candidates))
    narrowest = np.searchsorted(missed, 1 - LEVELS + 1e-12, side="right")
    return np.asarray(np.vstack([unbounded, candidates])[narrowest])


def _candidate_ranks(n_ranks: int) -> Indices:
    """The ranks to try, from the most extreme. Of many, the tail keeps the finest spacing."""
    if n_ranks <= _MOST_CANDIDATES:
        return np.arange(n_ranks)
    roots = np.linspace(0, np.sqrt(n_ranks - 1), _MOST_CANDIDATES)
    return np.asarray(np.unique(np.rint(roots**2)).astype(int))


def _miss_rates(scores: Scores, candidates: Floats) -> Floats:
    """The share of new rows that each pair of thresholds may miss. The pairs grow narrower."""
    cells = scores.environments or scores.groups
    cells = cells or Groups(np.zeros(1), np.zeros(len(scores.values), dtype=np.intp))
    too_low = np.searchsorted(candidates[:, 0], scores.values, side="right")
    too_high = np.searchsorted(-candidates[:, 1], -scores.values, side="right")
    first_miss = np.minimum(too_low, too_high)
    size = len(candidates) + 1
    table = np.bincount(cells.codes * size + first_miss, scores.weights, len(cells) * size)
    missed_weight = table.reshape(-1, size).cumsum(axis=1)[:, :-1]
    observed = missed_weight.T / cells.sums(scores.weights)
    squares = cells.sums(scores.weights**2) * scores.design_effect

    def corrected(rates: Floats, effective_rows: Floats | float) -> Floats:
        # The new row is one of n + 1, and may be the most extreme on either side.
        return np.asarray((effective_rows * rates + 1 + scores.two_sided) / (effective_rows + 1))

    rates = corrected(observed, scores.weights.sum() ** 2 / squares.sum())
    if scores.environments is not None:
        return _over_environments(rates)
    if scores.shift is None:
        return np.asarray(rates @ cells.shares(scores.weights))
    if scores.groups is not None:
        shares, sizes = cells.shares(scores.weights), cells.sums(scores.weights) ** 2 / squares
        worst = np.vecdot(scores.shift.worst_mix(np, rates, shares), rates)
        # A mix that leans on a small group rests on its few rows.
        mixes = scores.shift.worst_mix(np, corrected(observed, sizes), shares)
        leaning = corrected(np.vecdot(mixes, observed), 1 / (mixes**2 @ (1 / sizes)))
        return np.asarray(np.maximum(worst, leaning))
    # Over single rows, only the split between missed and covered rows matters.
    mixes = np.column_stack([rates[:, 0], 1 - rates[:, 0]]).clip(0, 1)
    losses = np.broadcast_to([1.0, 0.0], mixes.shape)
    return np.asarray(scores.shift.worst_mix(np, losses, mixes)[:, 0])


def _over_environments(rates: Floats) -> Floats:
    """Student's upper limit on the mean of the environments' miss rates."""
    count = rates.shape[1]
    if count < 2:
        return rates[:, 0]
    margin = stdtrit(count - 1, _CONFIDENCE) * rates.std(axis=1, ddof=1) / np.sqrt(count)
    return np.asarray(rates.mean(axis=1) + margin)
