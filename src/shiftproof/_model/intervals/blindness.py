"""Where a model is blind: a number far out of its range, or a gap in a column that had none.

No held-out row was like that, so an interval must also reach what the model would predict for
other values of the column.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ..._data.arrays import take
from ..._estimators.encoding import Dated, Encoding
from ..._features.summary import as_floats
from ..._tables.frames import as_frame
from ..._tables.names import match_columns
from ..._typing import Floats, Indices

# A column with a smaller share of gaps did not show what they mean.
_FEW_GAPS = 0.02
_TAILS = (0.05, 0.95)
_MARGIN = 0.1
_COMMONEST = 4
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class ColumnRange:
    """Some ``usual`` values of a column and, if it holds numbers, the range that was seen."""

    name: str
    usual: tuple[Any, ...]
    low: float | None
    high: float | None
    is_complete: bool


def learn_ranges(X: Any, encoding: Encoding | None) -> tuple[ColumnRange, ...]:
    """The range of each column of numbers or categories that the encoding reads."""
    is_table = hasattr(X, "columns") or isinstance(X, np.ndarray)
    if encoding is None or not encoding.keeps_columns or not is_table:
        return ()
    kinds, ranges = encoding.kinds, []
    for column in as_frame(X):
        if column.name == encoding.time_column or column.count() < _FEWEST_ROWS:
            continue
        if kinds.get(column.name) == "number" and column.dtype.is_numeric():
            ranges.append(_of_numbers(column))
        elif kinds.get(column.name) == "text" and column.dtype == pl.String:
            ranges.append(_of_categories(column))
    return tuple(ranges)


def blind_gaps(
    ranges: tuple[ColumnRange, ...], X: Any, predictions: Floats, predict: Callable[[Any], Floats]
) -> Floats:
    """How far below and above its prediction each row's mean may lie, of shape (n, 2)."""
    squares = np.zeros((len(predictions), 2))
    for known, name, rows, far in _blind_cells(ranges, X):
        others = np.array([predict(_with_value(X, rows, name, x)) for x in known.usual])
        if far is None:
            gaps = others - predictions[rows]
        else:
            # The effect of the column over its usual values may go on.
            slopes = (others[1] - others[0]) / (known.usual[1] - known.usual[0])
            gaps = (others[0] + slopes * (far - known.usual[0]) - predictions[rows])[None]
        squares[rows, 0] += np.minimum(gaps.min(axis=0), 0) ** 2
        squares[rows, 1] += np.maximum(gaps.max(axis=0), 0) ** 2
    return np.asarray(np.sqrt(squares) * [-1, 1])


def _blind_cells(
    ranges: tuple[ColumnRange, ...], X: Any
) -> Iterator[tuple[ColumnRange, str, Indices, Floats | None]]:
    """For each column its rows with a gap, and those out of range with their values."""
    if not ranges:
        return
    frame = as_frame(X.X if isinstance(X, Dated) else X)
    names = match_columns(frame.columns, [each.name for each in ranges])
    for known in (each for each in ranges if each.name in names and each.usual):
        column = frame[names[known.name]]
        is_gap = column.is_null().to_numpy()
        if known.low is not None and known.high is not None and column.dtype.is_numeric():
            values = as_floats(column)
            is_gap = np.isnan(values)
            is_far = np.isfinite(values) & ((values < known.low) | (values > known.high))
            if is_far.any():
                yield known, column.name, np.flatnonzero(is_far), values[is_far]
        if known.is_complete and is_gap.any():
            yield known, column.name, np.flatnonzero(is_gap), None


def _of_numbers(column: pl.Series) -> ColumnRange:
    values = as_floats(column)
    present = values[np.isfinite(values)]
    is_complete = len(present) >= (1 - _FEW_GAPS) * len(values)
    if not len(present) or not (span := np.ptp(present)):
        return ColumnRange(column.name, (), None, None, is_complete)
    # Round figures give away no row's value.
    digits = 1 - int(np.floor(np.log10(span)))
    low, high = np.round([present.min() - _MARGIN * span, present.max() + _MARGIN * span], digits)
    usual = np.round(np.quantile(present, _TAILS), digits + 1).tolist()
    return ColumnRange(column.name, tuple(usual) if np.ptp(usual) else (), low, high, is_complete)


def _of_categories(column: pl.Series) -> ColumnRange:
    counts = column.drop_nulls().rename("value").value_counts()
    common = counts.filter(pl.col("count") >= _FEWEST_ROWS).sort("count", "value", descending=True)
    is_complete = column.null_count() <= _FEW_GAPS * len(column)
    return ColumnRange(column.name, tuple(common["value"][:_COMMONEST]), None, None, is_complete)


def _with_value(X: Any, rows: Indices, name: str, value: Any) -> Any:
    """Some rows of an array or a frame, with one value throughout a column."""
    if isinstance(X, Dated):
        return Dated(_with_value(X.X, rows, name, value), take(X.time, rows))
    part = take(X, rows)
    if not (isinstance(part, np.ndarray) or hasattr(part, "iloc")):
        return as_frame(part).with_columns(pl.lit(value).alias(name))
    place = as_frame(part).columns.index(name)
    if isinstance(part, np.ndarray):
        part = part.astype(np.float64 if part.dtype.kind in "biu" else part.dtype)
        part[:, place] = value
        return part
    part = part.copy()
    part[part.columns[place]] = value
    return part
