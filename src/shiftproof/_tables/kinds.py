"""The kinds of column that a model tells apart, and the polars types that stand for them."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from .names import literal
from .options import Kind

_FLOAT_DIGITS = 15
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
    if dtype == pl.Boolean:
        return "boolean"
    return "sparse" if dtype == SPARSE else None


def plain_types(frame: pl.DataFrame, *, exact: bool = False) -> pl.DataFrame:
    """The frame without pandas' index, in the types that the other formats give.

    With ``exact``, decimals that may have more digits than a float stay as they are.
    """
    columns = []
    for given in frame:
        if re.fullmatch(r"__(index_level_\d+|null_dask_index)__", given.name):
            continue
        is_wide = isinstance(given.dtype, pl.Decimal) and given.dtype.precision > _FLOAT_DIGITS
        column = given if exact and is_wide else _plain(given)
        if column.name != (name := literal(given.name)):
            column = column.alias(name)
        if column.dtype == pl.Struct:
            fields = column.struct.unnest()
            fields.columns = [f"{column.name}.{field}" for field in fields.columns]
            columns += plain_types(fields, exact=exact).get_columns()
        else:
            columns.append(column)
    return pl.DataFrame(columns)


def in_one_zone(frames: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Frames that can be stacked: times whose zones differ become ISO text, with their offsets."""
    zones = defaultdict(set)
    for frame in frames:
        for name, dtype in frame.schema.items():
            if dtype != pl.Null:
                zones[name].add(getattr(dtype, "time_zone", None))
    mixed = pl.selectors.by_name(
        [name for name in zones if len(zones[name]) > 1], require_all=False
    )
    return [
        frame.with_columns((mixed & pl.selectors.temporal()).dt.to_string("iso:strict"))
        for frame in frames
    ]


def _plain(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_float():
        # NumPy finds out many times faster than fill_nan that there is nothing to fill.
        has_nan = np.count_nonzero(np.isnan(column.to_numpy())) > column.null_count()
        return column.fill_nan(None) if has_nan else column
    if dtype == pl.String or dtype.is_integer():
        return column
    if isinstance(dtype, pl.BaseExtension):
        return _plain(_from_extension(column, dtype))
    if dtype in (pl.Categorical, pl.Enum, pl.Null):
        return column.cast(pl.String)
    if isinstance(dtype, pl.Decimal):
        return from_decimal(column)
    if dtype == pl.Binary:
        return _from_binary(column)
    return column


def _from_extension(column: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    """The stored values, but the first day for one of pandas' periods, which counts from 1970."""
    stored = column.ext.storage()
    unit = re.search(r'"freq": ?"(D|M|Q-DEC|[AY]-DEC)"', dtype.ext_metadata() or "")
    if dtype.ext_name() != "pandas.period" or unit is None:
        return stored
    steps = stored.cast(pl.String) + {"D": "d", "M": "mo", "Q": "q"}.get(unit[1][0], "y")
    return pl.select(pl.date(1970, 1, 1).dt.offset_by(pl.lit(steps))).to_series()


def from_decimal(column: pl.Series) -> pl.Series:
    """Floats, unless those would round whole numbers, which are then likely to be identifiers."""
    floats = column.cast(pl.Float64)
    if not (floats.abs() >= 2**53).any():
        return floats
    digits = column.cast(pl.String).str.replace(r"\.0*$", "")
    whole = digits.cast(pl.Int64, strict=False)
    if whole.count() == column.count():
        return whole
    return floats if digits.str.contains(".", literal=True).any() else digits


def _from_binary(column: pl.Series) -> pl.Series:
    """Some databases store text as bytes, and Parquet stores a UUID as 16 of them."""
    if (column.bin.size() == 16).all() and not all(map(_is_text, column.drop_nulls().head(100))):
        groups = r"(.{8})(.{4})(.{4})(.{4})(.{12})"
        return column.bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-$5")
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError:
        return column


def _is_text(value: bytes) -> bool:
    return value.isascii() and value.decode().isprintable()
