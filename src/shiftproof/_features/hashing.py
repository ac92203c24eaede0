"""Hashes of rows that, unlike those of polars, are the same in every version."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from .._tables.kinds import kind_of
from .summary import as_floats

_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93], dtype=np.uint64)


def row_hashes(columns: Iterable[pl.Series]) -> np.ndarray:
    """An unsigned 64-bit number for each row of the columns."""
    hashes = np.ones(1, dtype=np.uint64)
    for column in columns:
        hashes = hashes + _bits(column)
        for multiplier in _MULTIPLIERS:
            hashes = (hashes ^ (hashes >> np.uint64(32))) * multiplier
    return hashes


def _bits(column: pl.Series) -> np.ndarray:
    if kind_of(column.dtype) in ("number", "boolean", "date"):
        # As floats, since a column may gain fractions as its file grows.
        return np.nan_to_num(as_floats(column) + 0.0, nan=np.inf).view(np.uint64)
    gap = int(np.float64(np.inf).view(np.uint64))
    if column.dtype == pl.String:
        labels = column.drop_nulls().unique()
        sums = pl.Series([zlib.crc32(label.encode()) for label in labels], dtype=pl.UInt64)
        return column.replace_strict(labels, sums, default=gap, return_dtype=pl.UInt64).to_numpy()
    cells = (gap if x is None else zlib.crc32(str(x).encode()) for x in column.to_list())
    return np.fromiter(cells, np.uint64, len(column))
