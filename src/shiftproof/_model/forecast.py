"""The risk to expect in the next environment, from the risks of held-out ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .._typing import Floats, Indices

LEVEL = 0.9
# With fewer environments than this in all, or held out, their spread is unknown.
_FEWEST, _FEWEST_HELD_OUT = 4, 3
_LONGEST_HORIZON = 3
# A few periods rarely show how far a risk can wander. It is taken to move by this share in each.
_WANDER = 0.1


@dataclass(frozen=True)
class Forecast:
    """What to expect in an environment that training did not see, in the units of the risk.

    It is an estimate from how past environments differed, and no guarantee.

    Attributes
    ----------
    expected : float
    upper : float or None
        A new environment that differs as past ones did stays below this with probability
        ``level``. Later periods often differ more. None if there were too few environments.
    level : float
    environment : {"period", "domain"}
    environments : int
        How many were held out.
    horizon : int or None
        For how many periods after the last one in training it is meant.
    """

    expected: float
    upper: float | None
    level: float
    environment: str
    environments: int
    horizon: int | None = None

    @property
    def note(self) -> str | None:
        """Why there is no upper figure, if there is none."""
        if self.upper is not None:
            return None
        return (
            f"There are too few {self.environment}s for a forecast: {self.environments} could be "
            f"held out, and it takes {_FEWEST_HELD_OUT} of at least {_FEWEST}."
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields and the note, as JSON types."""
        return {**vars(self), "note": self.note}


def forecast_domain(risks: Floats, ceiling: float) -> Forecast:
    """Student's prediction limit for one more domain. No risk can exceed ``ceiling``."""
    upper = None
    if len(risks) >= _FEWEST:
        upper = min(float(risks.mean() + _margin(risks.std(ddof=1), len(risks))), ceiling)
    return Forecast(float(risks.mean()), upper, LEVEL, "domain", len(risks))


def forecast_period(
    risks: Floats, periods: Indices, distances: Indices, ceiling: float
) -> Forecast:
    """Student's prediction limit for later periods. No risk can exceed ``ceiling``.

    ``risks[i]`` is that of ``periods[i]``, under a model trained ``distances[i]`` periods before.
    The horizon is the longest distance at which two models were judged, and three at most. A rise
    of the risk from period to period is followed to the last period, and a fall is not.
    """
    times_judged = np.bincount(distances)
    horizon = int(np.flatnonzero(times_judged >= 2).max(initial=distances.min()))
    within = distances <= horizon
    risks, periods = risks[within], periods[within]
    horizon = min(horizon, _LONGEST_HORIZON)
    count = len(np.unique(periods))
    if count < _FEWEST_HELD_OUT or periods.max() + 1 < _FEWEST:
        return Forecast(float(risks.mean()), None, LEVEL, "period", count, horizon)
    rise = max(np.polyfit(periods, risks, 1)[0], 0.0)
    latest = risks.mean() + rise * (periods.max() - periods.mean())
    wander = _WANDER * latest * np.sqrt((horizon + 1) / 2)
    upper = latest + _margin(np.hypot(risks.std(ddof=1), wander), count)
    expected = min(float(latest), ceiling)
    return Forecast(expected, min(float(upper), ceiling), LEVEL, "period", count, horizon)


def _margin(deviation: float, count: int) -> float:
    return float(stdtrit(count - 1, LEVEL) * deviation * np.sqrt(1 + 1 / count))
