"""Boosting against the adversary on folds, which finds the rounds and weights of the refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..._typing import Floats, Indices
from .stopping import StoppingCriterion
from .trees import GrowingBooster, WeightFactors

# The risk is checked every few rounds at first, and then each time the model has grown by a share.
_MIN_STRIDE = 5
_STRIDE_SHARE = 1 / 8
_PATIENCE_SHARE = 1 / 5
# The relative gain that keeps boosting going rises with the rounds, as their cost does.
_GAIN_PER_ROUND = 1e-4
_MAX_GAIN = 0.02


@dataclass(frozen=True)
class BoostingRun:
    """The rounds up to the lowest held-out risk.

    ``schedule`` lists how many rounds to grow under which weights. ``scores`` are those of the
    held-out ``rows`` after them, fold after fold, with the intercept and no ``temperature``.
    ``intercepts`` are the folds' own, and ``risks`` has one line (round, risk) for every check,
    later ones included.
    """

    schedule: list[tuple[int, WeightFactors | None]]
    rows: Indices
    scores: Floats
    temperature: float
    intercepts: list[Floats]
    risks: Floats

    @property
    def rounds(self) -> int:
        return sum(rounds for rounds, _ in self.schedule)


def boost_on_folds(
    boosters: Sequence[GrowingBooster],
    held_out: Indices,
    criterion: StoppingCriterion,
    *,
    max_rounds: int,
    patience: int,
    adapt: bool,
    give_up: Callable[[Sequence[tuple[int, float]]], bool] | None = None,
) -> BoostingRun:
    """Grow the folds' boosters in step, under one criterion that sees their pooled scores.

    Without ``adapt``, the criterion only decides when to stop. ``give_up`` sees each (round, risk)
    so far, and may stop sooner.
    """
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
        scores = np.hstack([each.held_out_scores() for each in boosters])
        risk, answer = criterion.evaluate(scores, boosters[0].intercept)
        factors = answer if adapt else None
        if risk < lowest or not risks:
            lowest = risk
            intercepts = [each.intercept for each in boosters]
            best = (schedule.copy(), held_out, scores, criterion.temperature, intercepts)
        least_gain = min(_GAIN_PER_ROUND * done, _MAX_GAIN)
        if risk < (1 - least_gain) * gain_risk:
            gain_round, gain_risk = done, risk
        risks.append((done, risk))
        if give_up is not None and give_up(risks):
            break
    return BoostingRun(*best, np.array(risks))
