"""Removing parsed rows that are not data: blank rows, repeated headers, totals and remarks."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from ..._spelling import option
from ..._text import counted, listing
from ..cells import PADDING, whole_if_possible
from ..find.header import SAMPLE_ROWS, Row, is_word
from ..names import fold, match_columns
from ..options import ReadOptions, Schema, log

_TOTAL = r"(grand |sub-?|overall )?(totals?|sum|summe|gesamt)"
_AVERAGE = r"(overall |weighted )?(averages?|avg\.?|mean|median)|overall|mittelwert|durchschnitt"
# These may as well be names or labels, so they count only below a total or an average.
_STATISTIC = r"count|min(imum)?|max(imum)?|std\.? ?(dev\.?)?|sd|standard deviation"
# A line that starts so is a note even where its commas split it over all columns.
_NOTE = (
    r"(?i)^\W*((data )?sources?|(foot)?notes?( \d+)?|quelle|hinweis) ?:"
    r"|^(generated|exported|printed|downloaded|last updated)( (on|at|by)\b|:)|^(©|copyright )"
)
_FOOTER_ROWS = 8
_MOST_NOTES = 500


def drop_fillers(frame: pl.DataFrame, header: Row | None, name: str) -> pl.DataFrame:
    """Drop blank rows, and copies of the header where files were joined."""
    blank = _rows_that_read(frame, [""] * frame.width)
    copies = _rows_that_read(frame, header) if header else blank.clear()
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
    end = _start_of_notes(frame)
    graded = set[str]()
    if (
        like and like.roles.target not in like.kinds
    ):  # rows to predict for, of which none may be lost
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
        wordy = above.name in graded or any(is_word(str(cell)) for _, cell in cells[1:])
        is_summary = re.fullmatch(_TOTAL if wordy else f"{_TOTAL}|{_AVERAGE}", label)
        if remark or is_summary or (re.search(rf"\b{_TOTAL}\b", label) and _adds_up(frame, row)):
            end = row
        elif not re.fullmatch(_STATISTIC, label):
            if re.search(rf"\b({_TOTAL}|{_AVERAGE})\b", label):
                log.warning(
                    f"{name}: kept the row {listing([text])} as data ({option('skip_footer')})."
                )
            break
    if end < len(frame):
        labels = (next(filter(None, cells)) for cells in frame[end:].iter_rows())
        log.info(
            f"{name}: skipped {counted(len(frame) - end, 'row')} below the table, "
            f"{listing(labels)} ({option('skip_footer', 0)} keeps all)."
        )
    return _above(frame, end)


def _adds_up(frame: pl.DataFrame, row: int) -> bool:
    """Whether a row has a number as large as the sum of its column, which may be only its end."""
    for column in frame.select(pl.selectors.numeric() | pl.selectors.string()).head(row + 1):
        digits = column.cast(pl.String).str.replace_all(r"[,$€£\s]", "")
        *above, last = digits.cast(pl.Float64, strict=False).fill_null(0).to_list()
        if last >= 0.999 * sum(above) > 2 * max(above) > 0:
            return True
    return False


def _start_of_notes(frame: pl.DataFrame) -> int:
    """The first of the closing rows that are mostly remarks, or else the number of rows.

    A remark fills at most half of a row, from its start, and has more words than any cell above.
    Or else it starts as a note does, and no row of data does that.
    """
    first = frame.to_series()
    if frame.width == 1 or first.dtype != pl.String:
        return len(frame)
    last = frame.tail(_MOST_NOTES)
    rest = last[:, max(frame.width // 2, 1) :]
    is_full = rest.select(pl.any_horizontal(pl.all().cast(pl.String) != "")).to_series()
    is_note = last.to_series().str.contains(_NOTE).fill_null(False)
    data = (is_full & ~is_note).arg_true()
    if len(data) and is_note[: data[-1]].any():
        data = is_full.arg_true()
    if data.is_empty():
        return len(frame)
    start = len(frame) - len(last) + int(data[-1]) + 1
    above = first.head(start).tail(SAMPLE_ROWS).drop_nulls().to_list()
    longest = max((len(cell.split()) for cell in above), default=0)
    has_words = any(map(is_word, above))
    cells = [cell or "" for cell in first[start:]]
    remarks = [
        is_labelled or len(cell.split()) > longest or (is_word(cell) and not has_words)
        for cell, is_labelled in zip(cells, is_note.tail(len(cells)), strict=True)
    ]
    rulers = [not any(map(str.isalnum, cell)) or cell.endswith(":") for cell in cells]
    if not any(remarks):
        return len(frame)
    marks = [a or b for a, b in zip(remarks, rulers, strict=True)]
    begin = next(i for i, mark in enumerate(marks) if mark and cells[i])
    return start + begin if 2 * sum(marks[begin:]) > len(marks) - begin else len(frame)


def _above(frame: pl.DataFrame, end: int) -> pl.DataFrame:
    """The rows before ``end``. A column whose only fractions were in the footer becomes whole."""
    floats = (c for c in frame if c.dtype.is_float() and (c[end:] % 1 != 0).any())
    return frame.head(end).with_columns(whole_if_possible(column[:end]) for column in floats)


def _rows_that_read(frame: pl.DataFrame, cells: Row) -> pl.Series:
    """The places of the rows whose text is ``cells``. Each column narrows them down."""
    first = frame.to_series()
    if first.dtype == pl.String:  # stripping every cell would be slow
        is_padded = first < "!"
        is_like = first.str.starts_with(cells[0]) if cells[0] else first.is_null()
        rows = (is_padded | is_like).arg_true()
    else:
        rows = first.is_null().arg_true()
    for column, cell in zip(frame, cells, strict=False):
        if rows.is_empty():
            break
        text = column.gather(rows).to_physical().cast(pl.String)
        rows = rows.filter(text.str.strip_chars(PADDING).fill_null("") == cell)
    return rows


def without_footer(
    batches: Iterable[pl.DataFrame], name: str, options: ReadOptions, like: Schema | None
) -> Iterator[pl.DataFrame]:
    """Hold back the last rows of each batch, until it is known whether the file ends there."""
    held = None
    keep = _MOST_NOTES + (options.skip_footer or 0)
    for batch in batches:
        if held is not None and len(held) > keep:
            yield held.head(-keep)
        held = batch if held is None else pl.concat([held.tail(keep), batch])
    if held is not None:
        yield drop_footer(held, name, options, like)
