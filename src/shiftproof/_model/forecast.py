"""The risk to expect in the next environment, from the risks of held-out ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .._typing import Floats, Indices

LEVEL = 0.9
# With fewer environments than this in all, or held out, their spread is unknown.
_FEWEST, _FEWEST_HELD_OUT = 4, 3
# A few periods rarely show how far a risk can wander. Its deviation is this share after one.
_WANDER = 0.2
# Over the horizon, the risk is taken to grow by at least the first share, and at most the second.
_LEAST_GROWTH, _MOST_GROWTH = 0.1, 8.0


@dataclass(frozen=True)
class Forecast:
    """What to expect in an environment that training did not see, in the units of the risk.

    It is an estimate from how past environments differed, and no guarantee.

    Attributes
    ----------
    expected : float
    upper : float or None
        A new environment that differs as past ones did stays below this with probability
        ``level``. None if there were too few environments. In time, both figures are means over
        the horizon.
    level : float
    environment : {"period", "domain"}
    environments : int
        How many were held out.
    horizon : int or None
        For how many periods of use it is meant. They start when the last label's delay has passed.
    by_distance : tuple of (float, float)
        The expected and the upper figure for each of those periods.
    """

    expected: float
    upper: float | None
    level: float
    environment: str
    environments: int
    horizon: int | None = None
    by_distance: tuple[tuple[float, float], ...] = ()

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
        by_distance = [
            {"period": place, "expected": expected, "upper": upper}
            for place, (expected, upper) in enumerate(self.by_distance, 1)
        ]
        return {**vars(self), "by_distance": by_distance, "note": self.note}


def forecast_domain(risks: Floats, ceiling: float) -> Forecast:
    """Student's prediction limit for one more domain, but no more than ``ceiling``."""
    upper = None
    if len(risks) >= _FEWEST:
        upper = min(float(risks.mean() + _margin(risks.std(ddof=1), len(risks))), ceiling)
    return Forecast(float(risks.mean()), upper, LEVEL, "domain", len(risks))


def forecast_period(
    risks: Floats, periods: Indices, distances: Floats, horizon: int, ceiling: float, walk: float
) -> Forecast:
    """Student's prediction limit for each period of the horizon, up to ``ceiling``.

    ``risks[i]`` is that of ``periods[i]``, as the ``distances[i]``-th period of a model's use. A
    rise of the risk from period to period is followed to the last period, and a fall is not. A
    regression's bias may also go on as a random walk, each of whose steps adds the share ``walk``
    to the risk of a good period.
    """
    count = len(np.unique(periods))
    if count < _FEWEST_HELD_OUT or periods.max() + 1 < _FEWEST:
        return Forecast(float(risks.mean()), None, LEVEL, "period", count, horizon)
    growth = growth_rate(risks, distances, horizon)
    fresh = risks / (1 + growth * distances)
    rise = max(np.polyfit(periods, fresh, 1)[0], 0.0)
    fresh = fresh + rise * (periods.max() - periods)
    ahead = np.arange(1, horizon + 1)
    # The cube root of a skewed risk is about normal (Wilson and Hilferty).
    roots = np.cbrt(fresh)
    deviations = np.hypot(roots.std(ddof=1), roots.mean() * _WANDER / 3 * np.sqrt(ahead))
    upper = (roots.mean() + _margin(1.0, count) * deviations) ** 3
    figures = np.array([np.full(horizon, fresh.mean()), np.maximum(upper, fresh.mean())])
    figures *= 1 + growth * ahead
    # The bias may have either sign, and its variance is known only from the steps between periods.
    squared_limit = stdtrit(count - 1, (1 + LEVEL) / 2) ** 2
    walked = np.quantile(risks, 0.25) * (1 + squared_limit * walk * (ahead + 1))
    figures[1] = np.maximum(figures[1], walked)
    figures = np.minimum(figures, ceiling)
    expected, highest = figures.mean(axis=1).tolist()
    by_distance = tuple(map(tuple, figures.T.tolist()))
    return Forecast(expected, highest, LEVEL, "period", count, horizon, by_distance)


def growth_rate(risks: Floats, distances: Floats, horizon: float) -> float:
    """The k for which the risks grow about as 1 + k · distance from the last label."""
    growth = 0.0
    if np.ptp(distances) and risks.any():
        # The constant keeps a period without errors finite.
        slope = np.polyfit(distances, np.log(risks + risks.mean() / 20), 1)[0]
        growth = np.expm1(min(slope * horizon, 10.0))
    return float(np.clip(growth, _LEAST_GROWTH, _MOST_GROWTH) / horizon)


def _margin(deviation: float, count: int) -> float:
    return float(stdtrit(count - 1, LEVEL) * deviation * np.sqrt(1 + 1 / count))
