"""Boosters that predict by themselves, because their leaves hold the intercept and temperature."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._typing import Floats

if TYPE_CHECKING:
    import lightgbm as lgb


def fold_into_leaves(booster: lgb.Booster, intercept: Floats, temperature: float) -> lgb.Booster:
    """The booster, changed so that its scores become (scores + ``intercept``) / ``temperature``."""
    if not np.any(intercept) and temperature == 1:
        return booster
    n_scores = len(intercept)
    if not booster.num_trees():
        objective = "regression" if n_scores == 1 else "multiclass"
        booster = stumps({"objective": objective, "num_class": n_scores}, booster.num_feature())
    # The first round has one tree for each score, which takes that score's intercept.
    trees = booster.dump_model(num_iteration=1 if temperature == 1 else -1)["tree_info"]
    for number, tree in enumerate(trees):
        offset = intercept[number] if number < n_scores else 0.0
        for leaf in range(tree["num_leaves"]):
            value = booster.get_leaf_output(number, leaf)
            booster.set_leaf_output(number, leaf, (value + offset) / temperature)
    return booster


def stumps(objective: dict[str, Any], n_features: int) -> lgb.Booster:
    """One round of trees that each have a single leaf, of value zero."""
    import lightgbm as lgb

    constant = lgb.Dataset(np.zeros((2, n_features)), label=[0, 1])
    booster = lgb.train(objective | {"verbosity": -1}, constant, num_boost_round=1)
    for number in range(booster.num_trees()):
        booster.set_leaf_output(number, 0, 0.0)
    return booster
