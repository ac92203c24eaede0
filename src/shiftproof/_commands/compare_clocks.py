"""What differs between two tables only because time has passed: dates, counters and the season."""

import numpy as np
import polars as pl

from .._tables.kinds import kind_of
from .._typing import Mask

_FEWEST_NUMBERS = 30
_FEWEST_IN_SEASON = 20
# As formats of strftime: the year, quarter, month, week and day of the year.
_CALENDAR = ("%Y", "%q", "Q%q", "%-m", "%m", "%b", "%B", "%Y%m", "%Y-%m", "%-V", "%-j")
_CYCLES = {"months of the year": "%m", "days of the week": "%u"}


def find_clocks(old: pl.DataFrame, new: pl.DataFrame, share: float) -> list[str]:
    """The columns that only run on, and those that are a part of such a date, as its month is.

    The tables may be samples, each of at least this ``share`` of the rows.
    """
    clocks = {name for name in old.columns if _runs_on(old[name], new[name], share)}
    for date in [name for name in clocks if kind_of(old[name].dtype) == "date"]:
        clocks |= _parts_of(date, old) & _parts_of(date, new)
    return [name for name in old.columns if name in clocks]


def same_season(before: pl.Series, after: pl.Series) -> tuple[str, Mask] | None:
    """The old rows from the new ones' months or weekdays, if those are enough but not all."""
    for cycle, form in _CYCLES.items():
        places, wanted = (column.dt.to_string(form) for column in (before, after))
        inside = places.is_in(wanted.unique().implode()).fill_null(False)
        is_covered = wanted.is_in(places.unique().implode()).all()
        if is_covered and _FEWEST_IN_SEASON <= inside.sum() < places.count():
            return cycle, inside.to_numpy()
    return None


def _runs_on(before: pl.Series, after: pl.Series, share: float) -> bool:
    kind = kind_of(before.dtype)
    before, after = before.drop_nulls(), after.drop_nulls()
    if kind != kind_of(after.dtype) or before.is_empty() or after.is_empty():
        return False
    if kind == "date":
        return _dates_run_on(before, after)
    if kind == "text":
        return _names_run_on(before.cast(pl.String), after.cast(pl.String), share)
    return before.dtype.is_numeric() and _numbers_run_on(before, after, share)


def _dates_run_on(before: pl.Series, after: pl.Series) -> bool:
    """Whether one table's dates follow the other's, and the new ones are no placeholders."""
    years = after.dt.year()
    if ((years == 1970) | ~years.is_between(1901, 2099)).all() and (before.dt.year() != 1970).any():
        return False
    old, new = (column.dt.epoch("ms").to_numpy() for column in (before, after))
    # A date of delivery overlaps a little where the dates of the orders do not.
    if np.quantile(old, 0.9) <= np.quantile(new, 0.1) and np.median(old) <= new.min():
        return True
    return bool(new.max() <= old.min() and (np.ptp(new) or not np.ptp(old)))


def _numbers_run_on(before: pl.Series, after: pl.Series, share: float) -> bool:
    """Whether whole numbers count rows or orders, and the ranges of the tables do not overlap."""
    old, new = before.to_numpy(), after.to_numpy()
    if not all(np.isfinite(part).all() and np.all(part % 1 == 0) for part in (old, new)):
        return False

    def counts(part: np.ndarray) -> bool:
        distinct = len(np.unique(part))
        is_dense = share * np.ptp(part) < 2 * distinct
        if distinct == len(part) and is_dense:
            return True
        is_many = distinct >= max(_FEWEST_NUMBERS, len(part) / 20)
        in_order = np.all(part[1:] >= part[:-1]) or np.all(part[1:] <= part[:-1])
        return bool(is_many and (in_order or (is_dense and distinct >= 3 * _FEWEST_NUMBERS)))

    is_apart = max(old.min(), new.min()) >= min(old.max(), new.max())
    return bool(is_apart and counts(old) and counts(new))


def _names_run_on(before: pl.Series, after: pl.Series, share: float) -> bool:
    """Whether texts are a counter such as INV-0042, or each names a few rows in a run."""
    both = pl.concat([before, after])
    if both.is_unique().all() or min(before.n_unique(), after.n_unique()) < _FEWEST_NUMBERS:
        return False
    if both.rle_id().n_unique() == both.n_unique() >= len(both) / 20:
        return True
    numbers = both.str.extract(r"(\d+)$").cast(pl.Int64, strict=False)
    if numbers.has_nulls() or both.str.replace(r"\d+$", "").n_unique() > 1:
        return False
    return _numbers_run_on(numbers[: len(before)], numbers[len(before) :], share)


def _parts_of(date: str, frame: pl.DataFrame) -> set[str]:
    """The columns that spell the year, the month or the like of the ``date``."""
    rows = frame.gather_every(1 + len(frame) // 500).drop_nulls(date)
    parts = [rows[date].dt.to_string(form) for form in _CALENDAR]
    texts = rows.select(pl.selectors.integer() | pl.selectors.string()).cast(pl.String)
    return {column.name for column in texts if any(map(column.equals, parts))}
