"""Parquet files and folders."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from .._errors import InputError
from . import limits
from .names import literal

BATCH_CELLS = 2**21


def read_parquet(paths: Sequence[Path], name: str, *, whole: bool) -> Iterator[pl.DataFrame]:
    """The table at once or in batches. Folders named ``key=value`` give a column."""
    try:
        scan = pl.scan_parquet(list(paths), glob=False, hive_partitioning=len(paths) > 1)
        width = len(scan.collect_schema())
        limits.COLUMNS.check(width, name)
        rows = scan.select(pl.len()).collect().item()
        size = max(rows if whole else BATCH_CELLS // max(width, 1), 1)
        for start in range(0, max(rows, 1), size):
            yield plain_types(scan.slice(start, size).collect())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{name} cannot be read as one Parquet table ({str(error).splitlines()[0]}). "
            "Write it again."
        ) from error


def plain_types(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without pandas' index, in the types that the other formats give."""
    columns = []
    for given in frame:
        column = given.alias(literal(given.name))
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
            columns.append(column.fill_nan(None) if column.dtype.is_float() else column)
    return pl.DataFrame(columns)
