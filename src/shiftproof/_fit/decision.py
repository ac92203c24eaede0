"""From probabilities to a class. Costs and the shift act here, and nowhere else."""

from dataclasses import dataclass

import numpy as np

from .._estimators.adversary import HeldOutAdversary
from .._estimators.offsets import Smoothing, cross_fitted_offsets, tune_offsets
from .._losses.links import SMALLEST_PROBABILITY
from .._typing import Floats, Indices
from .task import Task

# In logits. The worst case is flat near its minimum, where finer detail only follows the seed.
_LEAST_BANDWIDTH = 0.18


@dataclass(frozen=True, eq=False)
class Decision:
    """The class of least expected cost, after one offset per class for the worst case.

    ``costs`` has a line for each true class and a column for each decision. None counts errors.
    """

    costs: Floats | None
    offsets: Floats

    def scores(self, probabilities: Floats) -> Floats:
        """One score for each class and row, of shape (classes, rows). The largest wins."""
        if self.costs is None:
            merit = np.log(np.maximum(probabilities.T, SMALLEST_PROBABILITY))
        else:
            merit = -np.log(np.maximum(probabilities @ self.costs, SMALLEST_PROBABILITY)).T
        return np.asarray(merit + self.offsets[:, None])

    def decide(self, probabilities: Floats) -> Indices:
        return np.asarray(self.scores(probabilities).argmax(axis=0))


def tune_decision(task: Task, plain: Decision, probabilities: Floats) -> tuple[Decision, Indices]:
    """The decision with the lowest worst case on the judged rows, and its decisions there.

    Each of those comes from offsets that were tuned on other rows, so they are not optimistic.
    """
    data, rows = task.data, task.plan.rows[task.plan.judged]
    shift = data.reweighting("Tuning offsets")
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
