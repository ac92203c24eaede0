"""Times as numbers, and spans of time such as "8w". A date is its days since 1970."""

import datetime as dt
import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._errors import InputError
from .._spelling import option
from .._typing import Floats
from .instants import time_order

YEAR = 365.2425
_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0, "mo": YEAR / 12, "y": YEAR}
_NOUNS = {"y": "year", "mo": "month", "w": "week", "d": "day", "h": "hour"}
_SPAN = re.compile(r"(\d+\.?\d*)\s*(h|d|w|mo|y)?")
# At most this share of the rows, or one, can be strays.
_STRAY_SHARE = 0.005


class Times(NamedTuple):
    """Each row's time. ``unit`` is "day" for dates, "number", or "rank" if only the order is known.

    Dates are on the clock of ``zone``, if they have one.
    """

    values: Floats
    unit: str
    zone: str | None = None


def read_times(time: Any, zone: str | None = None) -> Times:
    """Read what `time_order` reads. Times in another zone are moved to ``zone``."""
    if getattr(getattr(time, "dtype", None), "tz", None):  # from pandas
        local = getattr(time, "dt", time)
        utc = pl.Series(np.asarray(local.tz_convert(None))).dt.replace_time_zone("UTC")
        name = getattr(time.dtype.tz, "key", "UTC")
        time = utc.dt.convert_time_zone(name)
    if isinstance(time, pl.Series) and time.dtype in (pl.Date, pl.Datetime):
        if own := getattr(time.dtype, "time_zone", None):
            zone = zone or own
            time = time.dt.convert_time_zone(zone).dt.replace_time_zone(None)
        return Times(time.dt.epoch("us").to_numpy() / 86_400e6, "day", zone)
    instants = time_order(time)
    if instants.labels.dtype.kind in "iuf":
        return Times(instants.labels.astype(np.float64)[instants.codes], "number")
    dates = instants.labels if instants.labels.dtype.kind == "M" else instants.days
    if dates is None:
        return Times(instants.codes.astype(np.float64), "rank")
    days = dates.astype("datetime64[us]").astype(np.int64) / 86_400e6
    return Times(days[instants.codes], "day")


def as_dates(days: Floats) -> pl.Series:
    """Days since 1970 as times on the clock, to the second."""
    return pl.Series(np.rint(days * 86_400).astype(np.int64) * 1000).cast(pl.Datetime("ms"))


def usual_step(times: Floats) -> float:
    """The median distance from one distinct time to the next."""
    steps = np.diff(np.unique(times))
    return float(np.median(steps)) if len(steps) else 1.0


def find_strays(times: Floats) -> np.ndarray:
    """Which rows lie far before or after all others, as one with a mistyped year does."""
    ordered = np.sort(times)
    most = max(1, int(_STRAY_SHARE * len(times)))
    if len(np.unique(ordered)) < 20:
        return np.zeros(len(times), dtype=bool)
    is_far = np.diff(ordered) > (ordered[-most - 1] - ordered[most]) / 2
    before, after = np.flatnonzero(is_far[:most]), np.flatnonzero(is_far[-most:])
    first = ordered[before[-1] + 1] if len(before) else -np.inf
    last = ordered[len(times) - 1 - most + after[0]] if len(after) else np.inf
    return np.asarray((times < first) | (times > last))


def read_span(span: Any, name: str, unit: str) -> float:
    """The length of the option ``name``, such as "8w", for times of this ``unit``."""
    if isinstance(span, dt.timedelta):
        span = f"{span / dt.timedelta(days=1):f}d"
    found = _SPAN.fullmatch(str(span).strip().lower())
    if found is None or (found[2] is None) == (unit == "day"):
        form = "a span such as 30d, 8w, 3mo or 1y" if unit == "day" else "a number of its units"
        what = {"day": "dates", "number": "numbers", "rank": "labels"}[unit]
        raise InputError(
            f"{option(name, span)} is not valid. The time holds {what}, so pass {form}."
        )
    return float(found[1]) * _DAYS.get(found[2], 1.0)


def round_span(length: float, unit: str) -> float:
    """A length near the given one that is a whole number of days, weeks, months or years."""
    size = _DAYS[_span_unit(length)] if unit == "day" else 10 ** np.floor(np.log10(length) - 1)
    return float(max(round(length / size), 1) * size)


def span_text(length: float, unit: str) -> str:
    """A length in words, such as "8 weeks"."""
    if unit != "day":
        return f"{length:g} units of time"
    short = _span_unit(length)
    count = f"{length / _DAYS[short]:.3g}"
    return f"{count} {_NOUNS[short]}{'' if count == '1' else 's'}"


def _span_unit(days: float) -> str:
    """The largest unit of which the length is three or more, or exactly one or two."""
    return next((s for s in _NOUNS if days >= 3 * _DAYS[s] or days / _DAYS[s] in (1, 2)), "h")
