"""Dates and times as people write them. Times with an offset are converted to UTC."""

import re
from typing import Any

import numpy as np
import polars as pl

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[[:alpha:]]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:[ap]m))?"
DATE = rf"^({_DAY})(?:(?:T|,? )({_CLOCK}) ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?$"

_DOTTED_MONTH = r"^(0?[1-9]|1[0-2])\.(19[5-9]|20[0-4])\d$"
_ISO = r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d+)?(Z?))?"
_NAMED_MONTHS = ("%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
_ORDERS = {"day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")


def iso_dates(text: pl.Series) -> pl.Series | None:
    """Quickly parse a column in one ISO form with no offset other than Z, or give ``None``."""
    form = re.fullmatch(_ISO, next(filter(None, text.head(100)), ""))
    if form is None:
        return None
    if form[1] is None:
        dates = text.str.to_date("%Y-%m-%d", strict=False, cache=False)
    else:
        pattern = f"%Y-%m-%d{form[1]}%H:%M:%S{'%.f' if form[2] else ''}{form[3]}"
        dates = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    whole = dates.null_count() == text.null_count() and (text.str.len_bytes() >= 10).all()
    return dates if whole else None


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """Text as dates, or as datetimes if any cell has a time, with null where it is neither."""
    parts = text.str.extract_groups(DATE).struct.unnest()  # "1" day, "2" clock, "3" offset
    day = pl.col("1").str.replace_all("[-/., ]+", "-")
    # Two-digit years as strptime reads them: 69 to 99 are in the 1900s.
    day = day.str.replace(r"^(\d\d?-\w+-)(69|[7-9]\d)$", "${1}19$2")
    day = day.str.replace(r"^(\d\d?-\w+-)(\d\d)$", "${1}20$2")
    year_first = day.str.contains(r"^\d{4}")
    forms = (_ORDERS[order], *_NAMED_MONTHS)
    year_last = pl.coalesce(day.str.to_date(form, strict=False) for form in forms)
    date = pl.when(year_first).then(day.str.to_date("%Y-%m-%d", strict=False)).otherwise(year_last)
    if parts["2"].count() == 0:
        return parts.select(date.alias(text.name)).to_series()
    clock = pl.col("2").fill_null("00:00").str.replace(" ", "")
    time = pl.coalesce(clock.str.to_time(f, strict=False) for f in _CLOCKS)
    moment = date.dt.combine(time, "us") - pl.duration(minutes=_minutes(pl.col("3")))
    return parts.select(moment.alias(text.name)).to_series()


def compact_dates(numbers: np.ndarray) -> pl.Series | None:
    """The dates that numbers such as 20240131 or 202401 stand for, if all of them do."""
    if (numbers % 1).any():
        return None
    days = numbers * 100 + 1 if numbers.max() < 1e6 else numbers
    if not 1900_00_00 < days.min() <= days.max() < 2100_00_00:
        return None
    dates = pl.Series(days.astype(np.int64)).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    return None if dates.has_nulls() else dates


def serial_dates(numbers: pl.Series) -> pl.Series | None:
    """The dates that a spreadsheet's serial numbers stand for, if all lie from 1980 to 2049."""
    if not numbers.count() or not numbers.is_between(29_221, 54_789, closed="left").all():
        return None
    days = numbers.cast(pl.Float64) - 25_569  # the number of 1 January 1970
    times = ((days * 86_400).round().cast(pl.Int64) * 10**6).cast(pl.Datetime("us"))
    return times if (days % 1).gt(0).any() else times.cast(pl.Date)


def are_months(text: pl.Series) -> bool:
    """Whether cells such as 01.2021 are months. One or two like 3.2015 may well be numbers."""
    for cells in (text.head(64), text):  # the first few mostly settle it
        if not cells.str.contains(_DOTTED_MONTH).all():
            return False
    return bool(text.str.starts_with("0").any()) or text.drop_nulls().n_unique() > 2


def written_as_months(numbers: pl.Series) -> pl.Series:
    """Numbers as text, with the zeros that a month loses as a number: 1.202 is 01.2020."""
    return numbers.cast(pl.String).str.replace(r"^\d\.", "0$0").str.pad_end(7, "0")


def dotted_months(column: pl.Series) -> pl.Series | None:
    """The first days of months such as 10.2021, as text or read as numbers, if all are such."""
    if column.dtype.is_float():
        column = written_as_months(column)
    if column.dtype != pl.String or not column.str.contains(_DOTTED_MONTH).all():
        return None
    return ("1." + column).str.to_date("%d.%m.%Y")


def zoned_from_pandas(times: Any) -> pl.Series:
    """A column or index of pandas that has a time zone. A zone without a name becomes UTC."""
    utc = np.asarray(getattr(times, "dt", times).tz_convert(None), "datetime64[us]")
    zone = getattr(times.dtype.tz, "key", None) or getattr(times.dtype.tz, "zone", "UTC")
    return pl.Series(utc).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def has_zone(written: pl.Series) -> bool:
    """Whether any time was written with an offset, or as UTC."""
    return bool(written.str.contains(rf"{_CLOCK} ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)\s*$").any())


def doubtful_century(text: pl.Series, dates: pl.Series) -> str | None:
    """A cell whose two-digit year was put far in the future, as befalls dates of birth."""
    late = text.filter(dates.dt.year().is_between(2040, 2068))
    return next(iter(late.filter(~late.str.contains(r"20[4-6]\d"))), None)


def offsets_of(written: pl.Series) -> pl.Series:
    """The minutes east of UTC that each time was written with, or 0."""
    ending = r":\d\d(?:\.\d+)?(?: ?(?i:[ap]m))? ?([-+]\d\d(?::?\d\d)?)\s*$"
    if written.dtype != pl.String or not written.str.contains(ending).any():
        return pl.zeros(len(written), pl.Int64, eager=True)
    return pl.select(_minutes(pl.lit(written.str.extract(ending)))).to_series()


def with_offsets(utc: pl.Series, minutes: pl.Series) -> pl.Series:
    """Times as ISO text, at the given offsets."""
    utc = utc.dt.epoch("us").cast(pl.Datetime("us"))
    local = (pl.lit(utc) + pl.duration(minutes=pl.lit(minutes))).dt.to_string("iso:strict")
    sign = pl.when(pl.lit(minutes) < 0).then(pl.lit("-")).otherwise(pl.lit("+"))
    size = pl.time(pl.lit(minutes).abs() // 60, pl.lit(minutes).abs() % 60).dt.to_string("%H:%M")
    return pl.select((local + sign + size).alias(utc.name)).to_series()


def _minutes(offset: pl.Expr) -> pl.Expr:
    parts = offset.str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct
    hours, minutes = (parts.field(name).cast(pl.Int64).fill_null(0) for name in ("2", "3"))
    return pl.when(parts.field("1") == "-").then(-1).otherwise(1) * (60 * hours + minutes)
