"""Times as numbers, and spans of time such as "8w". A date is its days since 1970."""

import datetime as dt
import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._errors import InputError
from .._spelling import DATE_ORDERS, option
from .._typing import Floats
from .._validation import check_vector
from .dates import (
    compact_dates,
    dotted_months,
    has_zone,
    offsets_of,
    parse_dates,
    zoned_from_pandas,
)
from .instants import time_order

YEAR = 365.2425
_DAYS = {"h": 1 / 24, "d": 1.0, "w": 7.0, "mo": YEAR / 12, "y": YEAR}
_NOUNS = {"y": "year", "mo": "month", "w": "week", "d": "day", "h": "hour"}
_SPAN = re.compile(r"(\d+\.?\d*)\s*(h|d|w|mo|y)?")
# At most this share of the rows, or one, can be strays.
_STRAY_SHARE = 0.005

Zone = str | int | None


class Times(NamedTuple):
    """Each row's time. ``unit`` is "day" for dates, "number", or "rank" if only the order is known.

    Dates are on the clock of ``zone``, if they have one: its name, or minutes east of UTC.
    ``order`` is that of the day and the month, if text showed it.
    """

    values: Floats
    unit: str
    zone: Zone = None
    order: str | None = None


def read_times(time: Any, zone: Zone = None) -> Times:
    """Read what `time_order` reads. Times with a zone are moved to ``zone``, if that is given."""
    column = _as_series(time)
    if column is not None and column.dtype in (pl.Date, pl.Datetime):
        return _on_clock(column, zone)
    instants = time_order(time)
    if instants.labels.dtype.kind in "iuf":
        numbers = Times(instants.labels.astype(np.float64)[instants.codes], "number")
        dates = compact_dates(instants.labels)
        return numbers if dates is None else _on_clock(dates[instants.codes], None)
    if column is not None and column.dtype == pl.String:
        readings = _readings(column)
        in_order = np.argsort(instants.codes)
        fitting = [order for order, dates in readings.items() if dates[in_order].is_sorted()]
        if fitting and readings[fitting[0]].equals(readings[fitting[-1]]):
            order = fitting[0] if len(fitting) == 1 else None
            return _from_text(column, readings[fitting[0]], zone)._replace(order=order)
    days = instants.labels if instants.labels.dtype.kind == "M" else instants.days
    if days is None:
        return Times(instants.codes.astype(np.float64), "rank")
    return _on_clock(pl.Series(days.astype("datetime64[us]")[instants.codes]), None)


def read_later_times(time: Any, unit: str, zone: Zone, order: str | None) -> Times:
    """Read more times of a kind that `read_times` found. No few rows decide how they are read."""
    column = _as_series(time)
    if column is not None and unit == "number" and column.dtype.is_numeric():
        return Times(check_vector(column.to_numpy(), "time"), unit)
    if column is not None and unit == "day" and (months := dotted_months(column)) is not None:
        return _on_clock(months, zone)
    if column is None or column.dtype != pl.String or not (readings := _readings(column)):
        return read_times(time, zone)
    dates = readings.get(str(order))
    if dates is None:
        dates, *others = readings.values()
        if others and (doubtful := dates != others[0]).any():
            raise InputError(
                f"The time {column.filter(doubtful)[0]!r} may have its day or its month first. "
                "Write dates as 2024-12-31, or convert the column to dates."
            )
    return _from_text(column, dates, zone)


def _as_series(time: Any) -> pl.Series | None:
    """A complete column of text, numbers or zoned times in polars, or None for anything else."""
    dtype = getattr(time, "dtype", None)
    if getattr(dtype, "tz", None):
        time = zoned_from_pandas(time)
    if isinstance(time, pl.Series):
        return None if time.has_nulls() else time
    values = np.asarray(time)
    if values.ndim != 1 or getattr(dtype, "ordered", False):
        return None
    if values.dtype.kind in "OU" and all(isinstance(value, str) for value in values):
        return pl.Series(values.tolist(), dtype=pl.String)
    return pl.Series(values) if values.dtype.kind in "iuf" else None


def _readings(text: pl.Series) -> dict[str, pl.Series]:
    """The dates under each order of the day and the month that reads all of the text."""
    distinct = text.unique(maintain_order=True)
    places = text.cast(pl.Enum(distinct)).to_physical()
    found = {order: parse_dates(distinct.str.strip_chars(), order) for order in DATE_ORDERS}
    return {order: dates[places] for order, dates in found.items() if not dates.has_nulls()}


def _from_text(text: pl.Series, dates: pl.Series, zone: Zone) -> Times:
    if has_zone(text):
        dates = dates.dt.replace_time_zone("UTC")
        # With summer time, the larger offset keeps each midnight on its own day.
        zone = int(offsets_of(text).to_numpy().max()) if zone is None else zone
    return _on_clock(dates, zone)


def _on_clock(dates: pl.Series, zone: Zone) -> Times:
    """Dates as days. Those without a zone are taken to be on the clock that is wanted."""
    own = getattr(dates.dtype, "time_zone", None)
    if own is None:
        return Times(dates.dt.epoch("us").to_numpy() / 86_400e6, "day")
    zone = own if zone is None else zone
    if isinstance(zone, str):
        dates = dates.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    minutes = 0 if isinstance(zone, str) else zone
    return Times((dates.dt.epoch("us").to_numpy() + 60e6 * minutes) / 86_400e6, "day", zone)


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
