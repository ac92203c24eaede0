"""Features as LightGBM takes them: floats, with categories as codes and gaps as NaN."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from ..._data.arrays import as_csr
from ..._errors import InputError
from ..._tables.cells import FEW_ROWS
from ..._typing import Floats, Matrix

# For each column, the text of its categories, or None for a numeric column.
Categories: TypeAlias = list[list[str] | None]

_MICROSECONDS: dict[Any, Any] = {
    pl.Date: pl.Datetime("us"),
    pl.Datetime: pl.Datetime("us"),
    pl.Duration: pl.Duration("us"),
}


def as_table(X: Any) -> Any:
    """Leave a frame or an array of objects as it is, and check anything else as numbers."""
    if _is_frame(X):
        if 0 in X.shape:
            raise InputError(f"X has shape {X.shape}. Pass at least one row and one column.")
        return X
    from sklearn.utils import check_array

    X = as_csr(X) if sparse.issparse(X) else X
    holds_objects = not sparse.issparse(X) and np.asarray(X).dtype.kind in "OU"
    return check_array(
        np.asarray(X, dtype=object) if holds_objects else X,
        accept_sparse="csr",
        accept_large_sparse=False,
        dtype=None if holds_objects else (np.float64, np.float32),
        ensure_all_finite=False,
        input_name="X",
    )


def find_categories(table: Any, declared: Iterable[int | str] | None) -> Categories:
    """The categories of a frame's text and categorical columns, and of the ``declared`` ones."""
    chosen = _positions(table, declared)
    if _is_frame(table):
        chosen |= {j for j in range(table.shape[1]) if _holds_categories(_column(table, j))}
    if chosen and sparse.issparse(table):
        raise InputError("categorical_features needs a dense X. Convert X, or one-hot code them.")
    return [
        _text(_column(table, j)).drop_nulls().unique().sort().to_list() if j in chosen else None
        for j in range(table.shape[1])
    ]


def categorical_positions(categories: Categories) -> list[int]:
    """Which columns hold categories."""
    return [j for j, names in enumerate(categories) if names is not None]


def to_matrix(table: Any, categories: Categories) -> Matrix:
    """Code the categories. One that was not seen in training counts as missing."""
    if sparse.issparse(table):
        if categorical_positions(categories):
            raise InputError("The model has categorical features. Pass X in its training form.")
        return sparse.csr_matrix(table)
    if not (_is_frame(table) or table.dtype == object or categorical_positions(categories)):
        return table
    matrix = np.empty(table.shape, order="F")
    for j, names in enumerate(categories):
        column = _column(table, j)
        if names is None:
            matrix[:, j] = _numbers(column, table.columns[j] if _is_frame(table) else j)
        elif len(column) <= FEW_ROWS:
            place = {name: code for code, name in enumerate(names)}
            matrix[:, j] = [place.get(cell, np.nan) for cell in _text(column).to_list()]
        else:
            codes = _text(column).cast(pl.Enum(names), strict=False).to_physical()
            matrix[:, j] = codes.cast(pl.Float64).to_numpy()
    return matrix


def _is_frame(X: Any) -> bool:
    return isinstance(X, pl.DataFrame) or (hasattr(X, "iloc") and X.ndim == 2)


def _column(table: Any, j: int) -> Any:
    if isinstance(table, pl.DataFrame):
        return table.to_series(j)
    return table.iloc[:, j] if hasattr(table, "iloc") else table[:, j]


def _holds_categories(column: Any) -> bool:
    if isinstance(column, pl.Series):
        return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)
    if column.dtype == object:  # pandas keeps numbers there too, beside None
        return any(isinstance(value, str) for value in column)
    return column.dtype.kind in "OU"


def _positions(table: Any, declared: Iterable[int | str] | None) -> set[int]:
    """The positions of the ``declared`` columns, which are given by name or by position."""
    if declared is None:
        return set()
    names = list(table.columns) if _is_frame(table) else []
    items: Iterable[int | str] = [declared] if isinstance(declared, str) else declared
    positions = set()
    for item in items:
        if isinstance(item, str) and item in names:
            positions.add(names.index(item))
        elif (
            isinstance(item, Integral)
            and not isinstance(item, bool)
            and 0 <= int(item) < table.shape[1]
        ):
            positions.add(int(item))
        else:
            raise InputError(
                f"categorical_features holds {item!r}, which is not a column of X. "
                f"Pass column names, or positions from 0 to {table.shape[1] - 1}."
            )
    return positions


def _text(column: Any) -> pl.Series:
    """The values as text, alike in every frame library. 3 and 3.0 are one category."""
    if isinstance(column, pl.Series) and column.dtype == pl.String:
        return column
    if hasattr(column, "iloc"):
        column = np.where(column.isna(), None, column.astype(object))
    if not isinstance(column, pl.Series) and column.dtype == object:
        values = column.tolist()
        spelling = {value: _spell(value) for value in set(values)}
        return pl.Series([spelling[value] for value in values], dtype=pl.String)
    series = pl.Series(column)
    if series.dtype.is_float():
        return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return series.cast(pl.String)


def _spell(value: Any) -> str | None:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    return None if value is None else str(value)


def _numbers(column: Any, name: Any) -> Floats:
    try:
        if isinstance(column, pl.Series):
            if column.dtype == pl.Float64:
                return column.to_numpy()
            # Dates count microseconds, whatever unit they are stored in.
            unit = _MICROSECONDS.get(column.dtype.base_type(), pl.Float64)
            return column.cast(unit).cast(pl.Float64).to_numpy()
        if column.dtype.kind in "mM":
            ticks = np.asarray(column, dtype=f"{column.dtype.kind}8[us]")
            return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64))
        if hasattr(column, "iloc"):
            column = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.asarray(column, dtype=np.float64)
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"Column {name!r} of X does not hold numbers. Convert it, or name it in "
            "categorical_features when fitting."
        ) from error
