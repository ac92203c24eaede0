"""CSV and its relatives. polars parses what is regular, and the csv module the rest."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import polars as pl

from ..._errors import InputError
from ..._spelling import option
from ..._text import counted
from .. import limits
from ..cells import PADDING
from ..find.dialect import Dialect, csv_reader, read_lines
from ..options import log
from ..unpack import File
from .regular_csv import parse_block
from .trim import drop_fillers

BLOCK = 2**21


def read_blocks(file: File, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Read any file as text, a few megabytes at a time."""
    with file.text() as stream:
        rest = read_lines(stream, file.name)
        line = sum(1 for _ in islice(rest, dialect.lines_above))
        yield pl.DataFrame(schema=dict.fromkeys(dialect.layout.names, pl.String))
        while block := stream.read(BLOCK):
            block += next(rest, "")
            frame = parse_block(block, dialect)
            if frame is None:
                frame, used = _parse_slowly(block, rest, dialect, file.name, line)
            else:
                used = block.count("\n")
            line += used
            yield drop_fillers(frame, dialect.layout.header, file.name)


def _parse_slowly(
    block: str, rest: Iterator[str], dialect: Dialect, name: str, lines_before: int
) -> tuple[pl.DataFrame, int]:
    """Parse a block, and as many lines after it as its last row needs. Count the lines used."""
    lines = io.StringIO(block).readlines()
    in_block = len(lines)
    width = len(dialect.layout.names)

    def further() -> Iterator[str]:
        size = 0
        for line in rest:
            size += len(line)
            limits.LINE_CHARACTERS.check(size, name)
            lines.append(line)
            yield line

    reader = csv_reader(chain(lines[:], further()), dialect.separator)
    rows = []
    short = []
    while (start := reader.line_num) < in_block:
        row = next(reader)
        number = lines_before + start + 1
        if reader.line_num > start + 1:
            _check_quotes(lines[start : reader.line_num], dialect, f"{name}, line {number:,}")
        if len(row) > width and "".join(row[width:]).strip(PADDING):
            raise InputError(
                f"{name}, line {number:,}, has {len(row)} cells, but the table has "
                f"{counted(width, 'column')}. Put quotes around a cell that holds "
                f"{dialect.separator!r}, or check {option('separator')} and {option('skip_rows')}."
            )
        if len(row) < width and "".join(row).strip(PADDING):
            if row[0].startswith(("#", "```")) and 2 * len(row) <= width:
                log.info(f"{name}: skipped lines that are comments.")
                continue
            short.append(number)
        rows.append(row[:width] + [""] * (width - len(row)))
    if short:
        log.warning(
            f"{name}: {counted(len(short), 'row')}, first on line {short[0]:,}, had fewer than "
            f"{width} cells. The cells at the end are taken as missing."
        )
    schema = dict.fromkeys(dialect.layout.names, pl.String)
    columns = dict(zip(schema, zip(*rows, strict=True), strict=False))
    frame = pl.DataFrame(columns or None, schema=schema)
    return frame.select(pl.all().replace("", None)), reader.line_num


def _check_quotes(lines: Sequence[str], dialect: Dialect, where: str) -> None:
    """Refuse a row that spans several lines only because a stray quote is never closed."""
    unpadded = (re.sub('" +', '"', line) for line in lines)
    try:
        list(csv_reader(unpadded, dialect.separator, strict=True))
    except csv.Error as error:
        raise InputError(f"{where}, opens a quote that is never closed. Correct it.") from error
