"""Play boosting against the adversary on folds, so that it can be replayed on all rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..._typing import Floats, Indices, Matrix
from .referees import Referee
from .trees import Grower, Recipe, Rows, Tilt

# The referee looks every few rounds at first, and then each time the model has grown by a share.
_MIN_STRIDE = 5
_STRIDE_SHARE = 1 / 8
_PATIENCE_SHARE = 1 / 5
# The relative gain that keeps boosting going rises with the rounds, as going on gets dearer.
_GAIN_PER_ROUND = 1e-4
_MAX_GAIN = 0.02


@dataclass(frozen=True)
class Fold:
    """One split, with its features ready for LightGBM."""

    train: Indices
    X_train: Matrix
    X_test: Matrix
    categorical: list[int]


@dataclass(frozen=True)
class Rehearsal:
    """The rounds up to the lowest held-out risk.

    ``schedule`` lists how many rounds to grow under which tilt. ``scores`` are the held-out
    scores after them, fold after fold, with the intercept and before the ``temperature``.
    ``risks`` has one line (round, risk) for every check, later ones included.
    """

    schedule: list[tuple[int, Tilt | None]]
    scores: Floats
    temperature: float
    risks: Floats


def rehearse(
    recipe: Recipe,
    rows: Rows,
    folds: Iterable[Fold],
    referee: Referee,
    *,
    max_rounds: int,
    patience: int,
    adapt: bool,
) -> Rehearsal:
    """Grow one booster per fold in step, under one referee that sees their pooled scores.

    Without ``adapt``, the referee only decides when to stop.
    """
    growers = []
    for fold in folds:
        growers.append(Grower(recipe, fold.X_train, fold.categorical, rows.take(fold.train)))
        growers[-1].watch(fold.X_test)
    schedule: list[tuple[int, Tilt | None]] = []
    risks: list[tuple[int, float]] = []
    tilt, done, lowest = None, 0, np.inf
    gain_round, gain_risk = 0, np.inf
    while done < max_rounds and done - gain_round < max(patience, _PATIENCE_SHARE * gain_round):
        stride = min(max(_MIN_STRIDE, int(_STRIDE_SHARE * done)), max_rounds - done)
        for grower in growers:
            grower.grow(stride, tilt)
        schedule.append((stride, tilt))
        done += stride
        scores = np.hstack([each.held_out_scores() + each.intercept[:, None] for each in growers])
        risk, answer = referee.judge(scores, growers[0].intercept)
        tilt = answer if adapt else None
        if risk < lowest or not risks:
            lowest, best = risk, (schedule.copy(), scores, referee.temperature)
        if risk < (1 - min(_GAIN_PER_ROUND * done, _MAX_GAIN)) * gain_risk:
            gain_round, gain_risk = done, risk
        risks.append((done, risk))
    return Rehearsal(*best, np.array(risks))
