"""Values that are split into a baseline and a part for each column, and functions of them.

A function scales the parts by its slope between the baseline and the value, so they still add up.
This is the rescale rule of Shrikumar, Greenside and Kundaje (2017).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import exprel, log_softmax

from ..._typing import Floats


@dataclass(frozen=True)
class Attribution:
    """``value`` = ``baseline`` + the sum of the ``parts``, of shape (lines, rows, columns).

    The value is carried along, because a tiny probability would be lost in that sum.
    """

    value: Floats
    baseline: Floats
    parts: Floats

    def __add__(self, other: Any) -> "Attribution":
        if not isinstance(other, Attribution):
            other = Attribution(other, other, np.zeros((len(other), 1, 1)))
        return Attribution(
            self.value + other.value, self.baseline + other.baseline, self.parts + other.parts
        )

    def __mul__(self, factor: Any) -> "Attribution":
        return self._scaled(self.value * factor, self.baseline * factor, np.asarray(factor))

    def mixed(self, matrix: Floats) -> "Attribution":
        """``matrix`` times the lines."""
        parts = np.tensordot(matrix, self.parts, 1)
        return Attribution(matrix @ self.value, matrix @ self.baseline, parts)

    def at_least(self, floor: float) -> "Attribution":
        return self._clipped(floor, np.inf)

    def at_most(self, ceiling: float) -> "Attribution":
        return self._clipped(-np.inf, ceiling)

    def exp(self) -> "Attribution":
        slope = _exp_slope(self.value, self.baseline)
        return self._scaled(np.exp(self.value), np.exp(self.baseline), slope)

    def log(self) -> "Attribution":
        value, baseline = np.log(self.value), np.log(self.baseline)
        return self._scaled(value, baseline, 1 / _exp_slope(value, baseline))

    def softmax(self) -> "Attribution":
        """Probabilities. Each column's parts add up to zero over the classes."""
        value, baseline = log_softmax(self.value, axis=0), log_softmax(self.baseline, axis=0)
        # The probabilities' changes cancel, so the normaliser moves by this mean of the scores'.
        slopes = _exp_slope(value, baseline)
        normaliser = np.einsum("kn,knc->nc", slopes / slopes.sum(axis=0), self.parts)
        return Attribution(value, baseline, self.parts - normaliser).exp()

    def less_largest(self) -> "Attribution":
        """Each line less the one that is largest in the row."""
        top = self.value.argmax(axis=0), np.arange(self.value.shape[1])
        return self + Attribution(-self.value[top], -self.baseline[top], -self.parts[top])

    def _clipped(self, low: float, high: float) -> "Attribution":
        value, baseline = np.clip(self.value, low, high), np.clip(self.baseline, low, high)
        if np.array_equal(value, self.value) and np.array_equal(baseline, self.baseline):
            return self
        change = self.value - self.baseline
        inside = 1.0 * (value == self.value)
        slope = np.divide(value - baseline, change, out=inside, where=change != 0)
        return self._scaled(value, baseline, slope)

    def _scaled(self, value: Floats, baseline: Floats, slope: Floats) -> "Attribution":
        return Attribution(value, baseline, self.parts * slope[..., None])


def _exp_slope(a: Floats, b: Floats) -> Floats:
    """The slope of exp between a and b, which stays exact as they meet."""
    return np.asarray(np.exp(np.maximum(a, b)) * exprel(-np.abs(a - b)))
