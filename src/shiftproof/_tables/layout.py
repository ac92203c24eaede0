"""Where the table is, among the titles, units and totals that people put around it."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from .._errors import InputError
from .._text import counted, listing
from . import limits
from .cells import PADDING, TYPED_GAPS
from .dates import DATE
from .names import fold, match_columns, name_key, unique_names
from .options import ReadOptions, Schema, log

SAMPLE_ROWS = 200
Row = Sequence[str]

_NUMBER = r"[-+−(]?[$€£¥₹]? ?[.,]?\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)? ?[-)%$€£]?"
_VALUE = re.compile(rf"{_NUMBER}|(?i:true|false|-?inf)|{DATE.replace('[[:alpha:]]', '[a-z]')}")
_TOTAL = r"(grand |sub-?|overall )?(totals?|sum|summe|gesamt)"
_AVERAGE = r"(overall |weighted )?(averages?|avg\.?|mean|median)|overall|mittelwert|durchschnitt"
# These may as well be names or labels, so they count only below a total or an average.
_STATISTIC = r"count|min(imum)?|max(imum)?|std\.? ?(dev\.?)?|sd|standard deviation"
_FOOTER_ROWS = 8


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
        raise InputError(f"{name} has no rows. Check the file, and --skip-rows.")
    limits.COLUMNS.check(max(map(len, rows)), name)
    body = [rows[i] for i in used[len(used) // 2 :]]
    usual = statistics.median_high(map(_filled, body))
    wide = [i for i in used if _is_wide(rows[i], usual, statistics.mode(map(len, body)))] or used
    if options.skip_rows is not None:
        wide = used
    top, following = wide[0], [i for i in used if i > wide[0]]
    typed = _typed_columns([rows[i] for i in following[1:] or following])
    start = top + 1
    if options.header is False or not (
        options.header or _names_columns(rows[top], [rows[i] for i in following], typed, like)
    ):
        # A sparse first row of data is no title.
        top = next((i for i in used if i < top and _is_data(rows[i], rows[top], typed)), top)
        header, start = None, top
    else:
        if (
            len(following) > 2
            and options.skip_rows is None
            and _all_words(rows[following[0]], typed)
        ):
            start = following[0] + 1
            if _filled(rows[following[0]]) > _filled(rows[top]) + (not rows[top][0]):
                top = following[0]  # the row above only names groups of columns
            else:
                units = listing(filter(None, rows[following[0]]), 3)
                log.info(f"{name}: skipped a row of units, {units} (--skip-rows {top} keeps it).")
        header = rows[top]
        if not (typed or like or options.header):  # words above words are weak evidence
            log.info(
                f"{name}: took the row from {listing(header[:1])} as the header (--no-header)."
            )
    if above := [i for i in used if i < top]:
        first = next(filter(None, rows[above[0]]))
        log.info(f"{name}: skipped {counted(top, 'row')} from {listing([first])} (--skip-rows).")
    data = [row for row in rows[start:] if any(row)]
    if header is None:
        return Layout(_by_position(data, name, options, like), start, None)
    return Layout(_named(header, data, name), start, header)


def drop_fillers(frame: pl.DataFrame, header: Row | None, name: str) -> pl.DataFrame:
    """Drop blank rows, and copies of the header where files were joined."""
    # Parsed numbers show at no cost that most rows are neither.
    parsed = [column.name for column in frame if column.dtype != pl.String]
    if any(not frame[column].has_nulls() for column in parsed):
        return frame
    rows = (
        frame.select(pl.arg_where(pl.all_horizontal(pl.col(parsed).is_null()))).to_series()
        if parsed
        else None
    )
    blank = _rows_that_read(frame, [""] * frame.width, rows)
    copies = _rows_that_read(frame, header, None) if header and not parsed else blank.clear()
    if len(blank) and (frame.width == 1 or blank[0] < len(frame) - len(blank)):
        log.info(f"{name}: skipped blank rows.")
    if len(copies):
        log.info(f"{name}: skipped rows that repeat the header.")
    fillers = pl.concat([blank, copies])
    return frame.filter(~pl.int_range(pl.len()).is_in(fillers.implode())) if len(fillers) else frame


def drop_footer(
    frame: pl.DataFrame, name: str, options: ReadOptions, like: Schema | None
) -> pl.DataFrame:
    """Drop totals, averages and remarks below the table."""
    if options.skip_footer is not None:
        return frame.head(max(len(frame) - options.skip_footer, 0))
    end, graded = len(frame), set[str]()
    if like and like.target not in like.kinds:  # rows to predict for, of which none may be lost
        categories = (column for column, kind in like.kinds.items() if kind == "text")
        graded.update(match_columns(frame.columns, categories).values())
    for row in range(end - 1, max(end - 1 - _FOOTER_ROWS, 1), -1) if frame.width > 1 else ():
        cells = [(j, cell) for j, cell in enumerate(frame.row(row)) if cell not in (None, "")]
        place, text = cells[0] if cells else (0, None)
        if not isinstance(text, str):
            break
        above = frame.to_series(place).head(row)
        longest = max((len(c.split()) for c in above.tail(SAMPLE_ROWS).drop_nulls()), default=0)
        remark = len(cells) == 1 and place == 0 and (text[0] in "#`" or len(text.split()) > longest)
        label = re.sub(r" ?\(.*\)|:$", "", fold(text))
        if re.search(rf"\b({_TOTAL}|{_AVERAGE}|{_STATISTIC})\b", label) and text in above:
            label = ""
        # "Average" may be a grade, beside other words or in a model's categories.
        wordy = above.name in graded or any(_is_word(str(cell)) for _, cell in cells[1:])
        if remark or re.fullmatch(_TOTAL if wordy else f"{_TOTAL}|{_AVERAGE}", label):
            end = row
        elif not re.fullmatch(_STATISTIC, label):
            if re.search(rf"\b({_TOTAL}|{_AVERAGE})\b", label):
                log.warning(f"{name}: kept the row {listing([text])} as data (--skip-footer).")
            break
    if end < len(frame):
        labels = (next(filter(None, cells)) for cells in frame[end:].iter_rows())
        log.info(
            f"{name}: skipped {counted(len(frame) - end, 'row')} below the table, "
            f"{listing(labels)} (--skip-footer 0 keeps all)."
        )
    return _above(frame, end)


def _above(frame: pl.DataFrame, end: int) -> pl.DataFrame:
    """The rows before ``end``. Whole numbers that only their average made fractions are whole."""
    kept = frame.head(end)
    floats = (c for c in frame if c.dtype.is_float() and (c[end:] % 1 != 0).any())
    whole = [c.name for c in floats if ((c[:end] % 1 == 0) & (c[:end].abs() < 2**53)).all()]
    return kept.cast(dict.fromkeys(whole, pl.Int64))


def _rows_that_read(frame: pl.DataFrame, cells: Row, rows: pl.Series | None) -> pl.Series:
    """Those of ``rows``, or of all, whose text is ``cells``. Each column narrows them down."""
    for column, cell in zip(frame, cells, strict=False):
        if column.dtype == pl.String and (rows is None or len(rows)):
            if rows is None:  # stripping every cell would be slow
                near = column.str.starts_with(cell[:4]) if cell else column.is_null()
                rows = (near | (column < "!")).fill_null(True).arg_true()
            rows = rows.filter(column[rows].str.strip_chars(PADDING).fill_null("") == cell)
    assert rows is not None
    return rows


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_wide(row: Row, usual: int, width: int) -> bool:
    """Whether a row has enough cells to belong to the table. An index column has no name."""
    if row[0].startswith(("#", "```")) and (_filled(row) < usual or re.match(r"# ?\w.*: ", row[0])):
        return False
    unnamed_index = not row[0] and width == 2
    return 2 * (_filled(row) + unnamed_index) > usual and 2 * len(row) > width


def _is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell) and cell.lower() not in TYPED_GAPS


def _typed_columns(body: Sequence[Row]) -> list[int]:
    """The columns that mostly hold numbers, dates or booleans."""
    body = body[:40]
    typed = []
    for j in range(max(map(len, body), default=0)):
        cells = [row[j] for row in body if j < len(row)]
        if sum(map(is_value, cells)) > 2 * sum(map(_is_word, cells)):
            typed.append(j)
    return typed


def _all_words(row: Row, typed: Sequence[int]) -> bool:
    cells = [row[j] for j in typed if j < len(row)]
    # One word may be a fault in the data. A unit such as "-" looks like a gap.
    marks = sum(cell == "-" or _is_word(cell) for cell in cells)
    return marks >= 2 and not any(map(is_value, row))


def _is_data(row: Row, model: Row, typed: Sequence[int]) -> bool:
    if len(row) != len(model) or row[0].startswith("#"):
        return False
    cells = [row[j] for j in typed if j < len(row)]
    return any(map(is_value, cells)) and not any(map(_is_word, cells))


def _names_columns(
    row: Row, body: Sequence[Row], typed: Sequence[int], like: Schema | None
) -> bool:
    if like and 2 * len(set(map(name_key, row)) & set(map(name_key, like.names))) > _filled(row):
        return True
    cells = [row[j] for j in typed if j < len(row)]
    words, values = sum(map(_is_word, cells)), sum(map(is_value, cells))
    repeated = sum(
        any(other[j : j + 1] == [cell] for other in body)
        for j, cell in enumerate(row)
        if _is_word(cell)
    )
    if not body or not values:
        return bool(words) or not (repeated or any(map(is_value, row)))
    if _counts_up(cells) and not _counts_up([body[0][j] for j in typed if j < len(body[0])]):
        return not repeated
    # Some names can be numbers, but a first row with a faulty cell is still data.
    return words >= values or (words > 0 and not repeated and len(set(row)) == len(row))


def _counts_up(cells: Row) -> bool:
    """Years, or the 0, 1, 2, ... of a frame without names."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,4}", cell)]
    if len(numbers) < sum(map(is_value, cells)) or any(b != a + 1 for a, b in pairwise(numbers)):
        return False
    return (len(numbers) > 1 and 1900 < numbers[0] < 2100) or (len(numbers) > 2 and numbers[0] == 0)


def _named(header: Row, data: Sequence[Row], name: str) -> list[str]:
    cells = list(header)
    cells[0] = re.sub("^# (?!of )", "", cells[0])  # as NumPy writes a header
    one_more = all(len(row) == len(cells) + 1 for row in data) and any(row[-1] for row in data)
    if one_more and len({row[0] for row in data}) == len(data):
        log.info(f"{name}: the first cell of each row is taken as its name, as R writes it.")
        cells.insert(0, "")
    while not cells[-1] and not any(any(row[len(cells) - 1 :]) for row in data):
        cells.pop()
    names = unique_names(cells)
    if copies := [
        new
        for new, old in zip(names, cells, strict=True)
        if old and cells.count(old) > 1 and new != old
    ]:
        log.info(f"{name}: repeated column names became {listing(copies)}.")
    return names


def _by_position(
    data: Sequence[Row], name: str, options: ReadOptions, like: Schema | None
) -> list[str]:
    width = statistics.mode(map(len, data))
    if like is None or not like.names:
        if options.header is None:
            log.info(
                f"{name}: no header, so the columns are column_1 to column_{width} (--header)."
            )
        return unique_names([""] * width)
    features = [column for column in like.names if column in like.kinds and column != like.target]
    orders = (
        list(like.names),
        [column for column in like.names if column != like.target],
        features,
    )
    trailing = not any(any(row[width - 1 :]) for row in data)
    for names in orders:
        if len(names) == width or (trailing and len(names) == width - 1):
            log.info(f"{name}: no header, so the columns are taken in training order (--header).")
            return names
    raise InputError(
        f"{name} has no header and {counted(width, 'column')}, but the training table had "
        f"{len(like.names)}. Add a header row, or pass --header if it has one."
    )
