"""Boosting against the adversary on folds, which finds the rounds and weights of the refit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..._typing import Floats, Indices, Matrix
from .stopping import StoppingCriterion
from .trees import GrowingBooster, TreeOptions, WeightedTargets, WeightFactors

# The risk is checked every few rounds at first, and then each time the model has grown by a share.
_MIN_STRIDE = 5
_STRIDE_SHARE = 1 / 8
_PATIENCE_SHARE = 1 / 5
# The relative gain that keeps boosting going rises with the rounds, as going on gets dearer.
_GAIN_PER_ROUND = 1e-4
_MAX_GAIN = 0.02


@dataclass(frozen=True)
class MatrixFold:
    """One split, with its features ready for LightGBM."""

    train: Indices
    test: Indices
    X_train: Matrix
    X_test: Matrix
    categorical: list[int]


@dataclass(frozen=True)
class BoostingRun:
    """The rounds up to the lowest held-out risk.

    ``schedule`` lists how many rounds to grow under which weights. ``scores`` are those of the
    held-out ``rows`` after them, fold after fold, with the intercept and no ``temperature``.
    ``risks`` has one line (round, risk) for every check, later ones included.
    """

    schedule: list[tuple[int, WeightFactors | None]]
    rows: Indices
    scores: Floats
    temperature: float
    risks: Floats


def boost_on_folds(
    options: TreeOptions,
    rows: WeightedTargets,
    folds: Iterable[MatrixFold],
    criterion_of: Callable[[Indices], StoppingCriterion],
    *,
    max_rounds: int,
    patience: int,
    adapt: bool,
) -> BoostingRun:
    """Grow one booster per fold in step, under one criterion that sees their pooled scores.

    Without ``adapt``, the criterion only decides when to stop.
    """
    boosters = []
    tests = []
    for fold in folds:
        boosters.append(
            GrowingBooster(options, fold.X_train, fold.categorical, rows.take(fold.train))
        )
        boosters[-1].watch(fold.X_test)
        tests.append(fold.test)
    held_out = np.concatenate(tests)
    criterion = criterion_of(held_out)
    schedule: list[tuple[int, WeightFactors | None]] = []
    risks: list[tuple[int, float]] = []
    factors = None
    done = gain_round = 0
    lowest = gain_risk = np.inf
    while done < max_rounds and done - gain_round < max(patience, _PATIENCE_SHARE * gain_round):
        stride = min(max(_MIN_STRIDE, int(_STRIDE_SHARE * done)), max_rounds - done)
        for booster in boosters:
            booster.grow(stride, factors)
        schedule.append((stride, factors))
        done += stride
        scores = np.hstack([each.held_out_scores() + each.intercept[:, None] for each in boosters])
        risk, answer = criterion.evaluate(scores, boosters[0].intercept)
        factors = answer if adapt else None
        if risk < lowest or not risks:
            lowest = risk
            best = (schedule.copy(), held_out, scores, criterion.temperature)
        if risk < (1 - min(_GAIN_PER_ROUND * done, _MAX_GAIN)) * gain_risk:
            gain_round, gain_risk = done, risk
        risks.append((done, risk))
    return BoostingRun(*best, np.array(risks))
