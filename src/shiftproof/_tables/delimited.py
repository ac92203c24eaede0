"""CSV and its relatives. polars parses what is regular, and the csv module the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

import polars as pl

from .._errors import InputError
from .._text import counted
from . import limits
from .cells import PADDING
from .layout import SAMPLE_ROWS, drop_fillers, find_layout, is_value
from .options import ReadOptions, Schema, log
from .regular_csv import Dialect, parse_block
from .sources import File

BLOCK = 2**21
# In order of preference: a comma may also be a decimal mark.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}


def sniff(file: File, options: ReadOptions, like: Schema | None) -> Dialect:
    """Work out the dialect from the first lines."""
    skipped = options.skip_rows or 0
    with file.text() as stream:
        head = stream.readline(100)
        stream.seek(0)
        hint = re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', head, re.IGNORECASE)
        skipped = max(skipped, bool(hint))
        lines, size = [], 0
        for line in islice(_lines(stream, file.name), skipped, skipped + SAMPLE_ROWS):
            lines.append(line)
            if (size := size + len(line)) > BLOCK and len(lines) > 10:
                break
    separator = options.separator or (hint[1] if hint else _guess_separator(lines))
    if options.separator is None and separator != ",":
        words = _SEPARATORS.get(
            separator, "nothing: there is one column" if not hint else separator
        )
        log.info(f"{file.name}: cells are separated by {words} (--separator).")
    reader = _reader(lines, separator)
    rows, ends = [], [0]
    for row in reader:
        rows.append([cell.strip(PADDING) for cell in row])
        ends.append(reader.line_num)
    layout = find_layout(rows, file.name, options, like)
    data = [row for row in rows[layout.start :] if any(row)]
    fields = max([len(layout.names), *(n for n, _ in Counter(map(len, data)).most_common(1))])
    return Dialect(separator, layout, skipped + ends[layout.start], fields, data)


def read_blocks(file: File, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """Read any file as text, a few megabytes at a time."""
    with file.text() as stream:
        rest = _lines(stream, file.name)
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


def _lines(stream: TextIO, name: str) -> Iterator[str]:
    while line := stream.readline(limits.LINE_CHARACTERS.most + 1):
        limits.LINE_CHARACTERS.check(len(line), name)
        yield line


def _reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.LINE_CHARACTERS.most))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _guess_separator(lines: Sequence[str]) -> str:
    """The mark that splits most rows into the same number of cells."""
    scores: dict[str, int] = {}
    for mark in _SEPARATORS:
        rows = [row for row in _reader(lines, mark) if "".join(row).strip()]
        split = Counter(len(row) for row in rows if len(row) > 1)
        if 2 * split.total() < len(rows) or not split:
            continue
        width, agreeing = split.most_common(1)[0]
        if mark == " " and (scores or agreeing < 0.9 * len(rows) or len(rows[0]) == 1):
            continue  # one column of words
        if (
            mark == ","
            and len(rows[0]) == 1
            and all(re.fullmatch(r"-?\d+,?\d*", ",".join(row)) for row in rows[1:])
            and width == 2
        ):
            continue  # one column of decimal commas
        if mark != " " or any(map(is_value, rows[-1])):
            scores[mark] = agreeing + split.total()
    if not scores:  # any mark will do that does not occur outside quotes
        unused = (m for m in ",\t;|" if all(len(row) < 2 for row in _reader(lines, m)))
        return next(unused, ",")
    return max(scores, key=scores.__getitem__)


def _parse_slowly(
    block: str, rest: Iterator[str], dialect: Dialect, name: str, lines_before: int
) -> tuple[pl.DataFrame, int]:
    """Parse a block, and as many lines after it as its last row needs. Count the lines used."""
    lines = io.StringIO(block).readlines()
    in_block, width = len(lines), len(dialect.layout.names)

    def further() -> Iterator[str]:
        size = 0
        for line in rest:
            limits.LINE_CHARACTERS.check(size := size + len(line), name)
            lines.append(line)
            yield line

    reader = _reader(chain(lines[:], further()), dialect.separator)
    rows, short = [], []
    while (start := reader.line_num) < in_block:
        row = next(reader)
        number = lines_before + start + 1
        if reader.line_num > start + 1:
            _check_quotes(lines[start : reader.line_num], dialect, f"{name}, line {number:,}")
        if len(row) > width and "".join(row[width:]).strip(PADDING):
            raise InputError(
                f"{name}, line {number:,}, has {len(row)} cells, but the table has "
                f"{counted(width, 'column')}. Put quotes around a cell that holds "
                f"{dialect.separator!r}, or check --separator and --skip-rows."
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
    """A cell may span lines, but a stray quote must not swallow the rows after it."""
    try:
        list(_reader((re.sub('" +', '"', line) for line in lines), dialect.separator, strict=True))
    except csv.Error as error:
        raise InputError(f"{where}, opens a quote that is never closed. Correct it.") from error
