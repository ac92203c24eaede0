"""A quantity's mean given a row's features, from boosted trees that did not see the row."""

from typing import Any

import numpy as np

from .._estimators.boosting.features import categorical_positions, find_categories, to_matrix
from .._typing import Floats

_FOLDS = 3


def cross_fitted(table: Any, y: Floats, weights: Floats, objective: str) -> Floats:
    """Each row's expected ``y``. The rows must be in random order, and the weights sum to 1.

    ``table`` may go on with rows whose ``y`` is unknown. They get the mean over the folds' trees.
    """
    import lightgbm

    folds = np.arange(len(y)) % _FOLDS
    scale = y.std() if objective == "regression" else 1.0
    if np.ptp(y) == 0:
        return np.full(table.shape[0], y[0])
    settings = {
        "objective": objective,
        "num_leaves": 15,
        "feature_fraction": 0.8,
        "early_stopping_round": 10,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    categories = find_categories(table, None)
    X = to_matrix(table, categories)
    data = lightgbm.Dataset(
        X[: len(y)],
        y / scale,
        weight=weights * len(y),
        categorical_feature=categorical_positions(categories),
        params=settings,
    )
    expected = np.zeros(X.shape[0])
    for fold in range(_FOLDS):
        held_out = np.flatnonzero(folds == fold)
        rest = np.flatnonzero(folds != fold)
        stopping = np.arange(len(rest)) % 5 == 0
        parts = [data.subset(rest[part].tolist()) for part in (~stopping, stopping)]
        trees = lightgbm.train(settings, parts[0], 300, valid_sets=parts[1:])
        expected[held_out] = trees.predict(X[held_out])
        if len(expected) > len(y):
            expected[len(y) :] += np.asarray(trees.predict(X[len(y) :])) / _FOLDS
    return np.asarray(expected * scale)
