"""What must be known of a workbook before fastexcel reads it.

fastexcel allocates the whole rectangle around a sheet's cells, and ends the process if that fails.
It also gives a gap, in silence, for a merged cell and for a formula without a stored result.
"""

import re
import zipfile
from pathlib import PurePath
from string import digits
from typing import IO, NamedTuple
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
_MERGED_DOWN = re.compile(r"^([A-Z]+)(\d+):\1(\d+)$")


class Merge(NamedTuple):
    """A cell that is merged down a column of the sheet's frame, from row ``first`` to ``last``."""

    column: int
    first: int
    last: int


def check_workbook(file: File) -> dict[str, list[Merge]]:
    """Refuse a workbook that is too large, and return the merged cells of each sheet of xlsx."""
    if not zipfile.is_zipfile(file.path):
        return {}
    with zipfile.ZipFile(file.path) as book:
        unpacked = sum(member.file_size for member in book.infolist())
        packed = sum(member.compress_size for member in book.infolist())
        limits.check_unpacked(unpacked, packed, limits.UNPACKED_WORKBOOK, file.name)
        names = _sheet_names(book) if "xl/workbook.xml" in book.namelist() else {}
        merges = {}
        for member in book.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                with book.open(member) as sheet:
                    merges[names.get(PurePath(member).name, "")] = _check_sheet(sheet, file.name)
    return merges


def _sheet_names(book: zipfile.ZipFile) -> dict[str, str]:
    """The name of the sheet in each file of the archive."""
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    files = {link.get("Id"): PurePath(link.get("Target", "")).name for link in links}
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/*")
    return {
        files.get(link, ""): sheet.get("name", "")
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _check_sheet(sheet: IO[bytes], name: str) -> list[Merge]:
    filled = []
    merged_down: list[tuple[str, str, str]] = []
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
            merged_down += _MERGED_DOWN.findall(element.get("ref", ""))
    if not filled:
        return []
    first_column = _check_extent(pl.Series(filled), name)
    if without_result:
        log.warning(
            f"{name} has formulas without a stored result, {listing(without_result)}, which count "
            "as missing. Open it in a spreadsheet program and save it."
        )
    return [
        Merge(_column_number(letters) - first_column, int(first) - 1, int(last) - 1)
        for letters, first, last in merged_down
    ]


def _check_extent(places: pl.Series, name: str) -> int:
    """Refuse filled cells, at ``places`` such as B7, that lie far apart. Give the first column."""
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
    return int(columns.to_numpy().min())


def _follows_gap(numbers: pl.Series, gap: int) -> pl.Series:
    """Which cells are in a row, or column, that comes after more than ``gap`` empty ones."""
    used = numbers.unique().sort()
    return numbers.is_in(used.filter(used.diff() > gap).implode())


def _column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - ord("@")) for place, letter in enumerate(letters[::-1]))
