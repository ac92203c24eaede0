"""Writing a table batch by batch, so that text stays text."""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from .._atomic import atomic_write
from .._errors import InputError
from .locate import PARQUET, PathLike

_FORMATS = {
    **dict.fromkeys(PARQUET, "parquet"),
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".tsv": "tsv",
}
_UNWRITTEN = (
    ".xlsx",
    ".xls",
    ".ods",
    ".json",
    ".arff",
    ".feather",
    ".arrow",
    ".zip",
    ".bz2",
    ".xz",
)
# What a spreadsheet takes for a formula, unless it is a plain signed number.
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$|^[-+]$"
_CONTROLS = {chr(c): f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n"}


def write_table(batches: Iterable[pl.DataFrame], path: PathLike | None) -> int:
    """Write to a file, in the format its name implies, or as CSV to standard output. Count rows."""
    name = Path("" if path is None else path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN:
        raise InputError(
            f"{path} cannot be written. End its name in .csv, .tsv, .jsonl or .parquet."
        )
    kind = _FORMATS.get(suffix, "csv")
    rows = 0
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer
        if path not in (None, "-"):
            stream = stack.enter_context(atomic_write(path))
        on_screen = path in (None, "-") or stream.isatty()  # a pipe often ends on one
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        if kind == "parquet":
            return _write_parquet(batches, stream)
        for batch in batches:
            batch = pl.DataFrame([_spelled(column, flat=kind != "jsonl") for column in batch])
            if kind == "jsonl":
                text = batch.write_ndjson()
            else:
                text = _inert(batch, on_screen=on_screen).write_csv(
                    separator="\t" if kind == "tsv" else ",", include_header=not rows
                )
            stream.write(text.encode())
            rows += len(batch)
    return rows


def _spelled(column: pl.Series, *, flat: bool) -> pl.Series:
    """Bytes and durations as text, and lists too for a ``flat`` format."""
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if flat and column.dtype.is_nested():
        cells = [json.dumps(cell, default=str) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column


def _inert(frame: pl.DataFrame, *, on_screen: bool) -> pl.DataFrame:
    """Put an apostrophe before formulas, as spreadsheets do. On a screen, spell out controls."""

    def guarded(text: pl.Series) -> pl.Series:
        formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
        if formula.any():
            text = ("'" + text).zip_with(formula.fill_null(False), text).alias(text.name)
        return text.str.replace_many(_CONTROLS) if on_screen else text

    columns = [guarded(column) if column.dtype == pl.String else column for column in frame]
    return pl.DataFrame(dict(zip(guarded(pl.Series(frame.columns)), columns, strict=True)))


def _write_parquet(batches: Iterable[pl.DataFrame], stream: Any) -> int:
    """Write the batches as one file. They wait on disk, since polars cannot append to Parquet."""
    with tempfile.TemporaryDirectory(prefix="shiftproof-") as folder:
        parts = []
        rows = 0
        for number, batch in enumerate(batches):
            part = Path(folder, f"{number}.parquet")
            batch.write_parquet(part)
            parts.append(pl.scan_parquet(part, glob=False))
            rows += len(batch)
        pl.concat(parts, how="vertical_relaxed").sink_parquet(stream)
    return rows
