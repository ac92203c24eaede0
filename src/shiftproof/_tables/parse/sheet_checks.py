"""What must be known of a workbook before fastexcel reads it.

fastexcel allocates the whole rectangle around a sheet's cells, and ends the process if that fails.
It also gives a gap, in silence, for a merged cell and for a formula without a stored result.
"""

import zipfile
from string import ascii_uppercase, digits
from typing import IO
from xml.etree import ElementTree

import numpy as np
import polars as pl

from ..._errors import InputError
from ..._text import listing
from .. import limits
from ..options import log
from ..unpack import File

# So many empty rows or columns part a stray cell from the table.
_ROW_GAP = 1000
_COLUMN_GAP = 50


def check_workbook(file: File) -> None:
    """Refuse a workbook that is too large, and warn of cells whose values will be missing."""
    if not zipfile.is_zipfile(file.path):
        return
    with zipfile.ZipFile(file.path) as book:
        unpacked = sum(member.file_size for member in book.infolist())
        packed = sum(member.compress_size for member in book.infolist())
        limits.check_unpacked(unpacked, packed, limits.UNPACKED_WORKBOOK, file.name)
        for member in book.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                with book.open(member) as sheet:
                    _check_sheet(sheet, file.name)


def _check_sheet(sheet: IO[bytes], name: str) -> None:
    filled = []
    merged_down = []
    without_result = []
    for _, element in ElementTree.iterparse(sheet):
        if element.tag.endswith("}c") and len(element):
            filled.append(element.get("r", "A1"))
            # A formula that gives empty text has the type "str".
            is_formula = element[0].tag.endswith("}f") and element.get("t") != "str"
            if is_formula and not element.findtext("{*}v"):
                without_result.append(filled[-1])
        elif element.tag.endswith("}row"):
            element.clear()
        elif element.tag.endswith("}mergeCell"):
            span = element.get("ref", "")
            if len({corner.lstrip(ascii_uppercase) for corner in span.split(":")}) > 1:
                merged_down.append(span)
    if filled:
        _check_extent(pl.Series(filled), name)
    if merged_down:
        log.warning(
            f"{name} has merged cells, {listing(merged_down)}, which count as missing below "
            "their first row. Unmerge and fill them."
        )
    if without_result:
        log.warning(
            f"{name} has formulas without a stored result, {listing(without_result)}, which count "
            "as missing. Open it in a spreadsheet program and save it."
        )


def _check_extent(places: pl.Series, name: str) -> None:
    """Refuse a sheet whose filled cells, at ``places`` such as B7, lie far apart."""
    letters = places.str.strip_chars_end(digits)
    columns = letters.replace_strict({each: _column_number(each) for each in letters.unique()})
    rows = places.str.extract(r"(\d{1,9})").cast(pl.Int64, strict=False).fill_null(1)
    width = int(np.ptp(columns.to_numpy())) + 1
    empty = int(rows.to_numpy().max()) * width - len(places)
    limits.EMPTY_CELLS.check(empty, name)
    is_far = _follows_gap(rows, _ROW_GAP) | _follows_gap(columns, _COLUMN_GAP)
    if is_far.any() and empty > 3 * len(places) + 10_000:
        raise InputError(
            f"{name} has cells far from its table, {listing(places.filter(is_far))}. "
            "Delete them, or save the table as CSV."
        )


def _follows_gap(numbers: pl.Series, gap: int) -> pl.Series:
    """Which cells are in a row, or column, that comes after more than ``gap`` empty ones."""
    used = numbers.unique().sort()
    return numbers.is_in(used.filter(used.diff() > gap).implode())


def _column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - ord("@")) for place, letter in enumerate(letters[::-1]))
