"""Parquet files and folders, and Feather files, which polars reads the same way."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from ..._errors import InputError
from ..._text import listing
from .. import limits
from ..kinds import in_one_zone, kind_of, plain_types
from ..locate import Source
from ..options import Kind

BATCH_CELLS = 2**21
_ISO_DATE = r"^\d{4}-\d\d-\d\d"


@dataclass(frozen=True)
class Piece:
    """Some rows of one file. ``offset`` counts the rows of the whole table that precede them."""

    path: Path
    start: int
    rows: int
    offset: int
    keys: pl.DataFrame
    format: str

    def read(self) -> pl.DataFrame:
        with _refusing(str(self.path), self.format):
            rows = _scan(self.path, self.format).slice(self.start, self.rows).collect()
            return _with_keys(plain_types(rows, exact=True), self.keys)


def read_whole(source: Source, format: str) -> pl.DataFrame:
    """The whole table."""
    keys = _partition_keys(source)
    with _refusing(source.name, format):
        parts = map(plain_types, pl.collect_all(_scan(path, format) for path in source.paths))
        return _stack(list(map(_with_keys, parts, keys)), source.name)


def find_pieces(source: Source, format: str = "parquet") -> list[Piece]:
    """Cut a table into pieces that are small enough to hold, reading only the files' footers."""
    pieces = []
    offset = 0
    with _refusing(source.name, format):
        for path, keys in zip(source.paths, _partition_keys(source), strict=True):
            scan = _scan(path, format)
            size = max(BATCH_CELLS // max(len(scan.collect_schema()) + keys.width, 1), 1)
            rows = scan.select(pl.len()).collect().item()
            for start in range(0, rows, size):
                pieces.append(Piece(path, start, size, offset + start, keys, format))
            offset += rows
    return pieces


def declared_kinds(frame: pl.DataFrame) -> dict[str, Kind]:
    """The columns to keep as text: all but ISO dates, which pandas often leaves as text."""
    texts = (column for column in frame if column.dtype == pl.String)
    return {c.name: "text" for c in texts if not (c.count() and c.str.contains(_ISO_DATE).all())}


def _partition_keys(source: Source) -> list[pl.DataFrame]:
    """For each file, one row with the values that its folders give, typed alike for all files."""
    names = dict.fromkeys(name for keys in source.keys for name in keys)
    texts = (pl.Series(name, [keys.get(name) for keys in source.keys], pl.String) for name in names)
    table = pl.DataFrame(list(map(_typed_key, texts)))
    return [table.slice(row, 1) for row in range(len(source.paths))]


def _typed_key(text: pl.Series) -> pl.Series:
    """The values in the first type that spells them as the folders do, which none does for 007."""
    truth = text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    numbers = [text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    for typed in (*numbers, truth):
        if typed.cast(pl.String).eq_missing(text.str.to_lowercase()).all():
            return typed
    return text


def _with_keys(frame: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.lit(key).first() for key in keys if key.name not in frame.columns)


def _stack(parts: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """Stack parts whose columns agree in kind, though perhaps not in type.

    pandas writes whole numbers as floats in a part with gaps, and an empty column untyped.
    """
    parts = in_one_zone(parts)
    columns = parts[0].columns
    if odd := {column for part in parts for column in set(columns) ^ set(part.columns)}:
        raise InputError(f"Only some parts of {name} have {min(odd)!r}. Give all the same columns.")
    types = {}
    for column in columns:
        filled = [part[column].dtype for part in parts if part[column].count()]
        if len(set(map(kind_of, filled))) > 1:
            raise InputError(
                f"The parts of {name} give {column!r} the types {listing(dict.fromkeys(filled))}. "
                "Write them again with one type."
            )
        types[column] = next(iter(filled), parts[0][column].dtype)
    aligned = (
        part[columns].cast({c.name: types[c.name] for c in part if not c.count()}) for part in parts
    )
    return pl.concat(aligned, how="vertical_relaxed")


def _scan(path: Path, format: str) -> pl.LazyFrame:
    # Without this, polars panics at an offset such as +05:30, which names no time zone.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    scan = pl.scan_ipc if format == "feather" else pl.scan_parquet
    frame = scan(path, glob=False, hive_partitioning=False)
    schema = dict(frame.collect_schema())
    limits.COLUMNS.check(len(schema), str(path))
    times = {name: dtype for name, dtype in schema.items() if isinstance(dtype, pl.Datetime)}
    coarser = {n: pl.Datetime("us", t.time_zone) for n, t in times.items() if t.time_unit == "ns"}
    if format == "feather":
        frame = frame.cast(pl.Schema(coarser))
    elif coarser:
        # Spark's INT96 times reach past the years 1677 to 2262, at which nanoseconds are clamped.
        downcast = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
        frame = pl.scan_parquet(
            path,
            glob=False,
            hive_partitioning=False,
            schema=schema | coarser,
            cast_options=downcast,
        )
    offsets = {n: t.time_zone for n, t in times.items() if t.time_zone and t.time_zone[0] in "+-"}
    return frame.with_columns(_with_offset(name, offset) for name, offset in offsets.items())


def _with_offset(name: str, offset: str) -> pl.Expr:
    """Times at a fixed offset as ISO text."""
    shift = datetime.strptime(offset, "%z").utcoffset()
    local = pl.from_epoch(pl.selectors.by_name(name).dt.epoch("us"), "us") + shift
    return (local.dt.to_string("iso:strict") + offset).alias(name)


@contextmanager
def _refusing(name: str, format: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        remedy = "Save it as Parquet." if format == "feather" else "Write it again."
        raise InputError(
            f"{name} cannot be read as one {format.title()} table "
            f"({str(error).splitlines()[0]}). {remedy}"
        ) from error
