"""Periods, from dates, an ordered column or the order of the rows."""

from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy.special import fdtrc

from .._errors import InputError
from .._spelling import option
from .._typing import Indices, Labels
from .._validation import check_choice, check_count
from .groups import Groups, encode
from .instants import numbered, time_order
from .labels import as_column, label_text

UNITS = ("day", "week", "month", "quarter", "year")
_MOST_PERIODS = 36
_DEFAULT_PERIODS = 10


def periods(time: Any, *, every: str | int = "auto") -> Labels:
    """Label each row with its period. The labels sort in time order.

    Parameters
    ----------
    time : array-like of shape (n_rows,), or int
        Dates, numbers, an ordered categorical, or text such as ``"2024-01-31T09:00+09:00"``,
        ``"June 2024"``, ``"2024-Q1"`` or ``"week 7"``. Other text must come in runs of rows,
        earliest first. An integer is a number of rows that are already in time order. Days are
        those of the column's time zone, or of UTC if it mixes several.
    every : {"auto", "day", "week", "month", "quarter", "year"} or int
        A calendar unit, or a number of periods of about equal size. ``"auto"`` takes the finest
        unit that gives at most 36 periods. Other columns keep their own values, but row positions
        and finely spaced numbers (over 120, or over 36 with under 20 rows each) make ten periods.

    Returns
    -------
    ndarray of shape (n_rows,)
        Usable as ``sample_group``, or as the ``period`` of `backtest`.

    Examples
    --------
    >>> import shiftproof as sp
    >>> sp.periods(["2024-01-15", "2024-02-01", "2024-05-20"], every="quarter").tolist()
    ['2024-Q1', '2024-Q1', '2024-Q2']
    """
    found = make_periods(time, every=every)
    return np.asarray(found.labels[found.codes])


def make_periods(
    time: Any, n_rows: int | None = None, *, every: str | int = "auto", name: str = "time"
) -> Groups:
    """The periods of `periods`, as groups in time order."""
    instants = time_order(time, n_rows, name=name)
    if not isinstance(every, str):
        return _equal_periods(instants, check_count(every, "every", low=2))
    check_choice(every, "every", ("auto", *UNITS))
    # Months, and a few days, that are given as text keep their own labels unless a unit is named.
    keeps_labels = every == "auto" and instants.labels.dtype.kind != "M"
    if (days := instants.days) is not None and not (keeps_labels and _is_coarse(days)):
        for unit in UNITS if every == "auto" else (every,):
            spans = encode(_calendar_labels(days, unit))
            if len(spans) <= _MOST_PERIODS:
                break
        return Groups(spans.labels, spans.codes[instants.codes])
    if every != "auto":
        raise InputError(
            f"every={every!r} needs dates, but {name} holds values such as "
            f"{instants.labels.tolist()[0]!r}. Pass a number of periods instead."
        )
    too_fine = len(instants) > np.clip(len(instants.codes) / 20, _MOST_PERIODS, 120)
    if isinstance(time, Integral) or (instants.labels.dtype.kind in "iuf" and too_fine):
        return _equal_periods(instants, _DEFAULT_PERIODS)
    return instants


def equal_blocks(instants: Groups, count: int) -> Indices:
    """Put each instant in one of at most ``count`` consecutive blocks of about as many rows."""
    if len(instants) <= count:
        return np.arange(len(instants))
    shares = instants.shares()
    return encode(((np.cumsum(shares) - shares / 2) * count).astype(np.intp)).codes


def drift_note(y: Any, *, classification: bool) -> str | None:
    """A sentence of advice if the target drifts with the order of the rows.

    Ten consecutive blocks are compared by an F test. The drift must be beyond doubt, and explain
    at least 1% of the target's variance.
    """
    column = as_column(y, "y")
    if len(column) < 100:
        return None
    blocks = Groups(np.arange(10), np.arange(len(column)) * 10 // len(column))
    if classification:
        classes = encode(column, "y")
        common = np.argsort(-classes.sums(), kind="stable")[: min(len(classes) - 1, 10)]
        signals = [1.0 * (classes.codes == code) for code in common]
    else:
        signals = [column.astype(np.float64)]
    for signal in signals:
        means = blocks.means(signal)
        between = blocks.shares() @ (means - signal.mean()) ** 2
        within = max(signal.var() - between, 1e-12 * between)
        if between > 0.01 * signal.var() > 0:
            degrees = len(column) - 10
            if fdtrc(9, degrees, between / 9 / (within / degrees)) < 1e-4:
                return (
                    "The target drifts with the order of the rows. If that is the order in time, "
                    "shuffled rows flatter the model: validate forward in time with "
                    f"{option('cv', 'time')}."
                )
    return None


def _is_coarse(days: Labels) -> bool:
    are_months = (days == days.astype("datetime64[M]")).all()
    return len(np.unique(days)) == len(days) and bool(are_months or len(days) <= _MOST_PERIODS)


def _calendar_labels(days: Labels, unit: str) -> Labels:
    dates = pl.Series(days)
    if unit == "quarter":
        return (dates.dt.strftime("%Y-Q") + dates.dt.quarter().cast(pl.String)).to_numpy()
    formats = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
    return dates.dt.strftime(formats[unit]).to_numpy()


def _equal_periods(instants: Groups, count: int) -> Groups:
    blocks = equal_blocks(instants, count)
    starts = np.flatnonzero(np.r_[True, np.diff(blocks) > 0])
    first, last = instants.labels[starts], instants.labels[np.r_[starts[1:], len(blocks)] - 1]
    spans = [f"{_brief(a)} to {_brief(b)}" for a, b in zip(first, last, strict=True)]
    return Groups(numbered(spans), blocks[instants.codes])


def _brief(instant: Any) -> str:
    return f"{instant:.6g}" if isinstance(instant, float) else label_text(instant)
