"""Parquet files and folders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..._errors import InputError
from ..._text import listing
from .. import limits
from ..kinds import kind_of, plain_types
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
    hive: dict[str, pl.DataType]

    def read(self) -> pl.DataFrame:
        with _refusing(str(self.path)):
            return plain_types(_scan(self.path, self.hive).slice(self.start, self.rows).collect())


def read_parquet(paths: Sequence[Path], name: str, *, whole: bool) -> Iterator[pl.DataFrame]:
    """The table at once or in batches."""
    if not whole:
        yield from map(Piece.read, find_pieces(paths, name))
        return
    with _refusing(name):
        hive = _folder_columns(paths, name)
        parts = pl.collect_all(_scan(path, hive) for path in paths)
        yield _stack(list(map(plain_types, parts)), name)


def find_pieces(paths: Sequence[Path], name: str) -> list[Piece]:
    """Cut a table into pieces that are small enough to hold, reading only the files' footers."""
    pieces = []
    offset = 0
    with _refusing(name):
        hive = _folder_columns(paths, name)
        size = max(BATCH_CELLS // max(len(_scan(paths[0], hive).collect_schema()), 1), 1)
        for path in paths:
            rows = _scan(path, {}).select(pl.len()).collect().item()
            pieces += [Piece(path, at, size, offset + at, hive) for at in range(0, rows, size)]
            offset += rows
    return pieces


def declared_kinds(frame: pl.DataFrame) -> dict[str, Kind]:
    """What Parquet calls text is text, except for ISO dates, which pandas often leaves so."""
    texts = (column for column in frame if column.dtype == pl.String)
    return {c.name: "text" for c in texts if not (c.count() and c.str.contains(_ISO_DATE).all())}


def _folder_columns(paths: Sequence[Path], name: str) -> dict[str, pl.DataType]:
    """The columns that folders named ``key=value`` give."""
    scan = pl.scan_parquet(list(paths), glob=False, hive_partitioning=len(paths) > 1)
    schema = scan.collect_schema()
    stored = _scan(paths[0], {}).collect_schema()
    limits.COLUMNS.check(len(schema), name)
    return {column: dtype for column, dtype in schema.items() if column not in stored}


def _stack(parts: Sequence[pl.DataFrame], name: str) -> pl.DataFrame:
    """pandas writes whole numbers as floats in a part with gaps, and an empty column untyped."""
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


def _scan(path: Path, hive: dict[str, pl.DataType]) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=bool(hive), hive_schema=hive or None)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{name} cannot be read as one Parquet table ({str(error).splitlines()[0]}). "
            "Write it again."
        ) from error
