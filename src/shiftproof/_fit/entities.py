"""Finding the entities that recur in time: the columns, and pairs of them, whose past predicts."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .._model.entities import Key
from .._model.monotone import Signs, tree_signs
from .._typing import Floats, Matrix
from .features import EncodedRows

# An entity with fewer rows has no history, which would give its labels away.
FEWEST_ROWS = 3
_MOST_ROWS = 200_000
_MOST_COLUMNS, _PAIRED, _MOST_PAIRS = 4, 4, 2
_MOST_CLASSES = 5
# A column must explain this share of the later rows' variance, and a pair of what its parts leave.
_LEAST_GAIN, _LEAST_PAIR_GAIN = 0.002, 0.03
# Whole numbers are codes if they explain this many times what ranges of them do.
_BEYOND_RANGES, _RANGES = 1.5, 16
_PRIOR_ROWS = (0.5, 10.0)
# One code in a hundred ends in 00, unless a few were numbered by hand.
_ROUND_SHARE, _FEW_VALUES = 0.25, 100


@dataclass(frozen=True)
class Entities:
    """The columns of each key that has a history. ``series`` is the one that predicts best."""

    keys: tuple[tuple[int, ...], ...]
    series: tuple[int, ...]


def outcomes(rows: EncodedRows, n_classes: int) -> Floats:
    """The target as lines to average: itself, or indicators of the commonest classes."""
    if n_classes <= 2:
        return np.asarray(rows.target, dtype=np.float64)[None]
    commonest = np.argsort(-np.bincount(rows.target), kind="stable")[:_MOST_CLASSES]
    return np.asarray(1.0 * (rows.target == commonest[:, None]))


def find_entities(rows: EncodedRows, n_classes: int, signs: Signs) -> Entities:
    """Judge each candidate by how well its means in the earlier rows predict the later ones.

    A column with one of the ``signs`` is no candidate, since a table of its values has no order.
    """
    recent = np.argsort(rows.times, kind="stable")[-_MOST_ROWS:]
    matrix, y = rows.trees[recent], outcomes(rows, n_classes)[:, recent]
    labels = rows.encoding.categories
    codes = [j for j, names in enumerate(labels) if names is not None or _may_be_code(matrix[:, j])]
    is_monotone = tree_signs(rows.encoding, signs) != 0
    codes = [j for j in codes if not is_monotone[j]]
    times = rows.times[recent]
    n_earlier = int(np.searchsorted(times, times[len(times) * 2 // 3]))
    if not n_earlier or not np.ptp(y):
        return Entities((), ())

    def left(columns: tuple[int, ...], values: Matrix = matrix) -> float:
        return _unexplained(values, columns, y, n_earlier)

    alone = {j: left((j,)) for j in codes}
    useful = sorted((j for j in codes if alone[j] < 1 - _LEAST_GAIN), key=alone.__getitem__)
    singles: list[int] = []
    for j in useful:
        if len(singles) < _MOST_COLUMNS and (
            labels[j] is not None
            or 1 - alone[j] > _BEYOND_RANGES * (1 - left((0,), _in_ranges(matrix[:, j])))
        ):
            singles.append(j)
    paired = list(dict.fromkeys([*useful[:2], *singles, *useful]))[:_PAIRED]
    both = {pair: left(pair) for pair in combinations(paired, 2)}
    pairs = [p for p in both if both[p] < (1 - _LEAST_PAIR_GAIN) * min(alone[j] for j in p)]
    pairs = sorted(pairs, key=both.__getitem__)[:_MOST_PAIRS]
    losses = {(j,): alone[j] for j in singles} | {pair: both[pair] for pair in pairs}
    return Entities(tuple(losses), min(losses, key=losses.__getitem__, default=()))


def _unexplained(matrix: Matrix, columns: tuple[int, ...], y: Floats, n_earlier: int) -> float:
    """The share of the later rows' variance that the earlier rows' shrunken means leave."""
    key, known = Key.learn(matrix[:n_earlier], columns, 1)
    later = key.codes(matrix[n_earlier:])
    before = y[:, :n_earlier] - y[:, :n_earlier].mean(axis=1, keepdims=True)
    after = y[:, n_earlier:] - y[:, n_earlier:].mean(axis=1, keepdims=True)
    # Unknown cells are counted in a first place, whose sum is then zeroed.
    counts = np.bincount(known + 1, minlength=len(key) + 1)
    sums = np.array([np.bincount(known + 1, line, len(counts)) for line in before])
    sums[:, 0] = 0.0
    errors = [
        np.sum((after - (sums / (counts + prior))[:, later + 1]) ** 2) for prior in _PRIOR_ROWS
    ]
    return float(min(errors) / (np.sum(after**2) or 1.0))


def _may_be_code(values: Floats) -> bool:
    """Whether the values are whole, and are not amounts of which many are round."""
    values = values[~np.isnan(values)]
    if not len(values) or (values != np.rint(values)).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    counts[counts.argmax()] = 0  # zero, or a head office, says nothing of the others
    is_round = distinct % 100 == 0
    return bool(len(distinct) <= _FEW_VALUES or counts @ is_round < _ROUND_SHARE * counts.sum())


def _in_ranges(values: Floats) -> Matrix:
    edges = np.nanquantile(values, np.linspace(0, 1, _RANGES + 1)[1:-1])
    return np.searchsorted(edges, values).astype(np.float64)[:, None]
