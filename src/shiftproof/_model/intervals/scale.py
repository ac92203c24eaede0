"""How large a row's error is likely to be, which lets the width of an interval follow the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._estimators.boosting.features import categorical_positions
from ..._estimators.encoding import Encoding, Features, with_columns
from ..._typing import Floats, Indices, Matrix
from ..entities import Key, LookupTerm

FEWEST_ROWS = 50
_MOST_ROWS = 20_000
_ROUNDS = 50
# Every row gets at least this share of the mean absolute error, so that no score explodes.
_FLOOR = 0.1
# An entity needs so many rows, and its factor is shrunk as if as many more had been usual.
_PRIOR_ROWS = 10


@dataclass(frozen=True, eq=False)
class Scale:
    """The expected absolute error: ``unit`` times the mean of small boosters, if there are any.

    They read the trees' matrix of ``encoding``, and the prediction. ``entities`` has the logarithm
    of a factor for each entity. The variance grows by the share ``growth`` in each unit of time
    after ``origin``.
    """

    unit: float
    encoding: Encoding | None = None
    boosters: tuple[Any, ...] = ()
    entities: LookupTerm | None = None
    growth: float = 0.0
    origin: float = 0.0

    def of(self, X: Any, predictions: Floats) -> Floats:
        scales = np.full(len(predictions), self.unit)
        if self.encoding is None:
            return scales
        features = Features(X, self.encoding)
        if self.boosters:
            matrix = with_columns(features.trees, [predictions])
            scales *= _FLOOR + np.mean([each.predict(matrix) for each in self.boosters], axis=0)
        if self.entities is not None:
            scales *= np.exp(self.entities.scores(features)[0])
        if self.growth:
            scales *= widening(self.growth, features.times - self.origin)
        return scales


def widening(growth: float, distances: Floats) -> Floats:
    """The factor on the error at these distances from the last label."""
    return np.asarray(np.sqrt(1 + growth * np.maximum(distances, 0)))


def entity_factors(
    trees: Matrix,
    series: tuple[int, ...],
    sizes: Floats,
    splits: Sequence[tuple[Indices, Indices]],
) -> tuple[LookupTerm, Floats]:
    """How much larger each entity's errors are than their scale says, as ``sizes`` shows.

    Also return the factor of each split's second part, as learned from its first.
    """
    key, codes = Key.learn(trees, series, _PRIOR_ROWS)

    def effects(rows: Indices) -> Floats:
        totals, counts = (
            np.bincount(codes[rows] + 1, x, len(key) + 1) for x in (sizes[rows], None)
        )
        usual = sizes[rows].mean() or 1.0
        return np.asarray(np.log((totals / usual + _PRIOR_ROWS) / (counts + _PRIOR_ROWS))[1:])

    factors = np.ones(len(sizes))
    for train, test in splits:
        factors[test] = np.exp(np.append(effects(train), 0.0)[codes[test]])
    return LookupTerm(key, effects(np.arange(len(sizes)))), factors


def fit_scale(
    encoding: Encoding | None,
    trees: Matrix,
    predictions: Floats,
    errors: Floats,
    splits: Sequence[tuple[Indices, Indices]],
) -> tuple[Scale, Floats]:
    """Learn the scale on each split's first part. Also return it for the second parts' rows.

    ``trees`` is the rows' matrix under ``encoding``. Too few rows give every row the same scale.
    """
    unit = float(np.abs(errors).mean()) or 1.0
    scales = np.full(len(errors), unit)
    if encoding is None or not splits or min(len(train) for train, _ in splits) < FEWEST_ROWS:
        return Scale(unit), scales
    import lightgbm as lgb

    matrix = with_columns(trees, [predictions])
    boosters = []
    for train, test in splits:
        train = train[:: 1 + len(train) // _MOST_ROWS]
        params = {
            "objective": "poisson",
            "num_leaves": 6,
            "min_data_in_leaf": int(np.clip(len(train) // 10, 20, 100)),
            "feature_fraction": 0.7,
            "learning_rate": 0.15,
            "max_bin": 31,
            "deterministic": True,
            "force_row_wise": True,
            "verbosity": -1,
        }
        sizes = np.abs(errors[train]) / unit + 1e-9
        categorical = categorical_positions(encoding.categories)
        data = lgb.Dataset(matrix[train], sizes, categorical_feature=categorical, params=params)
        booster = lgb.train(params, data, min(_ROUNDS, len(train) // 8))
        scales[test] = unit * (_FLOOR + np.asarray(booster.predict(matrix[test])))
        boosters.append(booster)
    return Scale(unit, encoding, tuple(boosters)), scales
