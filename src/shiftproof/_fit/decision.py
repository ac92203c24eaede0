"""Tuning the decision for the worst case, on held-out probabilities."""

import numpy as np

from .._estimators.adversary import HeldOutAdversary
from .._estimators.offsets import Smoothing, cross_fitted_offsets, tune_offsets
from .._model.decision import Decision
from .._typing import Floats, Indices
from .task import Task

# In logits. The worst case is flat near its minimum, where finer detail only follows the seed.
_LEAST_BANDWIDTH = 0.18


def tune_decision(task: Task, plain: Decision, probabilities: Floats) -> tuple[Decision, Indices]:
    """The decision with the lowest worst case on the judged rows, and its decisions there.

    Each of those comes from offsets that were tuned on other rows, so they are not optimistic.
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
    row_offsets = cross_fitted_offsets(scores, target, adversary, offsets, smoothing)
    return Decision(plain.costs, offsets), (scores + row_offsets).argmax(axis=0)
