"""The median heuristic."""

import numpy as np
from scipy.spatial.distance import pdist

from .._typing import Floats

# Two million pairs fix a median to about a percent.
_MAX_ROWS = 2000


def median_distance(points: Floats, weights: Floats | None, metric: str) -> float:
    """The median distance over pairs of rows; over the positive ones if it would be zero.

    A weight counts as that many copies of its row. Large samples use a fixed random subset.
    """
    if weights is not None and np.ptp(weights) == 0 and weights[0] <= 1:
        weights = None
    if len(points) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(
            len(points),
            _MAX_ROWS,
            replace=weights is not None,
            p=None if weights is None else weights / weights.sum(),
        )
        points = points[rows]
        weights = None
    distances = pdist(points, metric)
    counts = None
    if weights is not None:
        first, second = np.triu_indices(len(points), 1)
        among_copies = np.maximum(weights * (weights - 1), 0).sum() / 2
        counts = np.append(weights[first] * weights[second], among_copies)
        distances = np.append(distances, 0.0)[counts > 0]
        counts = counts[counts > 0]
    apart = distances > 0
    if not apart.any():
        return 1.0  # every bandwidth gives the same kernel on identical points
    if median := _median(distances, counts):
        return median
    return _median(distances[apart], None if counts is None else counts[apart])


def _median(values: Floats, counts: Floats | None) -> float:
    """The median of values that each occur ``counts`` times."""
    if counts is None:
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(counts[order])
    # Both neighbours count when half of the total falls exactly between them.
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
