"""Any table in memory as a polars frame."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from .._errors import InputError
from .kinds import plain_types
from .names import unique_names


def as_frame(table: Any) -> pl.DataFrame:
    """Take a polars or pandas frame, or an array, whose columns are column_1, column_2, ..."""
    if isinstance(table, pl.DataFrame):
        return plain_types(table)
    if hasattr(table, "iloc") and table.ndim == 2:
        names = list(map(str, table.columns))
        if len(set(names)) < len(names):
            names = unique_names(names)
        columns = [_from_pandas(name, table.iloc[:, j]) for j, name in enumerate(names)]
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


def _from_pandas(name: str, column: Any) -> pl.Series:
    """By way of NumPy, since polars' own conversion needs pyarrow."""
    if column.dtype.kind in "mM":
        return pl.Series(name, np.asarray(column, dtype=f"{column.dtype.kind}8[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return pl.Series(name, column.to_numpy())
    values = _from_numpy(name, np.where(column.isna(), None, column.astype(object)))
    return values.cast(pl.String) if column.dtype.name == "category" else values


def _from_numpy(name: str, column: Any) -> pl.Series:
    if column.dtype != object:
        return pl.Series(name, np.ascontiguousarray(column))
    cells = (cell.item() if isinstance(cell, np.generic) else cell for cell in column)
    values = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    return pl.Series(name, values, strict=False)
