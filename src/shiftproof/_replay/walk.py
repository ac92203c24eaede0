"""Walk through a history, with each label revealed after its delay."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Self

import numpy as np

from .._data.labels import label_texts
from .._data.periods import make_periods
from .._data.rows import Rows
from .._data.times import find_strays, read_span, read_times
from .._errors import InputError
from .._progress import track
from .._spelling import option
from .._text import counted
from .._typing import Floats, Indices
from .._update import refit
from .._update.batch import Batch
from .policies import Life, policies_for

_FEWEST_PERIODS, _MOST_SERVED = 6, 36
# The first fit needs the labels of so many periods.
_FEWEST_KNOWN = 3


@dataclass(frozen=True)
class Calendar:
    """Each row's time and period, which is −1 for a stray. The periods ``served`` are replayed."""

    times: Floats
    periods: Indices
    names: list[str]
    served: range
    delay: float
    is_ranked: bool  # the times are labels, of which only the order is known

    @classmethod
    def of(cls, time: Any, every: str | int, delay: Any) -> Self:
        """The later half of the periods is served, but no more than the last 36."""
        times = read_times(time)
        kept = np.flatnonzero(~find_strays(times.values))
        found = make_periods(time[kept], len(kept), every=every)
        if len(found) < _FEWEST_PERIODS:
            raise InputError(
                f"The table has {counted(len(found), 'period')}, and a replay takes at least "
                f"{_FEWEST_PERIODS}. Choose shorter ones with {option('every')}, or add history."
            )
        periods = np.full(len(time), -1)
        periods[kept] = found.codes
        served = range(max(len(found) // 2, len(found) - _MOST_SERVED), len(found))
        lag = 0.0 if delay is None else read_span(delay, "delay", times.unit)
        calendar = cls(
            times.values, periods, label_texts(found.labels), served, lag, times.unit == "rank"
        )
        for first in served[:-1]:
            if len(np.unique(periods[calendar.known_before(first)])) >= _FEWEST_KNOWN:
                return replace(calendar, served=range(first, len(found)))
        raise InputError(
            f"With {option('delay', delay)}, too few labels are known before the last periods. "
            "Pass a shorter delay, or more of the past."
        )

    def known_before(self, period: int) -> np.ndarray:
        """Whether each row's label is known when a period starts."""
        start = self.times[self.periods == period].min()
        return np.asarray((self.times < start - self.delay) & (self.periods >= 0))


def walk(
    model: Any, rows: Rows, places: Indices, calendar: Calendar, deadline: float
) -> list[Life]:
    """The life of ``model`` under each policy. ``places`` are the rows' own in the calendar."""
    was_known = calendar.known_before(calendar.served[0])[places]
    policies = policies_for(len(calendar.served), can_refit=not calendar.is_ranked)
    lives = [Life(policy, model, was_known) for policy in policies]
    refits = SharedRefits()
    seconds = 0.0
    for period in track(calendar.served, "Replaying"):
        start = monotonic()
        if seconds and start + seconds > deadline:
            break
        is_known = calendar.known_before(period)[places]
        is_served = calendar.periods[places] == period
        if not is_served.any():
            continue
        name = calendar.names[period]
        for life in lives:
            life.serve(name, rows, is_known, is_known & ~was_known, is_served, refits)
        was_known, seconds = is_known, monotonic() - start
    return lives


class SharedRefits:
    """Refits once for all the policies that do so on the same rows."""

    def __init__(self) -> None:
        self.rows = -1
        self.found: refit.Refitted | str = ""

    def __call__(self, batch: Batch, old: Rows) -> refit.Refitted | str:
        if len(batch) + len(old) != self.rows:
            self.rows, self.found = len(batch) + len(old), refit.in_time(batch, old)
        return self.found
