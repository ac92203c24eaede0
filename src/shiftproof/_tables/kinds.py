"""The kinds of column that a model tells apart, and the polars types that stand for them."""

import re

import numpy as np
import polars as pl

from .names import literal
from .options import Kind

# A LIBSVM row: the features that are not zero.
SPARSE = pl.List(pl.Struct({"index": pl.Int32, "value": pl.Float64}))


def kind_of(dtype: pl.DataType) -> Kind | None:
    """What a column of this type is to a model, or ``None`` if it cannot be a feature."""
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype == pl.String or isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        return "text"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "boolean" if dtype == pl.Boolean else "sparse" if dtype == SPARSE else None


def plain_types(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without pandas' index, in the types that the other formats give."""
    columns = []
    for given in frame:
        column = given if literal(given.name) == given.name else given.alias(literal(given.name))
        if re.fullmatch(r"__(index_level_\d+|null_dask_index)__", column.name):
            continue
        if column.dtype == pl.Struct:
            fields = column.struct.unnest().rename(lambda field: f"{column.name}.{field}")  # noqa: B023
            columns += plain_types(fields).get_columns()
        elif column.dtype in (pl.Categorical, pl.Enum, pl.Null):
            columns.append(column.cast(pl.String))
        elif column.dtype == pl.Decimal:
            columns.append(column.cast(pl.Float64))
        else:
            # NumPy finds out many times faster than fill_nan that there is nothing to fill.
            nans = (
                column.dtype.is_float() and np.isnan(column.to_numpy()).sum() > column.null_count()
            )
            columns.append(column.fill_nan(None) if nans else column)
    return pl.DataFrame(columns)
