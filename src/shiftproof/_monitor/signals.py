"""What a batch can show before its risk does: a bias, a lost class, lost coverage or lost skill."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import bdtr, stdtrit

from .._audit.outcomes import Outcomes
from .._data.labels import as_column
from .._data.units import mean_error
from .._losses.base import Loss
from .._model.drift import ScoreProblem, free_fit, noise_level
from .._render.words import number, percent, quoted
from .._typing import Floats, Indices
from .reference import Reference

COVERAGE = 0.9
_LEAST_COVERAGE = 0.85
# Each test is one-sided, and this many times stricter than that of the risk.
_STRICTER = 5
_FEWEST_DRAWS = 10
_LEFT_OVER = 0.2


@dataclass(frozen=True)
class Signal:
    """One reason for an alarm: its ``name``, and a ``sentence`` with its figures."""

    name: str
    sentence: str


@dataclass(frozen=True)
class Watch:
    """Tests the rows of one batch. The rows of a unit count as one draw."""

    reference: Reference
    weights: Floats
    units: Indices
    confidence: float

    def signals(self, y_true: Any, y_pred: Any, outcomes: Outcomes, judge: Any) -> list[Signal]:
        """The limits that the batch breaks. ``judge`` gives the losses of other predictions."""
        limits, classes = self.reference.limits, self.reference.classes
        found: list[Signal] = []
        if limits is None or self.reference.measure.reads == "probabilities":
            return found
        y, predicted = as_column(y_true, "y_true"), as_column(y_pred, "y_pred")
        if limits.bias is not None:
            errors = predicted.astype(np.float64) - y.astype(np.float64)
            bias = self.mean(errors)
            if self._exceeds(np.sign(bias) * errors, limits.bias):
                side = "high" if bias > 0 else "low"
                found.append(
                    Signal(
                        "bias", f"Predictions are too {side}, by {number(abs(bias))} on average."
                    )
                )
        for label, least in zip(classes or (), limits.recalls or (), strict=False):
            is_own = y == label
            if least and self._share_is_below(predicted == label, is_own, least):
                recall = np.average(predicted[is_own] == label, weights=self.weights[is_own])
                sentence = (
                    f"The model finds only {percent(recall)} of the class {quoted(label)}, where "
                    f"validation found {percent(2 * least)}."
                )
                found.append(Signal("recall", sentence))
        # On easy rows a constant may win while nothing is wrong.
        if (
            limits.constant is not None
            and self.mean(outcomes.losses) > self.reference.ordinary_risk
        ):
            constant = limits.constant if classes is None else classes[int(limits.constant)]
            if self._exceeds(outcomes.losses - judge([constant] * len(y)), 0.0):
                answer = number(constant) if classes is None else quoted(constant)
                found.append(Signal("naive", f"Always answering {answer} now beats the model."))
        return found

    def coverage_signals(self, covered: np.ndarray) -> list[Signal]:
        """The same for whether each row's interval or set held its target."""
        if not self._share_is_below(covered, np.ones(len(covered), bool), _LEAST_COVERAGE):
            return []
        what = "intervals" if self.reference.classes is None else "sets"
        sentence = f"The {COVERAGE:.0%} {what} hold only {percent(self.mean(covered))} of the rows."
        return [Signal("coverage", sentence)]

    def level_suffices(self, y_true: Any, y_pred: Any) -> bool:
        """Whether the right level and slope would remove most of a regression's excess risk."""
        loss = self.reference.measure
        if not isinstance(loss, Loss):
            return False
        y, predicted = (as_column(each, "y").astype(np.float64) for each in (y_true, y_pred))
        scores = loss.scores(predicted)
        noise = noise_level(loss, scores, y, self.weights)
        _, _, change = free_fit(ScoreProblem.of(loss, scores, y, self.weights, noise))
        before, after = (
            self.mean(loss.value(each, y)) - self.reference.limit_high
            for each in (scores, scores + change)
        )
        # Larger amounts are noisier too, which no refit would mend.
        return after <= _LEFT_OVER * max(before, 0.0)

    def mean(self, values: Any) -> float:
        return float(np.average(values, weights=self.weights))

    @property
    def _level(self) -> float:
        return (1 - self.confidence) / 2 / _STRICTER

    def _exceeds(self, values: Floats, limit: float) -> bool:
        """Whether the mean of the values is above the limit beyond noise."""
        count = self.units.max() + 1
        if count < _FEWEST_DRAWS:
            return False
        error = mean_error(values, self.weights, self.units)
        return bool(self.mean(values) - limit > -stdtrit(count - 1, self._level) * error)

    def _share_is_below(self, hits: np.ndarray, among: np.ndarray, least: float) -> bool:
        """The binomial test of the share of ``hits``, on the effective number of units."""
        sizes = np.bincount(self.units, self.weights * among)
        if not sizes.any():
            return False
        count = round(sizes.sum() ** 2 / (sizes @ sizes))
        share = np.average(hits, weights=self.weights * among)
        return bool(bdtr(round(share * count), count, least) < self._level)
