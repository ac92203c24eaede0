"""Time order and periods, from dates, an ordered column or the order of the rows."""

import re
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from scipy.special import fdtrc

from .._errors import InputError
from .._spelling import option
from .._typing import Indices, Labels
from .._validation import check_choice, check_count
from .groups import Groups, encode, label_array
from .labels import as_column, label_text

UNITS = ("day", "week", "month", "quarter", "year")
_MOST_PERIODS = 36
_DEFAULT_PERIODS = 10


def periods(time: Any, *, every: str | int = "auto") -> Labels:
    """Label each row with its period. The labels sort in time order.

    Parameters
    ----------
    time : array-like of shape (n_rows,), or int
        Dates (ISO text too), numbers, an ordered categorical, or numbered text such as
        ``"2024-Q1"`` or ``"week 7"``. Other text, such as month names, must come in consecutive
        runs of rows. An integer is a number of rows that are already in time order.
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
    if instants.labels.dtype.kind == "M":
        days = instants.labels.astype("datetime64[D]")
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


def time_order(time: Any, n_rows: int | None = None, *, name: str = "time") -> Groups:
    """The distinct instants of a column, earliest first."""
    if isinstance(time, Integral):
        if n_rows not in (None, time):
            raise InputError(
                f"{name}={time} is not the number of rows. Pass {n_rows}, or a column."
            )
        rows = np.arange(check_count(time, name))
        return Groups(rows + 1, rows)
    column = as_column(time, name, size=n_rows)
    found = encode(column, name)
    if column.dtype.kind not in "OUS":
        return found
    values = found.labels.tolist()
    if (declared := _declared_order(time)) is not None:
        return _reordered(found, [declared.index(value) for value in values])
    if not isinstance(values[0], str):
        if hasattr(values[0], "isoformat"):
            return _dates(found, [value.isoformat() for value in values])
        return Groups(np.array(values), found.codes) if np.ndim(values[0]) == 0 else found
    if all(re.match(r"\d{4}-\d\d-\d\d", value) for value in values):
        return _dates(found, values)
    if (keys := _numbering(values)) is not None:
        return _reordered(found, keys)
    return _runs(found, name)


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


def _declared_order(time: Any) -> list[Any] | None:
    dtype = getattr(time, "dtype", None)
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    return list(getattr(dtype, "categories", ())) if getattr(dtype, "ordered", False) else None


def _reordered(found: Groups, keys: list[Any]) -> Groups:
    """Order the labels by ``keys``, and number them if they would not sort that way."""
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    if (np.diff(order) > 0).all():
        return found
    return Groups(_numbered(found.labels[order].tolist()), np.argsort(order)[found.codes])


def _numbered(labels: list[Any]) -> Labels:
    width = len(str(len(labels)))
    return label_array([f"{i:0{width}}: {label_text(x)}" for i, x in enumerate(labels, start=1)])


def _numbering(values: list[str]) -> list[Any] | None:
    """Sort keys for text whose numbers run from the most significant to the least."""
    numbers = [[int(part) for part in re.findall(r"\d+", value)] for value in values]
    if all(re.match(r"\d+: ", value) for value in values):
        return numbers
    if len({re.sub(r"\d+", "0", value) for value in values}) > 1 or not numbers[0]:
        return None
    return numbers if len(numbers[0]) == 1 or all(n[0] > 999 for n in numbers) else None


def _dates(found: Groups, texts: list[str]) -> Groups:
    """Parse ISO dates. A time zone is dropped, so that days are the local ones."""
    local = [re.sub(r"(?<=:\d\d)(\.\d+)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$", "", t) for t in texts]
    try:
        dates = encode(np.array(local, dtype="datetime64"))
    except ValueError as error:
        raise InputError(f"{error}. Write dates as 2024-12-31 or 2024-12-31 23:59.") from error
    return Groups(dates.labels, dates.codes[found.codes])


def _runs(found: Groups, name: str) -> Groups:
    changes = np.r_[True, np.diff(found.codes) != 0]
    runs = found.labels[found.codes[changes]].tolist()
    if len(runs) > max(len(found), len(changes) / 20) or _goes_back(runs):
        raise InputError(
            f"{name} holds text such as {found.labels[0]!r}, whose order in time is not known. "
            "Use dates written as 2024-12-31, numbers or an ordered categorical, or sort the rows "
            "by time."
        )
    return Groups(_numbered(runs), np.cumsum(changes) - 1)


def _goes_back(texts: list[str]) -> bool:
    """Whether dates are out of order, whichever of their day and month comes first."""
    dates = [re.match(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4}|\d\d)\b", text) for text in texts]
    years = [re.search(r"\b(19|20)\d\d\b", text) for text in texts]
    if all(dates):
        orders = (3, 2, 1), (3, 1, 2)
        readings = [[[int(d[i]) for i in order] for d in dates if d] for order in orders]
        readings = [keys for keys in readings if all(month <= 12 for _, month, _ in keys)]
    else:
        readings = [[[int(year[0])] for year in years if year]]
    return all(keys != sorted(keys) for keys in readings)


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
    return Groups(_numbered(spans), blocks[instants.codes])


def _brief(instant: Any) -> str:
    return f"{instant:.6g}" if isinstance(instant, float) else label_text(instant)
