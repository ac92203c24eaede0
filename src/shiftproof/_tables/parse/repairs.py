"""Repairs to the sheets of a workbook, before fastexcel reads them.

fastexcel allocates the whole rectangle around a sheet's cells, leaves merged cells empty, and
refuses the error values of recent versions of Excel.
"""

import io
import re
import zipfile

import numpy as np
import polars as pl

from ..._errors import InputError
from ..._text import counted, listing
from ..._typing import Indices
from .. import limits
from ..options import log
from ..unpack import File

_TAG = r"<(?:\w+:)?"
_END = r"</(?:\w+:)?"
# The start of a cell that has content, with its column and its row.
_CELL_START = rf'{_TAG}c [^>]*?\br="([A-Z]+)(\d+)"(?:[^>]*[^/>])?>'
_CELL = re.compile(rf"{_CELL_START}.*?{_END}c>", re.DOTALL)
_MERGED_DOWN = re.compile(r'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"')
_ERROR = re.compile(rf'(t="e"[^>]*>(?:[^>]*f[^>]*>){{0,2}}{_TAG}v>)#[^<]*')
# A formula that gives empty text has the type "str".
_NO_RESULT = re.compile(r'<c (?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>')
# So many empty rows or columns part a stray cell from the table.
_ROW_GAP = 1000
_COLUMN_GAP = 50


def repaired(file: File) -> bytes:
    """The content of a workbook. Only that of an xlsx file is changed."""
    if not zipfile.is_zipfile(file.path):
        return file.path.read_bytes()
    with zipfile.ZipFile(file.path) as book:
        if "content.xml" in book.namelist():
            _refuse_far_cells(book.read("content.xml").decode("latin-1"), file.name)
        changed = {}
        for member in filter(re.compile(r".*worksheets/[^/]*\.xml").fullmatch, book.namelist()):
            xml = book.read(member).decode("latin-1")  # which gives every byte back
            if (sheet := _repair(xml, file.name)) != xml:
                changed[member] = sheet.encode("latin-1")
        if not changed:
            return file.path.read_bytes()
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as copy:
            for member in book.namelist():
                copy.writestr(member, changed.get(member) or book.read(member))
    return content.getvalue()


def _refuse_far_cells(xml: str, name: str) -> None:
    """Refuse an OpenDocument sheet in which a value follows a long run of empty rows or cells."""
    empty_rows = (
        r'rows-repeated="\d{5,}"[^>]*>(?:\s*<table:table-cell[^>]*/>)*\s*</table:table-row>'
    )
    empty_cells = r'<table:table-cell(?![^>]*value-type)[^>]*columns-repeated="\d{3,}"[^>]*/>'
    for gap, end in ((empty_rows, "</table:table>"), (empty_cells, "</table:table-row>")):
        for part in xml.split(end):
            if (found := re.search(gap, part)) and "office:value-type" in part[found.end() :]:
                raise InputError(
                    f"{name} has a cell far from its table. Delete it, or save the file as xlsx."
                )


def _repair(xml: str, name: str) -> str:
    if "<f>" in xml and _NO_RESULT.search(xml):
        log.warning(
            f"{name} has formulas without a stored result, which count as missing. "
            "Open it in a spreadsheet program and save it."
        )
    if 't="e"' in xml:
        xml = _ERROR.sub(r"\1#N/A", xml)
    return _fill_merged(_drop_strays(xml, name), name)


def _drop_strays(xml: str, name: str) -> str:
    """Remove the few cells that lie far from all others."""
    starts = pl.Series([xml]).str.extract_all(_CELL_START).explode().drop_nulls()
    if starts.is_empty():
        return xml
    letters, digits = starts.str.extract_groups(_CELL_START).struct.unnest()
    columns = letters.replace_strict({x: _column_number(x) for x in letters.unique()}).to_numpy()
    rows = digits.cast(pl.Int64).to_numpy()
    near = _in_main_run(rows, _ROW_GAP) & _in_main_run(columns, _COLUMN_GAP)
    strays = (letters + digits).filter(~near)
    is_sparse = _area(rows, columns) > 4 * len(rows) + 10_000
    if is_sparse and 0 < len(strays) <= max(len(rows) / 100, min(len(rows) / 3, 10)):
        log.warning(
            f"{name}: left out {counted(len(strays), 'cell')} far from the table, "
            f"{listing(strays)}."
        )
        places = set(strays)
        xml = _CELL.sub(lambda cell: "" if cell[1] + cell[2] in places else cell[0], xml)
        rows, columns = rows[near], columns[near]
    limits.EMPTY_CELLS.check(_area(rows, columns) - len(rows), name)
    return xml


def _area(rows: Indices, columns: Indices) -> int:
    return int(rows.max()) * int(np.ptp(columns) + 1)


def _in_main_run(places: Indices, gap: int) -> "np.typing.NDArray[np.bool_]":
    """Which cells are in the fullest run of rows or columns that no long gap interrupts."""
    used = np.unique(places)
    run_starts = used[1:][np.diff(used) > gap]
    runs = np.searchsorted(run_starts, places, side="right")
    return np.asarray(runs == np.bincount(runs).argmax())


def _fill_merged(xml: str, name: str) -> str:
    """Repeat a cell that is merged down a column in each of its rows."""
    last_rows = {(x, top): int(bottom) for x, top, bottom in _MERGED_DOWN.findall(xml)}
    if not last_rows:
        return xml
    table_end = max((int(cell[2]) for cell in _CELL.finditer(xml)), default=0)
    limits.EMPTY_CELLS.check(
        sum(min(last, table_end) - int(top) for (_, top), last in last_rows.items()), name
    )

    def repeated(cell: re.Match[str]) -> str:
        column, top = cell.groups()
        rows = range(int(top) + 1, min(last_rows.get((column, top), 0), table_end) + 1)
        copies = (cell[0].replace(f'r="{column}{top}"', f'r="{column}{row}"') for row in rows)
        return cell[0] + "".join(copies)  # a cell's own address counts, not its place in the file

    log.info(f"{name}: cells that are merged down a column give their value to each row.")
    return _CELL.sub(repeated, xml)


def _column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - ord("@")) for place, letter in enumerate(letters[::-1]))
