"""Stopping criteria: the held-out worst case, and the weights of the next rounds."""

from typing import Protocol

import numpy as np
from scipy.special import softmax

from ..._losses.base import Loss
from ..._shifts.base import Reweighting, WorstCase
from ..._typing import Floats, Indices
from ..adversary import KEPT_SHARE, HeldOutAdversary
from ..offsets import SmoothedErrors, per_class
from ..training_data import TrainingData
from .trees import WeightFactors

_KNOTS = 65
_MAX_TEMPERATURE = 10.0


class StoppingCriterion(Protocol):
    """Judges held-out scores between rounds. The last ones call for the ``temperature``."""

    temperature: float

    def evaluate(self, scores: Floats, intercept: Floats) -> tuple[float, WeightFactors | None]:
        """The risk that early stopping watches, and the weights for the next rounds."""


class RowCriterion:
    """The worst case over single rows, whose weights are then a rising function of their loss."""

    temperature = 1.0

    def __init__(self, shift: Reweighting, data: TrainingData, rows: Indices, loss: Loss) -> None:
        self._shift = shift
        self._loss = loss
        self._target = data.target[rows]
        self._shares = data.weights[rows] / data.weights[rows].sum()

    def evaluate(self, scores: Floats, intercept: Floats) -> tuple[float, WeightFactors | None]:
        losses = self._loss.value(scores, self._target)
        mix = self._shift.worst_mix(np, losses, self._shares)
        if self._shift.is_plain:
            return float(mix @ losses), None
        order = np.argsort(losses)
        # Knots are spaced evenly in the mean of both mixes, to resolve the tail that matters.
        levels = np.cumsum((mix + self._shares)[order])
        knots = order[np.searchsorted(levels, np.linspace(0, levels[-1], _KNOTS))]
        factors = KEPT_SHARE + (1 - KEPT_SHARE) * mix[knots] / self._shares[knots]
        return float(mix @ losses), WeightFactors(factors, losses[knots])


class GroupCriterion:
    """The worst case over groups, by fictitious play: training follows the mean worst mix."""

    temperature = 1.0

    def __init__(self, shift: Reweighting, data: TrainingData, rows: Indices, loss: Loss) -> None:
        groups = data.partition()
        self._adversary = HeldOutAdversary(shift, groups, data.weights, rows)
        self._loss = loss
        self._target = data.target[rows]
        self._total = np.ones(len(groups))
        self._answers = 1

    def evaluate(self, scores: Floats, intercept: Floats) -> tuple[float, WeightFactors | None]:
        case = self._adversary.assess(self._loss.value(scores, self._target))
        return case.risk, self._follow(case)

    def _follow(self, case: WorstCase) -> WeightFactors | None:
        if self._adversary.shift.is_plain:
            return None
        factors = np.ones(len(self._total))
        factors[self._adversary.present] = case.probabilities / self._adversary.shares
        self._total += factors
        self._answers += 1
        return WeightFactors(KEPT_SHARE + (1 - KEPT_SHARE) * self._total / self._answers)


class ErrorCriterion(GroupCriterion):
    """Reweights the groups by the errors that remain once class offsets are tuned.

    Error counts are too noisy to stop on, and log loss stops as soon as the trees grow
    overconfident, while errors still fall. So stopping watches the worst-case Brier score of
    probabilities whose overconfidence a temperature has removed.
    """

    _offsets: Floats | None = None

    def evaluate(self, scores: Floats, intercept: Floats) -> tuple[float, WeightFactors | None]:
        adversary = self._adversary
        factors = None
        weights = adversary.row_shares
        if adversary.shift.is_plain:
            logits = per_class(scores)
        else:
            # The intercept follows the weights, so offsets of the trees alone start better.
            trees = per_class(scores - intercept[:, None])
            smoothed = SmoothedErrors(trees, self._target, adversary)
            first = self._offsets is None
            start = np.zeros(len(trees)) if self._offsets is None else self._offsets
            self._offsets = smoothed.descend(start, widen=2.0, max_steps=12 if first else 3)
            case = adversary.assess(smoothed.errors(self._offsets, widen=2.0))
            logits = trees + self._offsets[:, None]
            factors = self._follow(case)
            weights = case.probabilities[adversary.groups.codes] * adversary.parts
        return adversary.assess(self._brier(logits, weights)).risk, factors

    def _brier(self, logits: Floats, weights: Floats) -> Floats:
        """Each row's Brier score, after one Newton step of the log loss in 1/temperature."""
        own = self._target, np.arange(len(self._target))
        leads = logits - logits[own]
        tilted = softmax(leads / self.temperature, axis=0) * leads
        mean = tilted.sum(axis=0)
        curvature = weights @ ((tilted * leads).sum(axis=0) - mean**2)
        if curvature > 0:
            step = np.clip(self.temperature * (weights @ mean) / curvature, -0.3, 0.3)
            self.temperature = float(np.clip(self.temperature / (1 - step), 1, _MAX_TEMPERATURE))
        misses = softmax(leads / self.temperature, axis=0)
        misses[own] -= 1
        scores: Floats = np.einsum("kn,kn->n", misses, misses)
        return scores
