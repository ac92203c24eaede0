"""Tuning the decision for the worst case, on held-out probabilities."""

import numpy as np

from .._estimators.adversary import HeldOutAdversary
from .._estimators.offsets import Smoothing, cross_fitted_offsets, tune_offsets
from .._model.decision import Decision
from .._typing import Floats, Indices
from .task import Task

# In logits. The worst case is flat near its minimum, where finer detail only follows the seed.
_LEAST_BANDWIDTH = 0.18
# Offsets that are off by this share must not make the worst case so many times that of none.
_SHAKE, _CLEARLY_WORSE = 0.1, 1.25


def tune_decision(
    task: Task, plain: Decision, probabilities: Floats
) -> tuple[Decision, Indices] | None:
    """The decision with the lowest worst case on the judged rows, and its decisions there.

    Each of those comes from offsets that were tuned on other rows, so they are not optimistic.
    There is none if the scores are so flat that a refit could tip all rows over the threshold.
    """
    data, rows = task.data, task.plan.rows[task.plan.judged]
    shift = data.reweighting("Tuning offsets")
    if task.plan.folds.scheme != "rows":
        # The final model learns the class mix of all rows, so the offsets must suit that.
        probabilities = probabilities * task.class_mix_ratios[task.plan.judged]
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    scores = plain.scores(probabilities)

    def adversary(some: Indices) -> HeldOutAdversary:
        return HeldOutAdversary(shift, data.partition(), data.weights, rows[some])

    target = data.target[rows]
    on_all_rows = adversary(np.arange(len(rows)))
    # One threshold on calibrated probabilities is sure enough that shrinking it only adds bias.
    smoothing = Smoothing(plain.costs, _LEAST_BANDWIDTH, shrinks=len(scores) > 2)
    offsets = tune_offsets(scores, target, on_all_rows, smoothing)

    def worst_case(offsets: Floats) -> float:
        decided = (scores + offsets[:, None]).argmax(axis=0)
        return on_all_rows.assess(plain.row_costs(decided, target)).risk

    shaken = max(worst_case(offsets * (1 + change)) for change in (-_SHAKE, 0, _SHAKE))
    if shaken > _CLEARLY_WORSE * worst_case(0 * offsets):
        return None
    row_offsets = cross_fitted_offsets(scores, target, adversary, offsets, smoothing)
    return Decision(plain.costs, offsets), (scores + row_offsets).argmax(axis=0)
