"""The header and the first row of data, below any titles and units."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..._data.dates import DATE
from ..._errors import InputError
from ..._spelling import option
from ..._text import counted, listing
from .. import limits
from ..cells import TYPED_GAPS
from ..names import name_key, unique_names
from ..options import ReadOptions, Schema, log

SAMPLE_ROWS = 200
FEWEST_ABOVE_NOTES = 8  # rows of several cells, for many lines of one to count as notes
_MOST_HEADER_ROWS = 4  # below the first
Row = Sequence[str]

_NUMBER = r"[-+−(]?[$€£¥₹]? ?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)? ?[-)%$€£]?"
_VALUE = re.compile(rf"{_NUMBER}|(?i:true|false|-?inf)|{DATE.replace('[[:alpha:]]', '[a-z]')}")


@dataclass(frozen=True)
class Layout:
    """The columns' names, and the index of the first row of data."""

    names: list[str]
    start: int
    header: Row | None


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a boolean."""
    return _VALUE.fullmatch(cell) is not None


def find_layout(
    rows: Sequence[Row], name: str, options: ReadOptions, like: Schema | None
) -> Layout:
    """Find the header and the first data among the first rows, whose cells are stripped."""
    used = [i for i, row in enumerate(rows) if any(row)]
    if not used:
        raise InputError(f"{name} has no rows. Check the file, and {option('skip_rows')}.")
    limits.COLUMNS.check(max(map(len, rows)), name)
    full = [i for i in used if _filled(rows[i]) > 1]
    above_notes = [i for i in used if i <= full[-1]] if len(full) >= FEWEST_ABOVE_NOTES else used
    body = [rows[i] for i in above_notes[len(above_notes) // 2 :]]
    usual = statistics.median_high(map(_filled, body))
    width = statistics.mode(map(len, body))
    wide = [i for i in used if _is_wide(rows[i], usual, width)] or used
    if options.skip_rows is not None:
        wide = used
    top = wide[0]
    following = [i for i in used if i > top]
    typed = _typed_columns([rows[i] for i in following[1:] or following])
    start = top + 1
    if options.header is False or not (
        options.header or _names_columns(rows[top], [rows[i] for i in following], typed, like)
    ):
        # A sparse first row of data is no title.
        top = next((i for i in used if i < top and _is_data(rows[i], rows[top], typed)), top)
        header = None
        start = top
    else:
        block = [top]
        if options.skip_rows is None:
            block += _more_header_rows(rows, following, typed)
        start = block[-1] + 1
        # The other rows name groups of columns above the names, or give their units below.
        top = max(block, key=lambda i: _name_count(rows[i], is_first=i == block[0]))
        if below := [i for i in block if i > top]:
            units = listing(filter(None, rows[below[0]]), 3)
            log.info(
                f"{name}: skipped a row of units, {units} ({option('skip_rows', top)} keeps it)."
            )
        header = rows[top]
        if not (typed or like or options.header):  # words above words are weak evidence
            log.info(
                f"{name}: took the row from {listing(header[:1])} as the header "
                f"({option('header', False)})."
            )
    if above := [i for i in used if i < top]:
        first = next(filter(None, rows[above[0]]))
        log.info(
            f"{name}: skipped {counted(top, 'row')} from {listing([first])} "
            f"({option('skip_rows')})."
        )
    data = [row for row in rows[start:] if any(row)]
    if header is None:
        return Layout(_by_position(data, name, options, like), start, None)
    return Layout(_named(header, data, name), start, header)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_wide(row: Row, usual: int, width: int) -> bool:
    """Whether a row has enough cells to belong to the table. An index column has no name."""
    if row[0].startswith(("#", "```")) and (_filled(row) < usual or re.match(r"# ?\w.*: ", row[0])):
        return False
    unnamed_index = not row[0] and width == 2
    return 2 * (_filled(row) + unnamed_index) > usual and 2 * len(row) > width


def is_word(cell: str) -> bool:
    """Whether a cell is neither a value nor a gap."""
    return bool(cell) and not is_value(cell) and cell.lower() not in TYPED_GAPS


def _typed_columns(body: Sequence[Row]) -> list[int]:
    """The columns that mostly hold numbers, dates or booleans."""
    body = body[:40]
    typed = []
    for j in range(max(map(len, body), default=0)):
        cells = [row[j] for row in body if j < len(row)]
        if sum(map(is_value, cells)) > 2 * sum(map(is_word, cells)):
            typed.append(j)
    return typed


def _more_header_rows(
    rows: Sequence[Row], following: Sequence[int], typed: Sequence[int]
) -> list[int]:
    """The rows after the header's first that have words above the columns of values too."""
    found: list[int] = []
    for i in following[:-2][:_MOST_HEADER_ROWS]:
        cells = [rows[i][j] for j in typed if j < len(rows[i])]
        # One word may be a fault in the data. A unit such as "-" looks like a gap.
        marks = sum(cell == "-" or is_word(cell) for cell in cells)
        is_header = any(map(is_word, cells)) if found else marks >= 2
        if not is_header or any(map(is_value, rows[i])):
            break
        found.append(i)
    return found


def _name_count(row: Row, *, is_first: bool) -> int:
    """How many columns a row of the header tells apart. An index column needs no name."""
    return len(set(filter(None, row))) + (is_first and not row[0])


def _is_data(row: Row, model: Row, typed: Sequence[int]) -> bool:
    if len(row) != len(model) or row[0].startswith("#"):
        return False
    cells = [row[j] for j in typed if j < len(row)]
    return any(map(is_value, cells)) and not any(map(is_word, cells))


def _names_columns(
    row: Row, body: Sequence[Row], typed: Sequence[int], like: Schema | None
) -> bool:
    """Whether ``row`` is a header, and not the first row of data above ``body``."""
    if like and 2 * len(set(map(name_key, row)) & set(map(name_key, like.names))) > _filled(row):
        return True
    cells = [row[j] for j in typed if j < len(row)]
    words, values = sum(map(is_word, cells)), sum(map(is_value, cells))
    repeated = sum(
        any(other[j : j + 1] == [cell] for other in body)
        for j, cell in enumerate(row)
        if is_word(cell)
    )
    if not body or not values:
        return bool(words) or not (repeated or any(map(is_value, row)))
    if _counts_up(cells) and not _counts_up([body[0][j] for j in typed if j < len(body[0])]):
        return not repeated
    # Some names can be numbers, but a first row with a faulty cell is still data.
    return words >= values or (words > 0 and not repeated and len(set(row)) == len(row))


def _counts_up(cells: Row) -> bool:
    """Whether the cells are consecutive years, or the 0, 1, 2, ... of a frame without names."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,4}", cell)]
    if len(numbers) < sum(map(is_value, cells)) or any(b != a + 1 for a, b in pairwise(numbers)):
        return False
    return (len(numbers) > 1 and 1900 < numbers[0] < 2100) or (len(numbers) > 2 and numbers[0] == 0)


def _named(header: Row, data: Sequence[Row], name: str) -> list[str]:
    """The columns' names, from their header."""
    cells = list(header)
    cells[0] = re.sub("^# (?!of )", "", cells[0])  # as NumPy writes a header
    one_more = all(len(row) == len(cells) + 1 for row in data) and any(row[-1] for row in data)
    if one_more and len({row[0] for row in data}) == len(data):
        log.info(f"{name}: the first cell of each row is taken as its name, as R writes it.")
        cells.insert(0, "")
    while not cells[-1] and not any(any(row[len(cells) - 1 :]) for row in data):
        cells.pop()
    names = unique_names(cells)
    pairs = zip(names, cells, strict=True)
    copies = [new for new, old in pairs if old and cells.count(old) > 1 and new != old]
    if copies:
        log.info(f"{name}: repeated column names became {listing(copies)}.")
    return names


def _by_position(
    data: Sequence[Row], name: str, options: ReadOptions, like: Schema | None
) -> list[str]:
    """The names of columns without a header: those of training, or else column_1, ..."""
    width = statistics.mode(map(len, data))
    if like is None or not like.names:
        if options.header is None:
            log.info(
                f"{name}: no header, so the columns are column_1 to column_{width} "
                f"({option('header')})."
            )
        return unique_names([""] * width)
    features = [
        column for column in like.names if column in like.kinds and column != like.roles.target
    ]
    orders = (
        list(like.names),
        [column for column in like.names if column != like.roles.target],
        features,
    )
    trailing = not any(any(row[width - 1 :]) for row in data)
    for names in orders:
        if len(names) == width or (trailing and len(names) == width - 1):
            log.info(
                f"{name}: no header, so the columns are taken in training order "
                f"({option('header')})."
            )
            return names
    raise InputError(
        f"{name} has no header and {counted(width, 'column')}, but the training table had "
        f"{len(like.names)}. Add a header row, or pass {option('header')} if it has one."
    )
