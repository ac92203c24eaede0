"""Writing a table batch by batch, so that text stays text."""

import gzip
import json
import re
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from .._atomic import atomic_write
from .._errors import InputError
from .._outputs import has_content, kind_of_output, would_be_lost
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
_LONGEST_HEADER = 2**20
# What a spreadsheet takes for a formula, unless it is a plain signed number.
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$|^[-+]$"
_CONTROLS = {chr(c): f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n"}


def write_table(
    batches: Iterable[pl.DataFrame], path: PathLike | None, *, marked_by: str = "prediction"
) -> int:
    """Write to a file, in the format its name implies, or as CSV to standard output. Count rows.

    An earlier table is replaced only if it has the column ``marked_by``, as this one does.
    """
    name = Path("" if path is None else path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _UNWRITTEN:
        raise InputError(
            f"{path} cannot be written. End its name in .csv, .tsv, .jsonl or .parquet."
        )
    if path is not None and has_content(path) and not _is_earlier_output(path, marked_by):
        raise would_be_lost(path, f"a table with the column {marked_by!r}")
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


def _is_earlier_output(path: PathLike, column: str) -> bool:
    """Whether a file is a table that has the column."""
    if kind_of_output(path) is not None:
        return False
    with Path(path).open("rb") as stream:
        magic = stream.read(4)
    try:
        if magic == b"PAR1":
            return column in pl.scan_parquet(Path(path), glob=False).collect_schema()
        with (gzip.open if magic.startswith(b"\x1f\x8b") else open)(path, "rb") as lines:
            header = lines.readline(_LONGEST_HEADER).decode("utf-8-sig")
    except (OSError, EOFError, ValueError, pl.exceptions.PolarsError):
        return False
    return column in re.split(r'[,;\t"\r\n]', header)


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
