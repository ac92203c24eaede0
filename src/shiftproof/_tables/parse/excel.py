"""Excel and OpenDocument workbooks."""

import logging
import zlib
from collections import defaultdict
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import fastexcel
import numpy as np
import polars as pl

from ..._errors import InputError
from ..._spelling import option
from ..._text import listing
from ..._typing import Indices
from ..cells import PADDING, TYPED_GAPS, as_text, whole_if_possible
from ..find.header import SAMPLE_ROWS, find_layout
from ..names import find_column, match_columns
from ..options import ReadOptions, Schema, log
from ..unpack import File
from .sheet_checks import Merge, check_workbook
from .trim import drop_fillers

# It logs each column without a type, and Python would print that. `_column` deals with those.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def read_workbook(
    file: File, options: ReadOptions, like: Schema | None
) -> tuple[pl.DataFrame, set[str]]:
    """One sheet, and those of its texts that stand for stored decimals.

    Columns of numbers, dates or booleans keep their type, and the others are text.
    """
    stored = set[str]()
    try:
        merges = check_workbook(file)
        book = fastexcel.read_excel(file.path.read_bytes())
        sheet, cells = _choose_sheet(book, file.name, options.sheet)
        above = options.skip_rows or 0
        sample = cells.slice(above, SAMPLE_ROWS).fill_null("").rows()
        rows = [[cell.strip(PADDING) for cell in row] for row in sample]
        layout = find_layout(rows, file.name, options, like)
        start = above + layout.start
        cells = cells.slice(start)
        unnamed = [f"column_{j + 1}" for j in range(len(layout.names), cells.width)]
        names = layout.names + unnamed
        if not cells.is_empty():
            typed = _load(book, sheet, skip_rows=start, schema_sample_rows=None).get_columns()
            for name in _text_columns(names, options, like):
                typed[names.index(name)] = cells.to_series(names.index(name))
            numbers = _load(book, sheet, skip_rows=start, dtypes="float")
            cells = pl.DataFrame(list(map(_column, cells, typed, numbers)))
            stored = _stored_decimals(cells, book, sheet, start)
            cells = _unmerged(cells, merges.get(sheet, []), start)
    except (fastexcel.FastExcelError, BadZipFile, zlib.error, ParseError) as error:
        raise InputError(
            f"{file.name} is not a readable workbook ({str(error).splitlines()[0]}). "
            "Correct it, remove any password, or save the sheet as CSV."
        ) from error
    cells.columns = names
    return drop_fillers(cells, layout.header, file.name), stored


def _load(book: fastexcel.ExcelReader, sheet: str, **options: Any) -> pl.DataFrame:
    frame: pl.DataFrame = book.load_sheet(sheet, header_row=None, **options).to_polars()
    return frame


def _unmerged(cells: pl.DataFrame, merges: list[Merge], start: int) -> pl.DataFrame:
    """The sheet's rows from ``start`` on, with a merged cell's value in each of its rows."""
    sources: dict[int, Indices] = defaultdict(lambda: np.arange(len(cells)))
    for column, first, last in merges:
        if first >= start and 0 <= column < cells.width:
            sources[column][first - start : last - start + 1] = first - start
    return cells.with_columns(cells.to_series(column)[rows] for column, rows in sources.items())


def _text_columns(names: list[str], options: ReadOptions, like: Schema | None) -> list[str]:
    """The columns in which a word such as None is a value, even among numbers."""
    trained = [name for name, kind in like.kinds.items() if kind == "text"] if like else []
    given = [find_column(names, name, option("text")) for name in options.text]
    return [*match_columns(names, trained).values(), *given]


def _stored_decimals(
    cells: pl.DataFrame, book: fastexcel.ExcelReader, sheet: str, start: int
) -> set[str]:
    """The texts that stand for decimals which the workbook stores as numbers.

    A number in a column with words arrives as text, where 1.125 could pass for thousands.
    """
    pointed = {
        j: marks
        for j, column in enumerate(cells)
        if column.dtype == pl.String and (marks := column.str.contains(r"^-?\d+\.\d")).any()
    }
    if not pointed:
        return set()
    # Numbers convert to booleans, and text does not.
    truth = _load(book, sheet, skip_rows=start, dtypes="boolean")
    return {
        cell
        for j, marks in pointed.items()
        for cell in cells.to_series(j).filter(marks & truth.to_series(j).is_not_null())
    }


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, wanted: str | int | None
) -> tuple[str, pl.DataFrame]:
    """The named sheet, or else the first that looks like a table, as text."""
    sheets = book.sheet_names
    if wanted is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
        chosen = match_columns(sheets, [str(wanted)]).get(str(wanted)) or numbered.get(str(wanted))
        if chosen is None:
            raise InputError(f"{name} has no sheet {wanted!r}. It has {listing(sheets, 20)}.")
        return chosen, _load(book, chosen, skip_rows=0, dtypes="string")
    loaded = {
        sheet: book.load_sheet(sheet, header_row=None, n_rows=1, dtypes="string")
        for sheet in sheets
    }
    sizes = {s: (v.visible == "visible") * v.total_height * v.width for s, v in loaded.items()}
    # A cover or notes sheet is small beside the data.
    chosen = next(sheet for sheet in sheets if 4 * sizes[sheet] >= max(sizes.values()))
    if len(sheets) > 1:
        log.info(f"{name}: read the sheet {chosen!r}, of {listing(sheets)} ({option('sheet')}).")
    return chosen, _load(book, chosen, skip_rows=0, dtypes="string")


def _column(text: pl.Series, typed: pl.Series, numbers: pl.Series) -> pl.Series:
    """The typed column if it lost no value, else the text, which fastexcel rounds to 9 places."""
    lost = text.filter(typed.is_null()).str.to_lowercase()
    if typed.dtype not in (pl.String, pl.Null) and lost.is_in(TYPED_GAPS).all():
        if typed.dtype == pl.Datetime:
            midnight = (typed == typed.dt.truncate("1d")).all()
            return typed.cast(pl.Date if midnight else pl.Datetime("us"))
        return whole_if_possible(typed)
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    exact = as_text(numbers).zip_with(rounded, text).alias(text.name)
    return exact.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
