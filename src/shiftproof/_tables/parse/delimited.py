"""CSV and its relatives, which polars parses as text.

polars names no line, and pads short rows in silence. So a block that it refuses, or that has too
few separators, is walked through row by row to tell the user where the fault is.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from ..._errors import InputError
from ..._spelling import option
from ..._text import counted
from .. import limits
from ..cells import PADDING
from ..find.dialect import Dialect, csv_reader, read_lines
from ..options import log
from ..unpack import File
from .trim import drop_fillers

BLOCK = 2**21
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_STRAY = "has a stray quote. Put quotes around its whole cell, and double each quote inside."


@dataclass(frozen=True)
class _Block:
    """Whole rows of the file ``name``. Unless a cell is ``quoted``, a quote is plain text."""

    name: str
    first_line: int
    text: str
    quoted: bool


def read_csv(file: File, dialect: Dialect) -> Iterator[pl.DataFrame]:
    """The rows as text, a few megabytes at a time."""
    yield pl.DataFrame(schema=dict.fromkeys(dialect.layout.names, pl.String))
    for block in _blocks(file, dialect):
        yield drop_fillers(_parse(block, dialect), dialect.layout.header, file.name)


def _blocks(file: File, dialect: Dialect) -> Iterator[_Block]:
    opening_quote = re.compile(rf'(^|[\n{re.escape(dialect.separator)}]) *"')
    with file.text() as stream:
        rest = read_lines(stream, file.name)
        line = 1 + sum(1 for _ in islice(rest, dialect.lines_above))
        while text := stream.read(BLOCK):
            text += next(rest, "")
            quoted = '"' in text and opening_quote.search(text) is not None
            if quoted and text.count('"') % 2:
                text += _until_quote_closes(rest, file.name)
            yield _Block(file.name, line, _without_padding(text, dialect.separator), quoted)
            line += text.count("\n")


def _until_quote_closes(lines: Iterator[str], name: str) -> str:
    """The remaining lines of a row that has line breaks inside a quoted cell."""
    row = io.StringIO()
    for line in lines:
        row.write(line)
        limits.LINE_CHARACTERS.check(row.tell(), name)
        if line.count('"') % 2:
            break
    return row.getvalue()


def _without_padding(text: str, separator: str) -> str:
    """The text without the spaces that align columns or surround a quoted cell."""
    if separator == " ":
        return re.sub(rf"(?m)({_QUOTED})|^ +| +$|( ) +", r"\1\2", text.replace("\t", " "))
    if '"' in text and (' "' in text or '" ' in text):
        return re.sub(rf"(?<![^\n{re.escape(separator)}]) *({_QUOTED}) *", r"\1", text)
    return text


def _parse(block: _Block, dialect: Dialect) -> pl.DataFrame:
    """The named columns of a block."""
    # polars takes the number of columns from the first line, which may be blank or short.
    header = dialect.separator.join(f"c{j}" for j in range(dialect.fields))
    try:
        cells = pl.read_csv(
            f"{header}\n{block.text}".encode(),
            separator=dialect.separator,
            quote_char='"' if block.quoted else None,
            null_values="",
            infer_schema=False,
        )
    except pl.exceptions.PolarsError as error:
        _check_rows(block, dialect)
        raise InputError(f"{block.name}, from line {block.first_line:,} on, {_STRAY}") from error
    names = dialect.layout.names
    has_extra_cells = any(column.count() for column in cells.get_columns()[len(names) :])
    if has_extra_cells or _lacks_separators(cells, block, dialect.separator):
        cells = cells.filter(_check_rows(block, dialect))
    return pl.DataFrame(dict(zip(names, cells, strict=False)))


def _lacks_separators(cells: pl.DataFrame, block: _Block, separator: str) -> bool:
    if not cells.to_series(-1).has_nulls():
        return False
    count = block.text.count(separator)
    if block.quoted:
        count -= sum(int(c.str.count_matches(separator, literal=True).sum()) for c in cells)
    return count < cells.height * (cells.width - 1)


def _check_rows(block: _Block, dialect: Dialect) -> list[bool]:
    """Refuse a long row or a stray quote, and warn of short rows. Say which are no comments."""
    width = len(dialect.layout.names)
    is_data = []
    short = []
    for line, row in _numbered_rows(block, dialect.separator):
        if len(row) > dialect.fields or "".join(row[width:]).strip(PADDING):
            raise InputError(
                f"{block.name}, line {line:,}, has {len(row)} cells, but the table has "
                f"{counted(width, 'column')}. Put quotes around a cell that holds "
                f"{dialect.separator!r}, or check {option('separator')} and {option('skip_rows')}."
            )
        is_comment = 0 < 2 * len(row) <= width and row[0].startswith(("#", "```"))
        is_data.append(not is_comment)
        if len(row) < width and "".join(row).strip(PADDING) and not is_comment:
            short.append(line)
    if not all(is_data):
        log.info(f"{block.name}: skipped lines that are comments.")
    if short:
        log.warning(
            f"{block.name}: {counted(len(short), 'row')}, first on line {short[0]:,}, had fewer "
            f"than {width} cells. The cells at the end are taken as missing."
        )
    return is_data


def _numbered_rows(block: _Block, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row of a block, with the line on which it starts."""
    lines = io.StringIO(block.text).readlines()
    reader = csv_reader(lines, separator, strict=True)
    while (start := reader.line_num) < len(lines):
        line = block.first_line + start
        try:
            row = next(reader)
        except csv.Error as error:
            raise InputError(
                f"{block.name}, line {line:,}, opens a quote that does not close at the end of "
                "its cell. Close it there, and double each quote inside."
            ) from error
        if block.quoted and "".join(lines[start : reader.line_num]).count('"') % 2:
            raise InputError(f"{block.name}, line {line:,}, {_STRAY}")
        yield line, row
