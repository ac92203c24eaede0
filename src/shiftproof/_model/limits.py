"""What validation leads one to expect of later labels, which the monitor holds them against."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.groups import Groups
from .._data.units import mean_error
from .._typing import Floats, Indices

# A later period's risk may be this many times the usual one.
_LEEWAY = 1.2
# A period with this many times the median risk was no usual one.
_UNUSUAL = 3.0
# A bias matters from this share of the root mean square error, or of the mean target.
_OF_ERROR, _OF_MEAN = 0.4, 0.25
# A class is rare below this share, and its recall is watched if so many of its rows were found.
_RARE, _FEWEST_FOUND = 0.25, 5
# An update moves the limit this far toward the risk of its rows, once they are many.
_STEP, _HALF_ROWS = 0.3, 100
_GREAT_GAIN = 0.3


@dataclass(frozen=True)
class Limits:
    """The limits, each None where there is none.

    Attributes
    ----------
    risk : tuple of float
        The limit of the risk and its 95% interval. By default it follows from the model's figures.
    bias : float
        How far the mean of a regression's errors may be from zero.
    recalls : tuple of float
        The least recall of each class, which is zero for those that are not watched.
    constant : float or int
        The best single value, or the place of the best class, if the model beat that.
    """

    risk: tuple[float, ...] | None = None
    bias: float | None = None
    recalls: tuple[float, ...] | None = None
    constant: float | None = None

    def following(self, risk: float, n_rows: int, gain: float, validated: float) -> Self:
        """The limits after an update whose rows had this ``risk``, once it had its ``gain``.

        One period moves them only a little, unless the update has followed a great change, or the
        risk is back from one toward the ``validated`` risk.
        """
        if self.risk is None or not self.risk[0]:
            return self
        usual = self.risk[0] / _LEEWAY
        ratio = np.clip(risk / usual, 1 / _UNUSUAL, _UNUSUAL)
        factor = float(ratio ** (_STEP * n_rows / (n_rows + _HALF_ROWS)))
        if gain > _GREAT_GAIN and n_rows >= _HALF_ROWS / 2:
            factor = max(factor, risk / usual)
        if usual > _UNUSUAL * max(risk, validated) > 0:
            factor = max(risk, validated) / usual
        bias = self.bias and self.bias * factor**0.5
        return replace(self, risk=tuple(factor * each for each in self.risk), bias=bias)


def usual_rows(losses: Floats, weights: Floats, periods: Groups) -> np.ndarray:
    """Whether each held-out prediction is of a period that was not far worse than most."""
    risks = periods.means(losses, weights)
    # An error rate is often zero in half of the periods.
    usual = np.median(risks) or risks.mean()
    return np.asarray(risks <= _UNUSUAL * usual)[periods.codes]


def risk_limit(losses: Floats, weights: Floats, units: Indices) -> tuple[float, ...]:
    """The limit and its interval, from the losses of usual periods. A unit counts as one draw."""
    risk = np.average(losses, weights=weights)
    error = mean_error(losses, weights, units)
    figures = risk, max(risk - 1.96 * error, 0.0), risk + 1.96 * error
    return tuple(float(_LEEWAY * each) for each in figures)


def bias_limit(errors: Floats, y: Floats, weights: Floats, environments: Groups | None) -> float:
    """The least bias that matters, or three times that of a usual environment if that is more."""
    limit = _OF_ERROR * np.sqrt(np.average(errors**2, weights=weights))
    if y.min() >= 0:
        limit = min(limit, _OF_MEAN * np.average(y, weights=weights))
    if environments is not None:
        limit = max(limit, _UNUSUAL * np.median(np.abs(environments.means(errors, weights))))
    return float(limit)


def recall_limits(decisions: Indices, y: Indices, weights: Floats, count: int) -> tuple[float, ...]:
    """Half of the validated recall of each rare class."""
    sizes = np.bincount(y, weights, count)
    recalls = np.bincount(y, weights * (decisions == y), count) / np.maximum(sizes, 1e-300)
    found = np.bincount(y, decisions == y, count)
    is_watched = (sizes < _RARE * sizes.sum()) & (found >= _FEWEST_FOUND) & (recalls > 0.2)
    return tuple((is_watched * recalls / 2).tolist())
