"""Any table in memory as a polars frame."""

from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from .._data.dates import zoned_from_pandas
from .._data.groups import is_missing
from .._errors import InputError
from .kinds import plain_types
from .names import unique_names

_KNOWN = (Number, date, time, timedelta, bytes, list, tuple, dict, np.ndarray)


def as_frame(table: Any) -> pl.DataFrame:
    """Take a polars or pandas frame, or an array, whose columns are column_1, column_2, ..."""
    if isinstance(table, pl.DataFrame):
        return plain_types(table)
    if hasattr(table, "iloc") and table.ndim == 2:
        names = list(map(str, table.columns))
        if len(set(names)) < len(names):
            names = unique_names(names)
        pairs = zip(names, table.items(), strict=True)
        columns = [_from_pandas(name, column) for name, (_, column) in pairs]
        return plain_types(pl.DataFrame(columns))
    array = None
    if not (sparse.issparse(table) or isinstance(table, pl.LazyFrame)):
        array = np.asarray(table, dtype=None if hasattr(table, "dtype") else object)
    if array is None or array.ndim != 2:
        raise InputError(
            f"X is a {type(table).__name__}, not a table. "
            "Pass a polars or pandas DataFrame, or a dense array with two dimensions."
        )
    names = unique_names([""] * array.shape[1])
    return plain_types(pl.DataFrame(list(map(_from_numpy, names, array.T))))


def text_columns(table: Any) -> pl.DataFrame:
    """The columns of a frame that hold text, without those that are declared to be categories."""
    if hasattr(table, "iloc") and table.ndim == 2:
        is_text = [dtype.kind in "OU" and dtype.name != "category" for dtype in table.dtypes]
        table = as_frame(table.loc[:, is_text])
    elif not isinstance(table, pl.DataFrame):
        return pl.DataFrame()
    return pl.DataFrame(table.select(pl.selectors.string()))


def offsets_in(table: Any) -> dict[str, pl.Series]:
    """The minutes east of UTC of each zoned column of a pandas frame."""
    columns = table.items() if hasattr(table, "iloc") else ()
    zoned = {str(name): c.dt for name, c in columns if getattr(c.dtype, "tz", None)}
    shifts = {name: dt.tz_localize(None) - dt.tz_convert(None) for name, dt in zoned.items()}
    return {name: pl.Series(shift.to_numpy()).dt.total_minutes() for name, shift in shifts.items()}


def _from_pandas(name: str, column: Any) -> pl.Series:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype.kind == "O" and column.dtype.name.startswith("period"):
        column = column.dt.start_time
    if getattr(column.dtype, "tz", None):
        return zoned_from_pandas(column).alias(name)
    if column.dtype.kind in "mM":
        unit = f"{column.dtype.kind}8[us]"
        return pl.Series(name, column.to_numpy(unit, na_value=np.array("NaT", unit)[()]))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return pl.Series(name, column.to_numpy())
    values = _from_numpy(name, np.where(column.array.isna(), None, column.array.astype(object)))
    return values.cast(pl.String) if column.dtype.name == "category" else values


def _from_numpy(name: str, column: Any) -> pl.Series:
    if column.dtype != object:
        return pl.Series(name, np.ascontiguousarray(column))
    return pl.Series(name, list(map(_plain_cell, column)), strict=False)


def _plain_cell(cell: Any) -> Any:
    """A value that polars knows. Others, such as the intervals of ``pandas.cut``, become text."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, _KNOWN):
        return cell if isinstance(cell, np.ndarray) or cell == cell else None
    return None if is_missing(cell) else str(cell)
