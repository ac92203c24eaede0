"""The order in time of a column of dates, numbers or text."""

import datetime as dt
import re
import warnings
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from .._errors import InputError, ShiftproofWarning
from .._typing import Indices, Labels
from .._validation import check_count
from .dates import are_months, iso_dates, offsets_of, parse_dates, written_as_months
from .groups import Groups, encode, label_array
from .labels import as_column, label_text

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAYS = "mon tue wed thu fri sat sun"
_MONTH_FORMATS = ("%B %Y", "%Y %B", "%Y %m", "%m %Y")


@dataclass(frozen=True)
class Instants(Groups):
    """Distinct times, earliest first. ``days`` has the calendar day of each, if that is known."""

    days: Labels | None = None


def time_order(time: Any, n_rows: int | None = None, *, name: str = "time") -> Instants:
    """The distinct instants of a column. Times in different zones are compared in UTC."""
    if isinstance(time, Integral):
        if n_rows not in (None, time):
            raise InputError(
                f"{name}={time} is not the number of rows. Pass {n_rows}, or a column."
            )
        rows = np.arange(check_count(time, name))
        return Instants(rows + 1, rows)
    time = _only_column(time)
    if (clocks := _utc_and_local(time)) is not None:
        return _from_clocks(as_column(clocks[0], name, size=n_rows), clocks[1], name)
    column = as_column(time, name, size=n_rows)
    if column.dtype.kind == "M":
        return _from_clocks(column, column, name)
    found = encode(column, name)
    values = found.labels.tolist()
    if (declared := _declared_order(time)) is not None and column.dtype.kind in "OU":
        return _sorted_by(found, [declared.index(value) for value in values])
    if isinstance(values[0], dt.date):
        # Python takes both readings of the hour that repeats in autumn for equal, but not as text.
        return _from_text(encode([value.isoformat() for value in column], name), name)
    if isinstance(values[0], str):
        return _from_text(found, name)
    if hasattr(values[0], "start_time"):  # pandas' periods
        starts = np.array([period.start_time.date() for period in values], "datetime64[D]")
        return _sorted_by(Groups(label_array(list(map(str, values))), found.codes), values, starts)
    if column.dtype.kind == "f" and 1 < values[0] < values[-1] < 13:
        # Other readers take 01.2020 for the number 1.202.
        months = written_as_months(pl.Series(values))
        if len(months) > 2 and are_months(months):
            return _from_text(Groups(label_array(months.to_list()), found.codes), name)
    is_number = column.dtype.kind == "O" and isinstance(values[0], int | float)
    return Instants(np.array(values) if is_number else found.labels, found.codes)


def numbered(labels: list[Any]) -> Labels:
    """The labels as text that sorts in their order."""
    width = len(str(len(labels)))
    return label_array([f"{i:0{width}}: {label_text(x)}" for i, x in enumerate(labels, start=1)])


def _only_column(time: Any) -> Any:
    if getattr(time, "shape", ())[1:] != (1,):
        return time
    return time.iloc[:, 0] if hasattr(time, "iloc") else time[:, 0]


def _utc_and_local(time: Any) -> tuple[Labels, Labels] | None:
    """Both clocks of a polars or pandas column with a time zone."""
    dtype = getattr(time, "dtype", None)
    if getattr(dtype, "time_zone", None):
        return time.to_numpy(), time.dt.replace_time_zone(None).to_numpy()
    if getattr(dtype, "tz", None):
        zoned = getattr(time, "dt", time)
        return np.asarray(zoned.tz_convert(None)), np.asarray(zoned.tz_localize(None))
    return None


def _from_clocks(utc: Labels, local: Labels, name: str) -> Instants:
    """The instants of times in UTC, with their local days.

    If the local days overlap in time, as they do across several zones, those of UTC are taken.
    """
    found = encode(utc, name)
    row_days = local.astype("datetime64[D]")
    days = np.empty(len(found), "datetime64[D]")
    days[found.codes] = row_days
    if (days[1:] < days[:-1]).any() or (days[found.codes] != row_days).any():
        days = found.labels.astype("datetime64[D]")
    return Instants(found.labels, found.codes, days)


def _declared_order(time: Any) -> list[Any] | None:
    dtype = getattr(time, "dtype", None)
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    return list(getattr(dtype, "categories", ())) if getattr(dtype, "ordered", False) else None


def _sorted_by(found: Groups, keys: list[Any], days: Labels | None = None) -> Instants:
    """Order the labels by ``keys``, and number them if they would not sort that way.

    Labels with equal keys, such as "Jun 2024" and "June 2024", are one instant.
    """
    ranks = encode(label_array(keys)).codes
    _, firsts = np.unique(ranks, return_index=True)
    labels = found.labels[firsts]
    if labels.tolist() != sorted(labels.tolist()):
        labels = numbered(labels.tolist())
    return Instants(labels, ranks[found.codes], None if days is None else days[firsts])


def _from_text(found: Groups, name: str) -> Instants:
    text = pl.Series(found.labels.tolist()).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.is_finite().sum() == len(text) and not are_months(text):
        return _sorted_by(found, numbers.to_list())
    if text.str.contains(r"^\d{4}[-/.]\d\d?[-/.]\d|^\d+\W+\pL{3,}\W+\d|^\pL{3,} \d+,? \d{4}").all():
        iso = iso_dates(text)
        utc = parse_dates(text, "day-first") if iso is None else iso
        if not utc.has_nulls():
            local = utc.to_numpy() + offsets_of(text).to_numpy().astype("timedelta64[m]")
            return _from_clocks(utc.to_numpy()[found.codes], local[found.codes], name)
        if re.match(r"\d{4}", odd := text.filter(utc.is_null())[0]):
            raise InputError(
                f"{name} holds {odd!r}, which is not read as a date. Write dates as 2024-12-31, "
                "2024-12-31 23:59 or 2024-12-31T23:59+01:00."
            )
    if (starts := _first_days(text)) is not None:
        return _sorted_by(found, starts.to_list(), starts.to_numpy())
    if (keys := _numbering(text.to_list())) is not None:
        return _sorted_by(found, keys)
    return _from_runs(found, text, name)


def _first_days(text: pl.Series) -> pl.Series | None:
    """Read "June 2024", "2024 Jun", "2024-06", "06.2024", "2024-Q2", "Q2 2024" or "2024-W23"."""
    words = text.str.replace_all(r"[-/.,_ ]+", " ").str.replace(r"(?i)\bsept\b", "sep")
    if words.str.contains(r"^\d{4} ?W\d\d?$").all():
        mondays = (words.str.replace(" ?W", " ") + " 1").str.to_date("%G %V %u", strict=False)
        return None if mondays.has_nulls() else mondays
    for quarter, month in enumerate(("Jan", "Apr", "Jul", "Oct"), 1):
        words = words.str.replace(
            rf"^(\d{{4}}) ?Q{quarter}$|^Q{quarter} (\d{{4}})$", f"$1$2 {month}"
        )
    if not words.str.contains(r"\b\d{4}\b").all():
        return None
    readings = (("1 " + words).str.to_date(f"%d {form}", strict=False) for form in _MONTH_FORMATS)
    return next((months for months in readings if not months.has_nulls()), None)


def _numbering(values: list[str]) -> list[tuple[int, ...]] | None:
    """Sort keys for text whose numbers run from the most significant to the least."""
    numbers = [tuple(map(int, re.findall(r"\d+", value))) for value in values]
    if all(re.match(r"\d+: |\d\d:\d\d(:\d\d)?$", value) for value in values):
        return numbers
    if len({re.sub(r"\d+", "0", value) for value in values}) > 1 or not numbers[0]:
        return None
    return numbers if len(numbers[0]) == 1 or all(n[0] > 999 for n in numbers) else None


def _from_runs(found: Groups, text: pl.Series, name: str) -> Instants:
    """Take the order of the rows for that in time, unless the text itself speaks against it."""
    changes = np.r_[True, np.diff(found.codes) != 0]
    runs: Indices = found.codes[changes]
    forward, days = _check_order(text[runs])
    if len(runs) > max(len(found), len(changes) / 20) or forward is False:
        raise InputError(
            f"{name} holds text such as {found.labels[0]!r}, whose order in time is not known. "
            "Use dates written as 2024-12-31, numbers or an ordered categorical, or sort the rows "
            "by time, earliest first."
        )
    if forward is None and len(runs) > 1:
        first, last = text[runs[[0, -1]]]
        warnings.warn(
            f"{name} holds text that shows no order in time, so the rows' order is taken: "
            f"{first!r} is the earliest and {last!r} the latest. To say so, use numbers or an "
            "ordered categorical.",
            ShiftproofWarning,
            stacklevel=4,
        )
    return Instants(numbered(found.labels[runs].tolist()), np.cumsum(changes) - 1, days)


def _check_order(runs: pl.Series) -> tuple[bool | None, Labels | None]:
    """Whether the texts go forward in time, if they show it, and their days if those are clear."""
    # Spell 3.2.24 and 3-2-24 in a form that is read as a date.
    slashed = runs.str.replace(r"^(\d\d?)[-.](\d\d?)[-.]", "$1/$2/")
    readings = [parse_dates(slashed, order) for order in ("day-first", "month-first")]
    readings = [dates for dates in readings if not dates.has_nulls()]
    if readings:
        forward = [dates for dates in readings if dates.is_sorted()]
        is_clear = bool(forward) and forward[0].equals(forward[-1])
        return bool(forward), forward[0].cast(pl.Date).to_numpy() if is_clear else None
    texts = runs.str.to_lowercase().to_list()
    years = [re.search(r"(?<!\d)(19|20)\d\d(?!\d)|(?<=\D)\d\d$", text) for text in texts]
    places = [_place_in_cycle(text) for text in texts]
    if all(years):
        pairs = zip(texts, years, places, strict=True)
        keys = [_year_first(text, year, place) for text, year, place in pairs if year]
        shows_order = all(a != b for a, b in pairwise(keys))
        if keys != sorted(keys):
            return False, None
        return shows_order or None, None
    if all(places):
        return not _steps_back([place for place in places if place]), None
    return None, None


def _place_in_cycle(text: str) -> tuple[int, int] | None:
    """The number of the month or weekday that a text names, and how many of those there are."""
    for names in map(str.split, (_MONTHS, _WEEKDAYS)):
        if match := re.search(rf"(?<![a-z])({'|'.join(names)})", text):
            return names.index(match[1]), len(names)
    return None


def _year_first(text: str, year: re.Match[str], place: tuple[int, int] | None) -> list[int]:
    others = re.findall(r"\d+", text[: year.start()] + " " + text[year.end() :])
    return [int(year[0]), place[0] if place else 0, *map(int, others)]


def _steps_back(places: list[tuple[int, int]]) -> bool:
    """Whether some month or weekday comes shortly before the previous one.

    A name that has occurred already does not count, since it may start the next cycle.
    """
    return any(
        (place - previous) % length > length / 2 and (place, length) not in places[:i]
        for i, ((previous, _), (place, length)) in enumerate(pairwise(places), 1)
    )
