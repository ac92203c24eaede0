"""How large a row's error is likely to be, which lets the width of an interval follow the row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._estimators.boosting.features import categorical_positions
from ..._estimators.encoding import Encoding, with_columns
from ..._typing import Floats, Indices, Matrix

FEWEST_ROWS = 50
_MOST_ROWS = 20_000
_ROUNDS = 50
# Every row gets at least this share of the mean absolute error, so that no score explodes.
_FLOOR = 0.1


@dataclass(frozen=True, eq=False)
class Scale:
    """The expected absolute error: ``unit`` times the mean of small boosters, if there are any.

    They read the trees' matrix of ``encoding``, and the prediction.
    """

    unit: float
    encoding: Encoding | None = None
    boosters: tuple[Any, ...] = ()

    def of(self, X: Any, predictions: Floats) -> Floats:
        if self.encoding is None or not self.boosters:
            return np.full(len(predictions), self.unit)
        matrix = with_columns(self.encoding.trees(X), [predictions])
        sizes = np.mean([booster.predict(matrix) for booster in self.boosters], axis=0)
        return np.asarray(self.unit * (_FLOOR + sizes))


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
