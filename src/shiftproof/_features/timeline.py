"""What a model knows of time: where its labels end, and each row's place in the calendar."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from .._data.times import YEAR, Zone, as_dates, read_later_times, usual_step
from .._errors import InputError
from .._spelling import option
from .._tables.frames import as_frame
from .._tables.names import match_columns
from .._tables.options import Kind
from .._typing import Floats

# The days that the labels must span to show each cycle. One year alone would be learned by heart.
_SHOWN_BY = {"day": 2, "week": 14, "month": 90, "year": 400}
_PLACES = {
    "day": ("hour",),
    "week": ("weekday",),
    "month": ("day of month",),
    "year": ("month", "week", "day of year"),
}
_NEAR_HOLIDAY = 8


@dataclass(frozen=True)
class Timeline:
    """The time of the rows, in the ``unit`` of `Times`.

    Attributes
    ----------
    column, kind, zone, order
        The column that holds it, and how that is read. Without one, the time was given beside the
        table, and rows that come without one are taken to be ``ahead`` of the last label.
    horizon, delay : float
        The model serves the ``horizon`` that starts ``delay`` after its last label.
    first, last : float
        The span of the labels.
    cycles : tuple of str
        Those of the day, week, month and year that the labels show.
    period : float
        The mean length of a period of validation, or the horizon if that is shorter.
    """

    unit: str
    column: str | None
    kind: Kind
    zone: Zone
    order: str | None
    holidays: str | None
    horizon: float
    delay: float
    ahead: float
    first: float = 0.0
    last: float = 0.0
    cycles: tuple[str, ...] = ()
    period: float = 1.0

    def learn(self, times: Floats) -> Self:
        """The timeline of labels at these times."""
        first, last = float(times.min()), float(times.max())
        cycles: tuple[str, ...] = ()
        # Rows may come without a time unless it is a column, and then have no place in a cycle.
        if self.unit == "day" and self.column is not None:
            step = usual_step(times)
            varies = {
                "day": np.ptp(times % 1) > 0,
                "week": step < 7,
                "month": step < 27,
                "year": step < 360,
            }
            cycles = tuple(c for c, days in _SHOWN_BY.items() if varies[c] and last - first >= days)
        return replace(self, first=first, last=last, cycles=cycles)

    @property
    def end(self) -> float:
        """The last time that the model is meant to serve."""
        return self.last + self.delay + self.horizon

    def times(self, X: Any, given: Any, n_rows: int) -> Floats:
        """Each row's time: the ``given`` one, or else that in its column."""
        if given is None and self.column is None:
            return np.full(n_rows, self.last + self.delay + self.ahead)
        if given is None:
            given = self._column(X)
        elif self.unit == "rank":
            raise InputError("The model predicts only for the next period. Leave out time=.")
        found = read_later_times(given, self.unit, self.zone, self.order)
        if self.zone is None and found.zone is not None:
            raise InputError(
                "These times have a zone or an offset, but those of training had none. Pass them "
                "without, on the same clock as those."
            )
        if found.unit != self.unit or len(found.values) != n_rows:
            what = "a date" if self.unit == "day" else "a number"
            raise InputError(f"The model needs {what} as the time of each row. Pass that.")
        return found.values

    @property
    def names(self) -> list[str]:
        """The names of the columns of `calendar`."""
        places = [name for cycle in self.cycles for name in _PLACES[cycle]]
        return places + ["holiday", "days to a holiday"] * (self.holidays is not None)

    def calendar(self, times: Floats) -> list[Floats]:
        """Each row's place in the cycles and among the holidays, as trees read it."""
        if not self.names:
            return []
        dates = as_dates(times).dt
        places = {
            "hour": lambda: np.rint(times % 1 * 1440) / 60,
            "weekday": dates.weekday,
            "day of month": dates.day,
            "month": dates.month,
            "week": dates.week,
            "day of year": dates.ordinal_day,
        }
        columns = [places[name]() for cycle in self.cycles for name in _PLACES[cycle]]
        return [np.asarray(each, dtype=np.float64) for each in (*columns, *self._holidays(times))]

    @property
    def harmonics(self) -> list[tuple[str, float, int]]:
        """For each pair of a sine and a cosine: its cycle, the days in that, and its harmonic."""
        counts = ("year", YEAR, 2), ("day", 1.0, 3)
        shown = [each for each in counts if each[0] in self.cycles]
        return [(cycle, days, k) for cycle, days, count in shown for k in range(1, count + 1)]

    def waves(self, times: Floats) -> dict[str, Floats]:
        """The same for linear models, by name: harmonics, and indicators of days."""
        columns = {}
        for cycle, days, harmonic in self.harmonics:
            angle = 2 * np.pi * harmonic * times / days
            columns[f"{cycle}, sin {harmonic}"] = np.sin(angle)
            columns[f"{cycle}, cos {harmonic}"] = np.cos(angle)
        for weekday in range(1, 8) if "week" in self.cycles else ():
            columns[f"weekday {weekday}"] = 1.0 * ((np.floor(times) + 3) % 7 + 1 == weekday)
        return columns | dict(zip(["holiday"], self._holidays(times), strict=False))

    def _holidays(self, times: Floats) -> Iterator[Floats]:
        """Whether each day is a public holiday, and the signed days to the nearest, if near."""
        if self.holidays is None:
            return
        days = np.floor(times)
        years = {year + k for year in as_dates(days).dt.year().unique() for k in (-1, 0, 1)}
        dates = np.array(sorted(holiday_dates(self.holidays, years)), dtype="datetime64[D]")
        known = np.r_[-np.inf, dates.astype(np.float64), np.inf]
        following = np.searchsorted(known, days)
        until, since = known[following] - days, days - known[following - 1]
        yield 1.0 * (until == 0)
        nearest = np.where(until <= since, until, -since)
        yield np.where(np.abs(nearest) < _NEAR_HOLIDAY, nearest, _NEAR_HOLIDAY)

    def _column(self, X: Any) -> pl.Series:
        frame = as_frame(X)
        name = match_columns(frame.columns, [str(self.column)]).get(str(self.column))
        gaps = len(frame) if name is None else frame[name].null_count()
        if name is None or gaps:
            raise InputError(
                f"The model predicts each row for its own time, but {gaps:,} of {len(frame):,} "
                f"rows have no {self.column!r}. Fill in the time that each is for, or drop the "
                "column from the features and fit again."
            )
        return frame[name]


def holiday_dates(region: str, years: set[int]) -> list[Any]:
    """The public holidays of a country such as "US", or of a part of one such as "AU-VIC"."""
    import holidays

    country, _, part = region.upper().partition("-")
    try:
        return list(holidays.country_holidays(country, subdiv=part or None, years=years))
    except NotImplementedError as error:
        raise InputError(
            f"{option('holidays', region)} is not known. Pass a country's code, such as US, or "
            "that of a part of one, such as AU-VIC."
        ) from error
